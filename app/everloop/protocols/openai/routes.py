"""The routes for OpenAI clients: Chat Completions, Responses and the list of models."""

from typing import Annotated, Any, Literal

from fastapi import Header, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    AgentServiceDep,
    CallerDep,
    IdempotencyKeyDep,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.schemas.requests import SessionId
from everloop.api.schemas.views import View
from everloop.api.stream_limits import CountsAsStream
from everloop.domain.agent import AgentVersion
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Paging
from everloop.protocols import wire
from everloop.protocols.dependencies import ChatServiceDep
from everloop.protocols.openai.completion import CompletionEncoder
from everloop.protocols.openai.completion_request import NewCompletion
from everloop.protocols.openai.conversations import ConversationsDep
from everloop.protocols.openai.exchange import ExchangeDep, NoReply, UnfinishedReply
from everloop.protocols.openai.open_webui import OpenWebUiChatDep
from everloop.protocols.openai.plain_reply import Approvals, Reader
from everloop.protocols.openai.response import ResponseEncoder
from everloop.protocols.openai.response_request import NewResponse
from everloop.protocols.openai.routing import openai_router

router = openai_router()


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
    exchange: ExchangeDep,
    key: IdempotencyKeyDep,
    body: NewCompletion,
    open_webui: OpenWebUiChatDep,
    everloop_session: Annotated[
        SessionId | None, Header(description="The id of the session to use. By default, it is found from the messages.")
    ] = None,
    x_stainless_retry_count: Annotated[int, Header(include_in_schema=False)] = 0,
) -> Response:
    """Create a chat completion. `model` names an agent."""
    body.user = body.user or open_webui.user_for(caller)
    if open_webui.is_side_task(body.messages):
        session_id, body.store, body.tool_choice = None, False, "none"
    else:
        session_id = everloop_session or await open_webui.session_id(caller, chats, body.user)
    chat, is_named = body.to_chat_request(session_id, x_stainless_retry_count > 0, key), bool(session_id)
    return await exchange.answer(
        chat,
        Reader(bool(body.stream), chat.expects_data, "text", is_named),
        lambda reply, plain: CompletionEncoder(body, reply, is_named, plain),
        holds_whole_history=not is_named,
    )


@router.post(
    "/responses",
    response_class=Response,
    responses=_responses("A response, or its events."),
    openapi_extra=example_body({"model": "default", "input": "Hello", "conversation": "chat-2"}),
)
@allow(Audience.END_USERS, stream=CountsAsStream.FOR_END_USERS)
async def create_response(
    caller: CallerDep,
    conversations: ConversationsDep,
    exchange: ExchangeDep,
    key: IdempotencyKeyDep,
    body: NewResponse,
    user_agent: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """Create a response. `model` names an agent, and `conversation` a session."""
    async with conversations.as_input(caller, body.conversation_id) as stored:
        body.input = [*stored, *body.input]
        chat = body.to_chat_request(key)
        approvals: Approvals = "item" if body.can_answer_approvals(user_agent) else "error"
        return await exchange.answer(
            chat,
            Reader(bool(body.stream), chat.expects_data, approvals, bool(body.conversation)),
            lambda reply, plain: ResponseEncoder(body, reply, chat.answers, plain),
            body.holds_whole_history,
        )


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
