"""From a provider's refusal to one of our error codes."""

import json
import re
from typing import Any

from app.domain.errors import ErrorCode, Overflow, SendFailed
from app.domain.text import clean, shorten

_OVERFLOW = re.compile(
    r"context[_ ](length|window|size)|prompt is too long|maximum (prompt length|number of tokens)", re.I
)
_WINDOW = re.compile(
    r"(?:(?:context|prompt) (?:length|window|size) (?:is |of |of only |\()"
    r'|tokens > |tokens allowed \(|"n_ctx": )(\d[\d,]{2,9})',
    re.I,
)


def classify(status: int | None, body: Any) -> SendFailed:
    """`status` is None for an error inside a stream."""
    error = body.get("error", body) if isinstance(body, dict) else body
    message = error.get("message") if isinstance(error, dict) else error
    if status is None and isinstance(error, dict) and isinstance(error.get("code"), int):
        status = error["code"]
    whole = json.dumps(body)
    said = shorten(clean(message if isinstance(message, str) and message else whole), 500)
    code, said = _code(status, whole), f"The provider answered {status or 'with an error'}: {said}"
    if code != "context_overflow":
        return SendFailed(code, said)
    named = _WINDOW.search(whole)
    return Overflow(said, int(named[1].replace(",", "")) if named else None)


def _code(status: int | None, text: str) -> ErrorCode:
    if status in (401, 403):
        return "auth"
    if status == 402 or "insufficient_quota" in text:
        return "quota"
    if status == 429:
        return "rate_limit"
    if status == 413 or _OVERFLOW.search(text):
        return "context_overflow"
    if status in (408, 504):
        return "timeout"
    return "invalid_request" if status and 400 <= status < 500 else "server"
