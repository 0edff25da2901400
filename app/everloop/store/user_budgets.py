"""Reads and writes users' budgets. What a user has spent comes from the ledger, which outlives their sessions."""

from sqlalchemy import ARRAY, Date, any_, bindparam, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.clock import now
from everloop.domain.user_budget import BudgetSource, BudgetStatus, UserBudget, days_so_far, end_of
from everloop.store.database import Database, Executor
from everloop.store.ledger import BLANK
from everloop.store.query import Query
from everloop.store.tables import daily_usage, user_budgets
from everloop.store.tenants import TenantStore

_of_user = user_budgets.c.tenant_id == bindparam("tenant"), user_budgets.c.user_id == bindparam("user")
_GET = Query(select(user_budgets).where(*_of_user))
_DELETE = Query(user_budgets.delete().where(*_of_user))
_insert = insert(user_budgets).values({column.name: bindparam(column.name) for column in user_budgets.c})
_PUT = Query(
    _insert.on_conflict_do_update(
        constraint=user_budgets.primary_key, set_={name: _insert.excluded[name] for name in ("max_cost", "period")}
    )
)
# This reads one row for each day, agent, model and source, however many calls there were. The days are listed, because
# with a range the primary key would lead through every other user's rows.
_SPENT = Query(
    select(func.sum(daily_usage.c.cost)).where(
        daily_usage.c.tenant_id == bindparam("tenant"),
        daily_usage.c.level == literal_column("'user'"),
        daily_usage.c.day == any_(bindparam("days", type_=ARRAY(Date))),
        daily_usage.c.user_id == bindparam("user"),
        daily_usage.c.user_id != BLANK,
    )
)


class UserBudgets:
    """Says which budget a user has, and whether it is spent. A tenant with no budgets needs no query.

    Pass `tx` when inside a transaction. Waiting there for a second connection could deadlock the pool.
    """

    def __init__(self, db: Database, tenants: TenantStore) -> None:
        self._db = db
        self._tenants = tenants

    async def status(self, tenant_id: str, user_id: str, tx: Executor | None = None) -> BudgetStatus:
        budget, source = await self._find(tenant_id, user_id, tx)
        if not budget or budget.max_cost is None:
            return BudgetStatus(user_id, source)
        at = now()
        rows = await (tx or self._db).all(_SPENT, tenant=tenant_id, user=user_id, days=days_so_far(budget.period, at))
        spent = float(rows[0][0] or 0)
        return BudgetStatus(user_id, source, budget.max_cost, budget.period, spent, end_of(budget.period, at))

    async def if_spent(self, tenant_id: str, user_id: str | None, tx: Executor | None = None) -> BudgetStatus | None:
        """Return the user's budget if it is spent. Return None if some is left, or if there is no user or no limit."""
        status = await self.status(tenant_id, user_id, tx) if user_id else None
        return status if status and status.is_spent else None

    async def is_limited(self, tenant_id: str, user_id: str | None) -> bool:
        """Return whether there is a user whose spending has a limit."""
        budget = (await self._find(tenant_id, user_id, None))[0] if user_id else None
        return budget is not None and budget.max_cost is not None

    async def put(self, tenant_id: str, user_id: str, budget: UserBudget) -> None:
        """Give a user a budget of their own, in place of the tenant's default."""
        await self._db.all(_PUT, tenant_id=tenant_id, user_id=user_id, **budget.model_dump())
        self._tenants.clear_cache()

    async def delete(self, tenant_id: str, user_id: str) -> None:
        await self._db.all(_DELETE, tenant=tenant_id, user=user_id)

    async def _find(
        self, tenant_id: str, user_id: str, tx: Executor | None
    ) -> tuple[UserBudget | None, BudgetSource | None]:
        has_any = await self._tenants.has_user_budgets(tenant_id, tx)
        if has_any and (row := await (tx or self._db).first(_GET, tenant=tenant_id, user=user_id)):
            return UserBudget(max_cost=row["max_cost"], period=row["period"]), "user"
        default = (await self._tenants.spec(tenant_id, tx)).limits.user_budget
        return default, "tenant" if default else None
