"""The routes that stream a user's, a session's or a send's events as SSE."""

from typing import Annotated, Any

from fastapi import Header, Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    SseDep,
    StreamServiceDep,
    UserStreamServiceDep,
)
from everloop.api.problems import documented
from everloop.api.routing import Index, UserId, v1_router
from everloop.api.sse import DOCUMENTED_EVENTS, DOCUMENTED_USER_EVENTS
from everloop.api.stream_limits import CountsAsStream
from everloop.domain.errors import NotFound

router = v1_router("events")

After = Annotated[
    str | None, Query(description="An event's id, or `now`. By default the stream begins at the first event.")
]
LastEventId = Annotated[str | None, Header(description="Replaces `after` if both are given.")]
Follow = Annotated[bool, Query(description="If false, the stream closes once it has caught up.")]

STREAMED: dict[int | str, dict[str, Any]] = {200: {"description": "Events.", "content": DOCUMENTED_EVENTS}}
STREAMED |= documented(NotFound)


@router.get("/sessions/{session_id}/events", response_class=Response, responses=STREAMED)
@allow(Audience.READERS, stream=CountsAsStream.ALWAYS)
async def stream_session(
    caller: CallerDep,
    streams: StreamServiceDep,
    sse: SseDep,
    session_id: str,
    after: After = None,
    last_event_id: LastEventId = None,
    follow: Follow = True,
) -> Response:
    """Stream a session's events. The stream stays open from one send to the next."""
    return sse.events(await streams.of_session(caller, session_id, last_event_id or after), follow)


@router.get(
    "/sessions/{session_id}/sends/{index}/events",
    response_class=Response,
    responses=STREAMED | {204: {"description": "The cursor is already at the send's end."}},
)
@allow(Audience.READERS, stream=CountsAsStream.ALWAYS)
async def stream_send(
    caller: CallerDep,
    streams: StreamServiceDep,
    sse: SseDep,
    session_id: str,
    index: Index,
    after: After = None,
    last_event_id: LastEventId = None,
    follow: Follow = True,
) -> Response:
    """Stream one send's events. The stream closes when the send waits or ends."""
    stream = await streams.of_send(caller, session_id, index, last_event_id or after)
    return sse.events(stream, follow) if stream else Response(status_code=204)


@router.get(
    "/users/{user:path}/events",
    response_class=Response,
    responses={200: {"description": "Events.", "content": DOCUMENTED_USER_EVENTS}},
)
@allow(Audience.READERS, stream=CountsAsStream.ALWAYS)
async def stream_user(
    caller: CallerDep,
    streams: UserStreamServiceDep,
    sse: SseDep,
    user: UserId,
    after: After = None,
    last_event_id: LastEventId = None,
    follow: Follow = True,
) -> Response:
    """Stream the stored events of all of a user's conversations, and the changes to their list, for 30 days back.

    An end user may follow only themselves, and gets only the sessions that their token admits.
    """
    return sse.user_events(await streams.open(caller, user, last_event_id or after), follow)
