"""The routes that create, change, list, pause, delete and fire timers."""

from typing import Annotated

from fastapi import Path, Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    service,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import UserId, v1_router
from everloop.api.schemas.views import PageView, SendView
from everloop.domain.errors import Conflict, NotFound, TooLarge, TooManyRequests
from everloop.domain.fields import Name
from everloop.domain.page import Page, Paging
from everloop.domain.send import Send
from everloop.domain.timer import Timer, TimerInSession
from everloop.features.timers.schemas import NewTimer, TimerInSessionView, TimerQuery, TimerView, UserTimerQuery
from everloop.features.timers.service import TimerService

router = v1_router("timers")

TimerServiceDep = Annotated[TimerService, service(TimerService)]

_TIMERS, _OF_USER = "/sessions/{session_id}/timers", "/users/{user:path}/timers"
_NOT_WRITTEN = documented(NotFound, Conflict, TooManyRequests)


@router.post(
    _TIMERS,
    status_code=201,
    response_model=TimerView,
    responses=_NOT_WRITTEN,
    openapi_extra=example_body({"input": "Ask whether the order came.", "delay_seconds": 3600}),
)
@allow(Audience.END_USERS, scope="timers")
async def create_timer(
    caller: CallerDep, timers: TimerServiceDep, key: IdempotencyKeyDep, session_id: str, body: NewTimer
) -> Timer:
    """Create a timer, which sends its input to the session at a set time or on a schedule."""
    return await timers.create(caller, session_id, body, key)


@router.put(
    _TIMERS + "/{timer_id}",
    response_model=TimerView,
    responses={201: {"model": TimerView, "description": "The timer was created."}, **_NOT_WRITTEN},
    openapi_extra=example_body({"input": "Write the morning brief.", "cron": "0 9 * * *", "jitter_seconds": 600}),
)
@allow(Audience.END_USERS, scope="timers")
async def put_timer(
    caller: CallerDep,
    timers: TimerServiceDep,
    key: IdempotencyKeyDep,
    session_id: str,
    timer_id: Annotated[Name, Path(description="A name of your choice, or the id of a timer that exists.")],
    body: NewTimer,
    response: Response,
) -> Timer:
    """Create or change a named timer. Its next time moves only if its schedule changes, so a repeat does nothing."""
    timer, is_new = await timers.put(caller, session_id, timer_id, body, key)
    response.status_code = 201 if is_new else 200
    return timer


@router.get(_TIMERS, response_model=PageView[TimerView], responses=documented(NotFound))
@allow(Audience.READERS, scope="timers")
async def list_timers(
    caller: CallerDep, timers: TimerServiceDep, session_id: str, paging: Annotated[Paging, Query()]
) -> Page[Timer]:
    """List the timers that will fire again."""
    return await timers.page(caller, session_id, paging)


@router.get("/timers", response_model=PageView[TimerInSessionView])
async def list_all_timers(
    caller: CallerDep, timers: TimerServiceDep, query: Annotated[TimerQuery, Query()]
) -> Page[TimerInSession]:
    """List the timers of all the tenant's sessions, oldest first."""
    return await timers.across_sessions(caller, query.user, query, query)


@router.get(_OF_USER, response_model=PageView[TimerInSessionView])
@allow(Audience.READERS, scope="timers")
async def list_user_timers(
    caller: CallerDep, timers: TimerServiceDep, user: UserId, query: Annotated[UserTimerQuery, Query()]
) -> Page[TimerInSession]:
    """List the timers of all of a user's sessions, oldest first."""
    return await timers.across_sessions(caller, user, query, query)


@router.delete(_OF_USER + "/{timer_id}", status_code=204, responses=documented(NotFound, Conflict))
@allow(Audience.END_USERS, scope="timers")
async def delete_user_timer(caller: CallerDep, timers: TimerServiceDep, user: UserId, timer_id: str) -> None:
    """Delete a timer from whichever of a user's sessions has it."""
    await timers.delete_of_user(caller, user, timer_id)


@router.get(_TIMERS + "/{timer_id}", response_model=TimerView, responses=documented(NotFound))
@allow(Audience.READERS, scope="timers")
async def get_timer(caller: CallerDep, timers: TimerServiceDep, session_id: str, timer_id: str) -> Timer:
    """Get a timer that will fire again."""
    return await timers.get(caller, session_id, timer_id)


@router.post(_TIMERS + "/{timer_id}/pause", response_model=TimerView, responses=documented(NotFound))
@allow(Audience.END_USERS, scope="timers")
async def pause_timer(caller: CallerDep, timers: TimerServiceDep, session_id: str, timer_id: str) -> Timer:
    """Keep a timer from firing by itself until it is unpaused."""
    return await timers.set_paused(caller, session_id, timer_id, True)


@router.post(_TIMERS + "/{timer_id}/unpause", response_model=TimerView, responses=documented(NotFound))
@allow(Audience.END_USERS, scope="timers")
async def unpause_timer(caller: CallerDep, timers: TimerServiceDep, session_id: str, timer_id: str) -> Timer:
    """Let a timer fire again. A repeating one skips the times that it missed, and an overdue one-shot fires now."""
    return await timers.set_paused(caller, session_id, timer_id, False)


@router.delete(_TIMERS + "/{timer_id}", status_code=204, responses=documented(NotFound))
@allow(Audience.END_USERS, scope="timers")
async def delete_timer(caller: CallerDep, timers: TimerServiceDep, session_id: str, timer_id: str) -> None:
    """Delete a timer, so that it does not fire again."""
    await timers.delete(caller, session_id, timer_id)


@router.post(
    _TIMERS + "/{timer_id}/fire",
    status_code=202,
    response_model=SendView,
    responses=_NOT_WRITTEN | documented(TooLarge),
)
async def fire_timer(
    caller: CallerDep, timers: TimerServiceDep, key: IdempotencyKeyDep, session_id: str, timer_id: str
) -> Send:
    """Fire a timer now. A one-shot timer is then removed, and a repeating one keeps its schedule."""
    return await timers.fire_now(caller, session_id, timer_id, key)
