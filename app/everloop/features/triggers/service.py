"""Storing, reading and deleting triggers, and listing their deliveries."""

import secrets
from datetime import datetime, timedelta

from everloop.domain.caller import Caller
from everloop.domain.clock import now
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.secrets import MASK
from everloop.features.triggers import queries
from everloop.features.triggers.schemes import SCHEMES
from everloop.features.triggers.trigger import DeliveryStatus, InboundDelivery, Trigger, TriggerSpec
from everloop.services.agents import AgentService
from everloop.store.database import Database

MAX_TRIGGERS = 100


class TriggerService:
    """Manages a tenant's triggers for the API. `TriggerReceiver` handles the requests to them."""

    def __init__(self, db: Database, agents: AgentService) -> None:
        self._db = db
        self._agents = agents

    async def put(
        self, caller: Caller, name: str, spec: TriggerSpec, secret: str | None, keep_old_seconds: float | None
    ) -> Trigger:
        """Create or replace a trigger. One that is replaced keeps its URL, and still knows its past deliveries."""
        async with self._db.transaction() as tx:
            count = await queries.count_locked(tx, caller.tenant_id)
            if not (old := await queries.find(tx, caller.tenant_id, name)) and count >= MAX_TRIGGERS:
                raise Conflict("too_many_triggers", f"A tenant may have {MAX_TRIGGERS} triggers. Delete one first.")
            await self._agents.bind(tx, caller, spec.agent)
            kept, expiry = _secrets(spec, old, secret, keep_old_seconds)
            return await queries.put(tx, f"trg_{secrets.token_hex(16)}", caller.tenant_id, name, spec, kept, expiry)

    async def get(self, caller: Caller, name: str) -> Trigger:
        if trigger := await queries.find(self._db, caller.tenant_id, name):
            return trigger
        raise _no_trigger(name)

    async def page(self, caller: Caller, paging: Paging) -> Page[Trigger]:
        return await queries.page(self._db, caller.tenant_id, paging)

    async def delete(self, caller: Caller, name: str) -> None:
        if not await queries.delete(self._db, caller.tenant_id, name):
            raise _no_trigger(name)

    async def delete_of_user(self, caller: Caller, user: str) -> None:
        """Delete the triggers that are for this user alone, which would bring their sessions back."""
        await queries.delete_of_user(self._db, caller.tenant_id, user)

    async def deliveries(
        self, caller: Caller, name: str, status: DeliveryStatus | None, paging: Paging
    ) -> Page[InboundDelivery]:
        return await queries.delivery_page(self._db, (await self.get(caller, name)).id, status, paging)

    async def prune_inbound_deliveries(self) -> bool:
        """Delete a batch of old deliveries and expired receipts. Return True if more may be due."""
        return await queries.prune(self._db)


def _secrets(
    spec: TriggerSpec, old: Trigger | None, secret: str | None, keep_old_seconds: float | None
) -> tuple[list[str], datetime | None]:
    """Return the secrets to store, and the time until which the second of them is valid."""
    stored = old.valid_secrets if old and old.spec.scheme == spec.scheme else []
    if secret is None or secret == MASK:
        if not stored:
            raise Invalid(("secret", "give the sender's signing secret, since none is stored for this scheme"))
        secret = stored[0]
    try:
        SCHEMES[spec.scheme].check_secret(secret)
    except ValueError as error:
        raise Invalid(("secret", str(error))) from None
    # A deploy script repeats its request, and that must not keep the old secret alive.
    if old and stored[:1] == [secret] and stored[1:] and keep_old_seconds != 0:
        return stored, old.old_secret_expires_at
    if stored and stored[0] != secret and keep_old_seconds:
        return [secret, stored[0]], now() + timedelta(seconds=keep_old_seconds)
    return [secret], None


def _no_trigger(name: str) -> NotFound:
    return NotFound("trigger_not_found", f"There is no trigger {name[:64]!r}. GET /v1/triggers lists them.")
