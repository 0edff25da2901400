"""The base model and the field types that requests and specs share."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_MAX_FIELDS = 100


class StrictModel(BaseModel):
    """A pydantic model that rejects unknown fields."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _limit_field_count(cls, data: Any) -> Any:
        """Reject a huge object at once, since pydantic would build an error for each unknown field."""
        if isinstance(data, dict) and len(data) > _MAX_FIELDS:
            raise ValueError(f"this object has {len(data)} fields, most of them unknown")
        return data


def _to_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("the year must be from 1970 to 8999")
    return moment.astimezone(UTC)


def _to_utc_unless_local(moment: datetime) -> datetime:
    in_utc = _to_utc(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    return in_utc if moment.tzinfo else moment


def _reject_bare_date(value: Any) -> Any:
    # pydantic would read it as midnight.
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        raise ValueError(f"give a time of day too, such as {value}T09:00:00")
    return value


def _reject_number(value: Any) -> Any:
    # pydantic would read the text "2026" as seconds since 1970, and a filter with it would match everything.
    if isinstance(value, int | float) or (
        isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", value)
    ):
        raise ValueError("give an RFC 3339 time, such as 2030-01-31T09:00:00Z")
    return value


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number of seconds")
    return value


MAX_INDEX = 2**31 - 1
"""The largest value that a Postgres `integer` column holds."""

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Timestamp = Annotated[AwareDatetime, BeforeValidator(_reject_number), AfterValidator(_to_utc)]
"""An RFC 3339 time with an offset, converted to UTC."""
TimeOrLocalTime = Annotated[
    datetime, BeforeValidator(_reject_number), BeforeValidator(_reject_bare_date), AfterValidator(_to_utc_unless_local)
]
"""A `Timestamp`, or a time with no offset, which is left for the caller to read in some time zone."""
Seconds = Annotated[float, Field(ge=0, le=100 * 365 * 86400), BeforeValidator(_reject_bool)]
SendIndex = Annotated[int, Field(ge=1, le=MAX_INDEX)]
