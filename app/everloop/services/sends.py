"""Accepting input as a send, and reading sends."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from everloop.domain import offload, visibility
from everloop.domain.agent import AgentSpec
from everloop.domain.call import PendingInSession, PendingKind
from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import Conflict, Forbidden, Invalid, Problem, TooManyRequests
from everloop.domain.event import Cursor
from everloop.domain.hold import refuse_if_held
from everloop.domain.jsontext import Json
from everloop.domain.page import Page, Paging
from everloop.domain.permissions import strictest
from everloop.domain.priority import set_lane
from everloop.domain.send import InboxItem, OnBusy, Options, Send
from everloop.loop.model_choice import model_of, settings_of, with_model
from everloop.services.aborts import AbortService
from everloop.services.attachments import check_media
from everloop.services.continuations import continue_in_new_send, passed_send
from everloop.services.quotas import QuotaTicket
from everloop.services.session_writer import LockedSession, SessionWriter, require_send
from everloop.services.streams import SessionStream
from everloop.services.unparking import try_now
from everloop.store import files, idempotency, sends
from everloop.tools.arguments import schema_fault

# Each commit rewrites the send's inbox, so past this many, further steers queue as sends of their own.
MAX_WAITING_STEERS = 32

SendCheck = Callable[[Caller, str, Options], Awaitable[None]]
"""Raises a `Problem` if the session with this public id cannot take a send with these options. It may be slow."""


@dataclass(frozen=True, slots=True)
class AcceptedSend:
    """A send that was stored or resumed, with a stream of what happens to it next."""

    send: Send
    stream: SessionStream

    def shown_to(self, caller: Caller) -> "AcceptedSend":
        """Return the send and its stream as the caller may see them."""
        stream = self.stream.shown_to(caller)
        return AcceptedSend(stream.shown(self.send), stream)


class SendService:
    """Accepts input to sessions within the tenant's limits, and reads sends."""

    def __init__(self, writer: SessionWriter, aborts: AbortService, max_queued: int) -> None:
        self._max_queued = max_queued
        self._writer = writer
        self._aborts = aborts
        self._checks: list[SendCheck] = []

    def add_check(self, check: SendCheck) -> None:
        """Add a feature's check of a user's input. Call this at start-up."""
        self._checks.append(check)

    async def accept(
        self,
        caller: Caller,
        public_id: str,
        content: list[Json],
        options: Options,
        on_busy: OnBusy,
        key: IdempotencyKey | None,
    ) -> AcceptedSend:
        """Store an input, and return its send.

        In a busy session, `on_busy` says whether the input queues, steers, interrupts or is refused. A repeated
        idempotency key returns the send of the first request.
        """
        if options.output_schema is not None:
            await check_output_schema(caller, options.output_schema)
        refusal = await self._refusal(caller, public_id, options)
        with self._writer.quotas.ticket(caller, (await self._writer.tenants.spec(caller.tenant_id)).limits) as ticket:
            async with self._writer.lock(caller, public_id) as locked:
                session, end_before = locked.session, Cursor.at_end(locked.session)
                if index := await idempotency.reserve_or_get_outcome(locked.tx, key):
                    send = await require_send(locked.tx, session, index)
                else:
                    await _check_options(locked, caller, options)
                    if refusal:
                        raise refusal
                    options = replace(options, agents=agents_of_token(caller)) if caller.user else options
                    await check_media(locked, content, "input", options.model)
                    await self.check_queue(locked)
                    joins = on_busy == "steer" and await _can_join(locked, options)
                    replaces = on_busy == "interrupt" and locked.state.send is not None
                    await self._writer.require_budget(locked.tx, locked.session)
                    await ticket.take(locked.tx, not (joins or replaces))
                    locked.state.writes.has_user_input = True
                    if joins:
                        locked.state.steer(InboxItem(content, "user", steer=options))
                        send = locked.state.current
                    else:
                        send = await _submit(locked, caller, content, options, on_busy)
                    # The provider may be back, and new input must not wait for a parked send's back-off or its turn.
                    await try_now(locked)
                    await idempotency.record(locked.tx, key, session.id, send.index)
                is_new = send.first_event > end_before.event
                cursor = end_before if is_new else Cursor(send.first_event - 1)
                stream = SessionStream(self._writer.db, self._writer.bus, session, cursor, send.index)

        if on_busy == "interrupt" and (current := locked.state.send) and current.abort_reason:
            await self._aborts.wait_for_abort(session, current.index)
        return AcceptedSend(send, stream if is_new else stream.replaying()).shown_to(caller)

    async def _refusal(self, caller: Caller, public_id: str, options: Options) -> Problem | None:
        """Run the features' checks with no lock held. A refusal is returned, since it does not apply to a repeat."""
        try:
            for check in self._checks:
                await check(caller, public_id, options)
        except Problem as problem:
            return problem
        return None

    async def accept_event(
        self, caller: Caller, public_id: str, content: list[Json], options: Options, key: IdempotencyKey | None
    ) -> AcceptedSend:
        """Store an event from the operator's system, and return its send. A repeated key returns the first one's."""
        caller.require_operator("send an event")
        if options.output_schema is not None:
            await check_output_schema(caller, options.output_schema)
        with self._writer.quotas.ticket(caller, (await self._writer.tenants.spec(caller.tenant_id)).limits) as ticket:
            async with self._writer.lock(caller, public_id) as locked:
                session, end_before = locked.session, Cursor.at_end(locked.session)
                if index := await idempotency.reserve_or_get_outcome(locked.tx, key):
                    send = await require_send(locked.tx, session, index)
                else:
                    send = await self.queue_event(locked, ticket, content, options)
                    await idempotency.record(locked.tx, key, session.id, send.index)
                cursor = Cursor(send.first_event - 1) if index else end_before
                stream = SessionStream(self._writer.db, self._writer.bus, session, cursor, send.index)
        return AcceptedSend(send, stream.replaying() if index else stream)

    async def queue_event(
        self, locked: LockedSession, ticket: QuotaTicket, content: list[Json], options: Options
    ) -> Send:
        """Start an event's send, or queue it behind whatever the session is doing or waiting for."""
        await _check_options(locked, ticket.caller, options)
        await check_media(locked, content, "input", options.model)
        if locked.session.queued >= self._max_queued:
            raise self._queue_full()
        await ticket.take(locked.tx)
        await files.hide(locked.tx, locked.session.id, content)
        send = locked.state.accept(InboxItem(content, "event"), "event", options)
        await locked.submit(send)
        return send

    async def retry(self, caller: Caller, failed: Send) -> Send:
        """Continue a failed send for a chat client that tries again. This counts against the limits as a new send does.

        Return the send to follow, which may be a new one. If the send cannot be continued, it stays failed.
        """
        with self._writer.quotas.ticket(caller, (await self._writer.tenants.spec(caller.tenant_id)).limits) as ticket:
            async with self._writer.lock(caller, failed.public_session_id) as locked:
                send = await require_send(locked.tx, locked.session, locked.session.last_started)
                is_last = send.index == failed.index and send.status == "failed" and send.source != "parent"
                if is_last and await self._writer.agents.for_next_send_unless_paused(locked.tx, locked.state):
                    await self._writer.require_budget(locked.tx, locked.session)
                    await ticket.take(locked.tx)
                    await locked.resume_failed(send, "fail")
                    set_lane(locked.session, send, "live")
                    locked.claim_if_room()
                elif passed := await passed_send(locked, failed.index):
                    await self.check_queue(locked)
                    await self._writer.require_budget(locked.tx, locked.session)
                    await ticket.take(locked.tx)
                    return await continue_in_new_send(locked, passed, "fail")
        return failed

    async def check_queue(self, locked: LockedSession) -> None:
        """Raise if a user's input has no room. Events do not count, or a flood of them would lock the user out."""
        queued = locked.session.queued
        if (
            queued >= self._max_queued
            and queued - await sends.count_queued_events(locked.tx, locked.session.id) >= self._max_queued
        ):
            raise self._queue_full()

    def _queue_full(self) -> TooManyRequests:
        detail = f'{self._max_queued} sends wait in this session. Let some run, or abort with "queued": true.'
        return TooManyRequests("queue_full", detail, 5)

    async def get(self, caller: Caller, public_id: str, index: int) -> Send:
        """Return one send."""
        session = await self._writer.get_session(caller, public_id)
        return await require_send(self._writer.db, session, index)

    async def of_session(
        self, caller: Caller, public_id: str, with_superseded: bool, with_quiet: bool, paging: Paging
    ) -> Page[Send]:
        """List a session's sends. `with_superseded` includes those that an edit or a regeneration replaced."""
        session = await self._writer.get_session(caller, public_id)
        return await sends.session_page(self._writer.db, session.id, with_superseded, with_quiet, paging)

    async def pending(self, caller: Caller, kind: PendingKind | None, paging: Paging) -> Page[PendingInSession]:
        """List the tenant's tool calls that wait for a person or a client."""
        return await sends.pending_page(self._writer.db, caller.tenant_id, kind, paging)


