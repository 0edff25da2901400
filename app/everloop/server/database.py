"""Opens the database for a process: starts the embedded Postgres if needed, connects, and migrates."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from everloop.domain.errors import DatabaseUnavailable, SetupError
from everloop.server.schema_watch import exit_at_once, watching_schema
from everloop.settings import Settings, without_password
from everloop.store import migrate as migrations
from everloop.store import secret_masks, upgrade_warnings
from everloop.store.database import Database, retry_on_outage
from everloop.store.embedded import embedded_postgres
from everloop.store.embedded.key_file import read_key
from everloop.store.encryption import SecretCipher
from everloop.store.key_rotation import forget_lost_secrets, reseal


@dataclass(frozen=True, slots=True)
class DatabaseAddress:
    url: str = field(repr=False)
    description: str
    """Where the database is, without its password, for messages to people."""


@contextmanager
def database_address(settings: Settings) -> Iterator[DatabaseAddress]:
    """Yield the address of the configured database. With no URL set, run the embedded Postgres until the block ends."""
    if settings.database_url:
        url = settings.database_url.get_secret_value()
        yield DatabaseAddress(url, without_password(url))
        return
    with embedded_postgres(settings.data_dir, settings.postgres_bin) as url:
        yield DatabaseAddress(url, f"embedded Postgres in {settings.data_dir}")


@asynccontextmanager
async def open_database(
    settings: Settings,
    address: DatabaseAddress,
    forget_secrets: bool = False,
    on_outdated: Callable[[], None] = exit_at_once,
) -> AsyncIterator[Database]:
    """Connect, migrate the schema, and encrypt stored secrets again if the key has changed.

    `forget_secrets` first deletes the secrets whose key is lost. Raises SetupError if the database cannot be reached.
    """
    cipher = _cipher(settings)
    # The embedded database has no pooler, so these two settings apply only with a database URL.
    pooled = bool(settings.database_url) and settings.database_pooled
    listen_setting = settings.database_url and settings.database_listen_url
    listen_url = listen_setting.get_secret_value() if listen_setting else None
    async with Database(
        address.url, settings.database_pool_size, settings.lease_seconds, cipher, pooled, listen_url
    ) as db:
        try:
            await migrations.migrate(db, stop_seconds=settings.drain_seconds + 2 * settings.lease_seconds)
            if forget_secrets:
                await forget_lost_secrets(db)
            await retry_on_outage(partial(reseal, db, even_if_current=False))
            await retry_on_outage(partial(secret_masks.add_once, db))
            await retry_on_outage(partial(upgrade_warnings.log_all, db))
        except DatabaseUnavailable as outage:
            variable = "EVERLOOP_DATABASE_URL (or DATABASE_URL)" if settings.database_url else "EVERLOOP_DATA_DIR"
            raise SetupError(
                f"{variable}: cannot connect to the database, {address.description}: {outage.cause}"
            ) from None
        if listen_url:
            try:
                (await db.connect(url=listen_url)).terminate()
            except DatabaseUnavailable as outage:
                where = without_password(listen_url)
                raise SetupError(f"EVERLOOP_DATABASE_LISTEN_URL: cannot connect to {where}: {outage.cause}") from None
        async with watching_schema(db, on_outdated):
            yield db


def _cipher(settings: Settings) -> SecretCipher:
    """Return a cipher with the configured keys. With none, the embedded database gets a key file.

    That file's key still decrypts once a key is configured, so the secrets move to the new key by themselves.
    """
    keys = [key.get_secret_value() for key in settings.secret_key]
    from_file = None if settings.database_url else read_key(settings.data_dir, create=not keys)
    return SecretCipher([*keys, from_file], is_generated=not keys) if from_file else SecretCipher(keys)


@contextmanager
def with_temporary_database(settings: Settings) -> Iterator[Settings]:
    """Yield a copy of the settings that uses a new embedded database, which is deleted when the block ends."""
    with TemporaryDirectory(prefix="everloop-") as folder:
        yield settings.model_copy(update={"database_url": None, "data_dir": Path(folder), "workspace_dir": None})
