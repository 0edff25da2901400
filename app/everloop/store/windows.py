"""Loads the window, which is the part of a session that one prompt is built from.

Projections and working sets are caches, so missing or outdated ones are rebuilt from the log. This module also
has the queries for folds, projections, prompt texts and rounds.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from pydantic import TypeAdapter
from sqlalchemy import ARRAY, BigInteger, Text, and_, any_, bindparam, func, or_, select, update

from everloop.context import projection
from everloop.context import slice as slices
from everloop.context.projection import Projector
from everloop.context.window import Window
from everloop.domain.context import Fold, Plan, Projection, WorkingSet
from everloop.domain.fields import MAX_INDEX
from everloop.domain.message import Message
from everloop.domain.page import Page, Paging
from everloop.domain.send import Round
from everloop.store import attachments, messages
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.sends import not_quiet, not_superseded
from everloop.store.sizes import size_of_log
from everloop.store.tables import folds, projections, prompt_texts, rounds, sends, working_sets

# A working set is stored again once the stored one is this many messages behind.
_WORKING_SET_LAG = 40

_read_fold, _read_round = RowReader(Fold), RowReader(Round)
_read_working_set = TypeAdapter(WorkingSet).validate_python

_session = bindparam("session", type_=BigInteger)
_is_current = and_(projections.c.version == projection.VERSION, projections.c.last_seq == sends.c.last_seq)
_stored_text = select(projections.c.text).where(
    projections.c.session_id == sends.c.session_id, projections.c.send_index == sends.c.index, _is_current
)
_PROJECTED = select(*sends.c["index", "first_seq", "last_seq"], _stored_text.scalar_subquery().label("text")).where(
    sends.c.last_seq >= sends.c.first_seq, not_quiet
)
_PROJECTIONS = Query(
    _PROJECTED.where(
        sends.c.session_id == _session,
        sends.c.first_seq > bindparam("after"),
        sends.c.first_seq <= bindparam("until"),
        or_(not_superseded, sends.c.superseded_at >= bindparam("as_of")),
    ).order_by(sends.c.first_seq)
)
_FOLD = Query(select(folds).where(folds.c.session_id == _session, folds.c.number == bindparam("number")))
_DISCARD_FOLDS = Query(
    update(folds).where(folds.c.session_id == _session, folds.c.last_seq >= bindparam("seq")).values(discarded=True)
)
_LATEST_VALID_FOLD = Query(select(func.max(folds.c.number)).where(folds.c.session_id == _session, ~folds.c.discarded))
_WORKING_SET = Query(select(working_sets.c.body).where(working_sets.c.session_id == _session))
_DISCARD_WORKING_SET = Query(working_sets.delete().where(working_sets.c.session_id == _session))
_TEXTS = Query(
    select(prompt_texts).where(
        prompt_texts.c.session_id == _session, prompt_texts.c.hash == any_(bindparam("hashes", type_=ARRAY(Text)))
    )
)
_ROUNDS = select(rounds).where(rounds.c.session_id == _session)
_ROUND = Query(_ROUNDS.where(rounds.c.send_index == bindparam("index"), rounds.c.round == bindparam("number")))
_ROUND_BEFORE = Query(
    _ROUNDS.where(rounds.c.created_at < bindparam("time")).order_by(rounds.c.created_at.desc()).limit(1)
)


@dataclass(slots=True)
class LoadedWindow:
    """A window, and the cached data that the caller should store for next time."""

    window: Window
    rebuilt: list[Projection] = field(default_factory=list)
    """The projections that had to be rebuilt from the log."""
    working_set_is_old: bool = False
    """Whether the stored working set is far enough behind that it should be replaced."""


async def load(
    db: Executor,
    session_id: int,
    send_index: int,
    plan: Plan,
    projector: Projector,
    newest: Sequence[Message] = (),
    past: bool = False,
) -> LoadedWindow:
    """Load the fold, projections and messages that a plan refers to.

    `newest` may hold the plan's last messages, which are then not read again. With `past`, the window is loaded as it
    was when the plan was made, including sends that have been superseded since.
    """
    loaded = LoadedWindow(window := Window(send_index, projector))
    as_of, after = plan.last_seq if past else MAX_INDEX, 0
    if plan.mode == "slice":
        window.working_set = WorkingSet(slices.VERSION) if past else await _stored_working_set(db, session_id)
        after = window.working_set.last_seq
    elif plan.fold:
        window.fold = _read_fold((await db.all(_FOLD, session=session_id, number=plan.fold))[0])
        after = window.fold.last_seq
    if plan.mode in ("auto", "projected") and plan.projected > after:
        for row in await db.all(_PROJECTIONS, session=session_id, after=after, until=plan.projected, as_of=as_of):
            window.projections.append(await _load_projection(db, session_id, row, projector))
            if row["text"] is None:
                loaded.rebuilt.append(window.projections[-1])
        after = plan.projected
    if after < (until := newest[0].seq - 1 if newest else plan.last_seq):
        window.messages = await messages.conversation(db, session_id, after, until, send_index, as_of)
    window.messages = await attachments.expand_attachments(db, session_id, [*window.messages, *newest])
    if window.working_set:
        absorb = partial(slices.absorb_all, window.working_set, window.finished)
        if len(window.messages) > 10 * _WORKING_SET_LAG:
            await asyncio.to_thread(absorb)
        else:
            absorb()
        window.messages = window.running
        loaded.working_set_is_old = window.working_set.last_seq - after >= _WORKING_SET_LAG
        if not window.working_set.sends:
            window.working_set = None
    return loaded


async def _stored_working_set(db: Executor, session_id: int) -> WorkingSet:
    row = await db.first(_WORKING_SET, session=session_id)
    return (
        _read_working_set(row["body"])
        if row and row["body"]["version"] == slices.VERSION
        else WorkingSet(slices.VERSION)
    )


async def _load_projection(db: Executor, session_id: int, row: Row, projector: Projector) -> Projection:
    if row["text"] is None:
        send = await messages.between(db, session_id, row["first_seq"] - 1, row["last_seq"])
        return projector(await attachments.expand_attachments(db, session_id, send))
    return Projection(row["index"], projection.VERSION, row["first_seq"], row["last_seq"], row["text"])


async def projection_page(db: Executor, session_id: int, projector: Projector, paging: Paging) -> Page[Projection]:
    """Return a page of the finished sends' projections. Those that are not stored yet are built on demand."""
    listed = _PROJECTED.where(sends.c.session_id == session_id, sends.c.ended_at.is_not(None), not_superseded)
    page = await fetch_page(db, listed, [sends.c.index], paging, lambda row: row, loaded_with=size_of_log)
    return Page([await _load_projection(db, session_id, row, projector) for row in page.data], page.next_cursor)


