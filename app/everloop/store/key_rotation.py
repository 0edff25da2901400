"""Re-encrypts the stored secrets with the newest key when the service starts, or drops those whose key is lost."""

from typing import Any

from sqlalchemy import Column, ColumnElement, Text, bindparam, cast, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.errors import SetupError
from everloop.store.database import Database, Transaction
from everloop.store.embedded.key_file import KEY_FILE
from everloop.store.encryption import SEALED
from everloop.store.query import Query
from everloop.store.tables import facts, metadata

SEALED_COLUMNS: list[Column[Any]] = [
    column for table in metadata.tables.values() for column in table.c if column.info.get("sealed")
]
"""Every column that holds encrypted values."""

_FINGERPRINT_NAME = "secret_key"
_GENERATED = "generated:"
"""The prefix of the stored fingerprint of a key that the service made itself."""
_IF_LOST = "If the key is lost, `everloop migrate --forget-secrets` deletes the secrets and keeps all else."
_insert = insert(facts).values(name=_FINGERPRINT_NAME, value=bindparam("fingerprint"))

_GET_FINGERPRINT = Query(select(facts.c.value).where(facts.c.name == _FINGERPRINT_NAME))
_DELETE_FINGERPRINT = Query(facts.delete().where(facts.c.name == _FINGERPRINT_NAME))
_SET_FINGERPRINT = Query(
    _insert.on_conflict_do_update(constraint=facts.primary_key, set_={"value": _insert.excluded.value})
)


async def reseal(db: Database, even_if_current: bool) -> None:
    """Encrypt all secrets with the newest key, if that key has changed or `even_if_current` is set.

    Raise `SetupError` if the key in use is not configured.
    """
    fingerprints = db.cipher.fingerprints
    stored = row["value"] if (row := await db.first(_GET_FINGERPRINT)) else None
    if stored and stored.removeprefix(_GENERATED) not in fingerprints:
        await _refuse_unless_unused(db, stored)
    newest = _GENERATED * db.cipher.is_generated + fingerprints[0] if fingerprints else None
    if newest and (stored != newest or even_if_current):
        async with db.transaction() as tx:
            # Writing this row first locks it, so only one process re-encrypts at a time.
            await tx.all(_SET_FINGERPRINT, fingerprint=newest)
            for column in SEALED_COLUMNS:
                await _reseal_column(tx, column)


async def forget_lost_secrets(db: Database) -> None:
    """If the key in use is not configured, delete what it encrypted, so that the rest of the database can be used."""
    async with db.transaction() as tx:
        row = await tx.first(_GET_FINGERPRINT)
        if row and row["value"].removeprefix(_GENERATED) not in db.cipher.fingerprints:
            await tx.all(_DELETE_FINGERPRINT)
            for column in SEALED_COLUMNS:
                # A row that cannot be without its secret, such as a webhook, goes with it.
                table = column.table
                drop = update(table).values({column.name: {}}) if column.server_default is not None else table.delete()
                await tx.all(Query(drop.where(_is_sealed(column))))


async def _refuse_unless_unused(db: Database, fingerprint: str) -> None:
    """Raise `SetupError` for a key that is missing, unless it is a key file's and has encrypted nothing.

    A key that an operator gave is always needed, since another replica may be about to use it.
    """
    if not fingerprint.startswith(_GENERATED):
        raise SetupError(
            "EVERLOOP_SECRET_KEY: this database's secrets are encrypted with a key that is not given. "
            f"To change keys, give the new one, a comma, and the old one. {_IF_LOST}"
        )
    for column in SEALED_COLUMNS:
        if await db.first(Query(select(column).where(_is_sealed(column)).limit(1))):
            raise SetupError(
                f"EVERLOOP_SECRET_KEY: this database's secrets are encrypted with the key in the file {KEY_FILE} "
                "of the data folder that it came from. Set this variable to that file's text, or, for the embedded "
                f"database, copy the file into EVERLOOP_DATA_DIR. {_IF_LOST}"
            )


def _is_sealed(column: Column[Any]) -> ColumnElement[bool]:
    return cast(column, Text).startswith(f'{{"{SEALED}"')


async def _reseal_column(tx: Transaction, column: Column[Any]) -> None:
    keys = list(column.table.primary_key)
    write = Query(
        update(column.table)
        .where(*(key == bindparam(f"key_{n}") for n, key in enumerate(keys)))
        .values({column.name: bindparam("sealed")})
    )
    for *key, value in await tx.all(Query(select(*keys, column).where(cast(column, Text) != "{}").with_for_update())):
        await tx.all(write, sealed=tx.cipher.seal(tx.cipher.open(value)), **{f"key_{n}": k for n, k in enumerate(key)})
