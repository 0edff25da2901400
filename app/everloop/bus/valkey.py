"""Carries the bus between processes over one publish/subscribe channel of Valkey or Redis. Nothing is stored there."""

import asyncio
from collections.abc import Callable
from urllib.parse import parse_qs, urlsplit

from valkey.asyncio import Valkey
from valkey.exceptions import ValkeyError

from everloop.domain.errors import SetupError, describe_error
from everloop.domain.log import log

_RETRY_SECONDS = 0.5
_TIMEOUT_SECONDS = 2
_PROBE_SECONDS = 5
_OUTAGE_ERRORS = (ValkeyError, OSError)


class ValkeyChannel:
    """A `BroadcastChannel` over Valkey or Redis, which reconnects after an outage."""

    max_bytes = 64_000

    def __init__(self, url: str, database_id: str) -> None:
        try:
            self._client = Valkey.from_url(url, socket_connect_timeout=_TIMEOUT_SECONDS, **_tls_options(url))
            pool = self._client.connection_pool
            # The client checks its options only when it makes a connection.
            pool.connection_class(**pool.connection_kwargs)
        except (ValueError, TypeError, ValkeyError):
            # The parser's message may quote a part of the password.
            advice = "percent-encode any of / ? # @ in its password, and check its port and options"
            raise SetupError(f"EVERLOOP_VALKEY_URL cannot be read; {advice}.") from None
        # Sessions are numbered within their Postgres database, so two services on one channel would mix up replies.
        self._name = f"everloop:{database_id}"
        self._is_up = True

    async def send(self, payloads: list[str]) -> bool:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._client.pipeline(transaction=False) as pipeline:
                for payload in payloads:
                    pipeline.publish(self._name, payload)
                await pipeline.execute()
        except _OUTAGE_ERRORS:
            return False
        return True

    async def listen(self, on_payload: Callable[[str], None], on_connect: Callable[[], None]) -> None:
        while True:
            try:
                await self._listen_until_lost(on_payload, on_connect)
            except _OUTAGE_ERRORS as error:
                if self._is_up:
                    log.warning("waiting for Valkey", cause=describe_error(error))
                self._is_up = False
            await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        await self._client.aclose()

    async def _listen_until_lost(self, on_payload: Callable[[str], None], on_connect: Callable[[], None]) -> None:
        async with self._client.pubsub() as listener:
            async with asyncio.timeout(_PROBE_SECONDS):
                await listener.subscribe(self._name)
            is_probing = False
            while True:
                message = await listener.get_message(timeout=_PROBE_SECONDS)
                match message:
                    case {"type": "message", "data": data}:
                        on_payload(data.decode(errors="replace"))
                    case {"type": "subscribe"}:
                        self._is_up = True
                        on_connect()
                    case None if is_probing:
                        raise TimeoutError("no answer to PING")
                    case None:
                        # A connection that the network dropped silently fails only when it is used.
                        await listener.ping()
                is_probing = message is None


def _tls_options(url: str) -> dict[str, bool]:
    """Have the client check the server's name, which it does not by default. The URL's own options override this."""
    parts = urlsplit(url)
    checks_certificate = parse_qs(parts.query).get("ssl_cert_reqs") != ["none"]
    return {"ssl_check_hostname": True} if parts.scheme in ("rediss", "valkeys") and checks_certificate else {}
