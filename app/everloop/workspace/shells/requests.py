"""What a shell can be asked to do. A request may travel to another service process, as JSON."""

import msgspec


class Request(msgspec.Struct, tag=True, frozen=True):
    call_id: str


class Run(Request, frozen=True):
    """Run a command to its end."""

    command: str
    seconds: float


class Start(Request, frozen=True):
    """Start a command in the background."""

    command: str


class Write(Request, frozen=True):
    """Write to a process's input. Empty text closes it."""

    process: int
    text: str


class Read(Request, frozen=True):
    """Take a process's new output, after waiting for at most `seconds` for some, or for its exit."""

    process: int
    seconds: float
    until_exit: bool


class Stop(Request, frozen=True):
    process: int


class Probe(Request, frozen=True):
    """Do nothing. An answer shows that the shell's host is alive."""


AnyRequest = Run | Start | Write | Read | Stop | Probe


class Answer(msgspec.Struct, frozen=True):
    text: str = ""
    is_error: bool = False
    outcome_unknown: bool = False

    @classmethod
    def of(cls, output: str, *notes: str | None, is_error: bool = False) -> "Answer":
        """Return a program's output, followed by each of our own notes in brackets."""
        lines = [output.removesuffix("\n"), *(f"[{note}]" for note in notes if note)]
        return cls("\n".join(filter(None, lines)), is_error)

    def with_notes(self, *notes: str | None) -> "Answer":
        return Answer.of(self.text, *notes, is_error=self.is_error) if any(notes) else self


class Released(Exception):
    """The shell has left its host without acting on the request, which can therefore be made again."""
