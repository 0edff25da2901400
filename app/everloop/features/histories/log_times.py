"""Reads the times of imported messages, as logs write them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from everloop.domain.clock import now

# An earlier time is a mistake, such as 20240131 read as seconds, or a 0 that stands for no time.
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
# The clock of the machine that wrote the log may run a little ahead.
_CLOCK_ERROR = timedelta(minutes=5)
# Postgres ends a time with `+09`, Ruby with ` +0900`, and BigQuery with ` UTC`.
_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)? ?(?:UTC|GMT|([+-]\d\d):?(\d\d)?)$", re.IGNORECASE)


def _as_rfc_3339(value: Any) -> Any:
    """Rewrite a text's offset in the standard form. A blank text means no time."""
    if not isinstance(value, str):
        return value
    return _OFFSET.sub(lambda end: f"{end[1] or ''}{end[2] or '+00'}:{end[3] or '00'}", value.strip()) or None


def _checked(moment: datetime | None) -> datetime | None:
    if moment is None:
        return None
    if moment.tzinfo is None:
        raise ValueError(f"{moment.isoformat()} names no time zone; add its offset, such as Z or +09:00")
    if moment < _EARLIEST:
        raise ValueError(f"this reads as {moment.isoformat()}, before 1990; give RFC 3339, Unix seconds or null")
    if moment > now() + _CLOCK_ERROR:
        raise ValueError(f"{moment.isoformat()} is in the future; it is now {now().isoformat(timespec='seconds')}")
    return moment.astimezone(UTC)


LogTime = Annotated[
    datetime | None,
    BeforeValidator(_as_rfc_3339),
    AfterValidator(_checked),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "number"}, {"type": "null"}]}),
]
"""An RFC 3339 time, or Unix time. pydantic tells seconds from milliseconds by the number's size."""
