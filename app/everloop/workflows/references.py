"""References such as `{{name.key}}` in a workflow. Each is looked up and substituted once; no template code runs."""

import re
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from everloop.domain.jsontext import dump
from everloop.loop.policies.output import find_json_answer

_NAME = r"[A-Za-z_][\w-]*(?:\.[\w-]+)*"
_IN_TEMPLATE = re.compile(rf"(\\?)\{{\{{\s*({_NAME})\s*\}}\}}")
_ALONE = re.compile(rf"\s*(?:\{{\{{\s*({_NAME})\s*\}}\}}|({_NAME}))\s*")


class Unresolved(Exception):
    """A reference names a key or an index that its value does not have."""


class TooLong(Exception):
    """A template is longer than allowed once it is filled in."""


def in_template(template: Any) -> list[str]:
    """Return the references in the texts of a JSON value, leaving out those that are escaped with a backslash."""
    if isinstance(template, str):
        return [reference for escape, reference in _IN_TEMPLATE.findall(template) if not escape]
    parts = template.values() if isinstance(template, dict) else template if isinstance(template, list) else ()
    return [reference for part in parts for reference in in_template(part)]


def parse_single(text: str) -> str | None:
    """Return the reference if the text is exactly one, with or without braces. Otherwise return None."""
    found = _ALONE.fullmatch(text)
    return (found[1] or found[2]) if found else None


def fill(template: Any, values: Mapping[str, Any], max_chars: float = inf) -> tuple[Any, int]:
    """Fill in the texts of a JSON value. Return the result and about how long it is, or raise `TooLong`.

    A text that is exactly one reference becomes that value. In any other text, a reference becomes text.
    """
    length = 0

    def counted(text: str) -> str:
        nonlocal length
        if (length := length + len(text)) > max_chars:
            raise TooLong
        return text

    def fill_text(text: str) -> Any:
        if (alone := _IN_TEMPLATE.fullmatch(text)) and not alone[1]:
            counted(as_text(values[alone[2]]))
            return values[alone[2]]
        pieces: list[str] = []
        end = 0
        for found in _IN_TEMPLATE.finditer(text):
            pieces += map(counted, (text[end : found.start()], found[0][1:] if found[1] else as_text(values[found[2]])))
            end = found.end()
        return "".join([*pieces, counted(text[end:])])

    def fill_value(value: Any) -> Any:
        if isinstance(value, str):
            return fill_text(value)
        counted(",")
        if isinstance(value, dict):
            return {counted(key): fill_value(item) for key, item in value.items()}
        return [fill_value(item) for item in value] if isinstance(value, list) else value

    return fill_value(template), length


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dump(value)


def follow(value: Any, reference: str, parse: Callable[[str], Any]) -> Any:
    """Look up the reference's keys in turn, starting from `value`, which is the value of its first name.

    `parse` is `as_json` with a cache, since many references may lead through one long text.
    """
    name, *keys = reference.split(".")
    for key in keys:
        value = parse(value) if isinstance(value, str) else value
        if isinstance(value, list) and key.isascii() and key.isdigit() and len(key) < 9 and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            raise Unresolved(f"{name} has no {key}")
        name = f"{name}.{key}"
    return value


def as_json(value: Any) -> Any:
    """Return the JSON in a text value, or else the value itself. A leaf with no schema may still answer in JSON."""
    found = find_json_answer(value, {}) if isinstance(value, str) else None
    return found[0] if found else value
