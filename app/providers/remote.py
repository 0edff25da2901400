"""A provider over HTTP. Its SDK sends the request; we encode and decode the bytes, for a tenth of the CPU."""

import asyncio
from importlib import import_module
from typing import Any

import httpx2

from app.domain.errors import SendFailed, describe
from app.domain.jsontext import Json
from app.domain.prompt import Reply
from app.domain.secrets import MASK
from app.providers.anthropic.stream import MessageStream
from app.providers.endpoints import Endpoint
from app.providers.errors import classify
from app.providers.openai.stream import ChatStream
from app.providers.provider import ModelCall, OnDelta
from app.providers.stream import ReplyStream

_CONNECT_SECONDS = 10
# Under the five seconds after which many servers close an idle connection.
_KEEPALIVE_SECONDS = 4
# Shorter keys are placeholders such as "none", and masking one would garble the message.
_SHORTEST_KEY = 8

# The two SDKs come from one generator, and differ only in these.
_APIS: dict[str, tuple[str, str, str, type[ChatStream] | type[MessageStream]]] = {
    "openai": ("AsyncOpenAI", "/chat/completions", "/models", ChatStream),
    "anthropic": ("AsyncAnthropic", "/v1/messages", "/v1/models?limit=1000", MessageStream),
}


class RemoteProvider:
    def __init__(self, endpoint: Endpoint, first_token_seconds: float, stall_seconds: float) -> None:
        """Imports the SDK, which takes a second and 30 MB."""
        client, self._path, self._models_path, self._stream_type = _APIS[endpoint.profile.api]
        self._sdk: Any = import_module(endpoint.profile.api)
        self._endpoint = endpoint
        self._first_token_seconds = endpoint.options.first_token_seconds or first_token_seconds
        self._stall_seconds = endpoint.options.stall_seconds or stall_seconds
        self._turn = asyncio.Semaphore(endpoint.options.max_concurrent_calls)
        limits = httpx2.Limits(max_connections=100_000, keepalive_expiry=_KEEPALIVE_SECONDS)
        self._client = getattr(self._sdk, client)(
            base_url=endpoint.base_url,
            api_key=endpoint.api_key or "none",
            default_headers=endpoint.options.headers,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=self._sdk.DefaultAioHttpClient(limits=limits),
        )

    async def complete(self, call: ModelCall, request: bytes, on_delta: OnDelta) -> Reply:
        stream = self._stream_type(self._endpoint.name, on_delta)
        try:
            async with self._turn:
                await self._read(request, stream)
            return stream.finish()
        except (SendFailed, self._sdk.APIError, httpx2.HTTPError) as error:
            raise self._failure(error) from None

    async def models(self) -> list[Json]:
        listed = await self.ask("get", self._models_path)
        found = listed.get("data") if isinstance(listed, dict) else listed
        return (
            [model for model in found if isinstance(model, dict) and "id" in model] if isinstance(found, list) else []
        )

    async def ask(self, method: str, path: str, **options: Any) -> Any:
        try:
            return await getattr(self._client, method)(path, cast_to=object, **options)
        except (self._sdk.APIError, httpx2.HTTPError, ValueError) as error:
            raise self._failure(error) from None

    async def close(self) -> None:
        await self._client.close()

    async def _read(self, request: bytes, stream: ReplyStream) -> None:
        clock, seen, renewed = asyncio.get_running_loop().time, 0, float("-inf")
        try:
            async with asyncio.timeout(self._first_token_seconds) as deadline:
                response = await self._client.post(self._path, content=request, cast_to=httpx2.Response, stream=True)
                try:
                    async for data in response.aiter_bytes():
                        stream.feed(data)
                        # Moving a deadline costs more than reading a token, so it is done only now and then.
                        if stream.progress > seen and clock() - renewed > self._stall_seconds / 10:
                            renewed = clock()
                            deadline.reschedule(renewed + self._stall_seconds * 1.1)
                        seen = stream.progress
                finally:
                    await response.aclose()
        except TimeoutError:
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
            while error.__cause__:
                error = error.__cause__
            failure = SendFailed(
                "connection", f"The connection to the provider at {self._endpoint.host} failed: {describe(error)}"
            )
        if (key := self._endpoint.api_key) and len(key) >= _SHORTEST_KEY:
            failure.message = failure.message.replace(key, MASK)
        return failure
