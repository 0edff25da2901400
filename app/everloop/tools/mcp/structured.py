"""Finds what a result's structured content adds to its content blocks.

The protocol asks servers to send a value in both forms, and they wrap it in many ways: under one key, beside a status,
or as a copy of the blocks, with their base64.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from mcp import types

from everloop.domain import jsontext

_REPEAT = "<as above>"
# A short value is kept, since its key may be what gives it a meaning.
_SHORTEST_REPEAT_CHARS = 20
_DEEPEST_WRAPPING = 3


def added_text(data: Any, blocks: Sequence[types.ContentBlock]) -> str | None:
    """Return the structured content as JSON, with a mark for each value that the blocks hold. None if it adds none."""
    shown = {_canonical(value) for block in blocks for value in _values_of(block)}

    def is_shown(value: Any) -> bool:
        if isinstance(value, list) and value and all(_canonical(item) in shown for item in value):
            return True
        return _canonical(value) in shown

    def without_repeats(value: Any, depth: int) -> Any:
        if depth > _DEEPEST_WRAPPING or len(_canonical(value)) < _SHORTEST_REPEAT_CHARS:
            return value
        if is_shown(value):
            return _REPEAT
        if isinstance(value, dict):
            return {key: without_repeats(item, depth + 1) for key, item in value.items()}
        return [without_repeats(item, depth + 1) for item in value] if isinstance(value, list) else value

    if is_shown(data) or (isinstance(data, dict) and len(data) == 1 and is_shown(*data.values())):
        return None
    return jsontext.dump(without_repeats(data, 0) if blocks else data)


def _values_of(block: types.ContentBlock) -> Iterator[Any]:
    """Yield each form in which the structured content may repeat this block."""
    yield block.model_dump(mode="json", by_alias=True, exclude_unset=True)
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            yield text
            with suppress(ValueError):
                yield jsontext.parse(text)
        case (
            types.ImageContent(data=data)
            | types.AudioContent(data=data)
            | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data))
        ):
            yield data


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
