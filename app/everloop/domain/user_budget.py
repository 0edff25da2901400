"""A limit on what the model calls for one user may cost in a day or a month."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from pydantic import Field

from everloop.domain.fields import StrictModel

Period = Literal["day", "month"]
BudgetSource = Literal["user", "tenant"]
"""Whether a budget was set for one user, or is the default for the tenant's users."""
Dollars = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False)]

BUDGET_SPENT: Literal["user_budget"] = "user_budget"
"""The code of both the 429 and the failed send."""


class UserBudget(StrictModel):
    """The most that the model calls for one user may cost."""

    max_cost: Dollars | None = Field(description="In US dollars for each period. Null means no limit.")
    period: Period = Field(description="A UTC day or a UTC calendar month.")


@dataclass(frozen=True, slots=True)
class BudgetStatus:
    """A user's budget, and how much of it is spent. With no limit, only `user` and `source` may be set."""

    user: str
    source: BudgetSource | None = None
    max_cost: float | None = None
    period: Period | None = None
    spent: float | None = None
    resets_at: datetime | None = None

    @property
    def remaining(self) -> float | None:
        return None if self.max_cost is None else max(0.0, round(self.max_cost - (self.spent or 0), 10))

    @property
    def is_spent(self) -> bool:
        return self.remaining == 0

    @property
    def refusal(self) -> str:
        """Why no more is done for the user. It has no amounts, since a chat client shows it to them."""
        return f"The user's budget for this {self.period} is spent. It resets at {self.resets_at:%Y-%m-%d %H:%M} UTC."


def days_so_far(period: Period, at: datetime) -> list[date]:
    """Return the UTC days of the period that holds this time, up to and including its own."""
    today = at.astimezone(UTC).date()
    return [today] if period == "day" else [today.replace(day=day) for day in range(1, today.day + 1)]


def end_of(period: Period, at: datetime) -> datetime:
    """Return when the period that holds this time ends."""
    first = days_so_far(period, at)[0]
    following = first + timedelta(days=1) if period == "day" else (first + timedelta(days=31)).replace(day=1)
    return datetime.combine(following, time(), UTC)
