"""Reads a user's credential for a call."""

from sqlalchemy import bindparam, select

from everloop.domain.secrets import Credential
from everloop.store.database import Executor
from everloop.store.query import Query, Row
from everloop.store.tables import credentials

KEY = ("tenant_id", "user_id", "name")

_GET = Query(select(credentials).where(*(credentials.c[name] == bindparam(name) for name in KEY)))


async def get(db: Executor, tenant_id: str, user_id: str, name: str) -> Credential | None:
    row = await db.first(_GET, tenant_id=tenant_id, user_id=user_id, name=name)
    return read_credential(db, row) if row else None


def read_credential(db: Executor, row: Row) -> Credential:
    return Credential(row["name"], db.cipher.open(row["headers"]), row["origins"], row["updated_at"])
