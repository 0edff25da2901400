"""The `recall` tool set, with which the model searches and reads what its prompt no longer shows.

The tools are in most prompts of a long session, so their descriptions are kept short.
"""

import asyncio
import re
from dataclasses import replace
from functools import partial

from everloop.context import dates, entries, ranking
from everloop.context.edits import with_note
from everloop.context.projection import input_text
from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.fields import MAX_INDEX
from everloop.domain.file import upload_id
from everloop.domain.jsontext import Json
from everloop.domain.message import Message
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.task_result import result_in
from everloop.store import attachments, deferrals, memory_identities, messages, search, sends, sessions
from everloop.store.agent_entries import AgentEntries
from everloop.store.database import Database
from everloop.tools.builtin import object_schema
from everloop.tools.paging import page_of_text
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet

PAGE_CHARS = 6000
USER_SESSIONS = 50

_HITS, _ENTRY_HITS, _HIT_CHARS = 8, 3, 700
_NUMBER = {"type": "integer"}
_NO_SUCH_SEND = Result.error("There is no such send in the conversation.")
_NO_SUCH_MESSAGE = Result.error("There is no such message in the conversation.")


class RecallToolSet(ToolSet):
    """Tools that search and read the log. Every agent can call them, and one that lists the set always sees them."""

    name = "recall"

    def __init__(self, db: Database) -> None:
        self._within_session = _recall_tools(db, across_sessions=False)
        self._across_sessions = _recall_tools(db, across_sessions=True)

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return self._across_sessions

    def standing_tools(self, session: Session) -> list[Tool]:
        """Return the tools for an agent that does not list the set. Only a user has other sessions to search."""
        return self._within_session if session.user_id is None else self._across_sessions


def _recall_tools(db: Database, across_sessions: bool) -> list[Tool]:
    scope: Json = {"scope": {"enum": ["session", "user"], "description": "user: their other sessions too"}}
    session_argument: Json = {"session": {"type": "string"}}
    if not across_sessions:
        scope = session_argument = {}
    tools = (
        (
            "recall",
            "Search this whole conversation.",
            object_schema("query", query={"type": "string"}, **scope),
            _search,
        ),
        (
            "recall_send",
            "Read send #N whole.",
            object_schema("send_index", send_index=_NUMBER, offset=_NUMBER, **session_argument),
            _read_send,
        ),
        (
            "recall_message",
            "Read a message whole.",
            object_schema("seq", seq=_NUMBER, offset=_NUMBER, **session_argument),
            _read_message,
        ),
    )
    # The tools are private, because they can return the result of any other tool.
    return [
        Tool(name, text, schema, partial(run, db), group="recall", read_only=True, private=True, ignores_blanks=True)
        for name, text, schema, run in tools
    ]


async def _search(db: Database, call: Invocation) -> Result:
    """Search the messages and the entries, and return a passage from each of the best matches."""
    query, session = call.arguments["query"], call.session
    searched, readable = [session], {}
    if call.arguments.get("scope") == "user":
        others = await sessions.recent_of_user(db, session, USER_SESSIONS)
        readable = await _readable_sends(db, call, [other for other in others if other.id != session.id])
        searched += [other for other in others if other.id in readable]
    lines = []
    async for hit in search.search(db, searched, query, _HITS * 2):
        is_this_session, message = hit.session.id == session.id, hit.message
        if not (is_this_session or message.send_index in readable[hit.session.id]):
            continue
        # The question that led to this search would be its best match, so this send's own text is left out.
        if not (is_this_session and message.send_index == call.send_index and message.role != "tool"):
            other_session = "" if is_this_session else f"session {hit.session.public_id}, "
            place = f"{other_session}#{message.send_index}, message {message.seq}"
            [text] = await _full_texts(db, hit.session, [message])
            lines.append(f"[{place}] {_date(message, call)}{_speaker(message)}: {_passage(text, query)}")
    stored_entries = []
    if session.may_have_entries:
        identity = await memory_identities.of_send(db, session.id, call.send_index)
        stored_entries = await AgentEntries(db, session, identity).all()
    found = await asyncio.to_thread(
        ranking.best_matches, query, stored_entries, lambda entry: f"{entry.path} {entry.body}", _ENTRY_HITS
    )
    lines = lines[:_HITS] + [
        f"[entry {entries.label(entry)}] {entries.as_data(entry, _passage(entry.body, query))}" for entry in found
    ]
    return Result("\n".join(lines) or "Nothing matches. Try other words.")


