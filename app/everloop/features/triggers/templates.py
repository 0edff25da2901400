"""Fills a trigger's templates, such as `order-{{ payload.order.id }}`, from a delivery's JSON.

A value is put in as text, and is never searched for placeholders.
"""

import re
from hashlib import sha256
from typing import Any

from everloop.domain.jsontext import dump

PATH = r"payload(?:\.[\w-]+)*"
MAX_PLACEHOLDERS = 20

_CHOICE = re.compile(rf'"[^"\n]*"|{PATH}')
_PLACEHOLDER = re.compile(rf"\{{\{{\s*({PATH}(?:\s+or\s+(?:{_CHOICE.pattern}))*)\s*\}}\}}")
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")
_MAX_ID_CHARS, _HASH_CHARS = 128, 32
_HASHED_ID = re.compile(rf"--[0-9a-f]{{{_HASH_CHARS}}}\Z")


class NoValue(Exception):
    """The payload has nothing for a placeholder. The message is the placeholder."""


def check(template: str) -> str:
    """Return the template, or raise ValueError if a placeholder is malformed or there are too many."""
    pieces = _PLACEHOLDER.split(template)
    if any("{{" in literal for literal in pieces[::2]):
        raise ValueError('a placeholder is {{ payload.KEY }}, or has choices: {{ payload.a or payload.b or "text" }}')
    if len(pieces) // 2 > MAX_PLACEHOLDERS:
        raise ValueError(f"a template may have at most {MAX_PLACEHOLDERS} placeholders")
    return template


def check_session(template: str) -> str:
    """Like `check`, for the template of a session's id."""
    literals = _PLACEHOLDER.split(check(template))[::2]
    if _NOT_IN_ID.search(fixed := "".join(literals)) or len(fixed) > _MAX_ID_CHARS:
        raise ValueError(f"outside its placeholders, an id has at most {_MAX_ID_CHARS} letters, digits, - and _")
    if not literals[0]:
        raise ValueError("begin with fixed text, such as order-, so that a payload cannot name just any session")
    if not all(literals[1:-1]):
        raise ValueError("put a - between two placeholders")
    return template


def value_at(payload: Any, path: str) -> Any:
    """Return the value at a path such as `payload.items.0.id`, or None if there is none."""
    value = payload
    for key in path.split(".")[1:]:
        if isinstance(value, list) and re.fullmatch("[0-9]{1,9}", key):
            value = value[int(key)] if int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else dump(value)


def fill(template: str, payload: Any) -> str:
    """Fill a template of text. A missing value is left empty."""
    return _PLACEHOLDER.sub(lambda found: as_text(_first_value(found[1], payload)), template)


def fill_name(template: str, payload: Any) -> str:
    """Fill a template that names someone. Raise `NoValue` for a missing value, which would make two people one."""
    return "".join(_name_pieces(template, payload))


def session_id(template: str, payload: Any) -> str:
    """Return the id of a delivery's session. Different values never give the same id.

    The id is the filled template if that is a valid id and can be read in only one way. Otherwise it ends in a hash.
    """
    pieces = _name_pieces(template, payload)
    text = "".join(pieces)
    # In `a-{{ x }}-{{ y }}`, a - in x could as well be the one between x and y.
    is_ambiguous = any(after[0] in value for value, after in zip(pieces[1:-2:2], pieces[2:-1:2], strict=True))
    if not (is_ambiguous or _NOT_IN_ID.search(text) or len(text) > _MAX_ID_CHARS or _HASHED_ID.search(text)):
        return text
    ending = f"--{sha256(dump(pieces).encode()).hexdigest()[:_HASH_CHARS]}"
    return _NOT_IN_ID.sub("-", text[: _MAX_ID_CHARS - len(ending)]) + ending


def _name_pieces(template: str, payload: Any) -> list[str]:
    """Return the template's fixed texts, with a value between each two."""
    pieces = _PLACEHOLDER.split(template)
    for position in range(1, len(pieces), 2):
        value = _first_value(pieces[position], payload)
        if value == "" or isinstance(value, dict | list):
            raise NoValue(f"{{{{ {pieces[position]} }}}}")
        pieces[position] = as_text(value)
    return pieces


def _first_value(choices: str, payload: Any) -> Any:
    values = (each[1:-1] if each[0] == '"' else value_at(payload, each) for each in _CHOICE.findall(choices))
    return next((value for value in values if value not in (None, "")), "")
