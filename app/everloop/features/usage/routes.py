"""The routes that report tokens and cost."""

from typing import Annotated

from fastapi import Query

from everloop.api.dependencies import (
    CallerDep,
    service,
)
from everloop.api.problems import documented
from everloop.api.routing import Index, v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.charge import Charge
from everloop.domain.errors import NotFound
from everloop.domain.page import Page
from everloop.domain.send import Round
from everloop.domain.usage import UsageGroup
from everloop.features.usage.schemas import ChargeQuery, ChargeView, RoundQuery, RoundView, UsageGroupView, UsageQuery
from everloop.features.usage.service import UsageService

router = v1_router("usage")

UsageServiceDep = Annotated[UsageService, service(UsageService)]


@router.get(
    "/sessions/{session_id}/sends/{index}/rounds", response_model=PageView[RoundView], responses=documented(NotFound)
)
async def list_rounds(
    caller: CallerDep, usage: UsageServiceDep, session_id: str, index: Index, query: Annotated[RoundQuery, Query()]
) -> Page[Round]:
    """List a send's model calls, with the usage of each."""
    return await usage.rounds(caller, session_id, index, query.include_unanswered, query)


@router.get("/usage", response_model=PageView[UsageGroupView])
async def list_usage(
    caller: CallerDep, usage: UsageServiceDep, query: Annotated[UsageQuery, Query()]
) -> Page[UsageGroup]:
    """List usage by group, sorted by cost, highest first. With no `group_by` there is one total."""
    return await usage.grouped(caller, query.group_by, query, query)


@router.get("/usage/charges", response_model=PageView[ChargeView])
async def list_charges(
    caller: CallerDep, usage: UsageServiceDep, query: Annotated[ChargeQuery, Query()]
) -> Page[Charge]:
    """List the ledger's rows, one for each model call, oldest first. A new row always comes after those listed."""
    return await usage.charges(caller, query, query)
