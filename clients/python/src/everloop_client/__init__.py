"""The Python client of Everloop. `Everloop` and `AsyncEverloop` have the same methods."""

from everloop_client.aio.client import AsyncEverloop
from everloop_client.aio.events import AsyncEventStream, AsyncUserEventStream
from everloop_client.aio.pages import AsyncPages
from everloop_client.aio.reply import AsyncReply
from everloop_client.answers import answer, approve, deny, rerun
from everloop_client.draft import Draft
from everloop_client.errors import (
    ApiError,
    BadRequest,
    Conflict,
    EverloopError,
    Forbidden,
    InvalidArgument,
    InvalidRequest,
    NotFound,
    PreconditionFailed,
    RateLimited,
    SendAborted,
    SendError,
    SendFailed,
    ServerError,
    Unauthorized,
    Unreachable,
)
from everloop_client.generated.sync.client import Everloop
from everloop_client.generated.sync.events import EventStream, UserEventStream
from everloop_client.generated.sync.pages import Pages
from everloop_client.generated.sync.reply import Reply

__all__ = [
    "ApiError",
    "AsyncEventStream",
    "AsyncEverloop",
    "AsyncPages",
    "AsyncReply",
    "AsyncUserEventStream",
    "BadRequest",
    "Conflict",
    "Draft",
    "EventStream",
    "Everloop",
    "EverloopError",
    "Forbidden",
    "InvalidArgument",
    "InvalidRequest",
    "NotFound",
    "Pages",
    "PreconditionFailed",
    "RateLimited",
    "Reply",
    "SendAborted",
    "SendError",
    "SendFailed",
    "ServerError",
    "Unauthorized",
    "Unreachable",
    "UserEventStream",
    "answer",
    "approve",
    "deny",
    "rerun",
]
