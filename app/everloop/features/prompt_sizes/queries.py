"""The query that reads each round's prompt size beside the size of the messages up to that round."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Integer, Text, and_, case, cast, func, literal_column, select, true

from everloop.context.tokens import CHARS_PER_TOKEN
from everloop.domain.context import SPILL_CHARS
from everloop.domain.page import Page, Paging
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import RowReader
from everloop.store.sends import not_superseded
from everloop.store.tables import folds, messages, rounds, sends

# The rule of thumb of `context/tokens.py`, in SQL, so that the log need not be loaded.
_TOKENS_PER_MESSAGE, _TOKENS_PER_MEDIA_PART, _TOKENS_PER_TIME_NOTICE = 8, 1000, 25
_MEDIA_PARTS: ColumnElement[int] = literal_column(
    """jsonb_array_length(jsonb_path_query_array(parts::jsonb, '$[*] ? (@.type != "text")'))""", Integer
)


@dataclass(frozen=True, slots=True)
class RoundSizes:
    """The sizes that the database has for one round."""

    send_index: int
    round: int
    input_tokens: int
    cached_tokens: int
    folded_through: int | None
    is_whole: bool
    """True if the prompt held every message, with nothing shortened."""
    log_tokens: int
    """An estimate of the tokens in all messages up to this round."""
    whole_input_tokens: int
    whole_log_tokens: int
    """This and `whole_input_tokens` are those of the session's last unshortened round, or 0 if it has none."""


_read_sizes = RowReader(RoundSizes)


async def page(db: Executor, session_id: int, paging: Paging) -> Page[RoundSizes]:
    """List the sizes of a session's rounds. Superseded and silent sends are left out."""
    log = (
        select(
            messages.c.seq,
            cast(func.sum(_message_tokens()).over(order_by=messages.c.seq), BigInteger).label("tokens"),
            func.max(case((messages.c.role == "tool", func.length(messages.c.text)), else_=0))
            .over(order_by=messages.c.seq)
            .label("longest_result"),
            func.first_value(messages.c.send_index).over(order_by=messages.c.seq).label("first_send"),
        )
        .join(sends, and_(sends.c.session_id == messages.c.session_id, sends.c.index == messages.c.send_index))
        .where(messages.c.session_id == session_id, not_superseded, ~sends.c.silent)
        .subquery()
    )
    is_whole = and_(
        *(_number(rounds.c.plan, mark) == 0 for mark in ("fold", "projected", "shrunk", "rounds_folded")),
        log.c.longest_result <= _number(rounds.c.plan, "spill_chars", SPILL_CHARS),
        _field(rounds.c.plan, "mode").is_distinct_from("slice") | (rounds.c.send_index == log.c.first_send),
    )
    sized = (
        select(
            *rounds.c["send_index", "round"],
            *(_number(rounds.c.usage, name).label(name) for name in ("input_tokens", "cached_tokens")),
            folds.c.last_send.label("folded_through"),
            is_whole.label("is_whole"),
            rounds.c.error,
            log.c.tokens.label("log_tokens"),
        )
        .join_from(rounds, log, log.c.seq == _number(rounds.c.plan, "last_seq"))
        .outerjoin(folds, and_(folds.c.session_id == session_id, folds.c.number == _number(rounds.c.plan, "fold")))
        .where(rounds.c.session_id == session_id)
        .cte("sized")
    )
    whole = select(*sized.c["input_tokens", "log_tokens"]).where(sized.c.is_whole, sized.c.error.is_(None))
    last_whole = whole.order_by(sized.c.log_tokens.desc()).limit(1).correlate(None).subquery()
    listed = select(sized, *(func.coalesce(column, 0).label(f"whole_{column.name}") for column in last_whole.c))
    listed = listed.outerjoin_from(sized, last_whole, true())
    return await fetch_page(db, listed, [sized.c.send_index, sized.c.round], paging, _read_sizes)


def _message_tokens() -> ColumnElement[int]:
    text = messages.c.text
    punctuation = func.octet_length(text) - func.octet_length(func.translate(text, '"\n', ""))
    calls = func.coalesce(func.octet_length(cast(messages.c.tool_calls, Text)), 0)
    size = cast(func.octet_length(text) + punctuation + calls, Integer)
    framing = case((messages.c.role == "tool", 2 * _TOKENS_PER_MESSAGE), else_=_TOKENS_PER_MESSAGE)
    notice = case((messages.c.arrival.is_not(None), _TOKENS_PER_TIME_NOTICE), else_=0)
    return size // CHARS_PER_TOKEN + framing + notice + func.coalesce(_MEDIA_PARTS, 0) * _TOKENS_PER_MEDIA_PART


def _field(column: ColumnElement[Any], name: str) -> ColumnElement[str]:
    return column.op("->>", return_type=Text)(literal_column(f"'{name}'"))


def _number(column: ColumnElement[Any], name: str, default: int = 0) -> ColumnElement[int]:
    return func.coalesce(cast(_field(column, name), Integer), default)
