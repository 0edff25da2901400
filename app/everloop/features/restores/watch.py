"""Checks for a restore when a process starts, and again whenever the database may have changed under it."""

from dataclasses import asdict
from pathlib import Path

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.features.restores import queries
from everloop.features.restores.evidence import find_evidence
from everloop.store.database import Database, retry_on_outage


class RestoreWatch:
    """Compares the database with its marker, and holds its unfinished work if it was restored."""

    def __init__(self, db: Database, data_dir: Path | None) -> None:
        """Give `data_dir` only for the embedded database."""
        self._db = db
        self._data_dir = data_dir

    async def check_at_start(self) -> None:
        """Check for a restore, and tell the operator of any work that is held, also from an earlier start."""
        await retry_on_outage(self._check)
        await retry_on_outage(self._warn_if_held)

    async def check_if_due(self) -> None:
        """Check for a restore if the database was loaded, or its server was started, since the last check."""
        if not await queries.is_checked(self._db) and await self._check():
            await self._warn_if_held()

    async def _check(self) -> bool:
        """Write the marker anew. If the old one shows a restore, hold the work too, and return True."""
        if not await queries.is_loaded(self._db):
            raise DatabaseUnavailable("a backup is still being loaded into it")
        async with self._db.transaction() as tx:
            # The lock makes processes that start together hold the work once, before any of them adds new work.
            marker = await queries.get_marker(tx, lock=True)
            place, history = await queries.read_place(tx, self._data_dir)
            await queries.write_marker(tx, place)
            if evidence := find_evidence(marker.is_intact, marker.place, place, history):
                await queries.hold_all(tx, evidence)
        return bool(evidence)

    async def _warn_if_held(self) -> None:
        marker = await queries.get_marker(self._db)
        if marker.restored_at and (held := await queries.count_held(self._db, queries.Selection())):
            log.warning(
                "the database was restored from a backup, so its unfinished work is held; see it with "
                "`everloop restore status`, then run `everloop restore release` or `everloop restore drop`",
                evidence=marker.evidence,
                **asdict(held),
            )
