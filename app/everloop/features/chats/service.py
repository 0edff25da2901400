"""Turning a chat client's request into a send.

Chat clients resend the whole conversation each time. This module finds what is new in it: an input, an edit, a retry or
answers to pending calls.
"""

from collections.abc import Sequence
from contextlib import suppress

from everloop.domain.call import Answer
from everloop.domain.caller import Caller, IdempotencyKey, private_id
from everloop.domain.content import text_of, text_parts
from everloop.domain.errors import Conflict
from everloop.domain.jsontext import Json
from everloop.domain.send import OnBusy, OnOutage, Options, Send
from everloop.domain.session import Session
from everloop.features.chats import queries, temporary
from everloop.features.chats.deferred import DeferredCalls
from everloop.features.chats.logs import ChatLogs, ChatReply
from everloop.features.chats.options import ChatOptionService
from everloop.features.chats.repeats import ChatRepeats, key_of_answer, key_of_send
from everloop.features.chats.request import (
    ChatInput,
    ChatRequest,
    SendWithMessages,
    fingerprint,
    send_index_of,
    still_pending,
)
from everloop.features.histories.service import HistoryService
from everloop.services.resumes import ResumeService
from everloop.services.sends import SendService
from everloop.services.session_writer import SessionWriter, require_send, session_not_found
from everloop.services.sessions import SessionService
from everloop.store import sends, sessions

# Most inputs are new, so the search for a repeated one looks back only this far, however long the session is.
_SENDS_SEARCHED_FOR_INPUT = 20
# Chat clients show a spinner until the reply ends, time out, and stop by closing the connection, which aborts nothing.
_ON_OUTAGE: OnOutage = "fail"


