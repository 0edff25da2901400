"""Hands every response to the server in small pieces, and drops one whose reader has stopped reading.

The server would buffer whatever it is given. In pieces, a response stays with its request, where the budget counts it.
A download is also dropped if its key has been revoked, as `SseResponder` does for the frames of an event stream.
"""

import asyncio
import time
import traceback
from contextlib import nullcontext, suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everloop.domain.budget import Share
from everloop.domain.response_size import SMALL_BYTES, responding, response_budget

_PIECE_BYTES = 64 * 1024
# The answer to a change cannot be made again later. If the budget has no room for it, it must be read without delay.
_STALL_SECONDS_WITHOUT_ROOM = 2


class _DropResponse(Exception):
    """The response is to be left unfinished, so that the server closes it and no reader takes it for the whole."""


class StreamGuard:
    """ASGI middleware. It goes inside `AuthMiddleware`, which puts in the scope who the response is for."""

    def __init__(self, app: ASGIApp, stall_seconds: float) -> None:
        self._app = app
        self._stall_seconds = stall_seconds
        self._budget = response_budget()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = scope.get("caller") or scope.get("link_holder")
        access_check, is_sse, is_streamed = scope.get("access_check"), False, False
        # A stream's pings come from another task, and must not land between the pieces of a frame.
        one_at_a_time, stall = asyncio.Lock(), self._stall_seconds
        interruptions: list[BaseException] = []

        async def guarded_send(message: Message) -> None:
            nonlocal is_sse, is_streamed
            if message["type"] == "http.response.start":
                is_sse = Headers(raw=message["headers"]).get("content-type", "").startswith("text/event-stream")
            has_more = message.get("more_body", False)
            is_streamed |= has_more
            if has_more and not is_sse and access_check and await access_check.refusal():
                raise _DropResponse
            is_large = len(message.get("body", b"")) > SMALL_BYTES
            if not (is_large or is_streamed):
                return await send(message)
            try:
                async with one_at_a_time:
                    await (
                        self._send_in_pieces(send, message, share) if is_large else _send_within(stall, send, message)
                    )
            except BaseException as error:
                interruptions.append(error)
                raise

        with responding(self._budget, caller) if caller else nullcontext() as share, suppress(_DropResponse):
            try:
                await self._app(scope, receive, guarded_send)
            finally:
                # The frames of a traceback hold the unsent body, in cycles that only a full collection would free.
                while interruptions:
                    traceback.clear_frames(interruptions.pop().__traceback__)

    async def _send_in_pieces(self, send: Send, message: Message, share: Share | None) -> None:
        """Send a large body. A slow reader may take as long as it likes, unless others wait for the room it holds."""
        body, deadline, seconds = message["body"], time.monotonic() + self._stall_seconds, self._stall_seconds
        if share and not (share.held or share.try_take(len(body))):
            seconds = min(seconds, _STALL_SECONDS_WITHOUT_ROOM)
        for start in range(0, len(body), _PIECE_BYTES):
            if share and time.monotonic() > deadline and share.keeps_others_waiting:
                raise _DropResponse
            has_more = message.get("more_body", False) or start + _PIECE_BYTES < len(body)
            piece = {"type": "http.response.body", "body": body[start : start + _PIECE_BYTES], "more_body": has_more}
            await _send_within(seconds, send, piece)


async def _send_within(seconds: float, send: Send, message: Message) -> None:
    try:
        async with asyncio.timeout(seconds):
            await send(message)
    except TimeoutError:
        raise _DropResponse from None
