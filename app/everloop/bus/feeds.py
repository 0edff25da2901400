"""Wakes the subscribers of users' feeds. They read what is new from the database."""

import asyncio
from weakref import WeakSet

from everloop.domain.user_events import feed_key


class FeedWatch:
    """One subscriber's interest in a feed. It ends when it is closed or garbage collected."""

    def __init__(self, tenant_id: str, user_id: str) -> None:
        self.user = tenant_id, user_id
        self.key = feed_key(tenant_id, user_id)
        self.woken = asyncio.Event()
        """Set when the feed may have grown, or the process stops."""
        self.known_position = 0
        """The highest position that the subscriber has read, or has been woken for."""


class FeedWatches:
    def __init__(self) -> None:
        self._by_key: dict[str, WeakSet[FeedWatch]] = {}

    def open(self, tenant_id: str, user_id: str) -> FeedWatch:
        watch = FeedWatch(tenant_id, user_id)
        self._by_key.setdefault(watch.key, WeakSet()).add(watch)
        return watch

    def close(self, watch: FeedWatch) -> None:
        self._by_key.get(watch.key, WeakSet()).discard(watch)

    def all(self) -> list[FeedWatch]:
        """Return the open watches, and forget the feeds that have none."""
        self._by_key = {key: watches for key, watches in self._by_key.items() if watches}
        return [watch for watches in self._by_key.values() for watch in watches]

    def wake(self, key: str) -> None:
        for watch in self._by_key.get(key, ()):
            watch.woken.set()
