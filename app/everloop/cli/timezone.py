"""The time zone of the person at the terminal."""

from zoneinfo import ZoneInfoNotFoundError

from tzlocal import get_localzone_name

from everloop.domain.timezones import clean_timezone


def local_timezone() -> str | None:
    """Return the IANA name of this machine's time zone, or None if its settings give none."""
    try:
        return clean_timezone(get_localzone_name() or "")
    except (ZoneInfoNotFoundError, ValueError):
        return None
