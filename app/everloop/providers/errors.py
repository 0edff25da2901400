"""Classify any provider's error response, so that the loop knows whether to retry, adjust the request or fail."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from everloop.domain.errors import AdjustableRequestError, ContextOverflow, ErrorCode, MediaRefused, SendFailed
from everloop.domain.retry_after import parse_retry_after
from everloop.domain.text import clean, shorten
from everloop.providers.adjustments import suggest_adjustments
from everloop.providers.error_patterns import NUMBER, any_of, parse_int
from everloop.providers.overflow import classify_size_error

_MAX_WAIT_SECONDS = 365 * 86400
_MAX_ERROR_CHARS = 8000


_AUTH = any_of(r"authentication_?error|permission_error|(invalid|incorrect).api.key|api.key.(not.valid|invalid)")
_QUOTA = any_of(
    r"insufficient[_ ](quota|balance|credits|funds)|billing_(error|hard_limit|not_active)|credit balance is too low",
    r"available credits|spending limit|api usage limits",
)
_RATE_LIMIT = any_of(
    r"(?<![a-z_])rate[_ -]?limit|resource[_ ]exhausted|too many requests|(tokens|requests) per (min|day)|throttl",
    r"(?<![a-z_])[tr]p[md](?![a-z_])|每分钟|限流|频率|并发",
)
_LIMIT_AND_REQUESTED = re.compile(rf"limit:? {NUMBER}, requested:? {NUMBER}", re.IGNORECASE)
_BAD_TOOL_CALL = any_of(r"tool_use_failed|failed to (call a function|parse tool call)")
_TIMEOUT = any_of(r"timeout_error|timed out|deadline_exceeded")
_UNFETCHED_IMAGE = any_of(r"(download|fetch)\w*[^\n]{0,40}(image|\.(png|jpe?g|gif|webp)\b)")
_INVALID = any_of(r"invalid_request_error|validationException|code: (invalid_|\w*image|\w*policy)")
_NEEDS_RESPONSES_API = any_of(r"/v1/responses")
_MEDIA = any_of(r"image|\bfiles?\b|file_(data|url)|document|\bpdf|audio|\burl\b|download|fetch|multimodal|media|vision")
_MEDIA_UNSUPPORTED = any_of(r"(image|audio) input is not supported")
_RETRY_DELAY = any_of(r"(?:retryDelay: |(?:try again|retry) in )(?:(\d{1,4})m(?!s))?(\d{1,6}(?:\.\d+)?)(ms|s)")


def classify(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> SendFailed:
    """Return the exception for a provider's error response. Its type and code tell the loop what to do next.

    Providers use status codes inconsistently, so the error's wording is matched too. `status` is None for an error that
    arrived inside a 200 response.
    """
    fields = list(_flatten(body, "message", depth=12))
    text = "\n".join(f"{name}: {value}" for name, value in fields)[:_MAX_ERROR_CHARS]
    # A gateway's own message comes first, followed by the upstream message that it quotes.
    messages = dict.fromkeys(
        str(value) for name, value in fields if name in ("message", "msg", "error", "detail", "raw")
    )
    codes = (str(value) for name, value in fields if name in ("code", "status"))
    status = status or next((int(code) for code in codes if re.fullmatch(r"[45][0-9][0-9]", code)), None)
    detail = shorten(clean(": ".join(messages) or text), _MAX_ERROR_CHARS)
    message = f"The provider answered {status or 'with an error'}: {detail}"

    if status == 402 or _QUOTA.search(text):
        return SendFailed("quota", message)
    if status in (401, 403) or _AUTH.search(text):
        return SendFailed("auth", message)
    # A request that is larger than the whole rate limit can never pass, so it must shrink and not wait.
    if (sizes := _LIMIT_AND_REQUESTED.search(text)) and parse_int(sizes[2]) > parse_int(sizes[1]):
        return ContextOverflow(message, parse_int(sizes[1]))
    if status == 429 or _RATE_LIMIT.search(text):
        return SendFailed("rate_limit", message, _retry_after(headers or {}, text))
    if _BAD_TOOL_CALL.search(text):
        return AdjustableRequestError(
            message, feedback="Your last tool call could not be read. Call it again, with valid JSON arguments."
        )
    if refusal := classify_size_error(status, text, message) or _classify_request_error(status, text, message):
        return refusal
    return SendFailed(_code_for_status(status, text), message, _retry_after(headers or {}, text))


def _classify_request_error(status: int | None, text: str, message: str) -> SendFailed | None:
    """Return the exception for a request that used the wrong API, an unsupported feature or refused media."""
    if status == 400 and _NEEDS_RESPONSES_API.search(text):
        return SendFailed("invalid_request", f'This model needs `profile = {{ api = "responses" }}`. {message}')
    # A server that has begun its stream reports a template's error inside it, with no status.
    if status in (None, 400, 404, 422, 500) and (remedies := suggest_adjustments(text)):
        return AdjustableRequestError(message, *remedies)
    is_invalid = _code_for_status(status, text) == "invalid_request"
    # A gateway that is down also reports failed fetches. That is worth a retry, so it must not count as refused media.
    if _MEDIA_UNSUPPORTED.search(text) or _UNFETCHED_IMAGE.search(text) or (is_invalid and _MEDIA.search(text)):
        return MediaRefused(message)
    return None


def _code_for_status(status: int | None, text: str) -> ErrorCode:
    if status in (408, 504) or _TIMEOUT.search(text):
        return "timeout"
    if status is None:
        return "invalid_request" if _INVALID.search(text) else "server"
    return "invalid_request" if status < 500 and status not in (409, 498, 499) else "server"


def _flatten(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each scalar in an error body, looking inside arrays, objects and quoted JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = value[:_MAX_ERROR_CHARS]
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            # These two fields quote the request or the reply, which must not be matched as the provider's own wording.
            if depth and key not in ("input", "failed_generation"):
                yield from _flatten(item, key, depth - 1)
    elif value not in (None, ""):
        yield name, value


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    """Return how many seconds the provider asks us to wait, from the Retry-After header or the error's text."""
    seconds = parse_retry_after(headers.get("retry-after", ""))
    if seconds is None and (delay := _RETRY_DELAY.search(text)):
        seconds = int(delay[1] or 0) * 60 + float(delay[2]) / (1000 if delay[3].lower() == "ms" else 1)
    return None if seconds is None else min(max(seconds, 0), _MAX_WAIT_SECONDS)
