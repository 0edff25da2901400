"""Timers, which send an input to a session at a set time, and the schedules that they follow."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Literal

from pydantic import Field, field_validator, model_validator

from everloop.domain.clock import now
from everloop.domain.cron import check_cron, moment_of, next_cron_time, plain_cron
from everloop.domain.errors import Invalid
from everloop.domain.fields import Seconds, StrictModel, TimeOrLocalTime, Timestamp
from everloop.domain.jsontext import Json
from everloop.domain.send import Options
from everloop.domain.timezones import Timezone, local_time

PausedBy = Literal["api", "user", "import", "restore"]
"""What paused a timer: an operator, an end user, the import of its session, or the restore of a backup."""
CreatedBy = Literal["api", "model", "user"]
"""Who wrote a timer: an operator, the model, or an end user."""

SHORTEST_UNTRUSTED_INTERVAL_SECONDS = 60
"""How often a timer may repeat if the model or an end user set it. No cron line of five fields is faster."""


class Schedule(StrictModel):
    """When a timer fires: once, at an interval, or by a cron line."""

    delay_seconds: Seconds | None = Field(None, description="Fire this many seconds from now.")
    at: TimeOrLocalTime | None = Field(
        None, description="Fire at this RFC 3339 time. It may lack an offset if the timer or its session has a zone."
    )
    cron: str | None = Field(
        None,
        max_length=200,
        description="Fire at each time of this cron line, such as `30 9 * * MON-FRI` or `@daily`.",
    )
    timezone: Timezone | None = Field(
        None, description="The IANA time zone of `cron` or a local `at`. By default, the timer follows its session's."
    )
    every_seconds: Seconds | None = Field(None, ge=0.1, description="Repeat at this interval.")
    jitter_seconds: Seconds = Field(0, description="Fire up to this much later, by an amount that is the timer's own.")

    @field_validator("cron")
    @classmethod
    def _validate_cron(cls, line: str | None) -> str | None:
        return line if line is None else check_cron(line)

    @model_validator(mode="after")
    def _validate_combination(self) -> "Schedule":
        starts = sum(start is not None for start in (self.delay_seconds, self.at, self.cron))
        if starts > 1 or (not starts and self.every_seconds is None):
            raise ValueError("give one of delay_seconds, at and cron, or every_seconds alone")
        if self.cron and self.every_seconds:
            raise ValueError("cron already repeats; leave out every_seconds")
        if self.timezone not in (None, "UTC") and self.at is None and not self.cron:
            raise ValueError("timezone applies to cron and at only")
        return self

    @property
    def is_too_frequent_for_untrusted(self) -> bool:
        return self.every_seconds is not None and self.every_seconds < SHORTEST_UNTRUSTED_INTERVAL_SECONDS

    def first_slot(self, session_timezone: str | None) -> datetime:
        """Return the first time of a timer created now. Raise `Invalid` for a local time with no zone to read it in."""
        timezone = self.timezone or session_timezone
        if self.cron:
            time = next_cron_time(self.cron, timezone or "UTC", now())
            assert time is not None
            return time
        if self.at and not self.at.tzinfo:
            if not timezone:
                raise Invalid(("at", "give an offset or a timezone, since the session has no time zone"))
            return moment_of(self.at, timezone)
        delay = self.every_seconds if self.delay_seconds is None else self.delay_seconds
        return self.at or now() + timedelta(seconds=delay or 0)


@dataclass(slots=True)
class Timer:
    """A stored timer. At `next_at` it queues a send with `input`.

    A *slot* is a time that the schedule names. The timer fires its `offset` after each slot.
    """

    id: str
    input: list[Json]
    next_at: datetime
    cron: str | None
    timezone: str
    """The zone that is in effect, which is the session's if `follows_session` is set."""
    every_seconds: float | None
    created_by: CreatedBy
    cancel_on_user_input: bool = False
    last_send: int | None = None
    """The index of the last send that the timer created."""
    options: Options = field(default_factory=Options)
    created_at: datetime = field(default_factory=now)
    paused_by: PausedBy | None = None
    name: str | None = None
    follows_session: bool = False
    at: str | None = None
    delay_seconds: float | None = None
    """This and `at` are kept as they were asked for, so that a repeat of the request can be told from a change."""
    jitter_seconds: float = 0
    new_session: bool = False
    last_session: str | None = None
    """With `new_session`, the public id of the session that the last run opened."""
    public: bool = False
    """Whether an operator has opened their timer to the user and the model."""
    ended_at: datetime | None = None
    """When a named timer fired for the last time. It is kept, so that a repeat of its PUT does not start it again."""

    @classmethod
    def from_schedule(
        cls, schedule: Schedule, session_timezone: str | None, id_: str, input_: list[Json], created_by: CreatedBy
    ) -> "Timer":
        """Create a timer that follows the schedule."""
        timer = cls(
            id_,
            input_,
            schedule.first_slot(session_timezone),
            schedule.cron,
            schedule.timezone or session_timezone or "UTC",
            schedule.every_seconds,
            created_by,
            follows_session=schedule.timezone is None,
            at=schedule.at.isoformat() if schedule.at else None,
            delay_seconds=schedule.delay_seconds,
            jitter_seconds=schedule.jitter_seconds,
        )
        timer.next_at += timer.offset
        return timer

    @property
    def paused(self) -> bool:
        return self.paused_by is not None

    @property
    def is_hidden(self) -> bool:
        """Whether the timer is an operator's instruction, which neither the user nor the model may see or change."""
        return self.created_by == "api" and not self.public

    @property
    def offset(self) -> timedelta:
        """The timer's share of its jitter. It is the same for every slot, so firings keep their order and spacing."""
        return timedelta(seconds=self.jitter_seconds * int.from_bytes(sha256(self.id.encode()).digest()[:6]) / 2**48)

    @property
    def slot(self) -> datetime:
        return self.next_at - self.offset

    def next_time_after(self, time: datetime) -> datetime | None:
        """Return the next firing time after `time`, skipping any that were missed. Return None for a one-off timer."""
        if time < self.next_at and (self.cron or self.every_seconds):
            return self.next_at
        if self.cron:
            slot = next_cron_time(self.cron, self.timezone, time - self.offset)
            return slot and slot + self.offset
        if not self.every_seconds:
            return None
        interval = timedelta(seconds=self.every_seconds)
        return self.next_at + interval * ((time - self.next_at) // interval + 1)

    def unpause(self, time: datetime) -> None:
        """Let the timer fire again. A repeating timer skips the times that passed while it was paused."""
        if self.paused:
            self.paused_by, self.next_at = None, self.next_time_after(time) or self.next_at

    def move_to(self, timezone: str, time: datetime) -> None:
        """Keep the timer's local times in another zone. A slot that has already come still fires."""
        if self.slot > time and self.cron:
            self.next_at = (next_cron_time(self.cron, timezone, time) or self.slot) + self.offset
        elif self.slot > time and self._has_local_start and not self.every_seconds:
            self.next_at = moment_of(local_time(self.slot, self.timezone), timezone) + self.offset
        self.timezone = timezone

    def changed_to(self, wanted: "Timer") -> "Timer":
        """Return this timer with the settings of another. Its next slot stays, unless the schedule is different."""
        changed = replace(
            wanted,
            id=self.id,
            name=self.name,
            created_at=self.created_at,
            last_send=self.last_send if wanted.new_session == self.new_session else None,
            last_session=self.last_session if wanted.new_session else None,
            paused_by=self.paused_by,
        )
        changed.next_at = (self.slot if self._schedule == wanted._schedule else wanted.slot) + changed.offset
        return changed

    def has_served(self, wanted: "Timer") -> bool:
        """For a timer that has ended, return whether it already did what another one asks for."""
        is_same = (self._schedule, self.created_by) == (wanted._schedule, wanted.created_by)
        return is_same and (self.at is not None or self.input == wanted.input)

    @property
    def _has_local_start(self) -> bool:
        return self.at is not None and datetime.fromisoformat(self.at).tzinfo is None

    @property
    def _schedule(self) -> tuple[object, ...]:
        timezone = self.timezone if self.cron or self._has_local_start else None
        return self.cron and plain_cron(self.cron), self.at, self.delay_seconds, self.every_seconds, timezone


@dataclass(slots=True, kw_only=True)
class TimerInSession(Timer):
    """A timer with its session, for lists that span sessions."""

    session_id: int
    public_session_id: str
    agent: str | None
    user_id: str | None


class TimerFilter(StrictModel):
    session_id: str | None = None
    agent: str | None = None
    name: str | None = None
    paused: bool | None = None
    paused_by: PausedBy | None = None
    created_by: CreatedBy | None = None
    due_after: Timestamp | None = Field(None, description="Only timers whose `next_at` is at or after this time.")
    due_before: Timestamp | None = Field(None, description="Only timers whose `next_at` is before this time.")
