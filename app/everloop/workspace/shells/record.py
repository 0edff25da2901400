"""What is stored about one session's shell, in a directory that its commands cannot see.

record.json   the folder, the variables, the processes, and the host that runs them
N.out         the unread output of process N, once it has ended
HOST.sock     the socket on which the host takes requests
lock          held while the record changes
"""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec

from everloop.domain.clock import now
from everloop.domain.errors import NotFound
from everloop.domain.jsontext import dump
from everloop.domain.text import shorten
from everloop.workspace.shells.requests import Answer

_KEPT_ENDED_PROCESSES = 20


class ShellState(msgspec.Struct, frozen=True):
    """How a shell differs from a new one. Each character stands for a byte, since these need not be UTF-8."""

    folder: str = ""
    exported: dict[str, str] = {}
    unexported: dict[str, str] = {}
    unset: list[str] = []

    @property
    def folder_name(self) -> str:
        return _as_text(self.folder)

    @property
    def quoted_folder(self) -> str:
        return dump(self.folder_name)

    @property
    def variables(self) -> dict[str, str]:
        return {name: _as_text(value) for name, value in (self.exported | self.unexported).items()}


def _as_text(byte_text: str) -> str:
    return byte_text.encode("latin-1", "replace").decode(errors="replace")


class Process(msgspec.Struct):
    """A background process."""

    id: int
    command: str
    started_at: datetime
    ending: str | None = None
    """How it ended, such as "exited with code 1"."""
    failed: bool = False
    is_told: bool = False
    """Whether the model is known to have been shown the ending."""
    offered_after: int | None = None
    """The `seq` of the last message of the latest prompt to which the ending was added."""
    read_by: str | None = None
    """The call that took the last output. If a crash repeats that call, it gets the output again."""

    @property
    def label(self) -> str:
        return f"{self.id} ({dump(self.command)})"

    @property
    def status(self) -> str:
        # The time keeps the reads of a quiet process from being refused as repeats.
        doing = self.ending or f"has been running for {(now() - self.started_at).total_seconds():.0f} s"
        return f"Process {self.label} {doing}."

    def refusal(self, reason: str) -> Answer:
        return Answer.of("", f"Nothing was written to process {self.id}: {reason}.", is_error=True)


class Record(msgspec.Struct):
    state: ShellState = ShellState()
    host: str | None = None
    """Names the sandbox that a service process keeps for the session. A host that is no longer named has to stop."""
    scratch_host: str | None = None
    """The host in whose /tmp the model last knew that it had files."""
    last_id: int = 0
    processes: list[Process] = []

    @property
    def running(self) -> list[Process]:
        return [process for process in self.processes if not process.ending]

    def process(self, process_id: int) -> Process:
        if found := next((process for process in self.processes if process.id == process_id), None):
            return found
        known = ", ".join(str(process.id) for process in self.processes) or "none"
        raise NotFound("process_not_found", f"There is no process {process_id}. This session's processes: {known}.")


class RecordStore:
    """Reads and changes the record of one session's shell. Every method blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def make(self) -> None:
        # The session's own directory is not made here, so that a deleted one cannot come back.
        for folder in (self.path.parent, self.path):
            folder.mkdir(exist_ok=True)

    def load(self) -> Record:
        try:
            return msgspec.json.decode((self.path / "record.json").read_bytes(), type=Record)
        except (FileNotFoundError, msgspec.DecodeError):
            # After a power cut that damaged the record, the shell starts afresh.
            return Record()

    @contextmanager
    def changing(self) -> Iterator[Record]:
        with (self.path / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            record = self.load()
            yield record
            (draft := self.path / "draft").write_bytes(msgspec.json.encode(record))
            draft.replace(self.path / "record.json")

    def change(self, change: Callable[[Record], None]) -> None:
        self.make()
        with self.changing() as record:
            change(record)

    def claim(self, host: str) -> bool:
        """Make `host` the host unless there is one, and return whether it now is."""
        with self.changing() as record:
            record.host = record.host or host
            return record.host == host

    def release(self, host: str, reason: str) -> None:
        """Note that `host` is gone, and its processes with it."""
        with suppress(FileNotFoundError), self.changing() as record:
            (self.path / f"{host}.sock").unlink(missing_ok=True)
            if record.host == host:
                record.host = None
                for process in record.running:
                    process.ending, process.failed = f"was ended: {reason}", True

    def save_state(self, host: str, state: ShellState) -> None:
        with self.changing() as record:
            if record.host == host:
                record.state = state

    def save_scratch_host(self, host: str, scratch_host: str | None) -> None:
        with self.changing() as record:
            if record.host == host:
                record.scratch_host = scratch_host

    def add_process(self, host: str, command: str) -> int | None:
        """Return the id of a new process, or None if `host` has been replaced."""
        with self.changing() as record:
            if record.host != host:
                return None
            ended = [process for process in record.processes if process.ending]
            for old in sorted(ended, key=lambda process: not process.is_told)[:-_KEPT_ENDED_PROCESSES]:
                record.processes.remove(old)
                (self.path / f"{old.id}.out").unlink(missing_ok=True)
            record.last_id += 1
            record.processes.append(Process(record.last_id, shorten(command, 80), now()))
            return record.last_id

    def end_process(self, host: str, process_id: int, ending: str, failed: bool, output: str) -> None:
        # Another service process may have deleted the session.
        with suppress(FileNotFoundError), self.changing() as record:
            if record.host == host:
                process = record.process(process_id)
                process.ending, process.failed = ending, failed
                (self.path / f"{process_id}.out").write_bytes(output.encode())

    def read_ended(self, process_id: int, call_id: str) -> Answer:
        """Return the unread output of a process that has ended, and how it ended."""
        self.load().process(process_id)
        with self.changing() as record:
            process, output = record.process(process_id), ""
            # The disk may have refused to store how it ended.
            process.ending = process.ending or "has ended"
            process.is_told, process.read_by = True, process.read_by or call_id
            with suppress(FileNotFoundError):
                if process.read_by == call_id:
                    output = (self.path / f"{process_id}.out").read_bytes().decode(errors="replace")
            return Answer.of(output, process.status, is_error=process.failed)
