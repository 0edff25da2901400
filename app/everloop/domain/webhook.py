"""Webhooks, which notify a URL when a send ends or waits, and their deliveries."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from everloop.domain.event import STREAM_ENDING_EVENTS, Event
from everloop.domain.session import Session

WebhookEvent = Literal["send.completed", "send.failed", "send.aborted", "send.waiting"]
DeliveryStatus = Literal["pending", "delivered", "failed", "held"]

MAX_WEBHOOKS = 16
"""The most webhooks that one tenant may have."""


@dataclass(frozen=True, slots=True)
class Webhook:
    id: str
    url: str
    events: list[str]
    include_silent: bool
    created_at: datetime
    disabled_at: datetime | None
    throttled_until: datetime | None


@dataclass(frozen=True, slots=True)
class WebhookWithSecret(Webhook):
    secret: str


@dataclass(frozen=True, slots=True)
class Delivery:
    """The record of sending one event to one webhook, including its retries."""

    id: str
    type: str
    public_session_id: str
    send_index: int
    status: DeliveryStatus
    attempts: int
    due_at: datetime | None
    attempted_at: datetime | None
    response_status: int | None
    error: str | None
    created_at: datetime


def events_for_webhooks(session: Session, events: Iterable[Event]) -> list[Event]:
    """Return the events that webhooks should be notified of.

    A send that a parent asked for is left out, because the parent's own send reports it. The exception is a background
    child that starts waiting, since its parent does not wait with it. One that ends after its parent's send
    is delivered when the parent hears of it.
    """
    in_background = bool(session.lineage and session.lineage.background)
    return [
        event
        for event in events
        if event.type in STREAM_ENDING_EVENTS
        and event.send
        and (not session.parent_id or event.send.source != "parent" or (in_background and event.type == "send.waiting"))
    ]
