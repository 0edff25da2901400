"""A provider over HTTP. The openai SDK reads the vendor's variables, names the headers and makes the rare calls.

A model call's bytes are encoded, carried and decoded without it, for a tenth of the CPU. Anthropic's API goes the
same way: that SDK would only send the same bytes, for three times the import and 35 MB more.
"""

import asyncio
import json
import os
from importlib import import_module
from typing import Any

import aiohttp
import httpx2

from app.domain.errors import SendFailed, describe
from app.domain.jsontext import Json
from app.domain.prompt import Reply
from app.domain.secrets import MASK
from app.domain.text import shorten
from app.providers.anthropic.stream import MessageStream
from app.providers.endpoints import Endpoint
from app.providers.errors import classify
from app.providers.headers import headers_for
from app.providers.openai.stream import ChatStream
from app.providers.provider import ModelCall, OnDelta
from app.providers.stream import ReplyStream
from app.providers.wire import CONNECT_SECONDS, KEEPALIVE_SECONDS, Wire

_LINGER_SECONDS = 0.5
# Shorter keys are placeholders such as "none", and masking one would garble the message.
_SHORTEST_KEY = 8
_MESSAGE_CHARS = 550

_APIS: dict[str, tuple[str, str, type[ChatStream] | type[MessageStream]]] = {
    "openai": ("/chat/completions", "/models", ChatStream),
    "anthropic": ("/v1/messages", "/v1/models?limit=1000", MessageStream),
}


class RemoteProvider:
    def __init__(self, endpoint: Endpoint, first_token_seconds: float, stall_seconds: float) -> None:
        """Imports the SDK, which takes most of a second."""
        path, self._models_path, self._stream_type = _APIS[endpoint.profile.api]
        self._sdk: Any = import_module("openai")
        self._endpoint = endpoint
        self._first_token_seconds = endpoint.options.first_token_seconds or first_token_seconds
        self._stall_seconds = endpoint.options.stall_seconds or stall_seconds
        self._turn = asyncio.Semaphore(endpoint.options.max_concurrent_calls)
        headers = {
            name: self._sdk.omit if value is None else value
            for name, value in headers_for(endpoint, os.environ).items()
        }
        # Only a request's own options may leave out Authorization.
        self._options = {"headers": headers}
        certificates, limits = httpx2.create_ssl_context(), httpx2.Limits(keepalive_expiry=KEEPALIVE_SECONDS)
        self._client = self._sdk.AsyncOpenAI(
            base_url=endpoint.base_url,
            api_key=endpoint.api_key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=self._sdk.DefaultAioHttpClient(verify=certificates, limits=limits),
        )
        url = self._client.base_url.copy_with(path=self._client.base_url.path.rstrip("/") + path)
        usual = self._client.default_headers | self._client.auth_headers
        ours = {name.lower(): value for name, value in usual.items() if not name.startswith("X-Stainless")} | headers
        self._wire = Wire(
            str(url), {name: value for name, value in ours.items() if isinstance(value, str)}, certificates
        )

    async def complete(self, call: ModelCall, request: bytes, on_delta: OnDelta) -> Reply:
        stream = self._stream_type(self._endpoint.name, on_delta)
        try:
            async with self._turn:
                await self._read(request, stream)
            return stream.finish()
        except (SendFailed, aiohttp.ClientError) as error:
            raise self._failure(error) from None

    async def models(self) -> list[Json]:
        listed = await self.ask("get", self._models_path)
        found = listed.get("data") if isinstance(listed, dict) else listed
        return (
            [model for model in found if isinstance(model, dict) and "id" in model] if isinstance(found, list) else []
        )

    async def ask(self, method: str, path: str, **options: Any) -> Any:
        try:
            return await getattr(self._client, method)(path, cast_to=object, options=self._options, **options)
        except (self._sdk.APIError, httpx2.HTTPError, ValueError) as error:
            raise self._failure(error) from None

    async def close(self) -> None:
        await self._client.close()
        await self._wire.close()

    async def _read(self, request: bytes, stream: ReplyStream) -> None:
        clock, seen, renewed = asyncio.get_running_loop().time, 0, float("-inf")
        try:
            async with asyncio.timeout(self._first_token_seconds) as deadline:
                async with await self._wire.post(request) as response:
                    if not 200 <= response.status < 300:
                        raise classify(response.status, _error_in(await response.read()), response.headers)
                    while data := await response.content.readany():
                        stream.feed(data)
                        if response.content.at_eof():
                            break
                        # Moving a deadline costs more than reading a token, so it is done only now and then.
                        if stream.progress > seen and clock() - renewed > self._stall_seconds / 10:
                            renewed = clock()
                            deadline.reschedule(renewed + self._stall_seconds * 1.1)
                        seen = stream.progress
                        if stream.is_over:
                            # Reading to the end lets the connection be used again, but is not worth a wait.
                            deadline.reschedule(min(clock() + _LINGER_SECONDS, deadline.when() or 0))
        except TimeoutError:
            if not deadline.expired():
                raise
            # Some servers leave the stream open after the reply is whole.
            if stream.finish_as is None:
                waited = self._stall_seconds if seen else self._first_token_seconds
                what = "stalled" if seen else "sent no first token"
                raise SendFailed(
                    "timeout", f"The provider at {self._endpoint.host} {what} for {waited:g} seconds."
                ) from None

    def _failure(self, error: BaseException) -> SendFailed:
        if isinstance(error, SendFailed):
            failure = error
        elif isinstance(error, self._sdk.APIStatusError):
            failure = classify(error.status_code, error.body, error.response.headers)
        else:
            failure = SendFailed(
                "connection", f"The connection to the provider at {self._endpoint.host} failed: {_cause(error)}"
            )
        for secret in (self._endpoint.api_key or "", *self._endpoint.options.headers.values()):
            if len(secret := secret.removeprefix("Bearer ")) >= _SHORTEST_KEY:
                failure.message = failure.message.replace(secret, MASK)
        failure.message = shorten(failure.message, _MESSAGE_CHARS)
        return failure


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    # Its own text ends with a URL, which may hold a proxy's password or a key.
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{type(error).__name__}: {error.status} {error.message}" if error.status else type(error).__name__
    return describe(error)


def _error_in(body: bytes) -> Any:
    text = body.decode(errors="replace").strip()
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return whole.get("error", whole) if isinstance(whole, dict) else whole