def agents_of_token(caller: Caller) -> list[str]:
    """Return the agents that an end user's send may start as sub-agents."""
    return list(caller.user.agents) if caller.user and not caller.user.session_id else []


async def check_output_schema(caller: Caller, schema: Json) -> None:
    """Raise if the caller may not set an output schema, or if it is invalid. This can be slow, so hold no lock."""
    caller.require_operator("set a send's output_schema")
    if fault := await offload.run(schema_fault, schema):
        raise Invalid(("output_schema", fault))


def require_client_tools(caller: Caller, agent: AgentSpec) -> None:
    """Raise `Forbidden` if the caller may not declare tools for this agent."""
    if not agent.client_tools:
        caller.require_operator("declare tools, unless the agent has client_tools: true")


async def _check_options(locked: LockedSession, caller: Caller, options: Options) -> None:
    """Raise if the caller may not set one of a send's options, or if the session's agent cannot use it."""
    for name in (
        "instructions",
        "replace_instructions",
        "tools",
        "exclude_tools",
        "permissions",
        "unattended",
        "metadata",
        "model_settings",
    ):
        if getattr(options, name) != getattr(Options(), name):
            caller.require_operator(f"set a send's {name}")
    if caller.user and options.client_tools:
        require_client_tools(caller, (await locked.agent()).spec)
    locked.require_conversation()
    if options.model or options.model_settings:
        await _check_model(locked, caller, options)
    if (options.after_send or 0) > locked.session.last_send:
        raise Invalid(("after_send", f"the session's last send is {locked.session.last_send}"))
    for name, tools in (("tools", options.tools), ("exclude_tools", options.exclude_tools)):
        if tools and (fault := (await locked.agent()).unknown_tools_error(tools)):
            raise Invalid((name, fault))
    if (wanted := options.permissions) and strictest(wanted, own := (await locked.agent()).spec.permissions) != wanted:
        raise Invalid(("permissions", f"the agent's permissions are {own}, and a send may only tighten them"))


