"""The one way to call a model. Each call is charged to the ledger, and reported for metrics and traces."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Literal

from everloop.domain.charge import Charge
from everloop.domain.clock import now
from everloop.domain.errors import SendFailed
from everloop.domain.event import Channel
from everloop.domain.priority import lane_of_call
from everloop.domain.prompt import ModelReply
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.usage import Usage
from everloop.observe.observer import ModelRequestRecord, Observer
from everloop.providers.interface import CallOrigin, ModelCall, OnDelta
from everloop.providers.models import Models, needs_price, partial_usage
from everloop.tools.plugin_types import ProviderContext

# A model's name becomes part of an index entry, whose size Postgres limits.
_MODEL_CHARS = 200


@dataclass(frozen=True, slots=True)
class Payer:
    """Whom a model call is charged to."""

    session: Session
    send: Send | None
    """The send that makes the call, or None if the call is for a fold or a title."""
    send_index: int | None
    """The send that pays. For a fold it is the send that waits for it, if one does."""
    cost_limit: str | None
    """The name of a cost limit that the call counts toward, if there is one."""
    purpose: Literal["fold", "title", "judge"] | None = None
    """What the call is for, if it is no round of a send."""


async def observed_call(
    models: Models,
    observer: Observer,
    payer: Payer,
    call: ModelCall,
    on_delta: OnDelta,
    on_charge: Callable[[Charge], None],
) -> ModelReply:
    """Make a model call, and report its duration, its time to the first token and its outcome.

    However the call ends, `on_charge` gets the charge for what it used, and must see that it is stored. Under a cost
    limit, a model with no price is refused, because its calls would never reach the limit.
    """
    if payer.cost_limit and not call.model.price:
        raise SendFailed("invalid_request", f"{payer.cost_limit}: {needs_price(call.model.name)}.")
    record, started = ModelRequestRecord(call.model, payer.send, now(), error="internal"), time.monotonic()
    session = payer.session
    call = replace(
        call,
        context=ProviderContext(session.public_id, session.user_id, session.metadata, session.tenant_id),
        origin=CallOrigin(
            session.tenant_id,
            session.id,
            lane_of_call(session, payer.send_index is not None),
            (payer.send or session).agent,
        ),
    )

    def note_first_token(channel: Channel, text: str) -> None:
        if record.first_token_seconds is None:
            record.first_token_seconds = time.monotonic() - started
        on_delta(channel, text)

    try:
        reply = await models.complete(call, note_first_token)
        record.reply, record.usage, record.error = reply, reply.usage, None
        return reply
    except (SendFailed, asyncio.CancelledError) as error:
        record.error = error.code if isinstance(error, SendFailed) else "interrupted"
        record.usage = partial_usage(call, error)
        raise
    finally:
        record.seconds = time.monotonic() - started
        observer.model_request_ended(session, record)
        if record.usage:
            on_charge(_charge_for(payer, call, record.usage, record.error))


def _charge_for(payer: Payer, call: ModelCall, usage: Usage, error: str | None) -> Charge:
    session, send = payer.session, payer.send
    return Charge(
        **asdict(usage),
        tenant_id=session.tenant_id,
        user_id=session.user_id or None,
        public_session_id=session.public_id,
        root_session_id=session.lineage.ancestors[0] if session.parent and session.lineage else session.public_id,
        agent_id=(send or session).agent_id,
        agent=(send or session).agent,
        agent_version=send.agent_version if send else None,
        send_index=payer.send_index,
        source=payer.purpose or (send.source if send else "unknown"),
        model=call.model.name[:_MODEL_CHARS],
        error=error,
    )
