"""Brings the database schema up to date. Any number of processes may do this at once."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import asyncpg
from sqlalchemy import Connection, Row, column, func, select, table, text
from sqlalchemy.exc import DBAPIError

from everloop.domain.errors import SetupError
from everloop.domain.log import log
from everloop.store.connection import APPLICATION_NAME
from everloop.store.database import Database
from everloop.store.errors import translate_outages
from everloop.store.query import Query
from everloop.store.tables import SCHEMA

if TYPE_CHECKING:
    from alembic.config import Config


_ADVISORY_LOCK_ID = 0x65766572_6C6F6F70
_REVISION = Query(select(table("alembic_version", column("version_num"), schema=SCHEMA)))
# A migration takes as long as it takes, whatever the role's timeouts are. If its process dies, the server should notice
# and release its locks, which a server on Windows cannot do. The name keeps waiting processes out of `_IN_USE`.
_PREPARE = f"""
    DO $$ BEGIN
        PERFORM set_config('application_name', '{APPLICATION_NAME} migration', true);
        PERFORM set_config(name, '0', true) FROM pg_settings
        WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout');
        BEGIN
            PERFORM set_config('client_connection_check_interval', '1s', true);
        EXCEPTION WHEN invalid_parameter_value THEN NULL;
        END;
    END $$
"""
# A process of any release runs a statement at least every 15 seconds. A connection that is quiet for longer was left by
# a dead machine or is kept by a pooler. The times of another role's connections are hidden.
_IN_USE = text(f"""
    SELECT pid, host(client_addr) AS address FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = '{APPLICATION_NAME}'
      AND (state = 'active' OR state_change > clock_timestamp() - interval '20 seconds') IS NOT FALSE
""")


def scripts() -> Path:
    """Return the folder of migrations, which is inside the package in a wheel and at the top of a checkout."""
    package = Path(__file__).parents[1]
    return package / "migrations" if (package / "migrations").is_dir() else package.parents[1] / "alembic"


def head() -> str:
    """Return the newest revision. It is read from the file names, so a start with nothing to do needs no Alembic."""
    return max(_known_revisions())


def _known_revisions() -> set[str]:
    return {path.name.partition("_")[0] for path in (scripts() / "versions").glob("[0-9]*.py")}


def config(connection: Connection | None = None) -> "Config":
    """Return an Alembic configuration that runs on this connection."""
    from alembic.config import Config

    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(scripts()).replace("%", "%%"))
    return settings


async def revision(db: Database) -> str | None:
    """Return the database's current revision, or None if it has none that we can read."""
    try:
        row = await db.first(_REVISION)
    except (asyncpg.UndefinedTableError, asyncpg.InsufficientPrivilegeError):
        return None
    return row["version_num"] if row else None


async def migrate(db: Database, stop_seconds: float = 5) -> None:
    """Apply the missing migrations. Raise `SetupError` if the database cannot be used.

    Processes of an earlier release must not run on the new schema, so they get `stop_seconds` to stop first.
    """
    if await _settled_revision(db) == head():
        return
    from sqlalchemy.ext.asyncio import create_async_engine

    watching = ExitStack()

    async def connect() -> asyncpg.Connection:
        # SQLAlchemy runs its statements in a way that the monitor does not see by itself.
        watching.enter_context((connection := await db.connect(statement_seconds=None)).kept_busy())
        return connection

    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect, isolation_level="READ COMMITTED")
    try:
        async with engine.begin() as connection:
            await connection.run_sync(_upgrade, stop_seconds)
    except DBAPIError as error:
        raise SetupError(f"The database could not be migrated: {error.orig}") from None
    finally:
        await engine.dispose()
        watching.close()


async def _settled_revision(db: Database) -> str | None:
    """Return the revision once no migration is running. It leaves no connection in the pool for `_IN_USE` to find."""
    connection = await db.connect(statement_seconds=None)
    try:
        with translate_outages():
            await connection.execute(f"{_PREPARE}; SELECT pg_advisory_xact_lock_shared({_ADVISORY_LOCK_ID})")
            rows = await connection.fetch(_REVISION.sql)
    except (asyncpg.UndefinedTableError, asyncpg.InsufficientPrivilegeError, asyncpg.UndefinedObjectError):
        return None
    finally:
        connection.terminate()
    return rows[0]["version_num"] if rows else None


def _upgrade(connection: Connection, stop_seconds: float) -> None:
    from alembic import command
    from alembic.runtime.migration import MigrationContext

    if (connection.dialect.server_version_info or ()) < (15,):
        raise SetupError("The database server is too old: Everloop needs Postgres 15 or later.")
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        raise SetupError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
    connection.execute(text(_PREPARE))
    connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK_ID)))
    # IF NOT EXISTS would need the privilege to create schemas, even when an admin has already created this one.
    if connection.scalar(select(func.to_regnamespace(SCHEMA).is_(None))):
        connection.execute(text(f"CREATE SCHEMA {SCHEMA}"))
    current = MigrationContext.configure(connection, opts={"version_table_schema": SCHEMA}).get_current_revision()
    if current and current != head():
        if current not in _known_revisions():
            raise SetupError(f"A newer Everloop has migrated this database, to revision {current}. Upgrade this one.")
        _wait_until_unused(connection, stop_seconds)
        log.info("migrating the database", revision=current, to=head())
    command.upgrade(config(connection), "head")


def _wait_until_unused(connection: Connection, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    if _users(connection):
        log.info("waiting for the earlier release's processes to stop before migrating", seconds=seconds)
    while users := _users(connection):
        if time.monotonic() > deadline:
            addresses = ", ".join(sorted({user.address or "this machine or another role" for user in users}))
            raise SetupError(
                f"The database needs a migration, but an earlier Everloop is still using it, from {addresses} "
                f"(Postgres pid {users[0].pid}). Nothing was changed. Stop those processes, and try again."
            )
        connection.execute(select(func.pg_sleep(0.25)))


def _users(connection: Connection) -> list[Row[Any]]:
    # A transaction would otherwise keep seeing the activity that it saw first.
    connection.execute(select(func.pg_stat_clear_snapshot()))
    return list(connection.execute(_IN_USE))
