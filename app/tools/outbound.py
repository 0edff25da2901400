"""The one way out for every URL that came through the API or from a model."""

import asyncio
import errno
import socket
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
from yarl import URL

from app.domain.errors import describe
from app.tools.addresses import AddressPolicy

MAX_RESPONSE_BYTES = 5 * 2**20
MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
# Browsers follow these with a GET, whose answer would pass for the result of a call that never arrived.
_DROP_BODY = (301, 302)
# Under the five seconds after which many servers close an idle connection: a call that crosses with
# that close has an unknown outcome.
_KEEPALIVE_SECONDS = 2


class OutboundError(Exception):
    def __init__(self, message: str, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent
        """Whether the other side may have got the request."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    text: str
    cut: bool
    """The body went on past the size limit."""


class Outbound:
    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy
        self._guarded = _client(self._checked_socket)
        self._to_named_hosts = _client(None)

    async def close(self) -> None:
        await self._guarded.close()
        await self._to_named_hosts.close()

    async def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> Response:
        try:
            async with asyncio.timeout(seconds):
                return await self._follow(method, URL(url), headers, body)
        except TimeoutError:
            raise OutboundError(f"No answer came within {seconds:g} seconds.", sent=True) from None

    async def _follow(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Response:
        for hop in range(MAX_REDIRECTS + 1):
            client = self._to_named_hosts if self._policy.names(url.host or "") else self._guarded
            try:
                async with client.request(method, url, headers=headers, data=body, allow_redirects=False) as response:
                    if response.status not in _REDIRECTS or "location" not in response.headers:
                        return await _read(response)
                    target = url.join(URL(response.headers["location"]))
                    if method != "GET" and response.status in _DROP_BODY:
                        moved = f"{target.origin()}{target.path}"
                        raise OutboundError(f"The URL answered {response.status}, pointing to {moved}.", sent=True)
                    if target.origin() != url.origin():
                        headers = {name: value for name, value in headers.items() if name == "Content-Type"}
            except aiohttp.ClientConnectorError as error:
                cause = error.os_error.strerror or describe(error.os_error)
                raise OutboundError(f"Could not connect to {url.host}: {cause}.", sent=hop > 0) from None
            except aiohttp.InvalidURL as error:
                raise OutboundError(
                    f"The URL cannot be used: {error.description or 'it is malformed'}.", hop > 0
                ) from None
            except (aiohttp.ClientError, ValueError) as error:
                raise OutboundError(f"The exchange with {url.host} broke off: {_brief(error)}.", sent=True) from None
            url = target
            if response.status == 303:
                method, body = "GET", None
        raise OutboundError(f"The request was redirected more than {MAX_REDIRECTS} times.", sent=True)

    def _checked_socket(self, address_info: aiohttp.AddrInfoType) -> socket.socket:
        """Called with the address about to be connected to, so no DNS answer or spelling of it slips past."""
        family, kind, protocol, _, (address, *_) = address_info
        if not self._policy.permits(str(address)):
            raise OSError(
                errno.EACCES, f"{address} is not a public address, and EVERLOOP_OUTBOUND_ALLOW does not list it"
            )
        return socket.socket(family, kind, protocol)


def _client(socket_factory: Callable[[aiohttp.AddrInfoType], socket.socket] | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS, socket_factory=socket_factory),
        # One client serves every tenant, so it remembers nothing.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": "Everloop"},
    )


async def _read(response: aiohttp.ClientResponse) -> Response:
    body = bytearray()
    while len(body) <= MAX_RESPONSE_BYTES and (chunk := await response.content.read(2**16)):
        body += chunk
    try:
        text = body[:MAX_RESPONSE_BYTES].decode(response.charset or "utf-8", "replace")
    except LookupError:
        raise ValueError(f"the answer's charset {response.charset!r} is unknown") from None
    return Response(response.status, text, cut=len(body) > MAX_RESPONSE_BYTES)


def _brief(error: Exception) -> str:
    """Some errors print the whole URL, whose query may hold a token."""
    return error.message if isinstance(error, aiohttp.ClientResponseError) else describe(error)
