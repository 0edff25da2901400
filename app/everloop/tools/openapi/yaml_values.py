"""Reads YAML as the JSON value that OpenAPI takes it for.

PyYAML's own loaders follow YAML 1.1, in which the country `NO` is false, `12:30` is 750 and a date is an object. They
also cannot be stopped, and expand aliases without limit. So only its parser is used.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from everloop.domain import offload
from everloop.domain.jsontext import MAX_DEPTH, TooDeep
from everloop.domain.text import clean

_MAX_SIZE = 50_000_000
"""About the most characters that a document may have once its aliases are expanded."""
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# A number with a leading zero stays text, since it is a code such as 007 more often than not.
_NUMBER = re.compile(r"[-+]?(?=\.?[0-9])(?:0|[1-9][0-9]*)?(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def parse_yaml(text: str) -> Any:
    """Return the value of the text's first document. Raise `ValueError` if it is invalid, too large or too deep."""
    events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    try:
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        return first and _Reader(events).value(first, MAX_DEPTH)
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>", ', "at ")) from None


class _Reader:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def value(self, event: Any, depth_left: int) -> Any:
        size_before = self._size
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value) + 4
            value = _scalar(event)
        elif not depth_left:
            raise TooDeep
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth_left - 1) for item in self._members()]
        else:
            value = self._mapping(depth_left - 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before + 4
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise ValueError(
                f"line {event.start_mark.line + 1}: *{event.anchor} must come after all that it stands for"
            )
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > _MAX_SIZE:
            raise ValueError(f"its aliases expand to over {_MAX_SIZE:,} characters")
        return value

    def _mapping(self, depth_left: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key in self._members():
            name = self.value(key, depth_left)
            value = self.value(next(self._events), depth_left)
            if name == "<<":
                for other in value if isinstance(value, list) else [value]:
                    members = other | members if isinstance(other, dict) else members
            else:
                # A key is always text, as a response's `200` is.
                members[clean(key.value if isinstance(key, yaml.ScalarEvent) else str(name))] = value
        return members

    def _members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            offload.checkpoint()
            yield event


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = clean(event.value)
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return text
    if not (number := _NUMBER.fullmatch(text)):
        return _CONSTANTS.get(text, text)
    if not (number[1] or number[2]):
        return int(text)
    return float(text) if math.isfinite(float(text)) else text
