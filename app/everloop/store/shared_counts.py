"""Counts what all processes hold at once, such as open streams, so that a limit on it is the service's.

A subject's row has each process's count. A count is believed only while its process renews its row in `processes`, so
what a dead process held is free again within a lease.
"""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from sqlalchemy import text

from everloop.store.database import Database
from everloop.store.query import Bookkeeping, Query

_LIVE = "jsonb_each(shared.counts) JOIN everloop.processes ON id = key AND expires_at > now()"
_OF_OTHERS = f"FROM {_LIVE} WHERE key <> :process"
# The order keeps two processes from locking the same rows against each other.
_PUBLISH = Bookkeeping(
    text(f"""
        INSERT INTO everloop.shared_counts AS shared
        SELECT subject, jsonb_strip_nulls(jsonb_build_object(CAST(:process AS text), nullif(count, 0)))
        FROM unnest(CAST(:subjects AS text[]), CAST(:counts AS integer[])) AS own (subject, count) ORDER BY subject
        ON CONFLICT (subject) DO UPDATE
        SET counts = (SELECT coalesce(jsonb_object_agg(key, value), '{{}}') {_OF_OTHERS}) || excluded.counts
        RETURNING subject, (SELECT coalesce(sum(CAST(value AS integer)), 0) {_OF_OTHERS})
    """)
)
_RENEW = Query(
    text("""
        INSERT INTO everloop.processes VALUES (:process, now() + make_interval(secs => :seconds))
        ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at
        RETURNING EXISTS (SELECT FROM everloop.processes WHERE id = :process AND expires_at > now()) AS was_alive,
                  EXISTS (SELECT FROM everloop.processes WHERE id <> :process AND expires_at > now()) AS has_peers
    """)
)
_DELETE_UNUSED = Query(
    text(f"""
        WITH dead AS (DELETE FROM everloop.processes WHERE expires_at < now() - interval '1 hour')
        DELETE FROM everloop.shared_counts WHERE subject IN (
            SELECT subject FROM everloop.shared_counts AS shared WHERE NOT EXISTS (SELECT FROM {_LIVE})
            FOR UPDATE SKIP LOCKED
        )
    """)
)


@dataclass(slots=True)
class _Batch:
    """The subjects whose counts are to be published by one statement."""

    subjects: set[str] = field(default_factory=set)
    held_elsewhere: dict[str, int] | None = None


@dataclass(slots=True)
class _Group:
    """Subjects that are published one batch at a time, so that an older count never overwrites a newer one."""

    held: Counter[str] = field(default_factory=Counter)
    next_batch: _Batch = field(default_factory=_Batch)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SharedCounts:
    """This process's side of the counts. `is_alone` says whether the bus has heard of no other process."""

    def __init__(self, db: Database, lease_seconds: float, is_alone: Callable[[], bool]) -> None:
        self.changed = asyncio.Event()
        """Set when other processes should hear of a change soon."""
        self._db = db
        self._lease_seconds = lease_seconds
        self._is_alone = is_alone
        self._has_peers = False
        self._process = secrets.token_hex(8)
        self._groups: dict[str, _Group] = {}

    @property
    def is_shared(self) -> bool:
        """Whether there are other processes. One that is alone counts in memory, and publishes in the background."""
        return self._has_peers or not self._is_alone()

    async def take(self, group_name: str, limits: Mapping[str, int]) -> str | None:
        """Hold one more of each subject. If one is at its limit, hold nothing and return that subject.

        A subject must always be in the same group, such as its tenant. Groups never wait for each other.
        """
        group = self._groups.get(group_name) or self._groups.setdefault(group_name, _Group())
        room = {subject: limit - group.held[subject] for subject, limit in limits.items()}
        if full := next((subject for subject in room if room[subject] <= 0), None):
            return full
        group.held.update(limits.keys())
        group.next_batch.subjects.update(limits)
        if not self.is_shared:
            return None
        try:
            elsewhere = await self._publish(group)
        except BaseException:
            self.release(group_name, limits)
            raise
        if full := next((subject for subject in room if room[subject] <= elsewhere[subject]), None):
            self.release(group_name, limits)
        return full

    def release(self, group_name: str, subjects: Collection[str]) -> None:
        """Give back what `take` held."""
        group = self._groups[group_name]
        for subject in subjects:
            group.held[subject] -= 1
            if not group.held[subject]:
                del group.held[subject]
        group.next_batch.subjects.update(subjects)
        if self.is_shared:
            self.changed.set()

    async def publish_counts(self) -> None:
        """Publish the counts that have changed."""
        for group in list(self._groups.values()):
            if group.next_batch.subjects:
                await self._publish(group)

    async def renew_process(self) -> None:
        """Say that this process is alive. If its counts had lapsed, or a failover lost them, publish them again."""
        (row,) = await self._db.all(_RENEW, process=self._process, seconds=self._lease_seconds)
        self._has_peers = row["has_peers"]
        if not row["was_alive"]:
            for group in self._groups.values():
                group.next_batch.subjects.update(group.held)
            self.changed.set()

    async def delete_unused_counts(self) -> None:
        await self._db.all(_DELETE_UNUSED)

    async def _publish(self, group: _Group) -> dict[str, int]:
        """Wait until the group's next batch is published. Return how much of each subject the others held then."""
        batch = group.next_batch
        async with group.lock:
            if batch.held_elsewhere is None:
                if batch is group.next_batch:
                    group.next_batch = _Batch()
                subjects = list(batch.subjects)
                counts = [group.held[subject] for subject in subjects]
                try:
                    rows = await self._db.all(_PUBLISH, process=self._process, subjects=subjects, counts=counts)
                except BaseException:
                    group.next_batch.subjects.update(subjects)
                    raise
                batch.held_elsewhere = {row[0]: row[1] for row in rows}
        return batch.held_elsewhere
