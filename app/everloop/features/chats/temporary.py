"""Temporary sessions, which serve the requests that say `store: false` and are deleted once their work is over."""

from contextlib import suppress
from functools import partial

from everloop.domain.caller import Caller
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.features.chats import queries
from everloop.features.chats.request import ChatRequest
from everloop.services.session_writer import session_not_found
from everloop.services.sessions import SessionService
from everloop.services.set_aside import SetAsideService
from everloop.services.worklist import DELETION_TIMEOUT_SECONDS
from everloop.store import idempotency
from everloop.store.database import Database

# The reply is read from the database, so the session has to outlast its send for a moment.
KEEP_SECONDS = 10


def keep_seconds(chat: ChatRequest) -> int | None:
    """Return how long a new session for this request is kept once it is idle, or None to keep it for good."""
    if chat.store:
        return None
    # A repeat of a request with a key must find the first reply, or its tools would run again.
    return int(idempotency.LIFETIME.total_seconds()) if chat.key else KEEP_SECONDS


def check_storage(chat: ChatRequest, session: Session | None) -> None:
    """Raise if a request would be stored against its wish, or would add an input to an earlier temporary session."""
    is_temporary = session is not None and session.keep_seconds is not None
    continues = chat.names_session and bool(chat.inputs)
    if not chat.store and (continues or (session and not is_temporary)):
        raise Invalid(("store", "a conversation that a request names is stored; leave this out, or name none"))
    if is_temporary and continues:
        raise session_not_found(chat.session_id)


class TemporarySessions:
    def __init__(self, db: Database, sessions: SessionService, set_aside: SetAsideService, link_seconds: int) -> None:
        self._link_seconds = link_seconds
        self._db = db
        self._sessions = sessions
        self._worklist = set_aside.worklist(queries.JOB, DELETION_TIMEOUT_SECONDS)

    async def delete_finished(self) -> bool:
        """Delete a batch of the temporary sessions whose work is over. Return True if more may be due."""
        found = await queries.finished_temporary_sessions(self._db, self._worklist.skip, self._link_seconds)
        return await self._worklist.work_through(found, self._delete) and len(found) == queries.BATCH

    async def _delete(self, finished: Item) -> None:
        assert finished.tenant_id
        is_finished = partial(queries.is_finished, link_seconds=self._link_seconds)
        with suppress(NotFound):
            await self._sessions.delete(Caller(finished.tenant_id, "retention"), finished.name, is_finished)
