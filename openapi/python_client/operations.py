"""Writes one method for each of the document's operations, named after its `operationId`."""

import keyword
from collections.abc import Iterator
from dataclasses import dataclass, field

from .schemas import Json, annotation, docstring, name_of

WRITTEN_BY_HAND = {"create_send": "send", "resume": "resume", "stream_send": "stream_send"}
"""The operations that follow a send, with their methods in `aio/client.py`."""

_JSON, _EVENTS = "application/json", "text/event-stream"
_SET_BY_THE_CLIENT = ("idempotency-key", "last-event-id")
_HEAD = '''"""The API's operations."""

from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from typing import Any, Literal, Unpack, cast

from everloop_client import types as t
from everloop_client.aio.events import AsyncEventStream, AsyncUserEventStream
from everloop_client.aio.pages import AsyncPages
from everloop_client.aio.transport import AsyncTransport
from everloop_client.primitives import async_invoke
from everloop_client.request import FileContent, Id, build, name_of, read_file


class AsyncOperations:
    """The methods that are each one route of the API."""

    _transport: AsyncTransport
'''


@dataclass
class _Signature:
    """A method's parameters, and how they get into its request."""

    positional: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    rest: str = ""
    ids: list[str] = field(default_factory=list)
    query: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)

    def parameters(self) -> str:
        keywords = ["*", *self.keywords] if self.keywords else []
        return ", ".join(filter(None, ["self", *self.positional, "/", *keywords, self.rest]))

    def request(self, verb: str, path: str, **changes: str) -> str:
        tables = {"query": self.query, "headers": self.headers}
        named = {name: _display(table) for name, table in tables.items() if table} | self.arguments | changes
        arguments = [repr(verb.upper()), repr(path), *self.ids, *(f"{name}={value}" for name, value in named.items())]
        return f"build({', '.join(arguments)})"


def operations_module(document: Json) -> str:
    methods = [
        method
        for path, operations in document["paths"].items()
        for verb, operation in operations.items()
        if operation["operationId"] not in WRITTEN_BY_HAND
        for method in _methods(verb, path, operation, document["components"]["schemas"])
    ]
    return "\n".join([_HEAD, *methods])


def _methods(verb: str, path: str, operation: Json, schemas: Json) -> Iterator[str]:
    """Yield an operation's method. One that answers with either JSON or a stream gets a second, `NAME_stream`."""
    name, signature = operation["operationId"], _signature(verb, path, operation, schemas)
    answers = {
        media_type: content.get("schema", {})
        for status, response in operation["responses"].items()
        if status.startswith("2")
        for media_type, content in response.get("content", {}).items()
    }

    def method(name: str, returns: str, statement: str) -> str:
        kind = "async def" if "await " in statement else "def"
        description = docstring(operation.get("description") or operation["summary"], 8)
        return f"    {kind} {name}({signature.parameters()}) -> {returns}:\n{description}\n        {statement}\n"

    if "$ref" in answers.get(_EVENTS, {}):
        after, settles = signature.query.pop("after"), "204" in operation["responses"]
        arguments = f"{signature.request(verb, path)}, {signature.ids[0]}, {after}, settles={settles}"
        stream = f"Async{name_of(answers[_EVENTS])}Stream"
        yield method(name, stream, f"return {stream}(self._transport, {arguments})")
    elif _EVENTS in answers and _JSON in answers:
        whole, streamed = (signature.request(verb, path, body=f"{{**body, 'stream': {on}}}") for on in (False, True))
        yield method(name, *_reading({_JSON: answers[_JSON]}, path, whole, schemas))
        yield method(f"{name}_stream", *_reading({_EVENTS: {}}, path, streamed, schemas))
    else:
        yield method(name, *_reading(answers, path, signature.request(verb, path), schemas))


