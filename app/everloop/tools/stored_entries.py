"""`ToolContext.entries` inside the service, where entries are stored, and a call that is over can write none."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from everloop.domain.entry import BY_TOOL, NewEntry
from everloop.domain.errors import Conflict, Invalid
from everloop.domain.text import clean
from everloop.store import entry_fence, memory_identities
from everloop.store.agent_entries import AgentEntries
from everloop.store.database import Database, Transaction
from everloop.tools.plugin_entries import Entries, Entry, Scope
from everloop.tools.tool import Invocation

T = TypeVar("T")


class StoredEntries(Entries):
    """The entries of the agent that made one call. Create it on the service's event loop, where its queries run."""

    def __init__(self, db: Database, call: Invocation, is_over: Callable[[], bool]) -> None:
        self._db, self._call, self._is_over = db, call, is_over
        self._claim = call.claim or (call.session.id, call.session.epoch)
        self._loop, self._thread_of_loop = asyncio.get_running_loop(), threading.get_ident()
        self._of_agent: AgentEntries | None = None

    def read(self, path: str, *, scope: Scope = "session") -> str | None:
        return self._wait("read", self.aread(path, scope=scope))

    def delete(self, path: str, *, scope: Scope = "session") -> bool:
        return self._wait("delete", self.adelete(path, scope=scope))

    def list(self, prefix: str = "", *, scope: Scope = "session") -> Sequence[Entry]:
        return self._wait("list", self.alist(prefix, scope=scope))

    def _put(self, entry: Entry) -> None:
        self._wait("write", self._aput(entry))

    async def aread(self, path: str, *, scope: Scope = "session") -> str | None:
        found = (await self._use(lambda entries: entries.at_path(path))).get(scope)
        return found.body if found else None

    async def adelete(self, path: str, *, scope: Scope = "session") -> bool:
        if found := (await self._use(lambda entries: entries.at_path(path))).get(scope):
            await self._use(lambda entries: entries.delete(found))
        return found is not None

    async def alist(self, prefix: str = "", *, scope: Scope = "session") -> Sequence[Entry]:
        # An agent's own entry comes after a shared one at the same path, and takes its place, as it does in `aread`.
        found = {e.path: e for e in await self._use(AgentEntries.all) if e.scope == scope and e.path.startswith(prefix)}
        return [Entry(e.path, e.body, e.scope, e.kind, e.pinned, e.fidelity) for _, e in sorted(found.items())]

    async def _aput(self, entry: Entry) -> None:
        new = NewEntry.model_validate(asdict(entry) | {"body": clean(entry.body)})
        await self._use(lambda entries: entries.put(new, BY_TOOL))

    async def _use(self, action: Callable[[AgentEntries], Awaitable[T]]) -> T:
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._use(action), self._loop))
        if not self._of_agent:
            identity = await memory_identities.of_send(self._db, self._call.session.id, self._call.send_index)
            self._of_agent = AgentEntries(self._db, self._call.session, identity, self._fence)
        try:
            return await action(self._of_agent)
        except (Conflict, Invalid) as error:
            raise ValueError(str(error)) from None

    async def _fence(self, tx: Transaction) -> None:
        if not await entry_fence.hold_claim(tx, self._call.session.id, *self._claim) or self._is_over():
            raise RuntimeError("This call has ended, timed out or been taken over, so it can no longer write entries.")

    def _wait(self, method: str, work: Coroutine[Any, Any, T]) -> T:
        if threading.get_ident() == self._thread_of_loop:
            work.close()
            raise RuntimeError(f"In an async tool, use `await context.entries.a{method}(...)`.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
