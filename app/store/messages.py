from sqlalchemy import and_, bindparam, select

from app.domain.message import Message
from app.domain.page import Page, Paging
from app.store.database import Executor, Query, Rows
from app.store.paging import fetch_page
from app.store.tables import messages, sends

read_message = Rows(Message)

_MESSAGES = select(messages, sends.c.superseded).join(
    sends, and_(sends.c.session_id == messages.c.session_id, sends.c.index == messages.c.send_index)
)
_CONVERSATION = Query(
    _MESSAGES.where(
        messages.c.session_id == bindparam("session"), messages.c.seq > bindparam("after"), ~sends.c.superseded
    ).order_by(messages.c.seq)
)


async def conversation(db: Executor, session_id: int, after_seq: int = 0) -> list[Message]:
    return [read_message(row) for row in await db.all(_CONVERSATION, session=session_id, after=after_seq)]


async def page(db: Executor, session_id: int, last_seq: int, with_superseded: bool, paging: Paging) -> Page[Message]:
    listed = _MESSAGES.where(messages.c.session_id == session_id, messages.c.seq <= last_seq)
    if not with_superseded:
        listed = listed.where(~sends.c.superseded)
    return await fetch_page(db, listed, [messages.c.seq], paging, read_message)
