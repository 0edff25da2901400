"""The common form that requests in the chat protocols (useChat, AG-UI and OpenAI's) are converted to."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Literal

from everloop.domain.call import Answer, Pending
from everloop.domain.caller import IdempotencyKey
from everloop.domain.instructions import Instructions, joined, layer
from everloop.domain.jsontext import Json, dump
from everloop.domain.message import Message
from everloop.domain.prompt import ToolDefinition
from everloop.domain.reply_limits import NO_LIMITS, ReplyLimits
from everloop.domain.send import ForcedCall, Options, Send
from everloop.features.histories.transcript import ChatMessage

# What to do when the session already has a message with the id of a request's last input:
#
#                  if the content is the same                 if the content differs
# replay           return the stored reply                    refuse the request
# replay_or_edit   return the stored reply                    treat it as an edit
# redo_if_over     make a new reply if the first has ended    treat it as an edit
# redo             make a new reply                           treat it as an edit
# append           add it as a new input                      add it as a new input
OnRepeatedInput = Literal["replay", "replay_or_edit", "redo_if_over", "redo", "append"]


@dataclass(frozen=True, slots=True)
class ChatInput:
    """A user's message, with the id that the chat client gave it."""

    client_id: str | None
    content: list[Json]


@dataclass(frozen=True, slots=True)
class ChatHistory:
    """The earlier messages that a client sent along with its new input."""

    messages: list[ChatMessage]
    client_ids: list[str | None]
    """The client's id for each user message, in order."""


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """One request in a chat protocol, in a form that does not depend on the protocol."""

    agent: str
    session_id: str
    history: Callable[[], ChatHistory]
    """Returns the messages before `inputs`. It is called only for a session that has no sends yet."""
    inputs: list[ChatInput]
    """The user messages at the end of the request. The session may already have some of them."""
    answers: Sequence[Answer] = ()
    repeat: OnRepeatedInput = "replay"
    """What to do if the session already has the last input."""
    last_seen_send: int | None = None
    """The index of the last send before the inputs, if the request shows it."""
    continues_send: int | None = None
    """The index of the send to continue from. If the user has said more since, the session is forked there."""
    is_recognised: bool = False
    """Whether the session was found from the request's messages. An end user then edits it, since they cannot fork."""
    input_answers_questions: bool = False
    """Whether new input answers a pending question, for protocols that have no other way to answer one."""
    instructions: str | None = None
    replace_instructions: bool = False
    context: str | None = None
    """Text to append to the instructions."""
    model: str | None = None
    """The model for the send that the request starts, in place of the agent's."""
    limits: ReplyLimits = NO_LIMITS
    store: bool = True
    """Whether the conversation may be kept once the reply is over."""
    names_session: bool = True
    """Whether the client chose `session_id`. Otherwise it is new, or came back with a tool's result."""
    tools: list[ToolDefinition] = field(default_factory=list)
    restates_tools: bool = False
    """Whether the protocol declares the client's tools in every request, so that leaving them out withdraws them."""
    forced_call: ForcedCall | None = None
    output_schema: Json | None = None
    model_settings: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    user: str | None = None
    """The user that an operator's request speaks for. A session is continued only for its own user."""
    timezone: str | None = None
    """The time zone that the session has from this request's input on. None leaves it as it is."""
    key: IdempotencyKey | None = None

    @property
    def expects_data(self) -> bool:
        """Whether a program will parse the reply."""
        return self.output_schema is not None or self.forced_call is not None

    @property
    def added_instructions(self) -> Instructions | None:
        """What the request adds to the agent's and the session's instructions."""
        return joined(layer(self.instructions, self.replace_instructions), layer(self.context or None))

    def options_to_continue(self, send: Send, is_operator: bool) -> Options:
        """Return the options that a send has once this request continues it, apart from its limits.

        What the request leaves out stays, unless it is an operator's and changes the tools. That is how a client hands
        the conversation to another of its agents, which must get nothing of the first.
        """
        own = send.options
        tools = self.tools if self.tools or self.restates_tools else own.client_tools
        if is_operator and own.input_hash and self.restates_tools and tools != own.client_tools:
            own = replace(own, instructions=None, replace_instructions=False, output_schema=None, model_settings=None)
        if added := self._instructions_to_continue(own):
            own = replace(own, instructions=added.text, replace_instructions=added.replaces)
        return replace(
            own,
            client_tools=tools,
            forced_call=self.forced_call,
            output_schema=own.output_schema if self.output_schema is None else self.output_schema,
            model_settings=(own.model_settings or {}) | self.model_settings or own.model_settings,
        )

    def _instructions_to_continue(self, options: Options) -> Instructions | None:
        """Return the instructions that replace a send's own, or None if they do not change."""
        given, own = self.added_instructions, layer(options.instructions, options.replace_instructions)
        if not (given and own):
            return given
        if f"\n\n{given.text}\n\n" in f"\n\n{own.text}\n\n" and (own.replaces or not given.replaces):
            return None
        # A chat client writes its system messages afresh for each request, so adding them up would fill the prompt.
        return given if options.input_hash else joined(own, given)


@dataclass(frozen=True, slots=True)
class SendWithMessages:
    """A send and its messages."""

    send: Send
    log: list[Message]
    is_for_operator: bool = False

    @property
    def inputs(self) -> list[ChatInput]:
        """The messages that the user wrote, including steers. Input from timers and hooks is left out."""
        contents = [message.content for message in self.log if message.role == "user" and message.source == "user"]
        contents += [waiting.content for waiting in self.send.inbox if waiting.source == "user"]
        index, steers = self.send.index, range(1, len(contents) + 1)
        first = [self.send.options.client_id or message_id(index, "input")] if self.send.source == "user" else []
        ids = [*first, *(message_id(index, f"steer-{n}") for n in steers)]
        return [ChatInput(id_, content) for id_, content in zip(ids, contents, strict=False)]


def message_id(send_index: int, part: str) -> str:
    """Make the id that a chat client sees for a message. It contains the send's index, so lookups need no search."""
    return f"send-{send_index}-{part}"


def send_index_of(id_: object, part: str = ".+") -> int | None:
    """Return the send index in an id made by `message_id`, or None for any other id. `part` is a regex."""
    found = re.fullmatch(rf"send-([1-9][0-9]{{0,8}})-{part}", id_) if isinstance(id_, str) else None
    return int(found[1]) if found else None


def fingerprint(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return sha256(dump(value).encode()).hexdigest()[:24]


def still_pending(answers: Sequence[Answer], pending: Sequence[Pending]) -> list[Answer]:
    """Keep the answers whose calls still wait. Interrupted calls are left out: a resent approval must not rerun one."""
    ids = {call.tool_call_id for call in pending if call.kind != "interrupted"}
    return list({answer.tool_call_id: answer for answer in answers if answer.tool_call_id in ids}.values())
