"""Time zones, by their IANA names."""

from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field


@cache
def _names_by_lower_case() -> dict[str, str]:
    # The system's own list has names such as `localtime`, which mean something else on each worker.
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text("utf-8").split()}


def clean_timezone(name: str) -> str:
    """Return the IANA spelling of a time zone's name, whatever its letter case. Raise `ValueError` if there is none."""
    if not (clean := _names_by_lower_case().get(name.strip().lower().replace(" ", "_"))):
        raise ValueError(f"{name[:100]!r} is no IANA time zone; write one such as Europe/Paris")
    return clean


def local_time(moment: datetime, timezone: str | None) -> datetime:
    """Return a moment as the clocks of a time zone show it. None means UTC."""
    return moment.astimezone(ZoneInfo(timezone or "UTC"))


Timezone = Annotated[str, Field(max_length=100, examples=["Europe/Paris"]), AfterValidator(clean_timezone)]
