"""A session's shell while this process hosts it: one sandbox, and the commands and processes in it."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from everloop.domain.errors import Conflict, NotFound, Problem
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.workspace.sandboxes.backend import SandboxSpec
from everloop.workspace.shells import peers
from everloop.workspace.shells.connection import Connection, Job
from everloop.workspace.shells.launcher import Launcher
from everloop.workspace.shells.record import Record, RecordStore
from everloop.workspace.shells.requests import Answer, AnyRequest, Probe, Read, Released, Run, Start, Stop, Write

MAX_PROCESSES = 16
TAKEN_OVER = "the service crashed, froze or moved the session to another machine"
UNUSED = "the shell was not in use"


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
            spec = await self._launcher.describe(self.session)
            if self._spec and spec.limits != self._spec.limits:
                await self.close("the sandbox had to restart when the workspace went over or under its cap on disk")
            elif spec != self._spec:
                await self.close("the sandbox had to restart when the hidden or read-only files changed")
            elif reason := await connection.sandbox.check():
                await self.close(reason)
        record = await self.close_if_lost()
        if self._closing:
            await asyncio.shield(self._closing)
            raise Released
        return connection, record

    async def _handle_for_peer(self, request: AnyRequest) -> Answer:
        # A command is better off in the process that runs its send, where no other's restart can end it.
        if not (self.calls or self._processes or isinstance(request, Probe)):
            await self.close(UNUSED)
        try:
            return await self.handle(request)
        except Problem as problem:
            return Answer(problem.detail, is_error=True)

    async def _run(self, connection: Connection, record: Record, request: Run) -> Answer:
        answer, state = await connection.run(request.command, record.state, request.seconds)
        try:
            if state and state != record.state:
                await self._launcher.on_disk(lambda: self._store.save_state(self._name, state))
            await self.close_if_lost()
        except Problem as problem:
            return Answer.of(answer.text, f"The folder and variables were not kept. {problem.detail}", is_error=True)
        return answer

    async def _start(self, connection: Connection, record: Record, request: Start) -> Answer:
        if len(self._processes) >= MAX_PROCESSES:
            raise Conflict("too_many_processes", f"{MAX_PROCESSES} processes are running already. Stop one first.")
        process_id = await self._launcher.on_disk(lambda: self._store.add_process(self._name, request.command))
        if process_id is None:
            raise Released
        job = connection.start(request.command, record.state, background=True)
        self._processes[process_id] = job, asyncio.create_task(self._store_end(process_id, job, record))
        return Answer.of("", f"Started as process {process_id}.")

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
