"""Reads the user's input, while another thread may print the session's events."""

import json
import sys
import termios
from collections.abc import Callable

from everloop.cli.chat import slash
from everloop.cli.screen import Screen
from everloop.domain.jsontext import Json
from everloop_client.types import Pending


class Keyboard:
    """Reads lines from stdin. Its prompt can be hidden while something else is printed, and then restored."""

    def __init__(self, notes: Screen, may_read: bool = True, joins_pastes: bool = False) -> None:
        """Unless `may_read` is set, stdin is left alone, because it may be a pipe that nobody ever closes.

        With `joins_pastes`, pasted lines wait for Enter together, so that none is taken for the answer to a question.
        """
        self._joins_pastes = joins_pastes
        self._may_read = may_read
        self._notes = notes
        self.is_interactive = sys.stdin.isatty()
        self._uses_readline = self.is_interactive and sys.stdout.isatty()
        self._prompt: str | None = None
        self._prompt_is_hidden = False

    def read(self, prompt: str) -> str:
        """Show the prompt and return the next line. Raises EOFError at the end of input."""
        if not self._may_read:
            raise EOFError
        self._prompt, self._prompt_is_hidden = prompt, False
        try:
            if self._uses_readline:
                # Importing readline is what gives `input` line editing and history.
                import readline

                if self._joins_pastes and "libedit" not in (readline.__doc__ or ""):
                    readline.parse_and_bind("set enable-bracketed-paste on")
            elif self.is_interactive:
                print(prompt, end="", file=sys.stderr, flush=True)
            return input(prompt if self._uses_readline else "").removeprefix("\ufeff").strip()
        finally:
            self._prompt = None

    def hide_prompt(self) -> bool:
        """Erase the prompt from the screen. Return True if the user was at a prompt."""
        if self._uses_readline and self._prompt and not self._prompt_is_hidden:
            self._prompt_is_hidden = True
            self._notes.erase_line()
        return self._prompt_is_hidden and self._prompt is not None

    def restore_prompt(self) -> None:
        """Print a hidden prompt again, with what the user had typed so far."""
        if (prompt := self._prompt) and self._prompt_is_hidden:
            import readline

            self._prompt_is_hidden = False
            print(prompt + readline.get_line_buffer().rpartition("\n")[2], end="", flush=True)

    def discard_typed(self) -> None:
        """Drop what was typed ahead at a terminal, so that it cannot answer a question that has not been shown yet."""
        if self.is_interactive:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)

    def confirm(self, question: str) -> bool:
        """Ask a yes-or-no question. Without a terminal, the answer is no."""
        return self.is_interactive and self.read(f"{question} [y/N] ").lower() in ("y", "yes")

    def answer(self, call: Pending, run_command: Callable[[str], None]) -> Json:
        """Ask the user about a pending call, and return the answer for the API. Only an explicit yes approves.

        At a yes-or-no question, a command is run and the question is asked again. Any other answer may be a path.
        """
        if call["kind"] == "approval":
            return self._decide("Approve?", "approve", run_command, call["remember"] or False)
        if call["kind"] == "interrupted":
            decision = self._decide("It may have taken effect. Run it again?", "rerun", run_command)
            return decision | {"interruption": call["interruption"]}
        if call["kind"] != "question":
            return {"output": self._read_nonempty("Result: ")}
        options = dict(enumerate(json.loads(call["arguments"]).get("options") or (), 1))
        line = self._read_nonempty("Answer: ")
        by_number = {str(number): option for number, option in options.items()}
        return {"output": line if line in options.values() else by_number.get(line, line)}

    def _decide(
        self, question: str, field: str, run_command: Callable[[str], None], remember: bool | str = False
    ) -> Json:
        """Ask a yes-or-no question, and return the answer in `field`. `remember` is what "always" would remember."""
        always = {False: "", True: " [a]lways,", "arguments": " [a]lways (with these arguments),"}[remember]
        prompt = f"{question} [y]es,{always} [n]o, or a reason to refuse: "
        while True:
            word = (line := self._read_nonempty(prompt)).lower()
            if word in slash.EXIT_COMMANDS:
                raise EOFError
            if slash.is_command(line):
                run_command(line)
            elif word in ("y", "yes"):
                return {field: True}
            elif word not in ("a", "always"):
                return {field: False, "reason": None if word in ("n", "no") else slash.as_message(line)}
            elif remember:
                return {field: True, "remember": remember}
            else:
                self._notes.line("This answer cannot be remembered.")

    def _read_nonempty(self, prompt: str) -> str:
        while not (line := self.read(prompt)):
            pass
        return line
