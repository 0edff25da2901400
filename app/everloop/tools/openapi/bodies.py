"""Chooses the media type of an operation's body, and writes a body in it."""

import secrets
from typing import Any, Literal

from everloop.domain.jsontext import Json, dump
from everloop.domain.operation import Body, Encoding
from everloop.tools.arguments import BadArguments
from everloop.tools.http_request import as_text, query_pairs
from everloop.tools.openapi.document import Unusable
from everloop.tools.openapi.schemas import Schemas

_Format = Literal["json", "form", "multipart", "text"]

_PREFERRED: tuple[_Format, ...] = ("json", "form", "multipart", "text")
_FORMATS: dict[str, _Format] = {
    **dict.fromkeys(("application/json", "application/*", "*/*"), "json"),
    "application/x-www-form-urlencoded": "form",
    "multipart/form-data": "multipart",
}
_NO_FILES = "and a model cannot send a file"


def convert_body(request_body: Json, schemas: Schemas) -> tuple[Body, Json]:
    """Return how the body is written, and its schema. Raise `Unusable` if a model could not supply it."""
    content = request_body.get("content") or {}
    usable = [(media_type, found) for media_type in content if (found := _format_of(media_type))]
    if not usable:
        raise Unusable(f"its body is {', '.join(content) or 'of no type'}; a tool can send JSON, a form or text")
    media_type, format_ = min(usable, key=lambda pair: (_PREFERRED.index(pair[1]), pair[0] != "application/json"))
    given = content[media_type] or {}
    schema = {"type": "string"} if format_ == "text" else schemas.convert(given.get("schema"))
    if _is_file(schema):
        raise Unusable(f"its body is a file, {_NO_FILES}")
    encodings = {}
    if format_ in ("form", "multipart"):
        schema = _without_files(schema) | {"type": "object"}
        for name, encoding in (given.get("encoding") or {}).items():
            if "style" in encoding or "explode" in encoding:
                style = encoding.get("style", "form")
                encodings[name] = Encoding(style=style, explode=encoding.get("explode", style == "form"))
    if description := request_body.get("description"):
        schema = schema | {"description": description}
    if "*" in media_type:
        media_type = "text/plain" if format_ == "text" else "application/json"
    return Body(
        media_type=media_type, format=format_, required=request_body.get("required") is True, encodings=encodings
    ), schema


def write_body(body: Body, value: Any) -> tuple[str, str]:
    """Return the text of a body, and its Content-Type."""
    if body.format == "json":
        return dump(value), body.media_type
    if body.format == "text":
        return as_text(value), body.media_type if ";" in body.media_type else f"{body.media_type}; charset=utf-8"
    if body.format == "multipart":
        return _multipart(value)
    pairs: list[str] = []
    for name, item in value.items():
        encoding = body.encodings.get(name) or Encoding(
            style="json" if isinstance(item, dict) else "form", explode=True
        )
        pairs += query_pairs(name, item, encoding.style, encoding.explode)
    return "&".join(pairs), body.media_type


def _multipart(fields: Json) -> tuple[str, str]:
    # aiohttp's writer makes a stream, and a signature needs the whole body first.
    boundary, parts = secrets.token_hex(16), []
    for name, value in fields.items():
        if not name.isprintable() or {'"', "\\"} & set(name):
            raise BadArguments(f"A form cannot have a field named {name[:80]!r}.")
        for item in (each for each in (value if isinstance(value, list) else [value]) if each is not None):
            kind = "Content-Type: application/json\r\n" if isinstance(item, dict | list) else ""
            parts.append(
                f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n{kind}\r\n{as_text(item)}\r\n'
            )
    return f"{''.join(parts)}--{boundary}--\r\n", f"multipart/form-data; boundary={boundary}"


def _format_of(media_type: str) -> _Format | None:
    bare = media_type.partition(";")[0].strip().lower()
    if bare.endswith(("+json", "/json")):
        return "json"
    return _FORMATS.get(bare) or ("text" if bare.startswith("text/") else None)


def _without_files(schema: Json) -> Json:
    fields = schema.get("properties", {})
    files = [name for name, field in fields.items() if _is_file(field)]
    if needed := [name for name in files if name in schema.get("required", ()) or len(files) == len(fields)]:
        raise Unusable(f"its form needs the file {needed[0]}, {_NO_FILES}")
    return schema | {"properties": {name: field for name, field in fields.items() if name not in files}}


def _is_file(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    is_raw = schema.get("contentMediaType") == "application/octet-stream" and "contentEncoding" not in schema
    inner = [schema.get("items"), *schema.get("anyOf", ())]
    return is_raw or schema.get("format") == "binary" or schema.get("type") == "file" or any(map(_is_file, inner))
