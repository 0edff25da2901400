"""The `timers` tool set, with which the model schedules its own wake-ups."""

from datetime import timedelta
from functools import partial

from pydantic import ValidationError

from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.clock import now
from everloop.domain.content import text_of, text_parts
from everloop.domain.jsontext import Json
from everloop.domain.timer import Schedule, Timer
from everloop.features.timers import queries
from everloop.store import sends
from everloop.store.database import Database
from everloop.tools.builtin import object_schema
from everloop.tools.current_time import CURRENT_TIME
from everloop.tools.python_arguments import invalid_arguments
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet

MAX_WAKEUPS = 10
MIN_INTERVAL_SECONDS = 60


class TimerToolSet(ToolSet):
    name = "timers"
    # If a timer woke a child, nobody would read its reply, and no budget would cover that send.
    for_subagents = False

    def __init__(self, db: Database) -> None:
        self._db = db

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [
            Tool(
                "schedule_wakeup",
                "Be woken later in this conversation, with your note. Give one of delay_seconds, at and cron.",
                object_schema(
                    "note",
                    note={"type": "string", "minLength": 1, "description": "What to do on waking."},
                    delay_seconds={"type": "number"},
                    at={"type": "string", "description": "An RFC 3339 time with its offset."},
                    cron={"type": "string", "description": "Five fields: minute hour day month weekday."},
                    timezone={"type": "string", "description": "The IANA time zone of cron. UTC by default."},
                    every_seconds={"type": "number", "description": f"Repeat; at least {MIN_INTERVAL_SECONDS}."},
                ),
                partial(_schedule, self._db),
                on_crash="retry",
                ignores_blanks=True,
            ),
            Tool(
                "list_wakeups",
                "List the wake-ups that you have scheduled.",
                object_schema(),
                partial(_list, self._db),
                read_only=True,
            ),
            Tool(
                "cancel_wakeup",
                "Cancel one of your wake-ups.",
                object_schema("id", id={"type": "string"}),
                partial(_cancel, self._db),
            ),
            CURRENT_TIME,
        ]


async def _schedule(db: Database, call: Invocation) -> Result:
    # The timer's id is derived from the call's, so that a retry after a crash finds the timer that it made.
    timer_id = call.call_id.replace("call_", "timer_")
    armed = await _wakeups(db, call)
    if timer_id in armed:
        return Result.of(_summary(armed[timer_id]))
    if len(armed) >= MAX_WAKEUPS:
        return Result.error(f"You already have {MAX_WAKEUPS} wake-ups, which is the limit. Cancel one first.")
    try:
        fields = {name: value for name, value in call.arguments.items() if name != "note"}
        schedule = Schedule.model_validate(fields)
    except ValidationError as error:
        return invalid_arguments(error)
    has_seconds_field = len((schedule.cron or "").split()) > 5
    if has_seconds_field or (schedule.every_seconds or MIN_INTERVAL_SECONDS) < MIN_INTERVAL_SECONDS:
        return Result.error(f"A wake-up may repeat at most every {MIN_INTERVAL_SECONDS} seconds.")
    if schedule.at and schedule.at < now():
        return Result.error(f"That time has passed. It is now {now():%Y-%m-%dT%H:%M:%SZ}.")
    timer = Timer.from_schedule(schedule, timer_id, text_parts(call.arguments["note"]), "model")
    send = await sends.get(db, call.session.id, call.send_index)
    timer.options = send.options.inherited() if send else timer.options
    # Otherwise each wake-up could arm the next at once, and no limit on a send would stop that.
    if send and send.source == "timer":
        timer.next_at = max(timer.next_at, send.created_at + timedelta(seconds=MIN_INTERVAL_SECONDS))
    await queries.add(db, call.session, timer)
    return Result.of(_summary(timer))


async def _list(db: Database, call: Invocation) -> Result:
    return Result.of([_summary(timer) for timer in (await _wakeups(db, call)).values()])


async def _cancel(db: Database, call: Invocation) -> Result:
    timer_id = call.arguments["id"]
    if timer_id in await _wakeups(db, call) and await queries.delete(db, call.session.id, timer_id):
        return Result("Cancelled.")
    return Result.error("You have no wake-up with that id. list_wakeups shows those you have.")


async def _wakeups(db: Database, call: Invocation) -> dict[str, Timer]:
    """Return the armed timers that the model set, by id. It may not see or cancel those that an operator set."""
    return {timer.id: timer for timer in await queries.armed(db, call.session.id) if timer.created_by == "model"}


def _summary(timer: Timer) -> Json:
    repeats = {"cron": timer.cron, "timezone": timer.cron and timer.timezone, "every_seconds": timer.every_seconds}
    summary = {"id": timer.id, "note": text_of(timer.input), "next_at": f"{timer.next_at:%Y-%m-%dT%H:%M:%SZ}"}
    return summary | {name: value for name, value in (repeats | {"paused": timer.paused}).items() if value}
