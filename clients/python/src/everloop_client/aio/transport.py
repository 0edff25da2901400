"""Sends requests to one service, and repeats those that may succeed later."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import httpx2

from everloop_client.errors import EverloopError, InvalidArgument, Unreachable, error_of
from everloop_client.options import Options, is_loopback
from everloop_client.patience import Patience
from everloop_client.primitives import async_invoke, async_sleep
from everloop_client.request import Request

_CONNECT_SECONDS = 5
_JSON, _EVENTS = "application/json", "text/event-stream"


def new_http_client(url: httpx2.URL) -> httpx2.AsyncClient:
    # Each stream holds a connection, so with a limit, replies would wait for each other.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
    # With a transport of its own, a client uses no proxy. A proxy cannot reach our loopback, and must not see the key.
    return httpx2.AsyncClient(
        limits=limits, transport=httpx2.AsyncHTTPTransport(limits=limits) if is_loopback(url) else None
    )


@dataclass(frozen=True)
class AsyncTransport:
    http: httpx2.AsyncClient
    url: httpx2.URL
    options: Options

    def once(self) -> "AsyncTransport":
        """Return a transport that never retries."""
        return replace(self, options=replace(self.options, patience=0))

    async def json(self, request: Request) -> Any:
        """Return the response's JSON, or None for a 204."""
        response = await self._open(request, _JSON, Patience(self.options))
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise error_of(response) from None

    async def content(self, request: Request) -> bytes:
        return (await self._open(request, None, Patience(self.options))).content

    async def text(self, request: Request) -> str:
        return (await self.content(request)).decode()

    async def open_stream(self, request: Request, patience: Patience) -> httpx2.Response:
        """Return a stream that has begun, or a 204. The caller closes it."""
        return await self._open(request, _EVENTS, patience)

    async def frames(self, request: Request) -> AsyncGenerator[str, None]:
        """Yield the `data` of each frame of another protocol's stream. It has no cursors, so it cannot be rejoined."""
        async with aclosing(await self.open_stream(request, Patience(self.options))) as response:
            if response.status_code != 204:
                with self.translating_errors(request):
                    async for frame in httpx2.EventSource(response, max_event_size=None):
                        yield frame.data

    @contextmanager
    def translating_errors(self, request: Request) -> Iterator[None]:
        """Turn the HTTP library's errors into ours, and note the request's key on them."""
        try:
            try:
                yield
            except httpx2.LocalProtocolError:
                # The library's message would quote the header, and so the key.
                raise InvalidArgument("A key or a tenant has a character that a header cannot carry.") from None
            except httpx2.InvalidURL as error:
                raise InvalidArgument(str(error)) from None
            except httpx2.RequestError as error:
                raise self.unreachable(str(error) or type(error).__name__) from error
        except EverloopError as error:
            error.idempotency_key = request.idempotency_key
            raise

    def unreachable(self, cause: str) -> Unreachable:
        return Unreachable(f"Cannot reach {self.url.copy_with(userinfo=b'')} ({cause}).")

    async def _open(self, request: Request, media_type: str | None, patience: Patience) -> httpx2.Response:
        while True:
            headers = await self._headers(request)
            try:
                with self.translating_errors(request):
                    return await self._attempt(request, headers, media_type)
            except EverloopError as error:
                delay = patience.delay_after(error)
            await async_sleep(delay)

    async def _attempt(
        self, request: Request, headers: Mapping[bytes, bytes], media_type: str | None
    ) -> httpx2.Response:
        seconds = self.options.stream_timeout if media_type == _EVENTS else self.options.timeout
        prepared = self.http.build_request(
            request.method,
            str(self.url).rstrip("/") + request.path,
            params=request.query,
            headers=headers,
            content=request.content,
            timeout=httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
        )
        # A redirect may turn a change into a GET, whose success would pass for that of the change.
        response = await self.http.send(prepared, stream=True, follow_redirects=False)
        is_expected = response.is_success and (
            response.status_code == 204 or response.headers.get("content-type", "").startswith(media_type or "")
        )
        if not (is_expected and media_type == _EVENTS):
            async with aclosing(response):
                await response.aread()
        if not is_expected:
            raise error_of(response)
        return response

    async def _headers(self, request: Request) -> dict[bytes, bytes]:
        key = self.options.api_key
        secret: str = (await async_invoke(key) if callable(key) else key) or ""
        headers = dict(request.headers)
        if secret := secret.strip():
            headers["Authorization"] = f"Bearer {secret}"
        if self.options.tenant is not None:
            headers["Everloop-Tenant"] = self.options.tenant
        return {name.encode(): value.encode(errors="surrogateescape") for name, value in headers.items()}