async def _check_model(locked: LockedSession, caller: Caller, options: Options) -> None:
    """Raise if the model or the model settings that a send chose are not allowed or not valid."""
    spec, models = (await locked.agent()).spec, locked.writer.models
    name = model_of(spec, options, models.default)
    if name not in (listed := dict.fromkeys([spec.model or models.default, *spec.fallback_models, *spec.models])):
        caller.require_operator(f"choose a model other than {', '.join(listed)}")
    chosen = with_model(spec, name, settings_of(spec, options))
    tenant = await locked.writer.tenants.spec(caller.tenant_id, locked.tx)
    if missing := next(tenant.grants.missing(chosen, locked.writer.grant_rules), None):
        raise Forbidden("not_granted", f"The admin has not granted this tenant {missing}.")
    if faults := list(models.validation_errors(chosen, tenant.limits)):
        raise Invalid(*faults)


async def _can_join(locked: LockedSession, options: Options) -> bool:
    """Return whether a steer can join the running send without losing an option or overtaking an earlier steer."""
    current, session = locked.state.send, locked.session
    if not current or current.status != "running" or current.abort_reason or len(current.inbox) >= MAX_WAITING_STEERS:
        return False
    if not options.are_met_by(current.options) or (current.parked and options.on_outage == "fail"):
        return False
    return not (session.queued and await sends.has_queued_steer(locked.tx, session.id))


async def _submit(
    locked: LockedSession, caller: Caller, content: list[Json], options: Options, on_busy: OnBusy
) -> Send:
    """Start or queue the input as a new send."""
    state, current = locked.state, locked.state.send
    interrupts, is_edit = on_busy == "interrupt", options.after_send is not None
    # A wake-up that waits is deferred once a send is queued. An edit replaces only what the user has asked for.
    can_make_way = current is not None and current.is_wake_up and not locked.session.lineage
    aborts = interrupts and not (is_edit and can_make_way)
    # An interrupt ends a hold if it aborts the only send that is held.
    if not (current and aborts) or locked.session.queued or any(item.steer for item in current.inbox):
        refuse_if_held(locked.session.hold)
    if current and current.status == "waiting" and not (aborts or can_make_way):
        raise _session_waiting(visibility.for_caller(caller, current))
    if on_busy == "reject" and locked.session.status == "running":
        raise Conflict("session_busy", "A send is running. Wait for it, abort it, or set another on_busy.")
    if current and interrupts and is_edit:
        state.requeue_steers(current)
    if current and aborts:
        locked.abort_current("interrupted by a new send")
    if interrupts and options.after_send is not None:
        await _supersede_queue(locked, options.after_send)
    send = state.accept(InboxItem(content, "user"), "user", options, urgent=interrupts)
    send.steered_after = send.index if on_busy == "steer" else None
    await locked.submit(send)
    return send


async def _supersede_queue(locked: LockedSession, after: int) -> None:
    """Drop the user's queued sends after an edit. They would follow a conversation that the edit has replaced."""
    for send in await locked.queued_sends():
        if send.index > after and send.source == "user":
            send.superseded_at = locked.session.last_seq
            locked.state.abort_queued(send, "superseded")


def _session_waiting(send: Send) -> Conflict:
    path = f"/v1/sessions/{send.public_session_id}"
    calls = ", ".join(f"{call.kind} for {call.name}" for call in send.pending)
    detail = (
        f"Send {send.index} waits ({calls}). Answer with POST {path}/resume, end it with POST {path}/abort, "
        'or send again with "on_busy": "interrupt".'
    )
    return Conflict(
        "session_waiting", detail, send_index=send.index, pending=[call.as_event_data() for call in send.pending]
    )
