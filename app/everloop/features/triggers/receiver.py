"""Turns a delivery to a trigger's URL into an event, once however often it arrives."""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from cachetools import TTLCache

from everloop.domain import offload
from everloop.domain.caller import Caller
from everloop.domain.content import text_parts
from everloop.domain.errors import Conflict, DatabaseUnavailable, NotFound, Problem
from everloop.domain.party import Party, working_for
from everloop.domain.send import Options
from everloop.domain.session import OpenedBy, Session
from everloop.domain.state import SessionState
from everloop.features.triggers import queries, reading
from everloop.features.triggers.reading import PlannedEvent, Signed
from everloop.features.triggers.schemes import SCHEMES, Headers
from everloop.features.triggers.trigger import InboundDelivery, Trigger
from everloop.services.agents import AgentService
from everloop.services.sends import SendService
from everloop.services.session_writer import SessionWriter
from everloop.store import sessions
from everloop.store import state as stored
from everloop.store.database import Transaction

T = TypeVar("T")

# Anyone who knows a URL can send to it, so a process records only so many of the deliveries that make no event.
_RECORDED_PER_MINUTE = 20
_BYTES_ON_LOOP = 16 * 1024


@dataclass(frozen=True, slots=True)
class Challenge:
    """The answer to Slack's check of a new URL."""

    challenge: str


class _AlreadyReceived(Exception):
    """An earlier copy of the delivery has made its event."""


class TriggerReceiver:
    """Handles the requests to triggers' URLs. It waits for no model, so it answers as soon as the event is stored."""

    def __init__(self, writer: SessionWriter, agents: AgentService, sends: SendService) -> None:
        self._writer, self._db = writer, writer.db
        self._agents = agents
        self._sends = sends
        self._recorded: TTLCache[str, Counter[str]] = TTLCache(maxsize=10_000, ttl=60)
        """For each trigger, how many deliveries with each outcome have been recorded in the current minute."""

    async def receive(
        self, trigger_id: str, headers: Headers, read_body: Callable[[Trigger], Awaitable[bytes]]
    ) -> InboundDelivery | Challenge:
        """Handle one request, and record what became of it. The body is not read unless the trigger exists."""
        if not (trigger := await queries.find_by_id(self._db, trigger_id)):
            raise NotFound("trigger_not_found", "There is no trigger at this URL.")
        sender_id = None
        try:
            body = await read_body(trigger)
            signed = await _run(body, partial(reading.verified, trigger, headers, body))
            sender_id = signed.sender_id
            # Until here, a stranger's requests have used none of the tenant's share of the database.
            with working_for(Party(trigger.tenant_id, is_request=True)):
                return await self._handle(trigger, headers, body, signed)
        except DatabaseUnavailable:
            raise
        except Problem as problem:
            await self._record(trigger, InboundDelivery("refused", sender_id, problem.code, problem.detail))
            raise

    async def _handle(
        self, trigger: Trigger, headers: Headers, body: bytes, signed: Signed
    ) -> InboundDelivery | Challenge:
        spec, payload = trigger.spec, signed.payload
        if (challenge := reading.slack_challenge(spec, payload)) is not None:
            await self._record(trigger, InboundDelivery("ignored", reason="Slack checked the URL, and was answered."))
            return Challenge(challenge)
        if reason := await _run(body, partial(reading.reason_to_ignore, spec, headers, payload)):
            return await self._record(trigger, InboundDelivery("ignored", signed.sender_id, reason=reason))
        event = await _run(body, partial(reading.planned_event, spec, payload))
        try:
            return await self._accept(trigger, signed, event)
        except _AlreadyReceived:
            return await self._record(trigger, InboundDelivery("duplicate", signed.sender_id))

    async def _accept(self, trigger: Trigger, signed: Signed, event: PlannedEvent) -> InboundDelivery:
        """Store the delivery's receipt, its session and its send in one transaction, so that all exist or none does."""
        caller = Caller(trigger.tenant_id, f"trigger:{trigger.name}")
        labels = {"trigger": trigger.name, "sender_id": signed.sender_id}
        options = Options(metadata=labels, unattended=trigger.spec.unattended)
        with self._writer.quotas.ticket(caller, (await self._writer.tenants.spec(caller.tenant_id)).limits) as ticket:
            async with self._writer.lock_by(partial(self._lock_once, caller, trigger, signed, event)) as locked:
                _require_match(trigger, event, session := locked.session)
                send = await self._sends.queue_event(locked, ticket, text_parts(event.input), options)
                accepted = InboundDelivery(
                    "accepted", signed.sender_id, public_session_id=session.public_id, send_index=send.index
                )
                await queries.add_delivery(locked.tx, trigger.id, accepted, session.id)
        return accepted

    async def _lock_once(
        self, caller: Caller, trigger: Trigger, signed: Signed, event: PlannedEvent, tx: Transaction
    ) -> SessionState:
        """Lock the event's session, which is created if need be. A repeat stops first, so it revives no deleted one."""
        if not await queries.add_receipt(tx, trigger.id, signed.digest, SCHEMES[trigger.spec.scheme].memory):
            raise _AlreadyReceived
        binding = await self._agents.bind(tx, caller, trigger.spec.agent)
        while not (state := await stored.lock_by_public_id(tx, caller.tenant_id, event.session_id)):
            await sessions.create(
                tx,
                tenant_id=caller.tenant_id,
                public_id=event.session_id,
                agent_id=binding.agent_id,
                agent=binding.name,
                pinned_version=binding.pinned_version,
                instructions=None,
                user_id=event.user,
                metadata=event.metadata,
                title=event.title,
                timezone=event.timezone(),
                opened_by=OpenedBy(trigger=trigger.name),
            )
        return state

    async def _record(self, trigger: Trigger, delivery: InboundDelivery) -> InboundDelivery:
        """Add a delivery that made no event to the trigger's list, and return it."""
        counts = self._recorded.setdefault(trigger.id, Counter())
        counts[outcome := delivery.code or delivery.status] += 1
        if counts[outcome] <= _RECORDED_PER_MINUTE:
            with suppress(DatabaseUnavailable):
                await queries.add_delivery(self._db, trigger.id, delivery, None)
        return delivery


def _require_match(trigger: Trigger, event: PlannedEvent, session: Session) -> None:
    """Raise `Conflict` unless the trigger could have created this session, so that no id leads to someone else's."""
    if session.lineage or session.agent != trigger.spec.agent.partition("@")[0]:
        raise Conflict(
            "session_mismatch", "The delivery's session exists, and is no conversation of the trigger's agent."
        )
    if session.user_id != event.user:
        raise Conflict("session_mismatch", "The delivery's session exists, and its user is not the trigger's `user`.")


async def _run(body: bytes, work: Callable[[], T]) -> T:
    """Do work whose cost follows the size of a body, in a thread if that is large."""
    return work() if len(body) <= _BYTES_ON_LOOP else await offload.in_thread(work)
