"""Measures rows in SQL, so that a reader can decide how many to fetch before any of them is in memory."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    LargeBinary,
    Text,
    any_,
    case,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects.postgresql import array

from everloop.store.tables import messages, sends, sessions, tool_calls

Columns = Iterable[ColumnElement[Any]]
Measure = Callable[[Columns], ColumnElement[int]]
"""Either `stored_size` or `full_size`."""
SizeOfRow = Callable[[Measure], ColumnElement[int]]
"""Returns an expression for a row's size, by applying a measure to all that is read for the row."""

# This stands for a row's numbers, its times and the names of its fields.
_ROW_BYTES = literal_column("200::bigint", BigInteger)
_ZERO = literal_column("0", BigInteger)


def stored_size(columns: Columns) -> ColumnElement[int]:
    """Measure columns without reading them. JSON counts as it is stored, which may be compressed."""
    return _size(columns, func.pg_column_size)


def full_size(columns: Columns) -> ColumnElement[int]:
    """Measure columns as they would be fetched. Postgres has to read JSON for this, but not text or bytes."""
    return _size(columns, lambda column: func.octet_length(cast(column, Text)))


def size_within(limit: int, size: SizeOfRow, order: Columns) -> ColumnElement[int]:
    """Return an expression for each row's size. It is null if the rows before it are sure to pass `limit` already.

    Postgres thus reads the JSON of only a few more rows than will be fetched.
    """
    before = func.sum(size(stored_size)).over(order_by=list(order), rows=(None, -1))
    return case((func.coalesce(before, _ZERO) <= literal_column(str(limit)), size(full_size)))


def fitting(sizes: Sequence[int | None], limit: int) -> tuple[int, int]:
    """Return how many of the first rows fit in `limit` bytes, and their size. The first row always counts."""
    total = 0
    for count, size in enumerate(sizes):
        if size is None or (count and total + size > limit):
            return count, total
        total += size
    return len(sizes), total


def size_of_log(measure: Measure) -> ColumnElement[int]:
    """Return an expression for the size of a send's messages, in a query on `sends`."""
    of_send = messages.c.session_id == sends.c.session_id, messages.c.seq.between(sends.c.first_seq, sends.c.last_seq)
    total = select(func.sum(measure(messages.c))).where(*of_send).correlate(sends).scalar_subquery()
    return cast(func.coalesce(total, _ZERO), BigInteger)


def last_not_quiet() -> ColumnElement[int]:
    """Return an expression for the index of the last send that an end user sees, in a query on `sessions`."""
    shown = sends.alias("shown")
    last = select(func.max(shown.c.index)).where(shown.c.session_id == sessions.c.id, ~shown.c.quiet)
    return last.correlate(sessions).scalar_subquery()


def size_of_overview(measure: Measure) -> ColumnElement[int]:
    """Return an expression for the size of what is shown with a session: its last send, and its family's pending calls.

    It is for a query on `sessions`.
    """
    output = select(messages.c.text).where(
        messages.c.session_id == sends.c.session_id, messages.c.seq == sends.c.output_seq
    )
    last = select(func.max(measure([*sends.c, output.scalar_subquery()]))).where(
        sends.c.session_id == sessions.c.id, sends.c.index == any_(array([sessions.c.last_send, last_not_quiet()]))
    )
    below = sessions.alias("below")
    family = select(below.c.id).where(below.c.root_id == func.coalesce(sessions.c.root_id, sessions.c.id))
    waiting = family.where(below.c.status == literal_column("'waiting'")).correlate(sessions).scalar_subquery()
    pending = select(cast(func.sum(measure(tool_calls.c["arguments", "ask"])), BigInteger)).where(
        tool_calls.c.session_id == any_(func.array_append(func.array(waiting), sessions.c.id)),
        tool_calls.c.state == literal_column("'pending'"),
    )
    may_wait = sessions.c.has_children | (sessions.c.status == literal_column("'waiting'"))
    of_pending = case((may_wait, pending.correlate(sessions).scalar_subquery()))
    return func.coalesce(last.correlate(sessions).scalar_subquery(), 0) + func.coalesce(of_pending, 0)


def _size(columns: Columns, of_json: Callable[[ColumnElement[Any]], ColumnElement[Any]]) -> ColumnElement[int]:
    sizes = (
        of_json(column) if isinstance(column.type, JSON) else func.octet_length(column)
        for column in columns
        if isinstance(column.type, JSON | Text | LargeBinary)
    )
    return reduce(add, (func.coalesce(size, _ZERO) for size in sizes), _ROW_BYTES)
