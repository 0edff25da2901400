"""A session's shell while this process hosts it: one sandbox, and the commands and processes in it."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from everloop.domain.errors import Conflict, NotFound, Problem
from everloop.domain.jsontext import dump
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.text import clean, shorten
from everloop.workspace.sandboxes.backend import SandboxSpec
from everloop.workspace.shells import peers
from everloop.workspace.shells.connection import Connection, Job
from everloop.workspace.shells.launcher import Launcher
from everloop.workspace.shells.record import Record, RecordStore
from everloop.workspace.shells.requests import Answer, AnyRequest, Probe, Read, Released, Run, Start, Stop, Write

MAX_PROCESSES = 16
TAKEN_OVER = "the service crashed, froze or moved the session to another machine"
UNUSED = "the shell was not in use"
_SCRATCH_LOST = "/tmp and ~ were emptied before this command, when the sandbox restarted. Only the workspace lasts."


class HostedShell:
    """Starts its sandbox at once. After `close`, every request raises `Released`."""

    def __init__(
        self, session: Session, store: RecordStore, launcher: Launcher, on_closed: Callable[[], object]
    ) -> None:
        self.session = session
        self.calls = 0
        """How many requests are under way."""
        self.used_at = time.monotonic()
        self._store, self._launcher, self._on_closed = store, launcher, on_closed
        self._name = secrets.token_hex(6)
        self._spec: SandboxSpec | None = None
        self._rules: object = None
        self._connection: Connection | None = None
        self._serving = AsyncExitStack()
        self._processes: dict[int, tuple[Job, asyncio.Task[None]]] = {}
        """The running background processes, each with the task that will store its end."""
        self._stopped: set[int] = set()
        self._opening = asyncio.create_task(self._open())
        self._closing: asyncio.Task[None] | None = None

    @property
    def has_processes(self) -> bool:
        return bool(self._processes)

    @property
    def is_empty(self) -> bool:
        """Whether closing the shell would lose neither a process nor a file in /tmp."""
        return not (self._processes or (self._connection and self._connection.has_scratch))

    async def handle(self, request: AnyRequest) -> Answer:
        if isinstance(request, Probe):
            return Answer()
        self.calls += 1
        try:
            connection, record = await self._ready(runs_code=isinstance(request, Run | Start | Write))
            match request:
                case Run():
                    return await self._run(connection, record, request)
                case Start():
                    # A process that is in the record must also be started, whatever becomes of the call.
                    return await asyncio.shield(self._start(connection, record, request))
                case Write():
                    return await self._write(connection, record, request)
                case Read():
                    return await self._read(connection, record, request)
                case Stop():
                    return await self._stop(connection, request)
        finally:
            self.calls, self.used_at = self.calls - 1, time.monotonic()

    async def close(self, reason: str) -> None:
        """End the sandbox and store why. This may be called again, and outlasts a cancellation."""
        self._closing = self._closing or asyncio.create_task(self._close(reason))
        await asyncio.shield(self._closing)

    async def close_if_lost(self) -> Record:
        """Close the shell if its sandbox has ended or another host has taken its place. Return the record."""
        is_open = self._opening.done()
        record = await self._launcher.on_disk(self._store.load)
        if reason := self._connection and self._connection.end_reason:
            await self.close(reason)
        elif is_open and (record.host != self._name or not self._connection):
            await self.close(TAKEN_OVER)
        return record

    async def close_if_project_changed(self) -> None:
        """End the background processes if their project has been deleted, or has new rules for its paths."""
        if not self._processes:
            return
        try:
            if await self._launcher.rules(self.session) != self._rules:
                await self.close("the project's hidden or read-only paths were changed")
        except (NotFound, Conflict):
            await self.close("the project's files are gone")

    async def _open(self) -> Connection:
        self._rules = await self._launcher.rules(self.session)
        self._spec = await self._launcher.describe(self.session)
        await self._launcher.on_disk(self._store.make)
        try:
            socket = self._store.path / f"{self._name}.sock"
            await self._serving.enter_async_context(peers.serving(socket, self._handle_for_peer))
        except OSError as error:
            log.warning("other processes will not reach a session's shell", cause=str(error))
        if not await self._launcher.on_disk(lambda: self._store.claim(self._name)):
            raise Released
        self._connection = await self._launcher.connect(self.session, self._spec)
        return self._connection

    async def _close(self, reason: str) -> None:
        try:
            await asyncio.gather(self._opening, return_exceptions=True)
            if self._connection:
                await self._connection.close(reason)
            await asyncio.gather(*(watcher for _, watcher in self._processes.values()))
            with suppress(Problem):
                await self._launcher.on_disk(lambda: self._store.release(self._name, reason))
        finally:
            self._on_closed()
            await self._serving.aclose()

    async def _ready(self, runs_code: bool) -> tuple[Connection, Record]:
        """Return the connection and the record, or close the shell if its sandbox may no longer be used."""
        was_open = self._opening.done()
        try:
            connection = await asyncio.shield(self._opening)
        except Exception:
            await self.close(UNUSED)
            raise
        if runs_code and was_open and not self._closing:
            if not self._processes:
                # A change of rules ends only the processes that were started before it.
                self._rules = await self._launcher.rules(self.session)
            if (spec := await self._launcher.describe(self.session)) != self._spec:
                await self.close(f"the sandbox had to restart when {self._change_to(spec)}")
            elif reason := await connection.sandbox.check():
                await self.close(reason)
        record = await self.close_if_lost()
        if self._closing:
            await asyncio.shield(self._closing)
            raise Released
        return connection, record

    async def _handle_for_peer(self, request: AnyRequest) -> Answer:
        # A command is better off in the process that runs its send, where no other's restart can end it.
        if self.is_empty and not (self.calls or isinstance(request, Probe)):
            await self.close(UNUSED)
        try:
            return await self.handle(request)
        except Problem as problem:
            return Answer(problem.detail, is_error=True)

    async def _run(self, connection: Connection, record: Record, request: Run) -> Answer:
        answer, state, rest = await connection.run(request.command, record.state, request.seconds)
        notes: list[str | None] = []
        if rest:
            notes.append(await asyncio.shield(self._adopt(connection, record, request.command, rest)))
        try:
            if state and state != record.state:
                await self._launcher.on_disk(lambda: self._store.save_state(self._name, state))
            notes += await self._note_scratch(connection, record), await self._note_protected_paths()
            await self.close_if_lost()
        except Problem as problem:
            failure = f"The folder and variables were not kept. {problem.detail}"
            return Answer.of(answer.text, *notes, failure, is_error=True)
        return answer.with_notes(*notes)

    async def _adopt(self, connection: Connection, record: Record, command: str, rest: Job) -> str:
        """Make a background process of what a command left running, as with `server &`. Return what became of it."""
        try:
            process_id = await self._add_process(command)
        except (Problem, Released) as error:
            await connection.stop(rest, gently=False)
            cause = error.detail if isinstance(error, Problem) else "The sandbox has ended."
            return f"What the command left running was stopped. {cause}"
        self._watch(process_id, rest, record)
        return f"What the command left running goes on as process {process_id}."

    async def _note_scratch(self, connection: Connection, record: Record) -> str | None:
        """Store whether /tmp holds files. Return a note if those of an earlier sandbox are gone."""
        if (scratch_host := self._name if connection.has_scratch else None) != record.scratch_host:
            await self._launcher.on_disk(lambda: self._store.save_scratch_host(self._name, scratch_host))
        return None if record.scratch_host in (None, self._name) else _SCRATCH_LOST

    async def _note_protected_paths(self) -> str | None:
        """Return a warning if the command has made a hidden or read-only path, as `cp .env.example .env` does."""
        if self.session.project_id is None:
            return None
        with suppress(Problem):
            if added := self._added_paths(await self._launcher.describe(self.session)):
                loss = "" if self.is_empty else " The next command restarts the sandbox, without its processes or /tmp."
                advice = "For a file of your own, use /tmp or another name."
                return f"The project's patterns make {added} hidden or read-only from now on.{loss} {advice}"
        return None

    def _change_to(self, spec: SandboxSpec) -> str:
        """Return a clause that says why the session needs another sandbox than the running one."""
        assert self._spec
        if spec.limits != self._spec.limits:
            return "the workspace went over or under its cap on disk"
        added = self._added_paths(spec)
        return f"{added} became hidden or read-only" if added else "the hidden or read-only files changed"

    def _added_paths(self, spec: SandboxSpec) -> str:
        """Return the names of the paths that `spec` protects, and the running sandbox does not."""
        assert self._spec
        added = {*spec.hidden, *spec.read_only} - {*self._spec.hidden, *self._spec.read_only}
        return shorten(", ".join(dump(clean(path)) for path in sorted(added)), 200)

    async def _start(self, connection: Connection, record: Record, request: Start) -> Answer:
        note = await self._note_scratch(connection, record)
        process_id = await self._add_process(request.command)
        self._watch(process_id, connection.start(request.command, record.state, background=True), record)
        return Answer.of("", note, f"Started as process {process_id}.")

    async def _add_process(self, command: str) -> int:
        if len(self._processes) >= MAX_PROCESSES:
            raise Conflict("too_many_processes", f"{MAX_PROCESSES} processes are running already. Stop one first.")
        if (process_id := await self._launcher.on_disk(lambda: self._store.add_process(self._name, command))) is None:
            raise Released
        return process_id

    def _watch(self, process_id: int, job: Job, record: Record) -> None:
        self._processes[process_id] = job, asyncio.create_task(self._store_end(process_id, job, record))

    async def _store_end(self, process_id: int, job: Job, record: Record) -> None:
        exited = await job.exit
        if exited.reason:
            ending, failed = f"was ended: {exited.reason}", True
        elif exited.lost_folder:
            ending, failed = f"did not start, because {record.state.quoted_folder} is gone", True
        elif process_id in self._stopped:
            ending, failed = "was stopped", False
        else:
            ending, failed = f"exited with code {exited.status}", bool(exited.status)
        assert self._connection
        output = Answer.of(job.take_output(), *self._connection.sandbox.take_notices()).text

        def store() -> None:
            self._store.end_process(self._name, process_id, ending, failed, output)
            if exited.lost_folder and exited.state:
                self._store.save_state(self._name, exited.state)

        with suppress(Problem):
            await self._launcher.on_disk(store)
        del self._processes[process_id]
        self._stopped.discard(process_id)

    async def _write(self, connection: Connection, record: Record, request: Write) -> Answer:
        job = self._job(request.process)
        if not (refusal := await connection.write(job, request.text) if job else "it has ended"):
            done = "Wrote to" if request.text else "Closed the input of"
            return Answer.of("", f"{done} process {request.process}.")
        return record.process(request.process).refusal(refusal)

    async def _read(self, connection: Connection, record: Record, request: Read) -> Answer:
        if job := self._job(request.process):
            news: Awaitable[object] = asyncio.shield(job.exit) if request.until_exit else job.has_news.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(news, request.seconds)
            if not job.exit.done():
                status = record.process(request.process).status
                return Answer.of(job.take_output(), *connection.sandbox.take_notices(), status)
        return await self._read_ended(request)

    async def _stop(self, connection: Connection, request: Stop) -> Answer:
        if job := self._job(request.process):
            self._stopped.add(request.process)
            await connection.stop(job, gently=True)
        return await self._read_ended(request)

    async def _read_ended(self, request: Read | Stop) -> Answer:
        if ending := self._processes.get(request.process):
            await asyncio.shield(ending[1])
        return await self._launcher.on_disk(lambda: self._store.read_ended(request.process, request.call_id))

    def _job(self, process_id: int) -> Job | None:
        job, _ = self._processes.get(process_id, (None, None))
        return job if job and not job.exit.done() else None
