"""Remembers what `everloop.toml` last said about each of its agents, so that only a change in the file is applied."""

import json
from hashlib import sha256

from sqlalchemy import bindparam, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.agent import AgentSpec
from everloop.domain.secrets import split
from everloop.store.database import Transaction
from everloop.store.query import Query
from everloop.store.tables import configured_agents as configured

_insert = insert(configured).values(tenant_id=bindparam("tenant"), name=bindparam("agent"))
_LOCK = Query(
    _insert.on_conflict_do_update(constraint=configured.primary_key, set_={"name": _insert.excluded.name}).returning(
        configured.c.digest
    )
)
_SAVE = Query(
    update(configured)
    .where(configured.c.tenant_id == bindparam("tenant"), configured.c.name == bindparam("agent"))
    .values(digest=bindparam("value"))
)


async def record(tx: Transaction, tenant_id: str, name: str, spec: AgentSpec) -> bool | None:
    """Record the file's spec for an agent. Return whether it has changed, or None if none was recorded before.

    The record stays locked, so only one of the replicas that start together sees a change.
    """
    # Defaults are left out, so that a release with other defaults does not look like a change in the file.
    written = json.dumps(spec.model_dump(mode="json", exclude_unset=True), sort_keys=True)
    digest = {"sha256": sha256(written.encode()).hexdigest()}
    (row,) = await tx.all(_LOCK, tenant=tenant_id, agent=name)
    if (old := tx.cipher.open(row["digest"])) != digest:
        # The digest of a secret would let a backup's reader test guesses. With no key, the secret is not encrypted.
        is_secret = split(spec, {})[1] and tx.cipher.has_key
        await tx.all(_SAVE, tenant=tenant_id, agent=name, value=tx.cipher.seal(digest) if is_secret else digest)
    return old != digest if old else None
