"""The service's end of a sandbox that runs `supervisor.py`.

Commands share the supervisor's user, so its events are checked and bounded like any other input.
"""

import asyncio
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from everloop.workspace.sandboxes.manager import no_sandbox_error
from everloop.workspace.sandboxes.running import RunningSandbox
from everloop.workspace.shells import supervisor
from everloop.workspace.shells.record import ShellState
from everloop.workspace.shells.requests import Answer, Released

_START_SECONDS = 20
_REPLY_SECONDS = 10


class _Event(msgspec.Struct, tag=str.lower):
    id: int


class Printed(_Event):
    head: str
    cut: Annotated[int, msgspec.Meta(ge=0)]
    tail: str


class Written(_Event):
    refusal: str | None


class Exited(_Event):
    status: int
    reason: str | None = None
    """Why the command was stopped, as a clause for the model."""
    state: ShellState | None = None
    dropped: list[str] = []
    """The variables that were too long to keep."""
    lost_folder: bool = False
    left_processes: bool = False
    has_scratch: bool | None = None
    """Whether commands have put anything in the sandbox's /tmp, or None if that is unknown."""


@dataclass(slots=True)
class Job:
    """A command in the sandbox."""

    id: int
    output: supervisor.Output
    is_background: bool
    exit: asyncio.Future[Exited] = field(default_factory=asyncio.Future)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)
    """Set while there is unread output, and once the command has ended."""
    receipts: list[asyncio.Future[str | None]] = field(default_factory=list)
    rest: "Job | None" = None
    """What a foreground command left running."""

    def take_output(self) -> str:
        self.has_news.clear()
        head, cut, tail = self.output.take()
        return (head + (f"\n[… {cut} bytes cut …]\n".encode() if cut else b"") + tail).decode(errors="replace")


class Outcome(NamedTuple):
    """What a foreground command came to."""

    answer: Answer
    state: ShellState | None
    """The state that it left, if it got as far as saving one."""
    rest: Job | None
    """What it left running."""


def supervisor_command(confines: bool) -> list[str]:
    # The source follows on standard input. As an argument, it would match most patterns of `pkill -f`.
    options = ["-I", "-S", "-B", "-c", "exec(eval(input()))"]
    return ["python3", *options, "confined"] if confines else [sys.executable, *options]


