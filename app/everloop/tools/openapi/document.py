"""Parses an OpenAPI document, and follows its references. Call all of this through `offload`."""

import re
from typing import Any
from urllib.parse import unquote

from everloop.domain import jsontext, offload
from everloop.domain.jsontext import Json
from everloop.domain.text import shorten


class Unusable(Exception):
    """A document or an operation cannot be made into tools. The message tells the agent's author why."""


class Document:
    """A document of OpenAPI 3, given as JSON or YAML text, or already parsed."""

    def __init__(self, source: str | Json) -> None:
        root = _parse(source) if isinstance(source, str) else source
        if not isinstance(root, dict) or not {"openapi", "swagger"} & set(root):
            raise Unusable("it has no `openapi` field; give the document or its URL, and not a file name or a web page")
        version = str(root.get("openapi") or root.get("swagger"))
        if not re.match(r"3(\.[012]\b|$)", version):
            raise Unusable(f"it is of version {shorten(version, 20)}; convert it to OpenAPI 3.0 or 3.1")
        self.root: Json = root

    def target(self, reference: Any) -> Any:
        """Return what one `$ref` points to."""
        if not isinstance(reference, str) or not reference.startswith("#/"):
            advice = (
                "only a pointer such as #/components/schemas/Order is followed, so bundle the document into one file"
            )
            raise Unusable(f"it has the $ref {shorten(str(reference), 200)}; {advice}")
        found: Any = self.root
        for step in unquote(reference).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            try:
                found = found[int(step) if isinstance(found, list) else step]
            except (LookupError, ValueError, TypeError):
                raise Unusable(f"the $ref {shorten(reference, 200)} points to nothing") from None
        return found

    def resolved(self, value: Any, what: str) -> Json:
        """Return the object that a value is or refers to. Fields beside a `$ref` replace those of its target."""
        beside: Json = {}
        seen = set()
        while isinstance(value, dict) and "$ref" in value:
            offload.checkpoint()
            if id(value) in seen:
                raise Unusable(f"the $ref {shorten(value['$ref'], 200)} leads back to itself")
            seen.add(id(value))
            beside = {key: item for key, item in value.items() if key != "$ref"} | beside
            value = self.target(value["$ref"])
        if not isinstance(value, dict):
            raise Unusable(f"{what} must be an object")
        return value | beside if beside else value


def _parse(text: str) -> Any:
    # Most services never read a document, so they need not load a YAML parser.
    from everloop.tools.openapi.yaml_values import parse_yaml

    text = text.removeprefix("\ufeff")
    if text.lstrip().startswith("<"):
        return None
    is_json = text.lstrip().startswith("{")
    try:
        return jsontext.parse(text) if is_json else parse_yaml(text)
    except ValueError as error:
        raise Unusable(f"it is not valid {'JSON' if is_json else 'YAML'}: {shorten(str(error), 300)}") from None
