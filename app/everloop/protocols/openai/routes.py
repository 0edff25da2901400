"""The routes for OpenAI clients: Chat Completions, Responses and the list of models."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Header, Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    AgentServiceDep,
    CallerDep,
    IdempotencyKeyDep,
    SseDep,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.requests import SessionId
from everloop.api.schemas.views import View
from everloop.api.stream_limits import CountsAsStream
from everloop.domain.agent import AgentVersion
from everloop.domain.errors import Conflict, NotFound, Problem
from everloop.domain.jsontext import dump
from everloop.domain.page import Paging
from everloop.features.chats.logs import ChatReply
from everloop.protocols import translation, wire
from everloop.protocols.dependencies import ChatLogsDep, ChatServiceDep
from everloop.protocols.openai.completion import CompletionEncoder
from everloop.protocols.openai.completion_request import NewCompletion
from everloop.protocols.openai.open_webui import OpenWebUiChatDep
from everloop.protocols.openai.plain_reply import PlainReply, Reader
from everloop.protocols.openai.response import ResponseEncoder
from everloop.protocols.openai.response_request import NewResponse
from everloop.protocols.pieces import ReplyEnded


async def _parameters_of_sdks(
    api_version: Annotated[str | None, Query(alias="api-version", include_in_schema=False)] = None,
    beta: Annotated[bool, Query(include_in_schema=False)] = False,
) -> None:
    """Accept what OpenAI's SDKs add to a URL: `AzureOpenAI` its version, and `client.beta.responses` a flag."""


router = v1_router("OpenAI", Depends(_parameters_of_sdks))


class NoReply(Problem):
    """The input was stored, but its send failed or cannot be followed here. The code is that of the send's error."""

    status = 502


class UnfinishedReply(Problem):
    """The send was aborted, waits for someone, or stopped before it had made the output that was asked for."""

    # Some clients repeat a request that gets a 409 or a 5xx, which would run its tools again.
    status = 424


class OpenAiModelView(View):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "everloop"


class OpenAiModelsView(View):
    object: Literal["list"] = "list"
    data: list[OpenAiModelView]


def _responses(description: str) -> dict[int | str, dict[str, Any]]:
    answer = wire.documented(description)
    answer[200]["content"]["application/json"] = {"schema": {"type": "object", "additionalProperties": True}}
    return answer | documented(NotFound, Conflict, UnfinishedReply, NoReply)


@router.post(
    "/chat/completions",
    response_class=Response,
    responses=_responses("A chat completion, or its chunks."),
    openapi_extra=example_body({"model": "default", "messages": [{"role": "user", "content": "Hello"}]}),
)
@allow(Audience.END_USERS, stream=CountsAsStream.FOR_END_USERS)
async def create_chat_completion(
    caller: CallerDep,
    chats: ChatServiceDep,
    chat_logs: ChatLogsDep,
    sse: SseDep,
    key: IdempotencyKeyDep,
    body: NewCompletion,
    open_webui: OpenWebUiChatDep,
    everloop_session: Annotated[
        SessionId | None, Header(description="The id of the session to use. By default, a new one.")
    ] = None,
    x_stainless_retry_count: Annotated[int, Header(include_in_schema=False)] = 0,
) -> Response:
    """Create a chat completion. `model` names an agent."""
    body.user = body.user or open_webui.user_for(caller)
    session_id = everloop_session or await open_webui.session_id(caller, chats, body.user)
    chat = body.to_chat_request(session_id, x_stainless_retry_count > 0, key)
    reply = await chats.handle(caller, chat)
    reader = Reader(bool(body.stream), chat.expects_data, "text")
    plain = PlainReply(reply.send, reader, await chat_logs.is_structured(reply.send))
    encoder = CompletionEncoder(body, reply, bool(session_id), plain)
    return wire.stream(sse, reply, encoder, wire.DONE) if body.stream else await _respond_at_end(reply, plain, encoder)


@router.post(
    "/responses",
    response_class=Response,
    responses=_responses("A response, or its events."),
    openapi_extra=example_body({"model": "default", "input": "Hello", "conversation": "chat-2"}),
)
@allow(Audience.END_USERS, stream=CountsAsStream.FOR_END_USERS)
async def create_response(
    caller: CallerDep,
    chats: ChatServiceDep,
    chat_logs: ChatLogsDep,
    sse: SseDep,
    key: IdempotencyKeyDep,
    body: NewResponse,
    user_agent: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """Create a response. `model` names an agent, and `conversation` a session."""
    chat = body.to_chat_request(key)
    reply = await chats.handle(caller, chat)
    reader = Reader(bool(body.stream), chat.expects_data, "item" if body.can_answer_approvals(user_agent) else "error")
    plain = PlainReply(reply.send, reader, await chat_logs.is_structured(reply.send))
    encoder = ResponseEncoder(body, reply, chat.answers, plain)
    return wire.stream(sse, reply, encoder, named=True) if body.stream else await _respond_at_end(reply, plain, encoder)


@router.get("/models")
@allow(Audience.READERS)
async def list_models(caller: CallerDep, agents: AgentServiceDep) -> OpenAiModelsView:
    """List every agent as a model."""
    page = await agents.page(caller, Paging(limit=1000))
    found = list(map(_model, page.data))
    while page.next_cursor:
        page = await agents.page(caller, Paging(limit=1000, cursor=page.next_cursor))
        found += map(_model, page.data)
    return OpenAiModelsView(data=found)


@router.get("/models/{name}", responses=documented(NotFound))
@allow(Audience.READERS)
async def get_model(caller: CallerDep, agents: AgentServiceDep, name: str) -> OpenAiModelView:
    """Get one agent as a model."""
    return _model(await agents.get(caller, name))


def _model(agent: AgentVersion) -> OpenAiModelView:
    return OpenAiModelView(id=agent.name or "", created=int(agent.created_at.timestamp()))


async def _respond_at_end(
    reply: ChatReply, plain: PlainReply, encoder: CompletionEncoder | ResponseEncoder
) -> Response:
    """Wait for the whole reply, and respond with it as one JSON object."""
    async for pieces in translation.live(reply):
        for piece in pieces:
            list(encoder.encode(piece))
    assert plain.ending
    send = plain.ending.send
    if fault := plain.ending.fault:
        problem = NoReply if isinstance(piece, ReplyEnded) and piece.fault else UnfinishedReply
        raise problem(fault.code, fault.message, session_id=send.public_session_id, send_index=send.index)
    headers = {wire.SESSION_HEADER: send.public_session_id}
    return Response(dump(encoder.whole(plain.ending)), headers=headers, media_type="application/json")
