"""The queries that store, list and delete users' credentials."""

from functools import partial

from sqlalchemy import Text, bindparam, func, literal_column, select, true
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.endpoint import origin_of
from everloop.domain.page import Page, Paging
from everloop.domain.secrets import Credential
from everloop.store.credentials import KEY, read_credential
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import Query
from everloop.store.tables import agent_versions, agents, credentials

_this = [credentials.c[name] == bindparam(name) for name in KEY]
_VALUES = ("headers", "origins")
_new = insert(credentials).values(updated_at=func.now(), **{name: bindparam(name) for name in KEY + _VALUES})

_PUT = Query(
    _new.on_conflict_do_update(
        constraint=credentials.primary_key, set_={name: _new.excluded[name] for name in (*_VALUES, "updated_at")}
    ).returning(credentials)
)
_DELETE = Query(credentials.delete().where(*_this).returning(credentials.c.name))
_DELETE_OF_USER = Query(credentials.delete().where(*_this[:2]))

_tools = func.json_array_elements(agent_versions.c.spec.op("->")(literal_column("'tools'")))
_tool = _tools.table_valued("value").lateral("tool")
_url, _credential, _name = (
    _tool.c.value.op("->>", return_type=Text)(literal_column(f"'{field}'")) for field in ("url", "credential", "name")
)
_URLS_OF_TOOLS = Query(
    select(_url)
    .distinct()
    .select_from(agents.join(agent_versions).join(_tool, true()))
    .where(agents.c.tenant_id == bindparam("tenant_id"), ~agents.c.deleted)
    .where(agent_versions.c.version == agents.c.latest_version)
    .where(func.coalesce(_credential, _name) == bindparam("name"))
)


async def put(
    db: Executor, tenant_id: str, user_id: str, name: str, headers: dict[str, str], origins: list[str]
) -> Credential:
    sealed = db.cipher.seal(headers)
    (row,) = await db.all(_PUT, tenant_id=tenant_id, user_id=user_id, name=name, headers=sealed, origins=origins)
    return read_credential(db, row)


async def origins_of_tools(db: Executor, tenant_id: str, name: str) -> list[str]:
    """Return the origins of the tools that use a credential of this name, in the tenant's agents as they are now."""
    return sorted({origin_of(url) for (url,) in await db.all(_URLS_OF_TOOLS, tenant_id=tenant_id, name=name) if url})


async def page(db: Executor, tenant_id: str, user_id: str, paging: Paging) -> Page[Credential]:
    listed = select(credentials).where(credentials.c.tenant_id == tenant_id, credentials.c.user_id == user_id)
    return await fetch_page(db, listed, [credentials.c.name], paging, partial(read_credential, db))


async def delete(db: Executor, tenant_id: str, user_id: str, name: str) -> bool:
    return bool(await db.first(_DELETE, tenant_id=tenant_id, user_id=user_id, name=name))


async def delete_of_user(db: Executor, tenant_id: str, user_id: str) -> None:
    await db.all(_DELETE_OF_USER, tenant_id=tenant_id, user_id=user_id)
