"""The requests and responses of the timer routes."""

from datetime import datetime

from pydantic import Field

from everloop.api.schemas.views import View, at, one_of
from everloop.domain.content import Content
from everloop.domain.jsontext import Json
from everloop.domain.page import Paging
from everloop.domain.timer import PausedBy, Schedule, TimerFilter


class NewTimer(Schedule):
    input: Content
    cancel_on_user_input: bool = False
    paused: bool = False
    new_session: bool = Field(False, description="Open a new session like this one for each run.")
    unattended: bool = Field(False, description="Decline the questions and approvals of its sends at once.")
    public: bool = Field(False, description="Let the session's user and the model see, pause and cancel the timer.")


class UserTimerQuery(TimerFilter, Paging):
    pass


class TimerQuery(UserTimerQuery):
    user: str | None = None


class TimerView(View):
    id: str
    name: str | None = Field(description="The name that `PUT` gave it, which works in place of its id.")
    input: list[Json]
    next_at: datetime = Field(description="When it fires next, with its jitter.")
    cron: str | None
    timezone: str = Field(description="The time zone that is in effect.")
    follows_session: bool = Field(description="Whether `timezone` is the session's, and changes with it.")
    every_seconds: float | None
    jitter_seconds: float
    new_session: bool
    cancel_on_user_input: bool
    unattended: bool = at("options", "unattended")
    public: bool
    created_by: str = Field(description="Who wrote the timer: `api`, `model` or `user`.")
    paused: bool = Field(description="If true, the timer does not fire by itself, whatever `next_at` says.")
    paused_by: str | None = one_of(PausedBy)
    last_send: int | None
    last_session: str | None = Field(description="With `new_session`, the session that the last run opened.")
    created_at: datetime
    ended_at: datetime | None = Field(description="Set only in the response to a `PUT` whose timer has already ended.")


class TimerInSessionView(TimerView):
    session_id: str = at("public_session_id")
    agent: str | None
    user: str | None = at("user_id")
