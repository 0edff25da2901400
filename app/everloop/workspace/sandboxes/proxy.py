"""The HTTP proxy through which a sandbox with no network reaches the hosts that the operator lists."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass

import h11
from yarl import URL

from everloop.domain.addresses import AddressPolicy, matches_host

_USUAL_PORTS = (80, 443)
_MAX_CONNECTIONS = 256
_MAX_NOTICES = 5
_MAX_HOST_CHARS = 253
_OPENING_SECONDS = 30
_READ_BYTES = 2**16
# These headers are meant for the proxy, or would keep a connection open for a request to another host.
_NOT_FORWARDED = (b"connection", b"expect", b"host", b"keep-alive", b"proxy-authorization", b"proxy-connection")

_Headers = list[tuple[bytes, bytes]]


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True, slots=True)
class _Peer:
    """One side of a connection, with the state of its HTTP exchange."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    http: h11.Connection

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_READ_BYTES))
        return event

    async def body(self) -> AsyncIterator[h11.Event]:
        while isinstance(event := await self.receive(), h11.Data):
            yield event
        yield h11.EndOfMessage()

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()


class Proxy:
    """Serves the connections of one sandbox. It tunnels HTTPS without reading it, and forwards plain HTTP."""

    def __init__(self, hosts: Sequence[str], addresses: AddressPolicy) -> None:
        """Each of `hosts` is a name, an IPv4 address or a pattern such as `*.example.com`, with an optional port."""
        self._hosts = [entry.partition(":")[::2] for entry in hosts]
        self._addresses = addresses
        self._tasks: set[asyncio.Task[None]] = set()
        self._notices: list[str] = []

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            if len(self._tasks) >= _MAX_CONNECTIONS:
                self._note(f"A connection was refused, because {_MAX_CONNECTIONS} were already open.")
                return
            self._tasks.add(task := asyncio.create_task(self._serve(_Peer(reader, writer, h11.Connection(h11.SERVER)))))
            task.add_done_callback(self._tasks.discard)
            await asyncio.wait([task])

    def take_notices(self) -> list[str]:
        """Return the reasons for the refusals since the last call. Most clients do not print a proxy's reason."""
        notices, self._notices = self._notices, []
        return notices

    def close(self) -> None:
        """End the open connections."""
        for task in self._tasks:
            task.cancel()

    async def _serve(self, client: _Peer) -> None:
        # uvloop raises RuntimeError for a write to a connection that has closed.
        with suppress(OSError, RuntimeError, h11.ProtocolError):
            async with AsyncExitStack() as exits:
                async with asyncio.timeout(_OPENING_SECONDS):
                    if not isinstance(request := await client.receive(), h11.Request):
                        return
                try:
                    url = _url_of(request)
                    server = await self._connect(url.raw_host or "", url.port or 0)
                except _Refusal as refusal:
                    self._note(str(refusal))
                    await _refuse(client, refusal)
                    return
                exits.callback(server.writer.close)
                await (
                    _tunnel(client, server) if request.method == b"CONNECT" else _forward(client, server, request, url)
                )

    async def _connect(self, host: str, port: int) -> _Peer:
        ports = [listed for pattern, listed in self._hosts if matches_host(host.rstrip("."), [pattern])]
        if str(port) not in ports and not ("" in ports and port in _USUAL_PORTS):
            entry = host if port in _USUAL_PORTS else f"{host}:{port}"
            raise _Refusal(
                403, f"{entry} is not among the hosts that the operator lists in EVERLOOP_WORKSPACE_NETWORK."
            )
        cause = "it did not answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(_OPENING_SECONDS):
                for address in await self._permitted_addresses(host, port):
                    try:
                        async with asyncio.timeout(_OPENING_SECONDS / 3):
                            # The checked address is used, because a second lookup could give another.
                            return _Peer(*await asyncio.open_connection(address, port), h11.Connection(h11.CLIENT))
                    except OSError as error:
                        cause = error.strerror or cause
        raise _Refusal(502, f"{host} is listed, but could not be reached: {cause}.")

    async def _permitted_addresses(self, host: str, port: int) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise _Refusal(502, f"{host} is listed, but its address could not be found.") from None
        addresses = [str(address) for *_, (address, *_) in found]
        is_trusted = self._addresses.allows_host(host)
        if permitted := [address for address in addresses if is_trusted or self._addresses.permits(address)]:
            return permitted
        raise _Refusal(403, f"{host} has no public address, and EVERLOOP_OUTBOUND_ALLOW does not list it.")

    def _note(self, notice: str) -> None:
        if notice not in self._notices and len(self._notices) < _MAX_NOTICES:
            self._notices.append(notice)


def _url_of(request: h11.Request) -> URL:
    with suppress(ValueError):
        url = URL(("http://" if request.method == b"CONNECT" else "") + request.target.decode(), encoded=True)
        if url.scheme == "http" and url.port and 0 < len(url.raw_host or "") <= _MAX_HOST_CHARS:
            return url.with_host((url.raw_host or "").lower())
    raise _Refusal(400, "The sandbox's proxy takes only CONNECT requests and http:// URLs.")


async def _refuse(client: _Peer, refusal: _Refusal) -> None:
    # The reason is also in the status line, which is all that a client shows of a refused tunnel.
    reason = str(refusal).encode("ascii", "replace")
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(reason) + 1)), ("Connection", "close")]
    await client.send(h11.Response(status_code=refusal.status, reason=reason, headers=headers))
    await client.send(h11.Data(reason + b"\n"))


async def _tunnel(client: _Peer, server: _Peer) -> None:
    async def copy(source: _Peer, sink: _Peer) -> None:
        with suppress(OSError, RuntimeError):
            while data := await source.reader.read(_READ_BYTES):
                sink.writer.write(data)
                await sink.writer.drain()
        with suppress(OSError, RuntimeError):
            sink.writer.write_eof()

    await client.receive()
    await client.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
    server.writer.write(client.http.trailing_data[0])
    await asyncio.gather(copy(client, server), copy(server, client))


async def _forward(client: _Peer, server: _Peer, request: h11.Request, url: URL) -> None:
    headers = [(b"Host", (url.host_port_subcomponent or "").encode()), *_forwarded(request.headers.raw_items())]
    await server.send(h11.Request(method=request.method, target=url.raw_path_qs, headers=headers))
    if client.http.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    async for event in client.body():
        await server.send(event)
    while isinstance(response := await server.receive(), h11.InformationalResponse):
        pass
    if isinstance(response, h11.Response):
        headers = _forwarded(response.headers.raw_items())
        await client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
        async for event in server.body():
            await client.send(event)


def _forwarded(headers: Iterable[tuple[bytes, bytes]]) -> _Headers:
    return [*(header for header in headers if header[0].lower() not in _NOT_FORWARDED), (b"Connection", b"close")]
