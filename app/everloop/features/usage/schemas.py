"""The requests and responses of the usage routes."""

from datetime import datetime

from pydantic import Field

from everloop.api.schemas.views import UsageView, View, at
from everloop.domain.charge import ChargeFilter
from everloop.domain.page import Paging
from everloop.domain.usage import Grouping


class ChargeQuery(Paging, ChargeFilter):
    pass


class UsageQuery(Paging, ChargeFilter):
    group_by: Grouping | None = Field(None, description="Only the admin may group by `tenant`, which covers them all.")


class RoundQuery(Paging):
    include_unanswered: bool = Field(False, description="Also list a last round that failed or was stopped.")


class ChargeView(UsageView):
    """One row of the ledger: a model call that a provider bills, whether or not its reply was kept."""

    id: str
    created_at: datetime
    user: str | None = at("user_id", description="Null if the session had no user, or the user was erased.")
    session_id: str | None = at("public_session_id", description="Null if the session's user was erased.")
    root_session_id: str | None = Field(description="The topmost ancestor of a child session, or else `session_id`.")
    send_index: int | None = Field(description="Null for a summary that no send waited for.")
    agent: str | None = Field(description="Null for an inline agent.")
    agent_version: int | None
    source: str = Field(
        description="The send's source, `fold` for a summary, `title`, `judge`, or `unknown` from before the ledger."
    )
    model: str | None
    error: str | None = Field(description="An error code or `interrupted`, if the call broke off.")


class UsageGroupView(UsageView):
    key: str | None = Field(description="The group's value for `group_by`, such as a model's name or a day.")
    calls: int
    unpriced_calls: int = Field(description="How many of the calls have no price, and so are missing from `cost`.")


class RoundView(View):
    round: int
    model: str
    provider: str
    usage: UsageView
    error: str | None = Field(
        description="An error code or `interrupted`, if no whole reply came. `usage` then estimates the prompt."
    )
    latency_ms: int
    context_fill: float | None = Field(description="Input tokens as a share of the window, where that is known.")
    created_at: datetime
