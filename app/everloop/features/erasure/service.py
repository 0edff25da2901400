"""Deleting sessions that have been idle too long, and everything that is stored about one user."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial

from everloop.domain.caller import Caller
from everloop.domain.errors import NotFound, Problem
from everloop.domain.log import log
from everloop.domain.set_aside import Item
from everloop.features.base import Feature
from everloop.services.session_writer import SessionWriter
from everloop.services.sessions import SessionService
from everloop.services.worklist import Worklist
from everloop.store import erasure, tenants, user_events
from everloop.tools.plugins import PluginMemory

_FORGET_SECONDS = 10


class ErasureService:
    """Deletes a user's data on request, and sessions once their tenant's retention period has passed."""

    def __init__(
        self,
        writer: SessionWriter,
        sessions: SessionService,
        features: Sequence[Feature],
        memories: Collection[PluginMemory],
        retention_days: float | None,
        worklist: Worklist,
    ) -> None:
        self._writer, self._db = writer, writer.db
        self._sessions = sessions
        self._features = features
        self._memories = memories
        self._retention_days = retention_days
        self._worklist = worklist

    async def delete_user(self, caller: Caller, user: str) -> None:
        """Lock a user out, then delete their sessions and what each feature stores. It is safe to repeat."""
        stuck: list[str] = []
        while True:
            for feature in self._features:
                await feature.lock_out_user(caller, user)
            while found := await erasure.sessions_of(self._db, caller.tenant_id, user, stuck):
                stuck += [each for each in found if not await self._try_to_delete(caller, each, is_logged=not stuck)]
            for feature in self._features:
                await feature.erase_user(caller, user)
            await user_events.erase_user(self._db, caller.tenant_id, user)
            # A session that was created meanwhile may have copied the user's entries into its prompt.
            if not await erasure.sessions_of(self._db, caller.tenant_id, user, stuck):
                break
        if failed := [each.name for each in self._memories if not await _forget(each, caller.tenant_id, user)]:
            detail = f"The user is deleted here, but the memory provider {failed[0]} failed to forget them. Try again."
            raise Problem("internal", detail)
        if stuck:
            detail = f"All else is deleted, but {len(stuck)} of the user's sessions could not be, such as {stuck[0]}."
            raise Problem("internal", f"{detail} The log has the cause.")

    async def delete_stale(self) -> bool:
        """Delete a batch of each tenant's sessions that are past its retention. Return True if more may be due."""
        more = False
        for tenant_id, own_days in await tenants.retention_days(self._db):
            if days := own_days or self._retention_days:
                more |= await self._delete_stale(tenant_id, timedelta(days=days))
                more |= await erasure.delete_stale_conversations(self._db, tenant_id, timedelta(days=days))
        return more

    async def _try_to_delete(self, caller: Caller, public_id: str, is_logged: bool) -> bool:
        """Return False if the session cannot be deleted. That must not keep the rest of a user's data."""
        try:
            with suppress(NotFound):
                await self._sessions.delete(caller, public_id)
        except Problem:
            raise
        except Exception:
            if is_logged:
                log.exception("a session could not be deleted", session=public_id)
            return False
        return True

    async def _delete_stale(self, tenant_id: str, age: timedelta) -> bool:
        async def delete(stale: Item) -> None:
            with suppress(NotFound):
                await self._sessions.delete(
                    Caller(tenant_id, "retention"), stale.name, partial(erasure.is_stale, age=age)
                )

        found = await erasure.stale_sessions(self._db, tenant_id, age, self._worklist.skip)
        if tried := await self._worklist.work_through(found, delete):
            log.info("deleted by age", tenant=tenant_id, sessions=len(found))
        return tried and len(found) == erasure.BATCH


async def _forget(memory: PluginMemory, tenant_id: str, user: str) -> bool:
    """Tell a memory provider to forget a user, if it has a method for that. Return False if it fails."""
    try:
        if forget := getattr(memory.provider, "forget", None):
            async with asyncio.timeout(_FORGET_SECONDS):
                await forget(tenant_id, user)
    except Exception:
        log.exception("a memory provider failed to forget a user", provider=memory.name)
        return False
    return True
