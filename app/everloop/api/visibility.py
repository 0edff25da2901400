"""Filters whatever a route returns or raises to an end user. `allow` does this to every route that admits them."""

import inspect
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Annotated, Any

from fastapi import Depends, Request

from everloop.domain import visibility
from everloop.domain.errors import Problem
from everloop.domain.log import log

Endpoint = Callable[..., Awaitable[Any]]

# These routes encode their own response, from sources that are already filtered. Any other route that returns a
# `Response`, or a value that cannot be filtered, fails for an end user.
_SELF_ENCODING_ROUTES = frozenset(
    {
        # From a `SessionStream`, and a send that has passed `for_caller`.
        *("create_send", "resume", "stream_session", "stream_send"),
        # From a `UserStream`.
        "stream_user",
        # From a `ChatReply`, or a page of `ChatLogs`.
        *("send_ui_message", "rejoin_ui_stream", "list_ui_messages", "run_agent"),
        *("create_chat_completion", "create_response"),
        # From a file that has passed `shows_file`, and the names of the agents that the token lists.
        *("download_file", "download_container_file", "get_file_link", "list_models", "get_model"),
        # From the caller's own token.
        "get_caller",
    }
)


async def _is_end_user(request: Request) -> bool:
    return request.scope["caller"].user is not None


def filtered_for_end_users(endpoint: Endpoint) -> Endpoint:
    """Wrap a route's function, so that an end user gets only what `domain/visibility.py` lists."""
    name = endpoint.__name__

    @wraps(endpoint)
    async def filtered(*, _for_end_user: bool, **arguments: Any) -> Any:
        if not _for_end_user:
            return await endpoint(**arguments)
        try:
            outcome = await endpoint(**arguments)
            return outcome if name in _SELF_ENCODING_ROUTES else visibility.shown(outcome)
        except Problem as problem:
            visibility.trim_problem(problem)
            raise
        except visibility.NotListed as error:
            log.error("a route's result is not listed for end users", route=name, type=str(error))
            raise Problem("internal", "The service failed. Its log has the cause.") from None

    signature = inspect.signature(endpoint)
    flag = inspect.Parameter(
        "_for_end_user", inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[bool, Depends(_is_end_user)]
    )
    vars(filtered)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), flag])
    return filtered
