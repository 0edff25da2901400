"""An HTTP transport that calls an ASGI application directly. Unlike httpx2's own, it streams the response."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import httpx2
from starlette.types import ASGIApp, Message, Scope

from everloop.domain.log import log


class AppTransport(httpx2.AsyncBaseTransport):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._tasks: set[asyncio.Task[None]] = set()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = _Exchange(request)
        self._tasks.add(task := asyncio.create_task(exchange.serve(self._app)))
        task.add_done_callback(self._tasks.discard)
        try:
            start = await exchange.next_message()
        except BaseException:
            await exchange.aclose()
            raise
        return httpx2.Response(start["status"], headers=start.get("headers", ()), stream=exchange)


class _Exchange(httpx2.AsyncByteStream):
    """One request and its response. Closing it tells the application that its client has gone."""

    def __init__(self, request: httpx2.Request) -> None:
        assert isinstance(request.stream, httpx2.AsyncByteStream)
        self._request = request
        self._body: AsyncIterator[bytes] | None = aiter(request.stream)
        self._sender, self._receiver = anyio.create_memory_object_stream[Message](1)
        self._closed = asyncio.Event()

    async def serve(self, app: ASGIApp) -> None:
        with self._sender:
            try:
                await app(_scope_of(self._request), self._receive, self._send)
            except Exception:
                log.exception("a request failed")

    async def next_message(self) -> Message:
        try:
            return await self._receiver.receive()
        except anyio.EndOfStream:
            raise httpx2.ReadError("The response ended early.") from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        has_more = True
        while has_more:
            message = await self.next_message()
            has_more = message.get("more_body", False)
            yield message.get("body", b"")

    async def aclose(self) -> None:
        self._closed.set()
        self._receiver.close()

    async def _receive(self) -> Message:
        if self._body is None:
            await self._closed.wait()
            return {"type": "http.disconnect"}
        if (chunk := await anext(self._body, None)) is None:
            self._body = None
        return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

    async def _send(self, message: Message) -> None:
        with suppress(anyio.BrokenResourceError):
            await self._sender.send(message)


def _scope_of(request: httpx2.Request) -> Scope:
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.url.scheme,
        "root_path": "",
        "path": request.url.path,
        "raw_path": request.url.raw_path.partition(b"?")[0],
        "query_string": request.url.query,
        "headers": [(name.lower(), value) for name, value in request.headers.raw],
    }
