"""Setting and reading one user's budget. `SendService` and `loop/policies/limits.py` enforce it."""

from everloop.domain.caller import Caller
from everloop.features.base import Core, Feature
from everloop.features.budgets import routes
from everloop.features.budgets.service import BudgetService


class BudgetsFeature(Feature):
    router = routes.router

    def __init__(self, core: Core) -> None:
        self._service = BudgetService(core.writer)
        self.services = [self._service]

    async def erase_user(self, caller: Caller, user: str) -> None:
        await self._service.delete(caller, user)
