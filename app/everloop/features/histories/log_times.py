"""Reads the times of imported messages, as logs write them."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from everloop.domain.clock import now

# An earlier time is a mistake, such as 20240131 read as seconds, or a 0 that stands for no time.
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
# The clock of the machine that wrote the log may run a little ahead.
_CLOCK_ERROR = timedelta(minutes=5)


def _blank_as_none(value: Any) -> Any:
    return value.strip() or None if isinstance(value, str) else value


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
    BeforeValidator(_blank_as_none),
    AfterValidator(_checked),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "number"}, {"type": "null"}]}),
]
"""An RFC 3339 time, or Unix time. pydantic tells seconds from milliseconds by the number's size."""
