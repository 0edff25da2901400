"""The routes for the AI SDK's `useChat`."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    RootPathDep,
    SseDep,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.stream_limits import CountsAsStream
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.page import Paging
from everloop.features.files.dependencies import LinksDep
from everloop.protocols import wire
from everloop.protocols.ai_sdk import history
from everloop.protocols.ai_sdk.chunks import ChunkEncoder
from everloop.protocols.ai_sdk.request import UiChat
from everloop.protocols.dependencies import ChatLogsDep, ChatServiceDep
from everloop.protocols.reading import AgentInPath

router = v1_router("AI SDK")

Sdk = Annotated[int, Query(ge=5, description="The major version of `ai`. From 7, a retry can take its text back.")]

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_STREAMED = wire.documented("A UI message stream.")


@router.post(
    "/ai-sdk/{agent}",
    response_class=Response,
    responses=_STREAMED | documented(NotFound, Conflict),
    openapi_extra=example_body(
        {"id": "chat-1", "messages": [{"id": "m-1", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}]}
    ),
)
@allow(Audience.END_USERS, stream=CountsAsStream.FOR_END_USERS)
async def send_ui_message(
    caller: CallerDep,
    chats: ChatServiceDep,
    sse: SseDep,
    links: LinksDep,
    key: IdempotencyKeyDep,
    agent: AgentInPath,
    body: UiChat,
    sdk: Sdk = 6,
) -> Response:
    """Send a message from `useChat`.

    Give this route as its `api`. A new chat becomes a session, and keeps the history that the request holds.
    """
    chat = replace(body.to_chat_request(agent), key=key)
    reply = await chats.handle(caller, chat)
    return wire.stream(
        sse, reply, ChunkEncoder(reply, links, sdk >= 7, chat.answers, body.known_calls()), wire.DONE, headers=_HEADERS
    )


@router.get(
    "/ai-sdk/{agent}/{chat_id}/stream",
    response_class=Response,
    responses=_STREAMED | {204: {"description": "No reply is being written."}} | documented(Conflict),
)
@allow(Audience.READERS, stream=CountsAsStream.ALWAYS)
async def rejoin_ui_stream(
    caller: CallerDep,
    chat_logs: ChatLogsDep,
    sse: SseDep,
    links: LinksDep,
    agent: AgentInPath,
    chat_id: str,
    sdk: Sdk = 6,
) -> Response:
    """Stream the reply that is being written, from its start."""
    if reply := await chat_logs.rejoin(caller, agent, chat_id):
        return wire.stream(sse, reply, ChunkEncoder(reply, links, sdk >= 7), wire.DONE, headers=_HEADERS)
    return Response(status_code=204)


@router.get(
    "/ai-sdk/{agent}/{chat_id}/messages",
    response_model=history.UiMessagePageView,
    responses=documented(NotFound, Conflict),
)
@allow(Audience.READERS)
async def list_ui_messages(
    caller: CallerDep,
    chat_logs: ChatLogsDep,
    root_path: RootPathDep,
    links: LinksDep,
    agent: AgentInPath,
    chat_id: str,
    paging: Annotated[Paging, Query()],
) -> Json:
    """List the conversation as UI messages. `limit` counts sends."""
    page, cursor = await chat_logs.page(caller, agent, chat_id, paging)
    order = -1 if paging.order == "desc" else 1
    data = [
        message for exchange in page.data for message in list(history.messages(exchange, root_path, links))[::order]
    ]
    return {"data": data, "next_cursor": page.next_cursor, "event_cursor": cursor}
