"""Warns of stored secrets that an upgrade could not put right without the operator."""

from sqlalchemy import Text, cast, func, select

from everloop.domain.log import log
from everloop.store.database import Database
from everloop.store.query import Query
from everloop.store.tables import agents, credentials, webhooks

_NAMES_SHOWN = 20
_WITHOUT_ORIGINS = Query(
    select(credentials.c.tenant_id, credentials.c.name, func.count())
    .where(func.cardinality(credentials.c.origins) == 0)
    .group_by(credentials.c.tenant_id, credentials.c.name)
    .order_by(func.count().desc())
    .limit(_NAMES_SHOWN)
)
_ANY_SECRET = [
    Query(select(column).where(cast(column, Text) != "{}").limit(1))
    for column in (webhooks.c.secret, credentials.c.headers, agents.c.secrets)
]


async def log_all(db: Database) -> None:
    """Log the credentials that block their tools' calls, and whether any secret is still in plain text."""
    for tenant, name, users in await db.all(_WITHOUT_ORIGINS):
        message = "a credential has no origins, which blocks its tool; PUT it with `origins` for each user"
        log.warning(message, tenant=tenant, name=name, users=users)
    if not db.cipher.has_key and any([await db.first(query) for query in _ANY_SECRET]):
        log.warning("an earlier release stored secrets in plain text; set EVERLOOP_SECRET_KEY to encrypt them")
