"""The `timers` tool set, with which the model schedules its own wake-ups."""

from datetime import datetime, timedelta
from functools import partial

from pydantic import ValidationError

from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.clock import now
from everloop.domain.content import text_of, text_parts
from everloop.domain.errors import Invalid
from everloop.domain.jsontext import Json
from everloop.domain.session import Session
from everloop.domain.timer import SHORTEST_UNTRUSTED_INTERVAL_SECONDS as MIN_INTERVAL_SECONDS
from everloop.domain.timer import Schedule, Timer, TimerInSession
from everloop.domain.timezones import local_time
from everloop.features.timers import queries
from everloop.services.session_writer import SessionWriter
from everloop.store import memory_identities, sends
from everloop.store import state as stored
from everloop.store.database import Database, Transaction
from everloop.tools.builtin import object_schema
from everloop.tools.current_time import CURRENT_TIME
from everloop.tools.python_arguments import invalid_arguments
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet

MAX_WAKEUPS = 10
_MAX_FROM_OTHER_SESSIONS = 100


class TimerToolSet(ToolSet):
    name = "timers"
    # If a timer woke a child, nobody would read its reply, and no budget would cover that send.
    for_subagents = False

    def __init__(self, writer: SessionWriter) -> None:
        self._writer, self._db = writer, writer.db

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [
            Tool(
                "schedule_wakeup",
                "Be woken later in this conversation, with your note. Give one of delay_seconds, at and cron.",
                object_schema(
                    "note",
                    note={"type": "string", "minLength": 1, "description": "What to do on waking."},
                    delay_seconds={"type": "number"},
                    at={"type": "string", "description": "The user's local time, such as 2030-01-31T09:00."},
                    cron={"type": "string", "description": "Five fields: minute hour day month weekday."},
                    timezone={"type": "string", "description": "An IANA zone for at or cron, if not the user's."},
                    every_seconds={"type": "number", "description": f"Repeat; at least {MIN_INTERVAL_SECONDS}."},
                ),
                partial(_schedule, self._writer),
                on_crash="retry",
                ignores_blanks=True,
            ),
            Tool(
                "list_wakeups",
                "List your wake-ups, including those in other conversations with this user.",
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


async def _schedule(writer: SessionWriter, call: Invocation) -> Result:
    # Under the session's lock, no change of its time zone can miss the new timer.
    async with writer.lock_by(partial(stored.lock, session_id=call.session.id)) as locked:
        try:
            return await _add_wakeup(locked.tx, locked.session, call)
        except ValidationError as error:
            return invalid_arguments(error)
        except Invalid as error:
            return Result.error(str(error))


async def _add_wakeup(tx: Transaction, session: Session, call: Invocation) -> Result:
    # The timer's id is derived from the call's, so that a retry after a crash finds the timer that it made.
    timer_id = call.call_id.replace("call_", "timer_")
    armed = {timer.id: timer for timer in await queries.for_model(tx, session.id) if timer.created_by == "model"}
    if timer_id in armed:
        return Result.of(_summary(armed[timer_id], session))
    if len(armed) >= MAX_WAKEUPS:
        return Result.error(f"You already have {MAX_WAKEUPS} wake-ups, which is the limit. Cancel one first.")
    schedule = Schedule.model_validate({name: value for name, value in call.arguments.items() if name != "note"})
    if schedule.is_too_frequent_for_untrusted:
        return Result.error(f"A wake-up may repeat at most every {MIN_INTERVAL_SECONDS} seconds.")
    timer = Timer.from_schedule(schedule, session.timezone, timer_id, text_parts(call.arguments["note"]), "model")
    if schedule.at and timer.next_at < now():
        return Result.error(f"That time has passed. It is now {_local(now(), session)}.")
    send = await sends.get(tx, session.id, call.send_index)
    timer.options = send.options.inherited() if send else timer.options
    # Otherwise each wake-up could arm the next at once, and no limit on a send would stop that.
    if send and send.source == "timer":
        timer.next_at = max(timer.next_at, send.created_at + timedelta(seconds=MIN_INTERVAL_SECONDS))
    await queries.add(tx, session, timer)
    return Result.of(_summary(timer, session))


async def _list(db: Database, call: Invocation) -> Result:
    here = [_summary(timer, call.session) for timer in await queries.for_model(db, call.session.id)]
    others = await _in_other_sessions(db, call)
    return Result.of(here + [_summary(timer, call.session) | {"session": timer.public_session_id} for timer in others])


async def _cancel(db: Database, call: Invocation) -> Result:
    wanted = call.arguments["id"]

    def matching(timers: list[TimerInSession]) -> list[TimerInSession]:
        return [timer for timer in timers if wanted in (timer.id, timer.name)]

    found = matching(await queries.for_model(db, call.session.id)) or matching(await _in_other_sessions(db, call))
    if len({timer.id for timer in found}) > 1:
        return Result.error("Several wake-ups have that name. Give the id of one.")
    # An imported session's timers have the ids of the original's, so one id can stand for several.
    deleted = [await queries.delete(db, timer.session_id, timer.id, even_if_hidden=False) for timer in found]
    if any(deleted):
        return Result("Cancelled.")
    return Result.error("You have no wake-up with that id. list_wakeups shows those you have.")


async def _in_other_sessions(db: Database, call: Invocation) -> list[TimerInSession]:
    """Return the timers that the call may reach in the user's other sessions, by the rule that `recall` follows.

    The send's caller must be able to open the session, and its agent must be this one or one that shares its memory.
    """
    session = call.session
    if not session.user_id or session.lineage or not (send := await sends.get(db, session.id, call.send_index)):
        return []
    if not (found := await queries.for_model_elsewhere(db, session, send.options.agents, _MAX_FROM_OTHER_SESSIONS)):
        return []
    reader = await memory_identities.of_send(db, session.id, call.send_index)
    owners = {agent: await memory_identities.of_version(db, *agent) for agent in {agent for _, agent in found}}
    return [timer for timer, agent in found if reader.may_recall(owners[agent])]


def _summary(timer: Timer, session: Session) -> Json:
    optional = {
        "name": timer.name,
        "cron": timer.cron,
        "timezone": timer.cron and timer.timezone,
        "every_seconds": timer.every_seconds,
        "paused": timer.paused,
    }
    summary = {"id": timer.id, "note": text_of(timer.input), "next_at": _local(timer.next_at, session)}
    return summary | {name: value for name, value in optional.items() if value}


def _local(moment: datetime, session: Session) -> str:
    return local_time(moment, session.timezone).isoformat(timespec="seconds").replace("+00:00", "Z")
