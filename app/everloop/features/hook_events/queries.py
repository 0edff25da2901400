"""The queries that read a session's hook events."""

from sqlalchemy import select

from everloop.domain.hook import HookEvent
from everloop.domain.page import Page, Paging
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import RowReader
from everloop.store.tables import hook_events

_event = RowReader(HookEvent)


async def page(db: Executor, session_id: int, wanted: dict[str, object], paging: Paging) -> Page[HookEvent]:
    """List hook events. `wanted` maps a column to the value it must have, or to None for any."""
    matches = (hook_events.c[name] == value for name, value in wanted.items() if value is not None)
    listed = select(hook_events).where(hook_events.c.session_id == session_id, *matches)
    return await fetch_page(db, listed, [hook_events.c.number], paging, _event)
