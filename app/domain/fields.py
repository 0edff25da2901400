"""Building blocks of the shapes that users write."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid")


def not_built(*harmless: Any) -> BeforeValidator:
    """For a field of the contract that this release lacks: only values that ask for nothing pass."""

    def check(value: Any) -> Any:
        if value not in harmless:
            raise ValueError("this field is not built yet; leave it out")
        return value

    return BeforeValidator(check)


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("the year must be from 1970 to 8999")
    return moment.astimezone(UTC)


MAX_INDEX = 2**31 - 1

Unbuilt = Annotated[None, not_built(None), Field(description="Not built yet.")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Seconds = Annotated[float, Field(ge=0, le=100 * 365 * 86400)]
SendIndex = Annotated[int, Field(ge=1, le=MAX_INDEX)]
