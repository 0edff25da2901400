"""The route for AG-UI clients."""

from dataclasses import replace

from fastapi import Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import CallerDep, IdempotencyKeyDep, RootPathDep, SseDep
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.sse import SseResponder
from everloop.api.stream_limits import CountsAsStream
from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Paging
from everloop.features.chats.logs import ChatLogs
from everloop.features.chats.request import ChatRequest, send_index_of
from everloop.features.chats.service import ChatService
from everloop.features.files.dependencies import Links, LinksDep
from everloop.protocols import wire
from everloop.protocols.ag_ui import thread
from everloop.protocols.ag_ui.events import EventEncoder, idle_run
from everloop.protocols.ag_ui.request import RunInput
from everloop.protocols.dependencies import ChatLogsDep, ChatServiceDep
from everloop.protocols.reading import AgentInPath

router = v1_router("AG-UI")

LOADED_SENDS = 100


@router.post(
    "/ag-ui/{agent}",
    response_class=Response,
    responses=wire.documented("The run's events.") | documented(NotFound, Conflict),
    openapi_extra=example_body(
        {"threadId": "thread-1", "runId": "run-1", "messages": [{"id": "m-1", "role": "user", "content": "Hello"}]}
    ),
)
@allow(Audience.END_USERS, stream=CountsAsStream.ALWAYS)
async def run_agent(
    caller: CallerDep,
    chats: ChatServiceDep,
    chat_logs: ChatLogsDep,
    sse: SseDep,
    key: IdempotencyKeyDep,
    root_path: RootPathDep,
    links: LinksDep,
    agent: AgentInPath,
    body: RunInput,
) -> Response:
    """Run an agent for AG-UI's `HttpAgent`.

    Give this route as its `url`. A run with no new input or answers streams the last reply again.
    """
    chat = replace(body.to_chat_request(agent), key=key)
    if not chat.inputs and not chat.answers:
        return await _rejoin(caller, chats, chat_logs, sse, chat, body, root_path, links)
    reply = await chats.handle(caller, chat)
    return wire.stream(sse, reply, EventEncoder(body, reply, links))


async def _rejoin(
    caller: Caller,
    chats: ChatService,
    logs: ChatLogs,
    sse: SseResponder,
    chat: ChatRequest,
    run: RunInput,
    root_path: str,
    links: Links,
) -> Response:
    """Answer a run that has no new input: load the thread if the client has none, and stream its last reply."""
    agent, session, loaded = chat.agent, await chats.find_session(caller, chat), None
    index = send_index_of(run.messages[-1].get("id")) if run.messages else None
    if not run.messages and session:
        page, _ = await logs.page(caller, agent, run.thread_id, Paging(limit=LOADED_SENDS, order="desc"))
        loaded = [message for exchange in reversed(page.data) for message in thread.stored(exchange, root_path, links)]
        index = next((each.send.index for each in reversed(page.data) if not each.send.has_ended), None)
    if reply := await logs.rejoin(caller, agent, run.thread_id, index):
        if not (chat.key and chat.key.has_finished):
            continued = await chats.resume_if_failed(caller, chat, reply.send)
            if continued.index != reply.send.index:
                reply = await logs.rejoin(caller, agent, run.thread_id, continued.index) or reply
        return wire.stream(sse, reply, EventEncoder(run, reply, links, loaded))
    return Response(wire.frames(idle_run(run, loaded)), media_type="text/event-stream")
