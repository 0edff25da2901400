"""The response of the budget routes."""

from datetime import datetime

from pydantic import Field

from everloop.api.schemas.views import View
from everloop.domain.user_budget import BudgetSource, Period


class BudgetView(View):
    """The budget that a user is held to. If they have no limit, its amounts and times are null."""

    user: str
    source: BudgetSource | None = Field(
        description="`user` if it was set for this user, and `tenant` if it is the tenant's `limits.user_budget`."
    )
    max_cost: float | None = Field(description="In US dollars for each period.")
    period: Period | None
    spent: float | None = Field(description="In this period. Calls that were under way can take it past `max_cost`.")
    remaining: float | None
    resets_at: datetime | None
