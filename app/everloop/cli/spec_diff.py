"""Shows the difference between two agent specs as lines of text."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from everloop.domain.agent import AgentSpec


def changed_lines(before: Any, after: Any) -> Iterator[str]:
    """Yield each line that was removed or added. A new agent, with no `before`, is compared with the defaults."""
    old = list(_lines(before or AgentSpec().model_dump(mode="json"), ""))
    new = list(_lines(after, ""))
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield from (f"- {line}" for line in old[old_start:old_end] if before)
            yield from (f"+ {line}" for line in new[new_start:new_end])


def labelled(field: str, spec: Any) -> str:
    """Return a field such as `tools.3.url` as the changed lines would name it."""
    key, index, rest = field.split(".", 2)
    return f"{key}.{_label(spec[key][int(index)], int(index))}.{rest}"


def _label(item: Any, index: int) -> object:
    # With indexes in the paths, one new tool would change the lines of all those after it.
    return (item.get("name") if isinstance(item, dict) else None) or index


def _lines(value: Any, path: str) -> Iterator[str]:
    """Yield a line for each value that is set, with its path."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _lines(value[key], f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _lines(item, f"{path}.{_label(item, index)}")
    elif path == "instructions" and value:
        yield from (f"{path}: {line}" for line in value.split("\n"))
    elif value is not None:
        yield f"{path} = {json.dumps(value, ensure_ascii=False)}"
