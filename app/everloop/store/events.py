"""Converts events to rows and reads them back.

A row refers to its message instead of copying it. For a `send.*` event, the row holds only the send's fields that can
change later, and the rest are read from the send's own row.
"""

from contextlib import nullcontext

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, ColumnElement, Integer, bindparam, case, func, literal_column, select, true

from everloop.domain import offload
from everloop.domain.event import Event
from everloop.domain.fields import MAX_INDEX
from everloop.domain.jsontext import Json
from everloop.domain.response_size import LONG_STEP_BYTES, SMALL_BYTES, make_room
from everloop.domain.send import Send
from everloop.store.database import Executor
from everloop.store.messages import read_message
from everloop.store.query import Query, Row
from everloop.store.sends import SENDS, read_send
from everloop.store.sizes import Measure, size_within
from everloop.store.tables import events, messages, sends

_EVENTS_PER_READ = 100
_MUTABLE_FIELDS = {
    "status",
    "ending",
    "silent",
    "error",
    "pending",
    "parked",
    "warnings",
    "usage",
    "rounds",
    "output_seq",
    "output",
    "files",
    "ended_at",
}
_MUTABLE_WHILE_QUEUED = {"started_at", "agent_version"}
_NOT_IN_EVENTS = {"inbox", "phase", "worker", "last_progress_at", "output_text"}
_STATUS_AFTER_EVENT = {"send.started": "running", "send.resumed": "running"}
# A send may be running or waiting when a child of it is parked.
_EVENTS_WITH_ANY_STATUS = ("send.parked", "send.unparked")
_dump_send = TypeAdapter(Send).serializer.to_python

_is_send_event = events.c.type.like(literal_column("'send.%'"))
_SEND_FIELDS = [column for column in SENDS.selected_columns if column.name not in _MUTABLE_FIELDS | _NOT_IN_EVENTS]
_sends = SENDS.where(sends.c.session_id == events.c.session_id, sends.c.index == events.c.send_index, _is_send_event)
_messages = select(messages).where(messages.c.session_id == events.c.session_id, messages.c.seq == events.c.message_seq)
_of_session = events.c.session_id == bindparam("session")


def _size(measure: Measure) -> ColumnElement[int]:
    send = _sends.with_only_columns(measure(_SEND_FIELDS)).correlate(events).scalar_subquery()
    message = _messages.with_only_columns(measure(messages.c)).correlate(events).scalar_subquery()
    return measure([events.c.data]) + func.coalesce(send, 0) + func.coalesce(message, 0)


_measured = (
    select(events.c.number, size_within(SMALL_BYTES, _size, [events.c.number]).label("size"))
    .where(
        _of_session,
        events.c.number > bindparam("after"),
        events.c.number <= bindparam("until"),
        events.c.send_index == func.coalesce(bindparam("only", type_=Integer), events.c.send_index),
    )
    .order_by(events.c.number)
    .limit(bindparam("limit", type_=Integer))
    .subquery()
)
_totals = select(_measured, func.sum(_measured.c.size).over(order_by=_measured.c.number).label("total")).subquery()
# Some of the calls that the latest `send.waiting` listed may have been answered since.
_still_pending = case((sends.c.settled_event == events.c.number, sends.c.pending)).label("still_pending")
_send = _sends.with_only_columns(*_SEND_FIELDS, _still_pending).correlate(events).lateral()
_message = _messages.correlate(events).lateral()
# The limit keeps Postgres from flattening this into a join, which might read all of the session's events.
_event = (
    select(
        events,
        case((_is_send_event, func.row_to_json(_send.table_valued()))).label("send"),
        case((events.c.message_seq.is_not(None), func.row_to_json(_message.table_valued()))).label("message"),
    )
    .select_from(events.outerjoin(_send, true()).outerjoin(_message, true()))
    .where(_of_session, events.c.number == _totals.c.number)
    .where(_totals.c.size.is_not(None), _totals.c.total <= bindparam("room", type_=BigInteger))
    .limit(1)
    .lateral()
)
# Every event in the range has a row with its size, and those that fit in `room` have their content too.
_PAGE = Query(select(_totals.c.size, _event).select_from(_totals.outerjoin(_event, true())).order_by(_totals.c.number))


def as_row(event: Event) -> Json:
    """Return the row that stores an event."""
    data, seq = event.data, event.message and event.message.seq
    if event.send:
        data = _dump_send(event.send, mode="json", include=_MUTABLE_FIELDS - {"output_seq"}, exclude_defaults=True)
        seq = event.send.output_seq
        if event.type not in _EVENTS_WITH_ANY_STATUS:
            # The status can be derived from the event's type.
            data.pop("status", None)
    return {
        "number": event.number,
        "attempt": event.attempt,
        "type": event.type,
        "send_index": event.send_index,
        "message_seq": seq,
        "quiet": event.quiet,
        "data": data or None,
    }


async def page(
    db: Executor, session_id: int, after: int, until: int, only_send: int | None
) -> tuple[list[Event], bool]:
    """Return the first events with `after < number <= until`, and whether there may be more.

    They fit in `SMALL_BYTES`, or else are one event, for which this waits until the budget has room. With `only_send`,
    only that send's events are returned.
    """
    if only_send is None:
        # Numbers have no gaps. Without this bound, Postgres may sort all later events to find the first few.
        until = min(until, after + _EVENTS_PER_READ)
    wanted = {"session": session_id, "after": after, "until": until, "only": only_send}
    rows = await db.all(_PAGE, **wanted, limit=_EVENTS_PER_READ, room=SMALL_BYTES)
    count = len(rows)
    if rows and not rows[0]["type"]:
        await make_room(rows[0]["size"], wait_seconds=None)
        async with offload.long_step() if rows[0]["size"] > LONG_STEP_BYTES else nullcontext():
            rows = await db.all(_PAGE, **wanted, limit=1, room=MAX_INDEX)
    found = [_read_event(row) for row in rows if row["type"]]
    return found, len(found) < count or count == _EVENTS_PER_READ


def _read_event(row: Row) -> Event:
    head = row["number"], row["attempt"], row["type"], row["send_index"]
    if not row["send"]:
        message = row["message"] and read_message(row["message"])
        return Event(*head, data=row["data"] or {}, message=message, quiet=row["quiet"])
    excluded = _MUTABLE_WHILE_QUEUED if row["type"] == "send.queued" else set()
    fields = {name: value for name, value in row["send"].items() if name not in excluded} | (row["data"] or {})
    if still_pending := fields.pop("still_pending"):
        fields["pending"] = still_pending
    fields.setdefault("status", _STATUS_AFTER_EVENT.get(row["type"]) or row["type"].removeprefix("send."))
    if row["message"]:
        fields |= {"output_seq": row["message_seq"], "output_text": row["message"]["text"]}
    return Event(*head, send=read_send(fields), quiet=row["quiet"])
