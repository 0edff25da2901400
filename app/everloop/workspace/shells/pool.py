"""The entry point to sessions' shells.

A shell is hosted by the process that first needs it. Other processes pass their requests to that host, and take its
place if they cannot reach it.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from everloop.domain.errors import Conflict, Problem
from everloop.domain.session import Session
from everloop.settings import Settings
from everloop.workspace.shells import peers
from everloop.workspace.shells.hosted import TAKEN_OVER, UNUSED, HostedShell
from everloop.workspace.shells.launcher import Launcher
from everloop.workspace.shells.record import Record, RecordStore, ShellState
from everloop.workspace.shells.requests import Answer, AnyRequest, Probe, Read, Released, Run, Start, Stop, Write

_ATTEMPTS = 5
_ROOM_SECONDS = 15
_TRIAL_SECONDS = 20
# A send that waits for a person may not run another command for days.
_LINGER_SECONDS = 300
_DELETED = "its session was deleted"


class Shells:
    """Runs sessions' commands, and bounds the sandboxes that this process keeps for them."""

    def __init__(self, settings: Settings, root: Path, launcher: Launcher) -> None:
        self.seconds = settings.workspace_seconds
        """How long a command may run, unless it is in the background."""
        self._idle_seconds, self._capacity = settings.workspace_idle_seconds, settings.workspace_shells
        self._root, self._launcher = root, launcher
        self._hosted: dict[int, HostedShell] = {}
        self._running_alone = 0

    @property
    def hosted_sessions(self) -> set[int]:
        """The sessions whose shells this process hosts, and their parents."""
        parents = (shell.session.parent_id for shell in self._hosted.values())
        return {*self._hosted, *filter(None, parents)}

    async def ask(self, session: Session, request: AnyRequest) -> Answer:
        """Have the session's shell carry out a request, wherever it is. Raise a `Problem` if it cannot."""
        for _ in range(_ATTEMPTS):
            with suppress(Released):
                return await self._ask_once(session, request)
        raise Conflict("shell_unstable", "Nothing was run, because the sandbox keeps having to restart.")

    async def run_alone(self, session: Session, command: str, seconds: float) -> Answer:
        """Run a command in a sandbox of its own, which has nothing of the session's shell but the files."""
        await self._make_room()
        self._running_alone += 1
        try:
            connection = await self._launcher.connect(session, await self._launcher.describe(session))
            try:
                return (await connection.run(command, ShellState(), seconds)).answer
            finally:
                await connection.close(UNUSED)
        finally:
            self._running_alone -= 1

    async def check(self, session: Session) -> None:
        """Raise Conflict if no sandbox can start on this machine. Only success is kept, so a fix needs no restart."""
        if not self._launcher.has_worked:
            await self.run_alone(session, "true", _TRIAL_SECONDS)

    async def stored(self, session: Session) -> Record:
        return await self._launcher.on_disk(self._store(session).load)

    async def current(self, session: Session) -> Record:
        """Return the session's record, having made sure that the processes that it lists as running still are."""
        if not (record := await self.stored(session)).running:
            return record
        await self.ask(session, Probe(""))
        return await self.stored(session)

    async def change(self, session: Session, change: Callable[[Record], None]) -> None:
        await self._launcher.on_disk(partial(self._store(session).change, change))

    async def close_expired(self) -> None:
        """Close the shells that have been idle for too long, or that this process has lost."""

        async def tend(shell: HostedShell) -> None:
            with suppress(Problem):
                await shell.close_if_lost()
            limit = min(self._idle_seconds, _LINGER_SECONDS) if shell.is_empty else self._idle_seconds
            if not shell.calls and time.monotonic() - shell.used_at > limit:
                await shell.close(f"the shell was not used for {limit:g} seconds")

        await asyncio.gather(*map(tend, self._hosted.values()))

    async def close_unneeded(self, deleted: Collection[int], idle: Collection[int], as_of: float) -> None:
        """Close the shells of deleted sessions, and the needless ones of those that had no send at this monotonic time.

        A sub-agent's processes end once its parent is idle too, since nobody else can read or stop them.
        """
        for session_id in (*deleted, *idle):
            if not (shell := self._hosted.get(session_id)):
                continue
            if session_id in deleted:
                await shell.close(_DELETED)
            elif shell.calls or shell.used_at >= as_of:
                continue
            elif shell.is_empty:
                await shell.close(UNUSED)
            elif shell.session.parent_id in idle:
                await shell.close("your task and your parent's were over")

    async def close_in_changed_projects(self) -> None:
        for shell in list(self._hosted.values()):
            await shell.close_if_project_changed()

    async def close_in(self, workspace_name: str) -> None:
        """Close the shells of a root session and its descendants, whose directory is about to be deleted."""
        shells = [shell for shell in self._hosted.values() if shell.session.workspace_name == workspace_name]
        await asyncio.gather(*(shell.close(_DELETED) for shell in shells))

    async def close(self) -> None:
        await asyncio.gather(*(shell.close("the service was stopped or restarted") for shell in self._hosted.values()))

    async def _ask_once(self, session: Session, request: AnyRequest) -> Answer:
        store, on_disk = self._store(session), self._launcher.on_disk
        record = await on_disk(store.load)
        if shell := self._hosted.get(session.id):
            return await shell.handle(request)
        if record.host:
            try:
                return await peers.ask(store.path / f"{record.host}.sock", request)
            except peers.Unreachable:
                await on_disk(partial(store.release, record.host, TAKEN_OVER))
                raise Released from None
            except peers.HungUp:
                if isinstance(request, Probe | Read | Stop):
                    raise Released from None
                return Answer("The service process that held the shell stopped during this call.", outcome_unknown=True)
        match request:
            case Run() | Start():
                return await (await self._host(session)).handle(request)
            case Read() | Stop():
                return await on_disk(partial(store.read_ended, request.process, request.call_id))
            case Write():
                return record.process(request.process).refusal("it has ended")
            case Probe():
                return Answer()

    async def _host(self, session: Session) -> HostedShell:
        await self._make_room()
        if session.id not in self._hosted:
            forget = partial(self._hosted.pop, session.id)
            self._hosted[session.id] = HostedShell(session, self._store(session), self._launcher, forget)
        return self._hosted[session.id]

    async def _make_room(self) -> None:
        """Return once there is room for a sandbox. The tenant that has the most gives up its least recently used."""
        deadline = time.monotonic() + _ROOM_SECONDS
        while len(self._hosted) + self._running_alone >= self._capacity:
            if unused := [shell for shell in self._hosted.values() if not shell.calls]:
                held = Counter(shell.session.tenant_id for shell in self._hosted.values())
                shell = min(unused, key=partial(_worth, held))
                await shell.close("the service reached its limit on sandboxes, and needed this one's place")
            elif time.monotonic() < deadline:
                await asyncio.sleep(0.1)
            else:
                raise Conflict("shells_busy", "The command was not run, because every sandbox is busy. Try again.")

    def _store(self, session: Session) -> RecordStore:
        return RecordStore(self._root / session.workspace_name / "shells" / str(session.id))


def _worth(held: Counter[str], shell: HostedShell) -> tuple[bool, bool, int, float]:
    """Return a key by which the shell that can best be spared comes first. `held` counts each tenant's shells."""
    return shell.has_processes, not shell.is_empty, -held[shell.session.tenant_id], shell.used_at
