"""The one classifier: from any provider's refusal to what should happen next."""

import json
import re
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from app.domain.clock import now
from app.domain.errors import ErrorCode, Misfit, Overflow, SendFailed
from app.domain.jsontext import Json
from app.domain.text import clean, shorten

MAX_WAIT_SECONDS = 60

_READ_CHARS = 8000
_LEAST_OUTPUT = 1024
_NUMBER = r"(\d[\d,]{0,11})"


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_AUTH = _pattern(r"authentication_?error|permission_error|(invalid|incorrect).api.key|api.key.(not.valid|invalid)")
_QUOTA = _pattern(
    r"insufficient[_ ](quota|balance|credits|funds)|billing_(error|hard_limit|not_active)|credit balance is too low",
    r"available credits|spending limit|api usage limits",
)
_RATE = _pattern(
    r"(?<![a-z_])rate[_ -]?limit|resource[_ ]exhausted|too many requests|(tokens|requests) per (min|day)|throttl"
)
_OVER_RATE = re.compile(rf"limit:? {_NUMBER}, requested:? {_NUMBER}", re.IGNORECASE)
_BAD_CALL = _pattern(r"tool_use_failed|failed to (call a function|parse tool call)")
_CONTEXT_IS = rf"context length is (?P<window>{_NUMBER}) tokens"
# Each gives the tokens of the input and the size of the window.
_OUTPUT_TOO_LARGE = (
    re.compile(rf"max_tokens`? exceed context limit: (?P<input>{_NUMBER}) \+ [\d,]+ > (?P<window>{_NUMBER})", re.I),
    re.compile(
        _CONTEXT_IS
        + rf".{{0,80}}\((?P<input>{_NUMBER}) (in the messages|of text input), \d+ in the (completion|output)",
        re.I,
    ),
    re.compile(_CONTEXT_IS + rf" and your request has (?P<input>{_NUMBER}) input", re.I),
)
_BAD_PARAMETER = _pattern(
    r"range of max_\w*tokens|max_tokens: \d+ >",
    r"max_(completion_)?tokens\W+(is too large|must be (?!at least 1, got -)|should be)",
)
_OVERFLOW = _pattern(
    r"(exceed|maximum|longer than|too (long|large))[^.\n]{0,60}(context[_ ](length|window|size|limit)|model length)",
    r"context[_ ](length|window|size|limit)[^.\n]{0,40}(exceed|of only|of \d|is \d|too)",
    r"reduce the length of the (messages|prompt)|max_tokens must be at least 1, got -|tokens \+ .?max_new_tokens",
    r"prompt is too long|input is too long|maximum prompt length",
    r"request_too_large|model token limit",
    r"input token count|range of input length|(prompt|input|messages)[^.]{0,60}exceeds?[^.]{0,60}tokens",
    r"tokens in the prompt cannot exceed",
)
_WINDOW = _pattern(
    r"(?:(?:context|prompt|model) (?:length|window|size|limit) (?:is |of |of only |\()|tokens > |tokens allowed \(?"
    rf"|n_ctx: |input length should be \[1, ?|token limit: ){_NUMBER}",
    rf"{_NUMBER} maximum context length",
)
_TIMEOUT = _pattern(r"timeout_error|timed out|deadline_exceeded")
_RETRY_DELAY = _pattern(r"(?:retryDelay: |(?:try again|retry) in )(?:(\d{1,4})m(?!s))?(\d{1,6}(?:\.\d+)?)(ms|s)")

# A refusal that names one of these has told us a fact of its profile.
_UNWELCOME = r"(unsupported|not supported|not permitted|unknown|unrecognized|extra_forbidden|unavailable|not support)"
_FORMAT = r"response_format|json_schema|output_config\.format|output format|json_validate_failed|compiled grammar"
_LESSONS: list[tuple[tuple[str, ...], Json]] = [
    ((r"reasoning_content", r"must be passed|missing|required"), {"reasoning_field": "reasoning_content"}),
    ((r"reasoning(_content)?\W", r"message", _UNWELCOME), {"reasoning_field": None}),
    ((r"use .?max_completion_tokens",), {"max_tokens_field": "max_completion_tokens"}),
    ((r"max_completion_tokens", _UNWELCOME), {"max_tokens_field": "max_tokens"}),
    ((r"tool.?call.?id", r"length of 9|9 (alphanumeric )?(characters|letters)"), {"call_id_length": 9}),
    ((r"role .?user.? after role .?tool|but got user",), {"user_after_tool": False}),
    ((r"roles must alternate",), {"roles_alternate": True, "user_after_tool": False}),
    ((r"stream_options", _UNWELCOME), {"stream_options": False}),
    ((_FORMAT, _UNWELCOME), {"structured": "none"}),
    ((_FORMAT,), {"schema_refused": True}),
]


