"""The routes for one user's budget."""

from typing import Annotated

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import CallerDep, service
from everloop.api.examples import example_body
from everloop.api.routing import UserId, v1_router
from everloop.domain.user_budget import BudgetStatus, UserBudget
from everloop.features.budgets.schemas import BudgetView
from everloop.features.budgets.service import BudgetService

router = v1_router("budgets")

BudgetServiceDep = Annotated[BudgetService, service(BudgetService)]

_BUDGET = "/users/{user:path}/budget"


@router.get(_BUDGET, response_model=BudgetView)
@allow(Audience.READERS)
async def get_budget(caller: CallerDep, budgets: BudgetServiceDep, user: UserId) -> BudgetStatus:
    """Get a user's budget, what is spent of it and when it resets. An end user may get only their own."""
    return await budgets.get(caller, user)


@router.put(_BUDGET, response_model=BudgetView, openapi_extra=example_body({"max_cost": 5, "period": "month"}))
async def put_budget(caller: CallerDep, budgets: BudgetServiceDep, user: UserId, budget: UserBudget) -> BudgetStatus:
    """Give a user a budget in place of the tenant's default. What they have spent in this period counts."""
    return await budgets.put(caller, user, budget)


@router.delete(_BUDGET, status_code=204)
async def delete_budget(caller: CallerDep, budgets: BudgetServiceDep, user: UserId) -> None:
    """Remove a user's own budget, so that the tenant's default holds for them."""
    await budgets.delete(caller, user)