async def fold_page(db: Executor, session_id: int, paging: Paging) -> Page[Fold]:
    return await fetch_page(
        db, select(folds).where(folds.c.session_id == session_id), [folds.c.number], paging, _read_fold
    )


async def discard_from(tx: Transaction, session_id: int, seq: int) -> int:
    """Discard the folds and the working set that reach `seq`. Return the newest remaining fold's number, or 0."""
    if (await _stored_working_set(tx, session_id)).last_seq >= seq:
        await tx.all(_DISCARD_WORKING_SET, session=session_id)
    await tx.all(_DISCARD_FOLDS, session=session_id, seq=seq)
    return (await tx.all(_LATEST_VALID_FOLD, session=session_id))[0][0] or 0


async def texts(db: Executor, session_id: int, hashes: list[str]) -> dict[str, str]:
    """Return the stored prompt texts with these hashes, by hash."""
    return {row["hash"]: row["text"] for row in await db.all(_TEXTS, session=session_id, hashes=hashes)}


async def round_page(
    db: Executor, session_id: int, send_index: int, with_unanswered: bool, paging: Paging
) -> Page[Round]:
    listed = select(rounds).where(rounds.c.session_id == session_id, rounds.c.send_index == send_index)
    listed = listed if with_unanswered else listed.where(rounds.c.error.is_(None))
    return await fetch_page(db, listed, [rounds.c.round], paging, _read_round)


async def get_round(db: Executor, session_id: int, send_index: int, number: int) -> Round | None:
    row = await db.first(_ROUND, session=session_id, index=send_index, number=number)
    return _read_round(row) if row else None


async def round_before(db: Executor, session_id: int, later: Round) -> Round | None:
    """Return the session's round that came just before `later`, in any send, or None."""
    row = await db.first(_ROUND_BEFORE, session=session_id, time=later.created_at)
    return _read_round(row) if row else None