def classify(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> SendFailed:
    """`status` is None for an error inside a 200."""
    fields = list(_fields(body, "message", depth=12))
    text = "\n".join(f"{name}: {value}" for name, value in fields)[:_READ_CHARS]
    # A gateway's own message comes first, and the one that it quotes last.
    messages = dict.fromkeys(
        str(value) for name, value in fields if name in ("message", "msg", "error", "detail", "raw")
    )
    codes = (str(value) for name, value in fields if name in ("code", "status"))
    status = status or next((int(code) for code in codes if re.fullmatch(r"[45][0-9][0-9]", code)), None)
    said = (
        f"The provider answered {status or 'with an error'}: {shorten(clean(': '.join(messages) or text), _READ_CHARS)}"
    )

    if status == 402 or _QUOTA.search(text):
        return SendFailed("quota", said)
    if status in (401, 403) or _AUTH.search(text):
        return SendFailed("auth", said)
    if (sizes := _OVER_RATE.search(text)) and _int(sizes[2]) > _int(sizes[1]):
        return Overflow(said, _int(sizes[1]))
    if status == 429 or _RATE.search(text):
        return SendFailed("rate_limit", said, _wait(headers or {}, text))
    if _BAD_CALL.search(text):
        return Misfit(said, feedback="Your last tool call could not be read. Call it again, with valid JSON arguments.")
    if refusal := _about_the_request(status, text, said):
        return refusal
    return SendFailed(_by_status(status, text), said, _wait(headers or {}, text))


def _about_the_request(status: int | None, text: str, said: str) -> SendFailed | None:
    for sizes in filter(None, (pattern.search(text) for pattern in _OUTPUT_TOO_LARGE)):
        window, used = _int(sizes["window"]), _int(sizes["input"])
        return Misfit(said, {"output_cap": window - used}) if window - used >= _LEAST_OUTPUT else Overflow(said, window)
    if _BAD_PARAMETER.search(text):
        return SendFailed("invalid_request", said)
    if status == 413 or _OVERFLOW.search(text):
        named = _WINDOW.search(text)
        return Overflow(said, _int(named[1] or named[2]) if named else None)
    for signs, changes in _LESSONS if status in (400, 422, 500) else ():
        if all(re.search(sign, text, re.IGNORECASE) for sign in signs):
            return Misfit(said, changes)
    return None


def _by_status(status: int | None, text: str) -> ErrorCode:
    if status in (408, 504) or _TIMEOUT.search(text):
        return "timeout"
    if status is None:
        return "invalid_request" if "invalid_request_error" in text else "server"
    return "invalid_request" if status < 500 and status not in (409, 498, 499) else "server"


def _fields(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Every plain value, however it is wrapped: in arrays, in objects, or as JSON quoted in a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = value[:_READ_CHARS]
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            # These two quote the request or the reply, whose words must not be mistaken for the provider's.
            if depth and key not in ("input", "failed_generation"):
                yield from _fields(item, key, depth - 1)
    elif value not in (None, ""):
        yield name, value


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    seconds = None
    if header := headers.get("retry-after", "").strip():
        try:
            seconds = float(header) if header[0].isdigit() else (parsedate_to_datetime(header) - now()).total_seconds()
        except (ValueError, TypeError):
            seconds = None
    if seconds is None and (said := _RETRY_DELAY.search(text)):
        seconds = int(said[1] or 0) * 60 + float(said[2]) / (1000 if said[3].lower() == "ms" else 1)
    return None if seconds is None else min(max(seconds, 0), MAX_WAIT_SECONDS)


def _int(digits: str) -> int:
    return int(digits.replace(",", ""))
