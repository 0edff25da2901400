"""Queries for the requests for titles. A session's commit stores a request, and the title's commit deletes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ARRAY, Integer, Interval, Text, any_, bindparam, func, select, update

from everloop.domain.message import Message
from everloop.domain.set_aside import Item
from everloop.features.titles.wording import CHARACTERS_SHOWN, MESSAGES_SHOWN
from everloop.store.database import Executor
from everloop.store.query import Query, RowReader
from everloop.store.set_aside import is_ready
from everloop.store.tables import messages, sends
from everloop.store.tables import title_requests as requests

JOB = "titles"


@dataclass(frozen=True, slots=True)
class Claim:
    """One process's turn at a request. A later turn has more `attempts`, which fences this one."""

    session_id: int
    send_index: int
    attempts: int
    agent_id: int
    agent_version: int


_read_claim = RowReader(Claim)
_is_due = requests.c.due_at <= func.now()
_of_session = requests.c.session_id == bindparam("session")
_is_claim = _of_session, requests.c.send_index == bindparam("send"), requests.c.attempts == bindparam("attempt")
_lease_end = func.now() + bindparam("lease", type_=Interval)

_turn = func.row_number().over(partition_by=requests.c.tenant_id, order_by=requests.c.due_at)
_DUE = Query(
    select(*requests.c["session_id", "tenant_id"])
    .where(
        _is_due, requests.c.pool == any_(bindparam("pools", type_=ARRAY(Text))), is_ready(JOB, requests.c.session_id)
    )
    .order_by(_turn, requests.c.due_at)
    .limit(bindparam("limit", type_=Integer))
)
_CLAIM = Query(
    update(requests)
    .where(_of_session, _is_due, sends.c.session_id == requests.c.session_id, sends.c.index == requests.c.send_index)
    .values(due_at=_lease_end, attempts=requests.c.attempts + 1)
    .returning(*requests.c["session_id", "send_index", "attempts"], *sends.c["agent_id", "agent_version"])
)
_PUT_OFF = Query(update(requests).where(*_is_claim).values(due_at=_lease_end))
_FINISH = Query(requests.delete().where(*_is_claim).returning(requests.c.session_id))
_CONVERSATION = Query(
    select(*messages.c["role", "source"], func.left(messages.c.text, CHARACTERS_SHOWN))
    .join_from(sends, messages, messages.c.session_id == sends.c.session_id)
    .where(sends.c.session_id == bindparam("session"), sends.c.index == bindparam("send"))
    .where(
        messages.c.seq.between(sends.c.first_seq, sends.c.last_seq), messages.c.role != "tool", messages.c.text != ""
    )
    .order_by(messages.c.seq)
    .limit(MESSAGES_SHOWN)
)


async def due(db: Executor, pools: Sequence[str], skip: list[str], limit: int) -> list[Item]:
    """Return the oldest request of each tenant, then the second oldest of each, and so on."""
    rows = await db.all(_DUE, pools=list(pools), skip=skip, limit=limit)
    return [Item(row["session_id"], tenant_id=row["tenant_id"]) for row in rows]


async def claim(db: Executor, session_id: int, lease: timedelta) -> Claim | None:
    """Take a request for the length of a lease. Return None if another process has it, or it is gone."""
    row = await db.first(_CLAIM, session=session_id, lease=lease)
    return _read_claim(row) if row else None


async def put_off(db: Executor, held: Claim, delay: timedelta) -> None:
    """Keep a request from being claimed again for this long."""
    await db.all(_PUT_OFF, session=held.session_id, send=held.send_index, attempt=held.attempts, lease=delay)


async def finish(db: Executor, held: Claim) -> bool:
    """Delete a request. Return False if the claim on it has been lost."""
    return bool(await db.all(_FINISH, session=held.session_id, send=held.send_index, attempt=held.attempts))


async def conversation(db: Executor, held: Claim) -> list[Message]:
    """Return the start of the first inputs and replies of the send that asked for the title."""
    return [Message(*row) for row in await db.all(_CONVERSATION, session=held.session_id, send=held.send_index)]
