"""The interface through which metrics, traces, logs and sinks watch the loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from everloop.domain.call import Call
from everloop.domain.event import Event
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.domain.model import Model
from everloop.domain.prompt import ModelReply
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.usage import Usage
from everloop.domain.writes import PendingWrites

EventSerializer = Callable[[Session, Event, datetime], Json]
"""A function that turns an event and the time of its commit into the JSON that sinks and webhooks receive."""


@dataclass(slots=True)
class ModelRequestRecord:
    """One request to a model, whether or not its reply was kept."""

    model: Model
    send: Send | None
    """The send that made the request, or None if the request was for a fold's summary."""
    started_at: datetime
    seconds: float = 0
    first_token_seconds: float | None = None
    reply: ModelReply | None = None
    usage: Usage | None = None
    """What the provider bills for the request, even if it broke off."""
    error: str | None = None


class Observer:
    """The base of classes that watch commits and model requests. Its methods run on the event loop: do not block."""

    def committed(self, session: Session, writes: PendingWrites) -> None:
        """Called after `writes` have been committed to the database."""

    def model_request_ended(self, session: Session, request: ModelRequestRecord) -> None:
        """Called after a request to a model has ended, with a reply or an error."""


class ObserverGroup(Observer):
    """Forwards to several observers. An exception in one of them is logged, and never fails the send."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers

    def committed(self, session: Session, writes: PendingWrites) -> None:
        if writes.is_imported:
            return
        for observer in self._observers:
            try:
                observer.committed(session, writes)
            except Exception:
                log.exception("an observer failed")

    def model_request_ended(self, session: Session, request: ModelRequestRecord) -> None:
        for observer in self._observers:
            try:
                observer.model_request_ended(session, request)
            except Exception:
                log.exception("an observer failed")


def ended_calls(writes: PendingWrites) -> Iterator[tuple[Call, Event]]:
    """Yield each tool call that got its result in this commit, with the event that carries the result."""
    for event in writes.events:
        if event.message and (call := writes.calls.get(event.message.tool_call_id or "")):
            yield call, event
