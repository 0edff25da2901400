"""Recognises a script that changes no file, so that what changes while it runs is somebody else's work."""

from everloop.workspace.commands.plain import PlainCommand
from everloop.workspace.commands.script import Script

_PROGRAMS = frozenset(("cat", "cd", "diff", "du", "echo", "grep", "head", "ls", "nl", "pwd", "sleep", "tail", "wc"))
_GIT_COMMANDS = frozenset(("blame", "diff", "grep", "log", "ls-files", "show", "status"))


def only_reads(script: Script) -> bool:
    return script.plain is not None and all(map(_only_reads, script.plain))


def _only_reads(command: PlainCommand) -> bool:
    match command.words:
        case ["git", name, *rest] if name in _GIT_COMMANDS and command.fixed == len(command.words):
            # These options write to a file, or run a program.
            return not any(word.startswith(("--o", "-O", "--ext")) for word in rest if word != "--oneline")
        case [name, *_]:
            return name in _PROGRAMS
    return False
