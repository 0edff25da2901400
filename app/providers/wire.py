"""The connections that carry model calls, with the proxy that the SDK's own client would use."""

from base64 import b64encode
from collections.abc import Awaitable
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from ssl import SSLContext
from urllib.request import getproxies

import aiohttp
from multidict import CIMultiDict
from yarl import URL

CONNECT_SECONDS = 10
# Under the five seconds after which many servers close an idle connection.
KEEPALIVE_SECONDS = 4

_KEYS = ("authorization", "x-api-key")


class Wire:
    """Posts to one URL. All that is the same for each call is worked out once."""

    def __init__(self, url: str, headers: dict[str, str], certificates: SSLContext) -> None:
        self._given_url, self._given_headers = url, headers
        self._certificates = certificates

    def post(self, body: bytes) -> Awaitable[aiohttp.ClientResponse]:
        try:
            url, headers, proxy = self._route
        except ValueError as error:
            raise aiohttp.ClientConnectionError from error
        # As the session's own headers they would go to a proxy too, key and all.
        return self._session.post(url, data=body, headers=headers, proxy=proxy)

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _route(self) -> tuple[URL, CIMultiDict[str], URL | None]:
        """Worked out on first use, so that a URL which cannot be read fails a call and not the service."""
        url, headers = URL(self._given_url, encoded=True), CIMultiDict(self._given_headers)
        if url.user or url.password:
            login = b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
            headers["authorization"] = f"Basic {login}"
        return url.with_user(None), headers, proxy_for(url)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, since it needs the event loop and a provider is built in a thread."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_SECONDS, ssl=self._certificates),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            middlewares=(self._reroute,),
        )

    async def _reroute(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """After a redirect aiohttp keeps the first proxy, drops one key even for HTTPS, and passes the other on."""
        url, headers, _ = self._route
        if request.url != url:
            request.update_proxy(proxy_for(request.url), None, None)
            is_upgrade = (url.scheme, url.port, request.url.scheme, request.url.port) == ("http", 80, "https", 443)
            is_same_server = request.url.origin() == url.origin() or (is_upgrade and request.url.host == url.host)
            for name in _KEYS:
                request.headers.popall(name, None)
                if is_same_server and name in headers:
                    request.headers[name] = headers[name]
        return await send(request)


def proxy_for(url: URL) -> URL | None:
    proxies = getproxies()
    proxy, exempt = proxies.get(url.scheme) or proxies.get("all"), proxies.get("no", "").lower().split(",")
    if not proxy or any(_covers(entry.strip(), url) for entry in exempt if entry):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _covers(entry: str, url: URL) -> bool:
    """An entry of NO_PROXY. urllib's own test knows no networks, wildcards or schemes."""
    entry = entry.removeprefix(f"{url.scheme}://")
    with suppress(ValueError):
        return ip_address(url.host or "") in ip_network(entry, strict=False)
    host, domain = f".{url.host_subcomponent}", f".{entry.lstrip('*.')}"
    return entry == "*" or host.endswith(domain) or f"{host}:{url.port}".endswith(domain)
