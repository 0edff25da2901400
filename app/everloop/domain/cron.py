"""Reading cron lines, and finding their times in a time zone whose clocks may change.

A line that names every hour fires whenever the clock shows a time that matches, so its real spacing is kept. Any other
line names times of day. Each fires once: the first time if the clock shows it twice, and as the clock lands if it
skips it. cronsim only ever sees times with no zone, because its own rule also depends on the minute field.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from everloop.domain.clock import now

_NICKNAMES = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * SUN",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}
_MONTHS = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
_WEEKDAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
# Each field's values, and the other ways to write some of them.
_FIELDS: tuple[tuple[range, dict[str, int]], ...] = (
    (range(60), {}),
    (range(24), {}),
    (range(1, 32), {}),
    (range(1, 13), {name[:3]: number for number, name in enumerate(_MONTHS, 1)}),
    (range(7), {name[:3]: number for number, name in enumerate(_WEEKDAYS)}),
)
_RANGE = re.compile(r"(?<![^,])([A-Z0-9]+)-([A-Z0-9]+)(?:/0*([1-9][0-9]*))?(?![^,])")
_FORMAT = "write five fields: minute, hour, day, month, weekday"


def plain_cron(line: str) -> str:
    """Return a line as cronsim reads it: in upper case, with no nickname, long name, `?` or wrapping range."""
    line = re.sub(r" ?([,/-]) ?", r"\1", " ".join(line.upper().removeprefix("\ufeff").split()))
    line = re.sub(r"[A-Z]{4,}", _short_name, _NICKNAMES.get(line, line))
    fields = ["*" if field == "?" else field for field in line.split()]
    if len(fields) == len(_FIELDS):
        fields = [_RANGE.sub(partial(_unwrapped, *kind), field) for field, kind in zip(fields, _FIELDS, strict=True)]
    return " ".join(fields)


def check_cron(line: str, may_have_seconds: bool = False) -> str:
    """Return the line, or raise `ValueError` if no timer can follow it. Only a stored line may start with seconds."""
    plain = plain_cron(line)
    if plain.startswith("@"):
        known = ", ".join(_NICKNAMES).lower()
        raise ValueError(f"{line!r} is none of {known}; for an interval, give every_seconds")
    if plain.startswith(("TZ=", "CRON_TZ=")):
        raise ValueError(f"the cron line {line!r} names a time zone; give that in timezone instead")
    if len(plain.split()) == len(_FIELDS) + 1 and not may_have_seconds:
        raise ValueError(
            f"the cron line {line!r} has six fields, which is ambiguous: the extra one may be seconds or a year; "
            f"{_FORMAT}, or give every_seconds"
        )
    try:
        if next_cron_time(line, "UTC", now()) is None:
            raise ValueError(f"the cron line {line!r} names no time that will come")
    except CronSimError as error:
        raise ValueError(f"{error} in the cron line {line!r}; {_FORMAT}") from None
    return line


def next_cron_time(line: str, timezone: str, after: datetime) -> datetime | None:
    """Return the first time after `after` at which the line fires, in UTC. Return None if there is none."""
    plain, zone = plain_cron(line), ZoneInfo(timezone)
    readings = CronSim(plain, after.astimezone(zone).replace(tzinfo=None))
    if len(readings.hours) < 24:
        return _first_after(after, (moment_of(reading, timezone) for reading in readings))
    # The two passes of a repeated hour are searched apart, since the clock's readings are out of order across them.
    passes = (_first_after(after, _moments_in_pass(plain, zone, after, fold)) for fold in (0, 1))
    return min(filter(None, passes), default=None)


def moment_of(reading: datetime, timezone: str) -> datetime:
    """Return when a zone's clocks first reach a local time, in UTC. They reach a skipped one as they land."""
    local = reading.replace(tzinfo=ZoneInfo(timezone), fold=0)
    while _is_skipped(local):
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return local.astimezone(UTC)


def _moments_in_pass(plain: str, zone: ZoneInfo, after: datetime, fold: int) -> Iterator[datetime]:
    offset = after.astimezone(zone).replace(fold=fold).utcoffset() or timedelta()
    for reading in CronSim(plain, after.astimezone(UTC).replace(tzinfo=None) + offset):
        if not _is_skipped(local := reading.replace(tzinfo=zone, fold=fold)):
            yield local.astimezone(UTC)


def _first_after(after: datetime, moments: Iterator[datetime]) -> datetime | None:
    return next((moment for moment in moments if moment > after), None)


def _is_skipped(local: datetime) -> bool:
    return local.astimezone(UTC).astimezone(local.tzinfo) != local


def _short_name(found: re.Match[str]) -> str:
    """Cut the name of a month or a weekday, such as `THURS` or `THURSDAY`, to three letters."""
    return found[0][:3] if any(name.startswith(found[0]) for name in (*_MONTHS, *_WEEKDAYS)) else found[0]


def _unwrapped(values: range, names: dict[str, int], found: re.Match[str]) -> str:
    """Write a range that passes its field's end, such as `FRI-MON`, as a list. Leave any other as it is."""
    first, last = (int(end) if end.isdigit() else names.get(end, -1) for end in found.group(1, 2))
    # Sunday is both 0 and 7.
    highest = 7 if "SUN" in names else values[-1]
    if not values[0] <= last < first <= highest:
        return found[0]
    wrapped = [*range(first, values.stop), *range(values.start, last + 1)]
    return ",".join(map(str, wrapped[:: int(found[3] or 1)]))
