"""Keyset pagination. A page starts after the previous page's last row, so new rows cause no repeats or gaps."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter
from sqlalchemy import BigInteger, ColumnElement, DateTime, Integer, Select, Text, literal, tuple_

from everloop.domain import offload
from everloop.domain.errors import BadRequest
from everloop.domain.fields import MAX_INDEX, Timestamp
from everloop.domain.jsontext import dump
from everloop.domain.page import Page, Paging
from everloop.domain.response_size import LONG_STEP_BYTES, PAGE_BYTES, make_room
from everloop.domain.text import clean
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query, Row
from everloop.store.sizes import Measure, SizeOfRow, fitting, size_within

T = TypeVar("T")

_KEY_TYPES: dict[type, TypeAdapter[Any]] = {
    Integer: TypeAdapter(Annotated[int, Field(ge=0, le=MAX_INDEX)]),
    BigInteger: TypeAdapter(Annotated[int, Field(ge=0, lt=2**63)]),
    DateTime: TypeAdapter(Timestamp),
    Text: TypeAdapter(Annotated[str, AfterValidator(clean)]),
}
_LIST = TypeAdapter(list[Any])


async def fetch_page(
    db: Executor,
    statement: Select[*tuple[Any, ...]],
    keys: Sequence[ColumnElement[Any]],
    paging: Paging,
    read: Callable[[Row], T],
    default_order: Literal["asc", "desc"] = "asc",
    loaded_with: SizeOfRow | None = None,
) -> Page[T]:
    """Run a statement for one page, and convert each row with `read`. `keys` must sort the rows uniquely.

    The rows are measured first, and only those that fit in `PAGE_BYTES` are fetched. `loaded_with` measures what the
    caller will go on to load for each row.
    """
    ascending = (paging.order or default_order) == "asc"
    order = [key if ascending else key.desc() for key in keys]
    labelled = [key.label(f"key_{n}") for n, key in enumerate(keys)]
    statement = from_cursor(statement, keys, paging, default_order)

    def size(measure: Measure) -> ColumnElement[int]:
        own = measure(statement.selected_columns)
        return own + loaded_with(measure) if loaded_with else own

    sizes = statement.with_only_columns(size_within(PAGE_BYTES, size, order), *labelled, maintain_column_froms=True)
    if not (measured := await db.all(Query(sizes.limit(paging.limit + 1)))):
        return Page([], None)
    count, total = fitting([row[0] for row in measured[: paging.limit]], PAGE_BYTES)
    may_wait = not isinstance(db, Transaction)
    if may_wait:
        await make_room(total)
    end = _position(measured[count - 1], keys)
    bound = tuple_(*(literal(value, key.type) for key, value in zip(keys, end, strict=True)))
    statement = statement.where(tuple_(*keys) <= bound if ascending else tuple_(*keys) >= bound)
    fetch = Query(statement.add_columns(*labelled).limit(count))
    rows = await (_fetch_large(db, fetch) if may_wait and total > LONG_STEP_BYTES else db.all(fetch))
    # Rows that were added since the measurement can push the last ones onto the next page.
    last = _position(rows[-1], keys) if len(rows) == count else end
    has_more = len(measured) > count or last != end
    next_cursor = urlsafe_b64encode(dump(last).encode()).decode().rstrip("=") if has_more else None
    return Page([read(row) for row in rows], next_cursor)


async def _fetch_large(db: Executor, query: Query) -> list[Row]:
    async with offload.long_step():
        rows = await db.all(query)
    # The caller goes straight on to encode the rows, which is a second long step.
    async with offload.long_step():
        return rows


def from_cursor(
    statement: Select[*tuple[Any, ...]],
    keys: Sequence[ColumnElement[Any]],
    paging: Paging,
    default_order: Literal["asc", "desc"],
) -> Select[*tuple[Any, ...]]:
    """Put a statement's rows in the page's order, and leave out those of earlier pages."""
    ascending = (paging.order or default_order) == "asc"
    if paging.cursor:
        position = tuple_(*_decode_cursor(paging.cursor, keys))
        statement = statement.where(tuple_(*keys) > position if ascending else tuple_(*keys) < position)
    return statement.order_by(*(key if ascending else key.desc() for key in keys))


def cursor_position(paging: Paging, key: ColumnElement[Any]) -> ColumnElement[Any] | None:
    """Return the value that a page begins after, in a list with one key. Return None for the first page."""
    return _decode_cursor(paging.cursor, [key])[0] if paging.cursor else None


def _position(row: Row, keys: Sequence[ColumnElement[Any]]) -> list[Any]:
    return [row[f"key_{n}"] for n in range(len(keys))]


def _decode_cursor(cursor: str, keys: Sequence[ColumnElement[Any]]) -> list[ColumnElement[Any]]:
    try:
        values = _LIST.validate_json(urlsafe_b64decode(cursor + "=="))
        return [
            literal(_KEY_TYPES[type(key.type)].validate_python(value), key.type)
            for key, value in zip(keys, values, strict=True)
        ]
    except ValueError:
        raise BadRequest("invalid_cursor", "The cursor is not a next_cursor of this list. Start without one.") from None