class Connection:
    """Runs commands in one sandbox. Call `open` first, and always call `close`."""

    def __init__(self, sandbox: RunningSandbox, output_bytes: int) -> None:
        self.sandbox = sandbox
        self.end_reason: str | None = None
        """Why the sandbox has ended or is ending, as a clause for the model."""
        self.has_scratch = False
        """Whether /tmp held files when a command last ended. They go with the sandbox."""
        self._output_bytes = output_bytes
        self._jobs: dict[int, Job] = {}
        self._ids = count(1)
        self._listener: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Wait until the supervisor is ready, or raise Conflict."""
        self.sandbox.stdin.write(_source_line())
        with suppress(OSError, ValueError):
            if await asyncio.wait_for(self.sandbox.stdout.readline(), _START_SECONDS) == b"ready\n":
                self._listener = asyncio.create_task(self._listen())
                return
        raise no_sandbox_error(f"it cannot start here: {(await self.sandbox.why_ended())[-500:]}")

    async def close(self, reason: str) -> None:
        self.end_reason = self.end_reason or self.sandbox.stop_reason or reason
        await self.sandbox.stop()
        self._end_jobs()
        if self._listener:
            self._listener.cancel()

    def start(self, command: str, state: ShellState, background: bool) -> Job:
        if self.end_reason:
            raise Released
        job = Job(next(self._ids), supervisor.Output(self._output_bytes), background)
        self._jobs[job.id] = job
        self._send("start", job, command=command, state=state, background=background, output_bytes=self._output_bytes)
        return job

    async def run(self, command: str, state: ShellState, seconds: float) -> Outcome:
        """Run a command to its end. If that is cut short, all that it started is stopped too."""
        job = self.start(command, state, background=False)
        try:
            await asyncio.wait([job.exit], timeout=seconds)
            if job.exit.done():
                reason = job.exit.result().reason or await self.sandbox.check()
            else:
                reason = f"it timed out after {seconds:g} seconds"
            if reason:
                await self.stop(job, gently=False)
        except asyncio.CancelledError:
            # The checkpoint that follows must come after the command's last write.
            await self.stop(job, gently=False)
            raise
        exited, output = job.exit.result(), job.take_output()
        if reason:
            ending = f"The command and all that it started were stopped: {reason}."
        else:
            ending = f"Exit code {exited.status}" if exited.status or not output.strip() else ""
        notes = *self.sandbox.take_notices(), *_notes_on(exited, state), ending
        answer = Answer.of(output, *notes, is_error=bool(reason or exited.status))
        return Outcome(answer, exited.state, None if reason else job.rest)

    async def stop(self, job: Job, gently: bool) -> None:
        """Return once the command has ended. If it cannot be stopped alone, the whole sandbox is."""
        self._send("stop", job, gently=gently)
        await asyncio.wait([job.exit], timeout=_REPLY_SECONDS)
        if not job.exit.done():
            await self.close("a process could be stopped only together with its sandbox")
        elif job.rest:
            await self.stop(job.rest, gently)

    async def write(self, job: Job, text: str) -> str | None:
        """Write to a command's input, or close it if the text is empty. Return the reason if that is refused."""
        job.receipts.append(receipt := asyncio.Future[str | None]())
        self._send("write", job, text=text)
        answers: list[asyncio.Future[str | None] | asyncio.Future[Exited]] = [receipt, job.exit]
        await asyncio.wait(answers, return_when=asyncio.FIRST_COMPLETED)
        return receipt.result() if receipt.done() else "it has ended"

    def _send(self, kind: str, job: Job | None = None, **fields: object) -> None:
        if not self.end_reason and not self.sandbox.stdin.is_closing():
            self.sandbox.stdin.write(msgspec.json.encode({"type": kind, "id": job and job.id, **fields}) + b"\n")

    async def _listen(self) -> None:
        pings = asyncio.create_task(self._ping())
        try:
            await self._read_events()
        except (OSError, ValueError, msgspec.DecodeError):
            self.end_reason = self.end_reason or "the shell's supervisor broke down"
        finally:
            pings.cancel()
        cause = await self.sandbox.why_ended()
        self.end_reason = self.end_reason or self.sandbox.stop_reason or f"the sandbox ended ({cause[-200:]})"
        self._end_jobs()

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(supervisor.SILENCE_SECONDS / 6)
            self._send("ping")

    async def _read_events(self) -> None:
        # JSON may spend six characters on a byte.
        unread, longest = bytearray(), 6 * self._output_bytes + 2**20
        while data := await self.sandbox.stdout.read(2**16):
            unread += data
            if b"\n" in data:
                *lines, unread = unread.split(b"\n")
                for line in lines:
                    self._note(msgspec.json.decode(line, type=Printed | Written | Exited))
            elif len(unread) > longest:
                raise ValueError("an event is too long")

    def _note(self, event: Printed | Written | Exited) -> None:
        if not (job := self._jobs.get(event.id)):
            return
        match event:
            case Printed():
                job.output.add(event.head.encode("latin-1"), event.cut, event.tail.encode("latin-1"))
                job.has_news.set()
            case Written() if job.receipts:
                job.receipts.pop(0).set_result(event.refusal)
            case Exited():
                self._jobs.pop(job.id).exit.set_result(event)
                job.has_news.set()
                if event.has_scratch is not None:
                    self.has_scratch = event.has_scratch
                if event.left_processes and not job.is_background:
                    job.rest = self._jobs[job.id] = Job(job.id, supervisor.Output(self._output_bytes), True)

    def _end_jobs(self) -> None:
        for job_id in list(self._jobs):
            self._note(Exited(job_id, 137, self.end_reason))


def _notes_on(exited: Exited, state: ShellState) -> list[str]:
    """Return what the model would not expect of a command that began with this state."""
    notes = []
    if exited.lost_folder:
        notes.append(f"{state.quoted_folder} is gone, so the command did not run. The next starts in the workspace.")
    if exited.dropped:
        notes.append(f"These variables are too long to carry over: {', '.join(exited.dropped)}.")
    return notes


@cache
def _source_line() -> bytes:
    return ascii(Path(supervisor.__file__).read_text(encoding="utf-8")).encode() + b"\n"
