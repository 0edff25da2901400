"""The SDK sends the request and types its errors. We encode and decode the bytes, for a tenth of the CPU."""

from collections.abc import Callable

import httpx2
import openai

from app.domain.errors import SendFailed, describe
from app.domain.prompt import Reply
from app.domain.secrets import MASK
from app.providers.errors import classify
from app.providers.openai.request import encode
from app.providers.openai.stream import ReplyStream
from app.providers.provider import ModelCall, estimated_usage, request_hash

_CONNECT_SECONDS = 10
# Under the five seconds after which many servers close an idle connection.
_KEEPALIVE_SECONDS = 4


class OpenAIProvider:
    def __init__(self, base_url: str | None, api_key: str | None, timeout_seconds: float) -> None:
        self._key = api_key
        limits = httpx2.Limits(max_connections=100_000, keepalive_expiry=_KEEPALIVE_SECONDS)
        self._client = openai.AsyncOpenAI(
            base_url=base_url or "https://api.openai.com/v1",
            api_key=api_key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(timeout_seconds, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(limits=limits),
        )
        self._name = self._client.base_url.netloc.decode()

    async def complete(self, call: ModelCall, on_text: Callable[[str], None]) -> Reply:
        request = encode(call, self._name)
        try:
            reply = await self._stream(request, ReplyStream(self._name, on_text))
        except SendFailed as failure:
            if self._key and len(self._key) >= 8:
                failure.message = failure.message.replace(self._key, MASK)
            raise
        reply.provider, reply.request_hash = self._name, request_hash(request)
        if reply.usage_estimated:
            reply.usage = estimated_usage(request, reply)
        return reply

    async def close(self) -> None:
        await self._client.close()

    async def _stream(self, request: bytes, stream: ReplyStream) -> Reply:
        try:
            response = await self._client.post(
                "/chat/completions", content=request, cast_to=httpx2.Response, stream=True
            )
            assert isinstance(response, httpx2.Response)
            try:
                async for data in response.aiter_bytes():
                    stream.feed(data)
            finally:
                await response.aclose()
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.body) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise self._unreachable(error) from None
        return stream.finish()

    def _unreachable(self, error: BaseException) -> SendFailed:
        # The SDK's transport reports a refused connection as a timeout. The first cause tells them apart.
        causes = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        if any(isinstance(cause, TimeoutError) for cause in causes):
            return SendFailed("timeout", f"The provider at {self._name} stayed silent for too long.")
        return SendFailed(
            "connection", f"The connection to the provider at {self._name} failed: {describe(causes[-1])}"
        )
