"""The routes that start, read, resume and abort sends."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    AbortServiceDep,
    CallerDep,
    IdempotencyKeyDep,
    ResumeServiceDep,
    SendServiceDep,
    SessionServiceDep,
    SseDep,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import Index, v1_router
from everloop.api.schemas.requests import Abort, Delivery, LogQuery, NewSend, Resume
from everloop.api.schemas.views import PageView, SendView, SessionView
from everloop.api.sse import DOCUMENTED_EVENTS, SseResponder
from everloop.api.stream_limits import CountsAsStream
from everloop.domain import visibility
from everloop.domain.caller import Caller
from everloop.domain.content import dump_parts
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page
from everloop.domain.send import Options, Send
from everloop.services.sends import AcceptedSend, SendService
from everloop.services.sessions import SessionOverview

router = v1_router("sends")

_SEND_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": SendView,
        "description": "The send's events, or the send itself once it ends or waits.",
        "content": DOCUMENTED_EVENTS,
    },
    202: {
        "model": SendView,
        "description": "The send goes on: `background` was set, this process is stopping, or the send is parked.",
    },
    **documented(NotFound, Conflict),
}


@router.post(
    "/sessions/{session_id}/sends",
    responses=_SEND_RESPONSES,
    openapi_extra=example_body({"input": "Where is my order?", "stream": False}),
)
@allow(Audience.END_USERS, stream=CountsAsStream.FOR_END_USERS)
async def create_send(
    caller: CallerDep, sends: SendServiceDep, sse: SseDep, key: IdempotencyKeyDep, session_id: str, body: NewSend
) -> Response:
    """Send input to a session. The send continues even if this connection closes."""
    options = Options(
        body.instructions,
        body.tools,
        body.after_send,
        body.metadata or {},
        body.output_schema,
        body.permissions,
        model=body.model,
        model_settings=body.model_settings,
        replace_instructions=body.replace_instructions,
        on_outage=body.outage_choice,
        restore_files=body.restore_files,
        force_restore=body.force_restore,
        exclude_tools=body.exclude_tools or [],
        unattended=body.unattended,
    )
    if body.options_of:
        caller.require_operator("reuse the options of a send")
        earlier = await sends.get(caller, session_id, body.options_of)
        options = options.filled_from(earlier.options, given=body.model_fields_set)
    if body.source == "event":
        accepted = await sends.accept_event(caller, session_id, dump_parts(body.input), options, key)
    else:
        accepted = await sends.accept(caller, session_id, dump_parts(body.input), options, body.on_busy, key)
    return await _respond(caller, sends, sse, accepted, body)


@router.post(
    "/sessions/{session_id}/resume",
    responses=_SEND_RESPONSES,
    openapi_extra=example_body(
        {"answers": [{"tool_call_id": "call_5f0c1d2e3a4b5c6d7e8f9a0b", "approve": True}], "stream": False}
    ),
)
@allow(Audience.END_USERS, stream=CountsAsStream.FOR_END_USERS)
async def resume(
    caller: CallerDep,
    resumes: ResumeServiceDep,
    sends: SendServiceDep,
    sse: SseDep,
    key: IdempotencyKeyDep,
    session_id: str,
    body: Resume = Resume(),
) -> Response:
    """Answer pending calls. With no answers, continue a failed send, or have a parked one tried now."""
    accepted = await resumes.resume(
        caller, session_id, body.answers, body.send_index, bool(body.agent_version), key, body.outage_choice
    )
    if not body.background and (task := await resumes.deferred_task(caller, session_id, accepted.send)):
        find_reply = partial(resumes.follow_to_reply, caller, task, accepted)
        if body.stream:
            return sse.later_events(find_reply)
        accepted = await find_reply()
    return await _respond(caller, sends, sse, accepted, body)


@router.get("/sessions/{session_id}/sends", response_model=PageView[SendView], responses=documented(NotFound))
@allow(Audience.READERS)
async def list_session_sends(
    caller: CallerDep, sends: SendServiceDep, session_id: str, query: Annotated[LogQuery, Query()]
) -> Page[Send]:
    """List a session's sends."""
    return await sends.of_session(caller, session_id, query.include_superseded, query.includes_quiet(caller), query)


@router.get("/sessions/{session_id}/sends/{index}", response_model=SendView, responses=documented(NotFound))
@allow(Audience.READERS)
async def get_send(caller: CallerDep, sends: SendServiceDep, session_id: str, index: Index) -> Send:
    """Get one send, with its status, output and usage."""
    return await sends.get(caller, session_id, index)


@router.post(
    "/sessions/{session_id}/abort",
    response_model=SessionView,
    responses=documented(NotFound),
    openapi_extra=example_body({"reason": "The user pressed Stop."}),
)
@allow(Audience.END_USERS)
async def abort(
    caller: CallerDep, aborts: AbortServiceDep, sessions: SessionServiceDep, session_id: str, body: Abort = Abort()
) -> SessionOverview:
    """Abort the current send, and respond once it has ended. An idle session is left as it is."""
    await aborts.abort_current(caller, session_id, body.reason, body.queued)
    return await sessions.get(caller, session_id)


@router.post(
    "/sessions/{session_id}/sends/{index}/abort",
    response_model=SendView,
    responses=documented(NotFound),
    openapi_extra=example_body({"reason": "Sent by mistake."}),
)
@allow(Audience.END_USERS)
async def abort_send(
    caller: CallerDep, aborts: AbortServiceDep, session_id: str, index: Index, body: Abort = Abort()
) -> Send:
    """Abort a queued, running or waiting send, and respond once it has ended."""
    return await aborts.abort_send(caller, session_id, index, body.reason, body.queued)


@router.post(
    "/sessions/{session_id}/sends/{index}/dismiss", response_model=SendView, responses=documented(NotFound, Conflict)
)
async def dismiss_send(caller: CallerDep, resumes: ResumeServiceDep, session_id: str, index: Index) -> Send:
    """Take a failed send out of `GET /sends` and of bulk resumes. It can still be resumed by itself."""
    return await resumes.dismiss(caller, session_id, index)


@router.delete("/sessions/{session_id}/sends/{index}/inbox", status_code=204, responses=documented(NotFound, Conflict))
@allow(Audience.END_USERS)
async def withdraw_steers(caller: CallerDep, aborts: AbortServiceDep, session_id: str, index: Index) -> None:
    """Withdraw the steers that the send's model has not seen yet. Each is kept as an aborted send."""
    await aborts.withdraw_steers(caller, session_id, index)


async def _respond(
    caller: Caller, sends: SendService, sse: SseResponder, accepted: AcceptedSend, delivery: Delivery
) -> Response:
    """Respond as the request asked: with the send's events, with its outcome, or at once."""
    send = accepted.send
    if not delivery.background:
        if delivery.stream:
            return sse.events(accepted.stream)
        stream, can_wait = accepted.stream, delivery.outage_choice == "wait"
        settled = await (stream.wait_until_settled() if can_wait else stream.wait_until_settled_or_parked())
        send = settled or await sends.get(caller, send.public_session_id, send.index)
    status = 202 if delivery.background or not send.settled_event else 200
    view = SendView.model_validate(visibility.for_caller(caller, send))
    return Response(view.model_dump_json(), status, media_type="application/json")
