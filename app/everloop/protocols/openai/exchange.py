"""One request and its reply, in either of OpenAI's APIs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

from fastapi import Depends, Response

from everloop.api.dependencies import CallerDep, SseDep, service
from everloop.domain.content import dump_parts
from everloop.domain.errors import Problem
from everloop.domain.jsontext import dump
from everloop.domain.user_budget import BUDGET_SPENT
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.recognition import ChatRecognition, Said
from everloop.features.chats.request import ChatRequest
from everloop.features.files.dependencies import LinksDep
from everloop.protocols import translation, wire
from everloop.protocols.dependencies import ChatLogsDep, ChatServiceDep
from everloop.protocols.openai.completion import CompletionEncoder
from everloop.protocols.openai.plain_reply import PlainReply, Reader
from everloop.protocols.openai.response import ResponseEncoder
from everloop.protocols.pieces import ReplyEnded

Encoder = CompletionEncoder | ResponseEncoder


class NoReply(Problem):
    """The input was stored, but its send failed or cannot be followed here. The code is that of the send's error."""

    status = 502


class UnfinishedReply(Problem):
    """The send was aborted, waits for someone, or stopped before it had made the output that was asked for."""

    # Some clients repeat a request that gets a 409 or a 5xx, which would run its tools again.
    status = 424


@dataclass(frozen=True, slots=True)
class Exchange:
    """Carries out a request, and answers it in a stream or as one object."""

    caller: CallerDep
    chats: ChatServiceDep
    logs: ChatLogsDep
    recognition: Annotated[ChatRecognition, service(ChatRecognition)]
    sse: SseDep
    links: LinksDep

    async def answer(
        self,
        chat: ChatRequest,
        reader: Reader,
        make_encoder: Callable[[ChatReply, PlainReply], Encoder],
        holds_whole_history: bool,
    ) -> Response:
        """Answer a request. If it `holds_whole_history`, that history is how this and the next find their session."""
        chat = replace(chat, history=cache(chat.history))
        said = _said_in(chat) if holds_whole_history and chat.store else None
        async with self.recognition.continuing(self.caller, chat, [] if chat.names_session else said or []) as known:
            reply = await self.chats.handle(self.caller, known)
        plain = PlainReply(reply.send, reader, self.links, await self.logs.is_structured(reply.send))
        encoder = make_encoder(reply, plain)

        async def remember() -> None:
            if said and plain.ending and not plain.ending.fault:
                await self.recognition.remember(self.caller, chat, [*said, encoder.said()], reply.send)

        if reader.streams:
            named = isinstance(encoder, ResponseEncoder)
            return wire.stream(self.sse, reply, encoder, b"" if named else wire.DONE, named, before_end=remember)
        response = await _respond_at_end(reply, plain, encoder)
        await remember()
        return response


ExchangeDep = Annotated[Exchange, Depends()]


def _said_in(chat: ChatRequest) -> list[Said]:
    """Return a request's conversation without the tools that the service ran, which some clients do not send back."""
    said = []
    for message in chat.history().messages:
        if message.role == "assistant":
            ids = [call.id for call in message.tool_calls or () if not call.id.startswith("mcp_")]
            said.append(Said("assistant", message.text, ids))
        elif not (message.tool_call_id or "").startswith("mcp_"):
            said.append(Said(message.role, dump(dump_parts(message.content or []))))
    return said + [Said("user", dump(user_input.content)) for user_input in chat.inputs]


async def _respond_at_end(reply: ChatReply, plain: PlainReply, encoder: Encoder) -> Response:
    """Wait for the whole reply, and respond with it as one JSON object."""
    async for pieces in translation.live(reply):
        for piece in pieces:
            list(encoder.encode(piece))
    assert plain.ending
    send = plain.ending.send
    if fault := plain.ending.fault:
        # A 502 would tell a gateway to try again, which a spent budget is no reason for.
        has_failed = isinstance(piece, ReplyEnded) and piece.fault and fault.code != BUDGET_SPENT
        problem = NoReply if has_failed else UnfinishedReply
        raise problem(fault.code, fault.message, session_id=send.public_session_id, send_index=send.index)
    headers = {wire.SESSION_HEADER: send.public_session_id}
    return Response(dump(encoder.whole(plain.ending)), headers=headers, media_type="application/json")
