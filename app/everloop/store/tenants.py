"""Reads and writes tenants' specs."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import JSON, Text, bindparam, exists, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import DEFAULT_TENANT
from everloop.domain.page import Page, Paging
from everloop.domain.tenant import ADMIN_TENANT_SPEC, Tenant, TenantSpec
from everloop.store.database import Database, Executor
from everloop.store.lookup_cache import LookupCache
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.tables import tenants, user_budgets

_read_tenant = RowReader(Tenant)
_insert = insert(tenants).values(id=bindparam("tenant"), spec=bindparam("body"))
_issuer = tenants.c.spec.op("#>>", return_type=Text)(literal_column("'{jwt,issuer}'"))

_has_user_budgets = exists().where(user_budgets.c.tenant_id == tenants.c.id).label("has_user_budgets")
_GET = Query(select(tenants, _has_user_budgets).where(tenants.c.id == bindparam("tenant")))
_OF_ISSUER = Query(select(tenants).where(_issuer == bindparam("issuer")).order_by(tenants.c.id))
_ADD = Query(_insert.on_conflict_do_nothing())
_PUT = Query(_insert.on_conflict_do_update(constraint=tenants.primary_key, set_={"spec": _insert.excluded.spec}))
_days = tenants.c.spec.op("->", return_type=JSON)(literal_column("'retention_days'"))
_RETENTION = Query(select(tenants.c.id, _days))
_COUNT_UP_TO_TWO = Query(select(func.count()).select_from(select(tenants.c.id).limit(2).subquery()))


@dataclass(frozen=True, slots=True)
class _Found:
    spec: TenantSpec
    has_user_budgets: bool


class TenantStore:
    """The stored tenants. Lookups are cached briefly, since nearly every request needs one."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._found = LookupCache[_Found | None]()
        self._issuers = LookupCache[list[Tenant]]()

    async def find(self, tenant_id: str, tx: Executor | None = None) -> TenantSpec | None:
        """Return a tenant's spec, or None if there is no such tenant.

        Pass `tx` when inside a transaction. Waiting there for a second connection could deadlock the pool.
        """
        return found.spec if (found := await self._look_up(tenant_id, tx)) else None

    async def has_user_budgets(self, tenant_id: str, tx: Executor | None = None) -> bool:
        """Return whether any of a tenant's users has a budget of their own. This is read along with the spec."""
        return bool((found := await self._look_up(tenant_id, tx)) and found.has_user_budgets)

    async def _look_up(self, tenant_id: str, tx: Executor | None) -> _Found | None:
        return await self._found.get(tenant_id, partial(_load, tx or self._db, tenant_id))

    async def spec(self, tenant_id: str, tx: Executor | None = None) -> TenantSpec:
        """Return a tenant's spec, or the default spec if the tenant is not stored."""
        return await self.find(tenant_id, tx) or _default_spec(tenant_id)

    async def of_issuer(self, issuer: str) -> list[Tenant]:
        """Return the tenants that accept JWTs from this issuer."""

        async def read() -> list[Tenant]:
            return [_read_tenant(row) for row in await self._db.all(_OF_ISSUER, issuer=issuer)]

        return await self._issuers.get(issuer, read)

    async def add(self, tenant_id: str) -> None:
        """Create a tenant with the default spec, unless it exists."""
        await self._db.all(_ADD, tenant=tenant_id, body=_default_spec(tenant_id))

    async def put(self, tenant_id: str, spec: TenantSpec) -> None:
        """Create a tenant or replace its spec."""
        await self._db.all(_PUT, tenant=tenant_id, body=spec)
        self.clear_cache()

    def clear_cache(self) -> None:
        """Let this process see a change at once. Others see it when their caches expire."""
        self._found.clear()
        self._issuers.clear()

    async def page(self, paging: Paging) -> Page[Tenant]:
        return await fetch_page(self._db, select(tenants), [tenants.c.id], paging, _read_tenant)

    async def has_multiple(self) -> bool:
        """Return whether there is more than one tenant."""
        return bool((await self._db.all(_COUNT_UP_TO_TWO))[0][0] > 1)


async def retention_days(db: Executor) -> list[tuple[str, float | None]]:
    """Return each tenant with its own retention, if it has one. The rest of a spec need not be readable."""
    return [(tenant_id, days) for tenant_id, days in await db.all(_RETENTION)]


async def _load(db: Executor, tenant_id: str) -> _Found | None:
    row = await db.first(_GET, tenant=tenant_id)
    return _Found(_read_tenant(row).spec, row["has_user_budgets"]) if row else None


def _default_spec(tenant_id: str) -> TenantSpec:
    return ADMIN_TENANT_SPEC if tenant_id == DEFAULT_TENANT else TenantSpec()
