"""Reading request bodies within limits. A body is JSON whatever its Content-Type says, so a bare `curl -d` works."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

from fastapi import Request
from starlette.datastructures import MutableHeaders, UploadFile

from everloop.api.arrival import arriving, expected_size
from everloop.domain import jsontext, offload
from everloop.domain.budget import Budget, Share
from everloop.domain.caller import Caller
from everloop.domain.errors import BadRequest, Invalid, TemporaryFolderFailed
from everloop.domain.response_size import MB

MAX_BODY_BYTES = 20 * MB
MAX_BODY_VALUES = 1_000_000

# A body of up to this size needs no room in the budget.
_SMALL_BYTES = 64 * 1024
_BYTES_BEFORE_DISK = 256 * 1024
_VALUES_ON_LOOP = 2000
# Parsed, a body of tiny values takes several times as much memory as one of text.
_VALUE_BYTES = 30
# A request that still runs after this long is waiting for its send, and the limits on sends then bound its memory.
_HELD_SECONDS = 5

_VALUES_PER_MATCH = 10_000
# Past the first, each value follows a comma or an opening bracket that is not in a string. Matching allocates nothing.
_UP_TO_A_VALUE = rb'(?:(?:[^",[{]++|"(?:[^"\\]++|\\.)*+")*+[,[{])'
_ONE_VALUE, _MANY_VALUES = re.compile(_UP_TO_A_VALUE), re.compile(_UP_TO_A_VALUE + b"{%d}+" % _VALUES_PER_MATCH)


def body_budget() -> Budget:
    """Make a process's budget for request bodies. While it is handled, a body takes about five times its size."""
    return Budget("large requests", total=64 * MB, per_tenant=32 * MB, per_user=16 * MB)


def arrival_budget() -> Budget:
    """Make a process's budget of disk space for the bodies that are arriving, or are waiting for room in memory."""
    return Budget("uploads", total=2048 * MB, per_tenant=1024 * MB, per_user=128 * MB)


@contextmanager
def holding_room(request: Request) -> Iterator[None]:
    """Let the block read the request's body, and give back the room that the body took when the block ends."""
    try:
        yield
    finally:
        if share := request.scope.pop("body_share", None):
            share.release()


class BufferedRequest(Request):
    """A request whose body has been read already, and parsed if it is JSON."""

    def __init__(self, request: Request, body: bytes, value: Any = None) -> None:
        super().__init__(request.scope, request.receive)
        self._buffered, self._value = body, value

    async def stream(self) -> AsyncGenerator[bytes, None]:
        yield self._buffered
        yield b""

    async def body(self) -> bytes:
        return self._buffered

    async def json(self) -> Any:
        return self._value


async def with_json_body(request: Request) -> Request:
    """Read a request's body as JSON, within the limits on size, nesting and number of values."""
    body = (await _read(request, is_json=True)).strip()
    # An empty file given to `curl -d @` must not replace an agent with a blank one.
    if not body and request.method == "PUT":
        raise Invalid(("body", "the body is empty; to store nothing on purpose, send {}"))
    body = body or b"{}"
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    return BufferedRequest(request, body, await offload.in_thread(_parse, body) if is_large(body) else _parse(body))


def is_large(body: bytes) -> bool:
    """Return whether a JSON body would take too long to parse or to validate on the event loop."""
    return len(body) > _SMALL_BYTES * 4 or (len(body) > _VALUES_ON_LOOP and _most_values(body) > _VALUES_ON_LOOP)


async def with_raw_body(request: Request) -> Request:
    """Read the body of a request to a route that takes any bytes."""
    return BufferedRequest(request, await _read(request, is_json=False))


async def with_no_body(request: Request) -> Request:
    """Refuse a body that asks for anything, on a route that takes none. Some clients send `{}` or `null` for none."""
    request = await with_json_body(request)
    value = await request.json()
    if value not in ({}, None):
        field = next(iter(value))[:80] if isinstance(value, dict) else "body"
        raise Invalid((field, "unknown field; this route takes no body"))
    return BufferedRequest(request, b"{}", {})


async def read_file(request: Request) -> tuple[bytes, str | None, str]:
    """Return the data, name and media type of a file that is the body itself, or the `file` field of a form."""
    data, declared = await request.body(), request.headers.get("content-type", "")
    if not declared.lower().startswith("multipart/form-data"):
        return data, None, declared
    async with BufferedRequest(request, data).form(max_files=1, max_fields=10) as form:
        if not isinstance(file := form.get("file"), UploadFile):
            raise Invalid(("file", "the form needs a file in a field named file"))
        if unknown := next((name for name in form if name != "file"), None):
            raise Invalid((unknown[:80], "unknown field"))
        return await file.read(), file.filename, file.content_type or ""


async def _read(request: Request, is_json: bool) -> bytes:
    if isinstance(request, BufferedRequest):
        return await request.body()
    return await read_body(request, request.scope["caller"], MAX_BODY_BYTES, is_json)


async def read_body(request: Request, sender: Caller, max_bytes: int, is_json: bool = True) -> bytes:
    """Read a request's whole body. A large one waits in a file until it has all arrived and there is room for it.

    A client that sends slowly therefore holds no room in memory, and keeps no other request waiting.
    """
    expected, size, values = expected_size(request, max_bytes), 0, 0
    on_disk = Share(request.app.state.arrival_budget, sender)
    try:
        with SpooledTemporaryFile(_BYTES_BEFORE_DISK) as file:
            spool = UploadFile(cast(BinaryIO, file))
            async for chunk in arriving(request, max_bytes):
                size, values = size + len(chunk), values + is_json * _most_values(chunk)
                if size > _BYTES_BEFORE_DISK:
                    await on_disk.take(expected)
                await spool.write(chunk)
            if size > _SMALL_BYTES:
                await _take_room(request, sender, size + _VALUE_BYTES * min(values, MAX_BODY_VALUES))
            await spool.seek(0)
            return await spool.read()
    except OSError as error:
        raise TemporaryFolderFailed(error) from None
    finally:
        on_disk.release()


async def _take_room(request: Request, sender: Caller, size: int) -> None:
    share = request.scope["body_share"] = Share(request.app.state.body_budget, sender)
    await share.take(size)
    asyncio.get_running_loop().call_later(_HELD_SECONDS, share.release)


def _most_values(body: bytes) -> int:
    return sum(map(body.count, b",[{"))


def _has_too_many_values(body: bytes) -> bool:
    if len(body) <= MAX_BODY_VALUES or _most_values(body) <= MAX_BODY_VALUES:
        return False
    end = 0
    # One long match would keep the event loop waiting, even from a thread.
    for _ in range(MAX_BODY_VALUES // _VALUES_PER_MATCH):
        if not (found := _MANY_VALUES.match(body, end)):
            return False
        end = found.end()
    return bool(_ONE_VALUE.match(body, end))


def _parse(body: bytes) -> Any:
    if _has_too_many_values(body):
        raise Invalid(("body", f"a body may hold at most {MAX_BODY_VALUES:,} JSON values"))
    try:
        return jsontext.parse(body, unambiguous=True)
    except (jsontext.TooDeep, jsontext.RepeatedKey) as error:
        raise Invalid(("body", str(error))) from None
    except ValueError as error:
        raise BadRequest("invalid_json", f"The body is not valid JSON in UTF-8: {error}.") from None
