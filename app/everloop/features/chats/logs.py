"""Reading a session for a chat client: the conversation so far, or the stream of one reply."""

from asyncio import timeout
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from everloop.domain import visibility
from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.event import Cursor, Event, cursor_tag
from everloop.domain.message import Message
from everloop.domain.page import Page, Paging
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.silence import end_of_history
from everloop.domain.usage import Usage
from everloop.features.chats import queries
from everloop.features.chats.request import SendWithMessages
from everloop.services.session_writer import SessionWriter
from everloop.services.streams import Delta, SessionStream
from everloop.store import agents, sends
from everloop.store.sizes import size_of_log

_FIRST_WORD_SECONDS = 10


@dataclass(frozen=True, slots=True)
class ChatReply:
    """What a chat request is answered with: a send, and a stream of its events."""

    send: Send
    stream: SessionStream
    answered_message: Message | None = None
    """If the request answered tool calls, the message that made them. The stream starts after it."""
    reported_usage: Usage = field(default_factory=Usage)
    """The usage that earlier responses for this send have reported already."""

    def shown_to(self, caller: Caller) -> "ChatReply":
        """Return the reply as the caller may see it."""
        return ChatReply(
            visibility.for_caller(caller, self.send),
            self.stream.shown_to(caller),
            visibility.for_caller(caller, self.answered_message),
            self.reported_usage,
        )


class ChatLogs:
    """Reads a chat's stored messages, and opens the streams of its replies. It changes nothing."""

    def __init__(self, writer: SessionWriter) -> None:
        self._writer = writer
        self._db = writer.db

    async def find_session(self, caller: Caller, agent: str, public_id: str) -> Session | None:
        """Return the chat's session, or None if there is none. Raise `Conflict` if it has another named agent."""
        try:
            session = await self._writer.get_session(caller, public_id)
        except NotFound:
            return None
        if session.agent not in (None, agent.partition("@")[0]):
            raise Conflict(
                "agent_mismatch",
                f"Session {public_id} is with the agent {session.agent}. Name that one, start a new chat, "
                f"or change it with PATCH /v1/sessions/{public_id}.",
            )
        return session

    async def page(
        self, caller: Caller, agent: str, public_id: str, paging: Paging
    ) -> tuple[Page[SendWithMessages], str]:
        """Return a page of sends with their messages, and the cursor from which to stream what happens next."""
        session = await self.find_session(caller, agent, public_id) or await self._writer.get_session(caller, public_id)
        page = await sends.session_page(self._db, session.id, False, False, paging, size_of_log)
        # A send that was dropped from the queue never entered the conversation.
        shown = [send for send in page.data if send.started_at or not send.has_ended]
        logs = await queries.logs(self._db, session.id, shown)
        whole = [SendWithMessages(send, logs[send.index], is_for_operator=not caller.user) for send in shown]
        exchanges = visibility.for_caller(caller, whole)
        return Page(exchanges, page.next_cursor), end_of_history(session)[1].id(cursor_tag(session))

    async def rejoin(self, caller: Caller, agent: str, public_id: str, index: int | None = None) -> ChatReply | None:
        """Return the reply of send `index` from its start. With no index, use the send that runs or is about to.

        A quiet one must first say or do something, since a client would show an empty reply if it passed.
        """
        session = await self.find_session(caller, agent, public_id)
        if session is None or not (index or session.status == "running"):
            return None
        index = index or (None if session.before_wake_up else session.current_send)
        if index:
            send = await sends.get(self._db, session.id, index)
        else:
            send = next((each for each in await sends.queued(self._db, session.id) if not each.quiet), None)
        if not (index or send) and session.current_send:
            send = await self._once_it_speaks(session, session.current_send)
        return self.replay(session, send).shown_to(caller) if send else None

    async def _once_it_speaks(self, session: Session, index: int) -> Send | None:
        """Return a quiet send as soon as it says or does something, or None if it passes or is slow to."""
        if not (send := await sends.get(self._db, session.id, index)):
            return None
        # Only an operator's events say whether they are quiet. None of these leaves the process.
        (stream := self.replay(session, send).stream).is_for_operator = True
        with suppress(TimeoutError):
            async with timeout(_FIRST_WORD_SECONDS), aclosing(stream.batches()) as batches:
                async for frames in batches:
                    if any(_breaks_quiet(item) for _, item in frames):
                        return send
        return None

    async def is_structured(self, send: Send) -> bool:
        """Return True if the send's output must fit a schema, its own or its agent's."""
        if send.options.output_schema is not None:
            return True
        version = send.agent_version or await agents.latest_version(self._db, send.agent_id)
        agent = await self._writer.agents.stored(self._db, send.agent_id, version)
        return bool(agent and agent.spec.output_schema is not None)

    def replay(self, session: Session, send: Send) -> ChatReply:
        """Return a send's reply from its first event."""
        return ChatReply(send, self._stream(session, send, Cursor(send.first_event - 1)))

    async def after_call(self, session: Session, send: Send, call_id: str) -> ChatReply | None:
        """Return a send's reply from just after the message that made a tool call, or None if no message did."""
        if found := await queries.message_with_call(self._db, session.id, send, call_id):
            return ChatReply(send, self._stream(session, send, found[1]), answered_message=found[0])
        return None

    def _stream(self, session: Session, send: Send, cursor: Cursor) -> SessionStream:
        return SessionStream(self._db, self._writer.bus, session, cursor, send.index).replaying()


def _breaks_quiet(item: Event | Delta) -> bool:
    return not item.quiet if isinstance(item, Event) else item.channel == "text" and bool(item.text.strip())