def _reading(answers: Json, path: str, request: str, schemas: Json) -> tuple[str, str]:
    """Return a method's return type, and the statement that makes the request and reads its response."""
    # The routes outside /v1 are probes, which are asked how things are now.
    transport = "self._transport" if path.startswith("/v1/") else "self._transport.once()"
    if not answers:
        return "None", f"await {transport}.json({request})"
    if _EVENTS in answers:
        return "AsyncGenerator[str, None]", f"return {transport}.frames({request})"
    if _JSON not in answers:
        returns, reader = ("str", "text") if "text/plain" in answers else ("bytes", "content")
        return returns, f"return await {transport}.{reader}({request})"
    returns = annotation(answers[_JSON], prefix="t.")
    if returns.endswith("Page"):
        fields = schemas[name_of(answers[_JSON])]["properties"]
        items = next(name for name, value in fields.items() if "items" in value)
        item = annotation(fields[items]["items"], prefix="t.")
        return f"AsyncPages[{item}, {returns}]", f"return AsyncPages({transport}, {request}, {items!r})"
    return returns, f"return cast({returns}, await {transport}.json({request}))"


def _signature(verb: str, path: str, operation: Json, schemas: Json) -> _Signature:
    signature, parameters = _Signature(), operation.get("parameters", [])
    in_path = [parameter for parameter in parameters if parameter["in"] == "path"]
    for parameter in sorted(in_path, key=lambda parameter: path.index(f"{{{parameter['name']}}}")):
        name, type_ = _identifier(parameter["name"]), annotation(parameter["schema"])
        signature.positional.append(f"{name}: {'Id' if name.endswith('_id') and type_ == 'str' else type_}")
        signature.ids.append(name)
    for parameter in parameters:
        if parameter["in"] != "path" and parameter["name"] not in _SET_BY_THE_CLIENT:
            name, type_ = _identifier(parameter["name"]), annotation(parameter["schema"], True, "t.")
            optional = f"{type_.removesuffix(' | None')} | None = None"
            signature.keywords.append(f"{name}: {type_ if parameter.get('required') else optional}")
            (signature.query if parameter["in"] == "query" else signature.headers)[parameter["name"]] = name
    if content := operation.get("requestBody", {}).get("content"):
        _add_json_body(signature, verb, content[_JSON]["schema"], schemas) if _JSON in content else _add_file(signature)
    if verb != "get":
        signature.keywords.append("idempotency_key: str | None = None")
        signature.arguments["key"] = "idempotency_key"
    return signature


def _add_json_body(signature: _Signature, verb: str, reference: Json, schemas: Json) -> None:
    """Take a body as keywords, or whole if it is a document: one that is stored, exported, or another protocol's."""
    signature.arguments["body"] = "body"
    name, type_ = name_of(reference) if "$ref" in reference else "", annotation(reference, True, "t.")
    schema, exported = schemas.get(name, {}), name.removesuffix("Input") + "Output"
    if name.endswith("Input") and exported in schemas:
        signature.positional.append(f"body: {type_} | t.{exported}")
    elif schema.get("additionalProperties") is not False:
        signature.positional.append(f"body: {type_} | dict[str, Any]")
    elif verb == "put" or signature.query.keys() & schema["properties"].keys():
        signature.positional.append(f"body: {type_}")
    else:
        signature.rest = f"**body: Unpack[{type_}]"


def _add_file(signature: _Signature) -> None:
    signature.positional.append("file: FileContent")
    signature.arguments["content"] = "await async_invoke(read_file, file)"
    if "filename" in signature.query:
        signature.query["filename"] = "filename or name_of(file)"
        signature.keywords.append("content_type: str | None = None")
        signature.headers["Content-Type"] = "content_type"


def _identifier(name: str) -> str:
    name = name.replace("-", "_").lower()
    return f"{name}_" if keyword.iskeyword(name) else name


def _display(table: dict[str, str]) -> str:
    return "{" + ", ".join(f"{key!r}: {value}" for key, value in table.items()) + "}"
