"""The FastAPI dependencies that routes share: the caller, the idempotency key and the core services."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request

from everloop.api.idempotency import is_repeat, key_of
from everloop.api.sse import SseResponder
from everloop.domain.caller import Caller, IdempotencyKey
from everloop.services.aborts import AbortService
from everloop.services.agents import AgentService
from everloop.services.resumes import ResumeService
from everloop.services.sends import SendService
from everloop.services.sessions import SessionService
from everloop.services.streams import StreamService
from everloop.services.user_streams import UserStreamService


def service(kind: type) -> Any:
    """Depend on the process's one instance of a service class, which the core or a feature has supplied."""

    async def find(request: Request) -> object:
        return request.app.state.services[kind]

    return Depends(find)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _root_path(request: Request) -> str:
    return quote(request.scope.get("root_path", ""))


async def _sse_responder(request: Request) -> SseResponder:
    return SseResponder(request.scope["access_check"])


CallerDep = Annotated[Caller, Depends(_caller)]
IdempotencyKeyDep = Annotated[IdempotencyKey | None, Depends(key_of)]
IsRepeatDep = Annotated[bool, Depends(is_repeat)]
RootPathDep = Annotated[str, Depends(_root_path)]
SseDep = Annotated[SseResponder, Depends(_sse_responder)]

AbortServiceDep = Annotated[AbortService, service(AbortService)]
AgentServiceDep = Annotated[AgentService, service(AgentService)]
ResumeServiceDep = Annotated[ResumeService, service(ResumeService)]
SendServiceDep = Annotated[SendService, service(SendService)]
SessionServiceDep = Annotated[SessionService, service(SessionService)]
StreamServiceDep = Annotated[StreamService, service(StreamService)]
UserStreamServiceDep = Annotated[UserStreamService, service(UserStreamService)]