async def _read_send(db: Database, call: Invocation) -> Result:
    session = await _named_session(db, call)
    send = session and await sends.get(db, session.id, _int_argument(call, "send_index"))
    if not (session and send and send.first_seq and send.last_seq) or send.superseded or send.silent:
        return _NO_SUCH_SEND
    if not await _may_read(db, call, session, send.index):
        return _NO_SUCH_SEND
    log = await messages.between(db, session.id, send.first_seq - 1, send.last_seq)
    texts = zip(log, await _full_texts(db, session, log), strict=True)
    lines = (f"[message {message.seq}] {_date(message, call)}{_speaker(message)}: {text}" for message, text in texts)
    return _page("\n".join([*lines, *await _deferred_results(db, session, send)]), call)


async def _deferred_results(db: Database, session: Session, send: Send) -> list[str]:
    """Return a line with the results that a deferred send's calls have had since. Its own log has only receipts."""
    task = await deferrals.task_of_send(db, session, send)
    result = task and result_in(await messages.between(db, task.id, 0, task.last_seq))
    return [f"[{task.public_id}] tool: {_message_text(result)}"] if task and result else []


async def _read_message(db: Database, call: Invocation) -> Result:
    session = await _named_session(db, call)
    found = await messages.by_seqs(db, session.id, [_int_argument(call, "seq")]) if session else []
    if not (session and found) or found[0].superseded or not await _may_read(db, call, session, found[0].send_index):
        return _NO_SUCH_MESSAGE
    # A quiet send may read its own results, which its prompt may have shortened.
    if found[0].quiet and found[0].send_index != call.send_index:
        return _NO_SUCH_MESSAGE
    result = _page((await _full_texts(db, session, found))[0], call)
    # A tool's images were validated on arrival. A part can only refer to a file of its own session.
    if found[0].is_from_tool and session.id == call.session.id and not _int_argument(call, "offset"):
        return replace(result, parts=[part for part in found[0].content if upload_id(part)] or None)
    return result


async def _named_session(db: Database, call: Invocation) -> Session | None:
    """Return the session that the call names: its own, or another of the same user's. Return None for any other."""
    own = call.session
    if (name := call.arguments.get("session") or own.public_id) == own.public_id:
        return own
    other = await sessions.find(db, own.tenant_id, str(name))
    return other if other and own.user_id and other.user_id == own.user_id else None


async def _may_read(db: Database, call: Invocation, session: Session, send_index: int) -> bool:
    if session.id == call.session.id:
        return True
    return send_index in (await _readable_sends(db, call, [session])).get(session.id, ())


async def _readable_sends(db: Database, call: Invocation, others: list[Session]) -> dict[int, set[int]]:
    """Return the indexes of the sends that the call may read in other sessions, by session id.

    The model may repeat what it reads. So the send's caller must be able to open the session directly, and the send
    must be this agent's own, or that of an agent which shares its memory.
    """
    send = await sends.get(db, call.session.id, call.send_index)
    # None allows every session. An end user may read only some agents' sessions, and a child may read none.
    agents = [] if call.session.lineage or not send else send.options.agents
    ids = [other.id for other in others if agents is None or (other.agent in agents and not other.lineage)]
    reader = await memory_identities.of_send(db, call.session.id, call.send_index)
    return await memory_identities.recallable_sends(db, reader, ids)


def _date(message: Message, call: Invocation) -> str:
    """Return the label of a message's time, in the time zone of the session that reads it."""
    moment = message.arrival.at if message.arrival else message.created_at
    return "" if message.undated else dates.label(moment, call.session.timezone)


def _int_argument(call: Invocation, name: str) -> int:
    return min(max(int(call.arguments.get(name, 0)), 0), MAX_INDEX)


async def _full_texts(db: Database, session: Session, log: list[Message]) -> list[str]:
    """Return the full text of each message, including its attached text files."""
    return [_message_text(message) for message in await attachments.expand_attachments(db, session.id, log)]


def _speaker(message: Message) -> str:
    """Return who a message is from. An event or a timer has the role `user`, and must not pass for the user."""
    return message.source if message.role == "user" else message.role


def _message_text(message: Message) -> str:
    # A tool's text has a label for each of its images already.
    text = with_note(message).text if message.is_from_tool else input_text(message, len(message.text))
    calls = [f"{call.name}({call.arguments})" for call in message.tool_calls or ()]
    return "\n".join(filter(None, [text, *calls]))


def _page(text: str, call: Invocation) -> Result:
    return page_of_text(text, _int_argument(call, "offset"), PAGE_CHARS)


def _passage(text: str, query: str) -> str:
    """Return the part of the text around the query's rarest word."""
    if len(text) <= _HIT_CHARS:
        return text
    lowered = text.lower()
    words = [word for word in re.findall(r"\w+", query.lower())[:20] if word in lowered]
    rarest = min(words, key=lambda word: (lowered.count(word), -len(word)), default="")
    start = max(0, lowered.find(rarest) - _HIT_CHARS // 3)
    return f"(from offset {start} of {len(text)}) {text[start : start + _HIT_CHARS]}"
