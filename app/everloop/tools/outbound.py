"""The HTTP client for every URL that comes from an API caller or a model.

This is the outbound guard: it checks each address against an `AddressPolicy` just before it connects, and it limits
redirects, time and the size of a response.

aiohttp is slow to import, so it is imported by the first request and not when the service starts.
"""

from __future__ import annotations

import asyncio
import errno
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from yarl import URL

from everloop.domain.addresses import AddressPolicy
from everloop.domain.errors import describe_error
from everloop.domain.secrets import mask_url

if TYPE_CHECKING:
    import aiohttp

MAX_RESPONSE_BYTES = 5 * 2**20
MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
# Clients follow these with a GET and no body, whose response would be mistaken for the result of the call.
_REDIRECTS_THAT_DROP_BODY = (301, 302)
_CROSS_ORIGIN_HEADERS = ("Content-Type", "Accept")
"""The only headers that follow a redirect to another origin. Any other may hold a credential."""
# Many servers close an idle connection after five seconds. We close it sooner, because a request that is sent just as
# the server closes has an unknown outcome.
_KEEPALIVE_SECONDS = 2


class OutboundError(Exception):
    """A request was refused by the guard or failed on the network."""

    def __init__(self, message: str, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent
        """True if the server may have received the request, so that a retry could repeat its effect."""


@dataclass(frozen=True, slots=True)
class Response:
    """A response whose body has been decoded as text."""

    status: int
    text: str
    truncated: bool
    """True if the body was truncated at `MAX_RESPONSE_BYTES`."""


@dataclass(frozen=True, slots=True)
class Download:
    """A response whose body is still bytes."""

    url: URL
    """The final URL, after any redirects."""
    status: int
    media_type: str | None
    charset: str | None
    body: bytes
    truncated: bool
    """True if the body was truncated at the limit on its size."""
    filename: str | None = None
    """The name that the response's `Content-Disposition` gives."""


class OutboundClient:
    """Sends HTTP requests only to the addresses that its policy permits."""

    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        """The sessions made so far, by whether they check addresses. They must not share connections."""

    async def close(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    async def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> Response:
        """Do the same as `download`, and decode the body as text."""
        download = await self.download(method, url, headers, body, seconds)
        try:
            return Response(
                download.status, download.body.decode(download.charset or "utf-8", "replace"), download.truncated
            )
        except (LookupError, ValueError):
            raise OutboundError(f"The answer's charset {download.charset!r} is unknown.", sent=True) from None

    async def download(
        self,
        method: str,
        url: str | URL,
        headers: dict[str, str],
        body: bytes | None,
        seconds: float,
        max_bytes: int = MAX_RESPONSE_BYTES,
    ) -> Download:
        """Send a request, follow its redirects and read the body, all within `seconds`.

        Raise OutboundError if no complete response arrives. A response with an error status is returned like any other.
        """
        try:
            async with asyncio.timeout(seconds):
                return await self._follow_redirects(method, URL(url), headers, body, max_bytes)
        except TimeoutError:
            raise OutboundError(f"No answer came within {seconds:g} seconds.", sent=True) from None

    async def open(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> aiohttp.ClientResponse:
        """Send one request, and return as soon as the response's headers arrive.

        The caller must handle redirects, limit the time and size, and release the response.
        """
        import aiohttp

        session = self._session_for(url)
        try:
            return await session.request(method, url, headers=headers, data=body, allow_redirects=False)
        except aiohttp.ClientConnectorError as error:
            cause = error.os_error.strerror or describe_error(error.os_error)
            raise OutboundError(f"Could not connect to {url.host}: {cause}.", sent=False) from None
        except aiohttp.InvalidURL as error:
            cause = error.description or "it is malformed"
            raise OutboundError(f"The URL cannot be used: {cause}.", sent=False) from None
        except (aiohttp.ClientError, ValueError) as error:
            raise interrupted_error(url, error) from None

    async def _follow_redirects(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None, max_bytes: int
    ) -> Download:
        import aiohttp

        first_method = method
        for hop in range(MAX_REDIRECTS + 1):
            try:
                async with await self.open(method, url, headers, body) as response:
                    # A 303 says that the request was carried out, so this error is not a refusal of it.
                    if method != first_method and response.status >= 400:
                        raise OutboundError(f"The URL answered 303, and its result gave {response.status}.", sent=True)
                    if response.status not in _REDIRECTS or "location" not in response.headers:
                        return await read_body(response, max_bytes)
                    target = url.join(URL(response.headers["location"]))
                    if method not in ("GET", "HEAD") and response.status in _REDIRECTS_THAT_DROP_BODY:
                        moved = f"{target.origin()}{target.path}"
                        raise OutboundError(f"The URL answered {response.status}, pointing to {moved}.", sent=True)
                    if target.origin() != url.origin():
                        headers = {name: value for name, value in headers.items() if name in _CROSS_ORIGIN_HEADERS}
            except OutboundError as error:
                error.sent |= hop > 0
                raise
            except (aiohttp.ClientError, ValueError) as error:
                raise interrupted_error(url, error) from None
            url = target
            if response.status == 303 and method != "HEAD":
                method, body = "GET", None
        raise OutboundError(f"The request was redirected more than {MAX_REDIRECTS} times.", sent=True)

    def _session_for(self, url: URL) -> aiohttp.ClientSession:
        """Return the session that checks addresses, unless the operator has allowed the URL's host by name."""
        checked = not self._policy.allows_host(url.host or "")
        if checked not in self._sessions:
            self._sessions[checked] = _make_session(self._checked_socket if checked else None)
        return self._sessions[checked]

    def _checked_socket(self, address_info: aiohttp.AddrInfoType) -> socket.socket:
        """Create a socket if the policy permits the address.

        aiohttp calls this with the resolved address, so neither a DNS answer nor an unusual spelling can evade the
        check.
        """
        family, kind, protocol, _, (address, *_) = address_info
        if not self._policy.permits(str(address)):
            raise OSError(
                errno.EACCES, f"{address} is not a public address, and EVERLOOP_OUTBOUND_ALLOW does not list it"
            )
        return socket.socket(family, kind, protocol)


def _make_session(socket_factory: Callable[[aiohttp.AddrInfoType], socket.socket] | None) -> aiohttp.ClientSession:
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS, socket_factory=socket_factory),
        # All tenants share the client, so it must not keep cookies.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": "Everloop"},
        middlewares=(_send_once,),
    )


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Hide a broken connection from aiohttp, which would send any method but POST and PATCH a second time."""
    import aiohttp

    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise interrupted_error(request.url, error) from None


async def read_body(response: aiohttp.ClientResponse, max_bytes: int = MAX_RESPONSE_BYTES) -> Download:
    """Read a response's body, truncating it at `max_bytes`."""
    body = bytearray()
    while len(body) <= max_bytes and (chunk := await response.content.read(2**16)):
        body += chunk
    media_type = response.content_type if "content-type" in response.headers else None
    cut = len(body) > max_bytes
    name = disposition.filename if (disposition := response.content_disposition) else None
    return Download(response.url, response.status, media_type, response.charset, bytes(body[:max_bytes]), cut, name)


def interrupted_error(url: URL, error: Exception) -> OutboundError:
    """Return the error for an exchange that failed after the request may have been sent."""
    import aiohttp

    # Some errors print the whole URL, whose query may hold a token.
    cause = error.message if isinstance(error, aiohttp.ClientResponseError) else describe_error(error)
    return OutboundError(f"The exchange with {url.host} broke off: {mask_url(cause)}.", sent=True)
