"""Recognises the lines that are commands to the chat, and runs them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen

EXIT_COMMANDS = ("/exit", "/quit")

# A path such as /etc/hosts has a second slash, so a message may begin with one.
_COMMAND = re.compile(r"(/[^\s/]*)(?:\s+(.*))?", re.DOTALL)
_KEYS = "Ctrl-C stops a reply. To send a line that begins with /word, write //word."


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    summary: str
    run: Callable[..., None]
    argument: str = ""
    """How the help writes the command's optional argument. `run` is given that argument only if this is set."""


def is_command(line: str) -> bool:
    return bool(_COMMAND.fullmatch(line))


def as_message(line: str) -> str:
    """Remove the extra slash with which a message that looks like a command is written."""
    return line[1:] if line.startswith("//") and line[2:3].isalnum() and is_command(line[1:]) else line


class SlashCommands:
    """The commands of one chat."""

    def __init__(self, out: Screen, commands: Iterable[Command]) -> None:
        self._out = out
        self._commands = {each.name: each for each in (Command("/help", "Show this list", self._help), *commands)}

    def run(self, line: str) -> None:
        """Run a line for which `is_command` holds. Raise `CommandError` if it is mistyped or fails."""
        name, *rest = line.split(maxsplit=1)
        if not (command := self._commands.get(name.lower())):
            nearest = get_close_matches(name.lower(), [*self._commands, *EXIT_COMMANDS], n=1)
            advice = f"Did you mean {nearest[0]}?" if nearest else "/help lists them."
            raise CommandError(f"{name} is not a command, and nothing was sent. {advice}")
        if rest and not command.argument:
            raise CommandError(f"{command.name} takes no argument.")
        command.run(*rest)

    def _help(self) -> None:
        for command in self._commands.values():
            self._out.line(f"  {f'{command.name} {command.argument}':<17} {command.summary}")
        self._out.line(f"  {EXIT_COMMANDS[0]:<17} Leave. Ctrl-D does the same")
        self._out.line(_KEYS, "dim")
