"""The requests and responses of the task routes."""

from datetime import datetime
from typing import Annotated

from everloop.api.schemas.views import ErrorView, PendingView, UsageView, View, at, one_of
from everloop.domain.call_outcome import Outcome
from everloop.domain.lineage import ChildKind
from everloop.domain.send import Status


class TaskResultView(View):
    text: str
    is_error: bool


class TaskView(View):
    id: str = at("session", "public_id", description="A task is a child session, and this is also that session's id.")
    kind: Annotated[str, one_of(ChildKind)] = at("session", "lineage", "kind")
    title: str | None = at("session", "title")
    status: Annotated[str, one_of(Status)] = at("send", "status")
    outcome: str | None = one_of(Outcome)
    send_index: int = at("session", "lineage", "send_index", description="The index of the send that started the task.")
    tool_call_id: str = at("session", "lineage", "call_id")
    result: TaskResultView | None
    error: ErrorView | None = at("send", "error")
    pending: list[PendingView] = at("send", "pending")
    usage: UsageView = at("session", "usage")
    created_at: datetime = at("session", "created_at")
    ended_at: datetime | None = at("send", "ended_at")
