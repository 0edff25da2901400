"""Housekeeping of the database: the readiness check, and deleting old idempotency keys, rates and feeds."""

from everloop.domain.clock import now
from everloop.domain.user_events import ENTRY_LIFETIME
from everloop.store import idempotency, rates, user_events
from everloop.store.database import Database
from everloop.store.write_check import WriteCheck


class Maintenance:
    """The database chores that belong to no session."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._write_check = WriteCheck(db)

    async def check_ready(self) -> None:
        """Raise `DatabaseUnavailable` if this process cannot write to the database."""
        await self._write_check.run()

    async def expire_rates(self) -> None:
        """Delete the rates of the users and tenants that have been idle for a minute."""
        await rates.delete_idle(self._db)

    async def expire_keys(self) -> None:
        """Delete the idempotency keys that have expired."""
        await idempotency.delete_expired(self._db)

    async def expire_feeds(self) -> bool:
        """Delete a batch of the entries of users' feeds that no cursor can reach. Return True if more may be due."""
        return await user_events.delete_older(self._db, now() - ENTRY_LIFETIME)
