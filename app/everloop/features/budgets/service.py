"""Setting, reading and removing the budget of one of a tenant's users."""

from everloop.domain.caller import Caller
from everloop.domain.user_budget import BudgetStatus, UserBudget
from everloop.services.session_writer import SessionWriter


class BudgetService:
    def __init__(self, writer: SessionWriter) -> None:
        self._budgets = writer.budgets

    async def get(self, caller: Caller, user: str) -> BudgetStatus:
        caller.require_self(user)
        return await self._budgets.status(caller.tenant_id, user)

    async def put(self, caller: Caller, user: str, budget: UserBudget) -> BudgetStatus:
        await self._budgets.put(caller.tenant_id, user, budget)
        return await self.get(caller, user)

    async def delete(self, caller: Caller, user: str) -> None:
        await self._budgets.delete(caller.tenant_id, user)
