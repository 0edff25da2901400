"""What a send learned: a tool failed, and then worked. No argument's value is kept, since any may be a secret."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from app.domain import jsontext
from app.domain.jsontext import Json
from app.domain.message import Message
from app.domain.text import shorten

_ERROR_CHARS = 200
_HIDDEN = "[hidden]"
_SECRET_SHAPES = re.compile(
    r"""(?:bearer|basic)\s+\S+
      | (?:key|token|secret|passw(?:or)?d|credential|authorization|pin)\w*["']?\s*(?:[=:]|is\b)\s*\S+(?:\s+\S{12,})?
      | ://\S+@
      | (?=\S*\d)[\w+/=.-]{12,} | [\w+/=.-]{24,} | \b(?:sk|pk|rk|whsec|gh[pousr]|xox.)[-_]\S+""",
    re.IGNORECASE | re.VERBOSE,
)


def lessons(send: Sequence[Message]) -> dict[str, str]:
    """By tool."""
    results = {message.tool_call_id: message for message in send if message.role == "tool"}
    failures: dict[str, tuple[Json, str]] = {}
    learned = {}
    for call in (call for message in send for call in message.tool_calls or () if call.id in results):
        arguments = _arguments(call.arguments)
        if results[call.id].is_error:
            failures[call.name] = arguments, results[call.id].text
        elif failure := failures.pop(call.name, None):
            tried, error = failure
            changed = [shorten(name, 40) for name in tried | arguments if tried.get(name) != arguments.get(name)][:8]
            cure = f"with another {', '.join(changed)}" if changed else "when tried again later"
            learned[call.name] = f"{call.name} failed ({_scrubbed(error, [tried, arguments])}), then worked {cure}."
    return learned


def _arguments(text: str) -> Json:
    try:
        return value if isinstance(value := jsontext.parse(text), dict) else {}
    except ValueError:
        return {}


def _scrubbed(error: str, arguments: Any) -> str:
    error = error[: _ERROR_CHARS * 10]
    for value in sorted(_values(arguments), key=len, reverse=True):
        error = error.replace(value, _HIDDEN) if len(value) > 3 else error
    return shorten(_SECRET_SHAPES.sub(_HIDDEN, error), _ERROR_CHARS)


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    else:
        yield str(value)