class ChatService:
    """Carries out a `ChatRequest`, whichever protocol it came in."""

    def __init__(
        self,
        writer: SessionWriter,
        logs: ChatLogs,
        sessions: SessionService,
        sends: SendService,
        resumes: ResumeService,
        histories: HistoryService,
        options: ChatOptionService,
    ) -> None:
        self._options = options
        self._writer = writer
        self._db = writer.db
        self._logs = logs
        self._repeats = ChatRepeats(writer.db, logs, resumes)
        self._deferred = DeferredCalls(writer.db, logs, resumes)
        self._sessions = sessions
        self._sends = sends
        self._resumes = resumes
        self._histories = histories

    async def handle(self, caller: Caller, chat: ChatRequest) -> ChatReply:
        """Do what a chat request asks, and return the reply to stream to the client."""
        if chat.instructions is not None or chat.replace_instructions or chat.context:
            caller.require_operator("send a system message or context")
        if not (key := chat.key):
            return (await self._handle(caller, chat)).shown_to(caller)
        if not (reply := await self._repeats.find(key, await self.find_session(caller, chat))):
            await self._repeats.remember(key, chat.session_id, reply := await self._handle(caller, chat))
        return reply.shown_to(caller)

    async def _handle(self, caller: Caller, chat: ChatRequest) -> ChatReply:
        found = await self.find_session(caller, chat)
        chat = await self._options.checked(caller, chat, found)
        if not chat.inputs:
            return await self._handle_answers(caller, found, chat, chat.answers)
        session = await self._open_session(caller, chat, found)
        if chat.timezone not in (None, session.timezone):
            await self._sessions.edit(caller, session.public_id, {"timezone": chat.timezone})
        if (answer_key := _key_as_answer(caller, session, chat)) and (given := await self._resumes.replay(answer_key)):
            return ChatReply(given.send, given.stream)
        earlier_send = await self._send_with_any_of(session, chat, chat.inputs[-1:])
        if earlier_send and not earlier_send.superseded and chat.repeat != "append":
            if await self._is_retry(session, chat, earlier_send):
                return self._logs.replay(session, await self.resume_if_failed(caller, chat, earlier_send))
            if chat.repeat == "replay":
                detail = "A message with this id came before, with other content. Use a new id, or mark it as an edit."
                raise Conflict("idempotency_conflict", detail)
            return await self._start_send(
                caller, session, chat, "interrupt", earlier_send, after_send=earlier_send.index - 1
            )
        if (index := chat.continues_send) and not earlier_send:
            continued = await require_send(self._db, session, index)
            if continued.superseded or await queries.has_user_send_after(self._db, session.id, index):
                if caller.user and chat.is_recognised and not continued.superseded:
                    return await self._start_send(caller, session, chat, "interrupt", None, after_send=index)
                session = (await self._histories.fork(caller, session.public_id, index, None, chat.key)).session
        await self._deferred.answer(caller, session, chat.answers)
        if session.status != "waiting":
            return await self._start_send(caller, session, chat, "queue", earlier_send)
        return await self._handle_while_waiting(caller, session, chat, earlier_send)

    async def find_session(self, caller: Caller, chat: ChatRequest) -> Session | None:
        """Return the chat's session, or None if there is none. Raise `Conflict` if it has another user."""
        if caller.user and chat.user not in (None, caller.user.id):
            caller.require_operator("speak for another user")
        session = await self._logs.find_session(caller, chat.agent, chat.session_id)
        if session and not caller.user and session.user_id != chat.user:
            owner = "no user" if session.user_id is None else "another user" if chat.user else "a user"
            detail = f"Session {session.public_id} belongs to {owner}, and is continued only with the same `user`."
            raise Conflict("user_mismatch", f"{detail} Start a new chat.")
        temporary.check_storage(chat, session)
        return session

    async def id_for_user(self, caller: Caller, chat_id: str, user: str) -> str:
        """Return a session id for a user who cannot change their chat's id: that id, unless it is someone else's."""
        own_id = private_id(caller.tenant_id, user, chat_id)
        session = await sessions.find(self._db, caller.tenant_id, chat_id)
        if session:
            return chat_id if session.user_id == user else own_id
        return own_id if await sessions.find(self._db, caller.tenant_id, own_id) else chat_id

    async def resume_if_failed(self, caller: Caller, chat: ChatRequest, send: Send) -> Send:
        """Continue a failed send for a client that tries again, and return the send to follow.

        It goes on from its last commit, so no tool runs twice.
        """
        if send.status != "failed":
            return send
        chat = await self._options.checked(caller, chat, await self.find_session(caller, chat))
        await self._options.apply(caller, chat, send)
        return await self._sends.retry(caller, send)

    async def _open_session(self, caller: Caller, chat: ChatRequest, session: Session | None) -> Session:
        """Return the chat's session, creating it if it is new. An empty session gets the request's history."""
        if session and (session.last_send or chat.continues_send):
            return session
        if chat.continues_send:
            raise session_not_found(chat.session_id)
        if (history := chat.history()).messages:
            caller.require_operator("bring history to a session")
        session = session or await self._create_session(caller, chat)
        if not history.messages:
            return session
        # Two copies of a request may race to append its history.
        history_key = IdempotencyKey(caller, "chat history", session.public_id, "")
        await self._histories.append(caller, session.public_id, history.messages, history_key, history.client_ids)
        return await self._writer.get_session(caller, session.public_id)

    async def _create_session(self, caller: Caller, chat: ChatRequest) -> Session:
        # Another request may win the race to create it, so the session is checked like any that already existed.
        with suppress(Conflict):
            await self._sessions.create(
                caller,
                None,
                public_id=chat.session_id,
                agent=chat.agent,
                instructions=None,
                title=None,
                user=chat.user,
                metadata={},
                timezone=chat.timezone,
                keep_seconds=temporary.keep_seconds(chat),
            )
        if session := await self.find_session(caller, chat):
            return session
        raise session_not_found(chat.session_id)

    async def _send_with_any_of(self, session: Session, chat: ChatRequest, inputs: Sequence[ChatInput]) -> Send | None:
        """Return the latest send that was made from one of these inputs, going by the client's ids."""
        ids = [user_input.client_id for user_input in inputs if user_input.client_id]
        indexes = [index for id_ in ids if (index := send_index_of(id_, "input"))]
        if not ids:
            return None
        if (after := chat.last_seen_send) is None:
            is_long = session.last_send > _SENDS_SEARCHED_FOR_INPUT
            after = await queries.before_last_sends(self._db, session.id, _SENDS_SEARCHED_FOR_INPUT) if is_long else 0
        after = min([after, *(index - 1 for index in indexes)])
        return await queries.newest_matching_send(self._db, session.id, after, ids, indexes)

    async def _is_retry(self, session: Session, chat: ChatRequest, earlier_send: Send) -> bool:
        """Return True if the request repeats that send's input. Otherwise it is an edit, or asks for another reply."""
        if chat.repeat == "redo" or (chat.repeat == "redo_if_over" and earlier_send.status in ("completed", "aborted")):
            return False
        content = chat.inputs[-1].content
        if earlier_send.options.input_hash:
            return earlier_send.options.input_hash == fingerprint(content)
        logs = await queries.logs(self._db, session.id, [earlier_send])
        inputs = SendWithMessages(earlier_send, logs[earlier_send.index]).inputs
        return bool(inputs) and text_of(inputs[0].content) == text_of(content)

    async def _handle_while_waiting(
        self, caller: Caller, session: Session, chat: ChatRequest, earlier_send: Send | None
    ) -> ChatReply:
        """Handle new input while the session's send waits for answers.

        If only questions and client tools are pending, the input interrupts the send, or answers the questions where
        the protocol asks for that. It queues if the request has just approved a call. While an approval is still
        pending, `SendService` refuses it with `session_waiting`. A wake-up is neither interrupted nor in the way:
        the input queues, and the wake-up is deferred.
        """
        waiting = await require_send(self._db, session, session.last_started)
        answers = still_pending(chat.answers, waiting.pending)
        answered = {answer.tool_call_id for answer in answers}
        left = [call for call in waiting.pending if call.tool_call_id not in answered]
        kinds = {call.kind for call in left}
        if chat.key and earlier_send and chat.repeat == "append":
            return await self._start_send(caller, session, chat, "queue", earlier_send)
        has_seen_it = not waiting.is_wake_up or chat.continues_send == waiting.index
        if chat.input_answers_questions and kinds == {"question"} and has_seen_it:
            text = text_of(await self._new_content(session, chat))
            answers += [Answer(tool_call_id=call.tool_call_id, output=text) for call in left]
            return await self._handle_answers(caller, session, chat, answers)
        goes_on = waiting.is_wake_up or kinds - {"client_tool", "question"} or any(answer.approve for answer in answers)
        if answers:
            await self._options.apply(caller, chat, waiting)
            reason = None if goes_on else "interrupted by a new send"
            await self._resumes.resume(
                caller, session.public_id, answers, waiting.index, on_outage=_ON_OUTAGE, abort_reason=reason
            )
        return await self._start_send(caller, session, chat, "queue" if goes_on else "interrupt", earlier_send)

    async def _handle_answers(
        self, caller: Caller, session: Session | None, chat: ChatRequest, answers: Sequence[Answer]
    ) -> ChatReply:
        """Resume the last send with answers.

        Repeated answers are not an error: the client may have missed what followed.
        """
        send = await sends.last_started(self._db, session.id) if session else None
        if session and send and answers:
            wanted = still_pending(answers, send.pending)
            if not wanted and (reply := await self._deferred.reply_to(caller, session, answers)):
                return reply
            reply = await self._logs.after_call(session, send, (wanted or answers)[-1].tool_call_id)
            if reply and wanted:
                await self._options.apply(caller, chat, send)
                key = _key_as_answer(caller, session, chat)
                accepted = await self._resumes.resume(
                    caller, session.public_id, wanted, send.index, key=key, on_outage=_ON_OUTAGE
                )
                return ChatReply(accepted.send, accepted.stream, reply.answered_message, send.usage)
            if reply:
                return reply
        raise Conflict(
            "nothing_to_resume",
            "The request has no new message from the user, and answers no call of the session's last send. "
            "End it with a user message.",
        )

    async def _start_send(
        self,
        caller: Caller,
        session: Session,
        chat: ChatRequest,
        on_busy: OnBusy,
        earlier_send: Send | None,
        after_send: int | None = None,
    ) -> ChatReply:
        last = chat.inputs[-1]
        added = chat.added_instructions
        options = Options(
            instructions=added.text if added else None,
            replace_instructions=bool(added and added.replaces),
            model=chat.model,
            limits=chat.limits,
            after_send=after_send,
            metadata=chat.metadata,
            output_schema=chat.output_schema,
            client_tools=chat.tools,
            forced_call=chat.forced_call,
            model_settings=chat.model_settings or None,
            client_id=last.client_id,
            input_hash=fingerprint(last.content),
            on_outage=_ON_OUTAGE,
        )
        key = chat.key
        if last.client_id and not key and chat.repeat != "append":
            # Copies of a request that arrive together find the same send, or none, and so share this key.
            key = IdempotencyKey(caller, "chat", fingerprint([last, earlier_send and earlier_send.index]), "")
        key = key and key_of_send(key, session)
        content = await self._new_content(session, chat)
        accepted = await self._sends.accept(caller, session.public_id, content, options, on_busy, key)
        return ChatReply(accepted.send, accepted.stream)

    async def _new_content(self, session: Session, chat: ChatRequest) -> list[Json]:
        """Return the last input, joined to any inputs before it that never reached the session."""
        earlier = chat.inputs[:-1]
        newest = await self._send_with_any_of(session, chat, earlier)
        stored_id = newest and newest.options.client_id
        arrived = (
            n
            for n, user_input in enumerate(earlier)
            if send_index_of(user_input.client_id) or (stored_id and user_input.client_id == stored_id)
        )
        first = max(arrived, default=-1) + 1
        return [part for user_input in chat.inputs[first:] for part in (*text_parts("\n\n"), *user_input.content)][1:]


def _key_as_answer(caller: Caller, session: Session, chat: ChatRequest) -> IdempotencyKey | None:
    """Return the key under which an input answers a question, so that a copy of it does not answer the next one."""
    if not (chat.inputs and chat.input_answers_questions and session.last_send):
        return None
    if chat.key:
        return key_of_answer(chat.key, session)
    if session.status == "waiting" and chat.inputs[-1].client_id and chat.repeat != "append":
        return IdempotencyKey(caller, f"chat answer {session.id}", fingerprint(chat.inputs[-1]), "")
    return None
