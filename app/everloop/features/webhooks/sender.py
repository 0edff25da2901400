"""Sending webhook deliveries. Each request is a task of its own, and holds no database connection while it waits."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import Counter
from yarl import URL

from everloop.api.schemas.events import event_payload
from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.jsontext import dump, parse
from everloop.domain.log import log
from everloop.domain.queueing import in_queue
from everloop.domain.retry_after import parse_retry_after
from everloop.domain.set_aside import Item
from everloop.domain.text import clean
from everloop.features.webhooks import queries
from everloop.features.webhooks.queries import ClaimedDelivery
from everloop.services.set_aside import SetAsideService
from everloop.settings import Settings
from everloop.store import events, sessions
from everloop.store.database import Database
from everloop.tools.http import signature_headers
from everloop.tools.outbound import OutboundClient, OutboundError

AT_ONCE, AT_ONCE_FOR_EACH = 512, 16
"""How many requests one process may have open: in all, and to any one webhook."""

_CLOSE_SECONDS, _RELEASE_SECONDS = 1, 2
_ERROR_CHARS = 300
_THROTTLE_SECONDS, _MAX_RETRY_AFTER_SECONDS = 5, 86400
# Standard Webhooks reads these as signs of load. A 503 counts too if it says when to come back.
_OVERLOADED = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


class _Outcome(NamedTuple):
    status: int | None
    error: str | None
    retry_after: float = 0


class WebhookSender:
    """The background job that posts due deliveries to their webhooks, and schedules retries."""

    def __init__(
        self, db: Database, outbound: OutboundClient, settings: Settings, counts: Counter, set_aside: SetAsideService
    ) -> None:
        self.has_room = asyncio.Event()
        """Set whenever a request ends, so that the next due delivery is claimed at once."""
        self._db = db
        self._outbound = outbound
        self._settings = settings
        self._counts = counts
        self._in_flight: dict[asyncio.Task[None], ClaimedDelivery] = {}
        self._cancelled: list[ClaimedDelivery] = []
        """The deliveries that a stop has cancelled with all other items of work, before `close`."""
        self._claiming: asyncio.Task[bool] | None = None
        self._worklist = set_aside.worklist(queries.JOB, wake=self.has_room)
        # A burst of deliveries must not queue for the pool ahead of sends.
        self._connections = asyncio.Semaphore(max(1, settings.database_pool_size // 5))

    async def deliver_due(self) -> bool:
        """Claim a batch of the due deliveries that there is room for, and start them. Return True if it found any."""
        # A stop cancels the job. A claim that Postgres stores all the same must be known to `close`.
        self._claiming = asyncio.create_task(self._claim_and_start())
        return await asyncio.shield(self._claiming)

    async def _claim_and_start(self) -> bool:
        busy = list(self._in_flight.values())
        lease = self._settings.webhook_timeout_seconds + self._settings.lease_seconds
        batch = await queries.claim(self._db, AT_ONCE - len(busy), AT_ONCE_FOR_EACH, busy, lease)
        for claimed in batch:
            self._in_flight[task := asyncio.create_task(self._deliver(claimed))] = claimed
            task.add_done_callback(self._on_request_done)
        return bool(batch)

    async def prune_deliveries(self) -> bool:
        """Delete a batch of old deliveries. Return True if more may be left."""
        return await queries.prune(self._db, timedelta(days=self._settings.webhook_log_days))

    async def close(self) -> None:
        """Give requests a moment to finish, and make the others due again. If that fails, their claims expire."""
        if self._claiming:
            await asyncio.wait([self._claiming], timeout=_CLOSE_SECONDS)
            self._claiming.cancel()
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=_CLOSE_SECONDS)
        cut_short = [*self._cancelled, *self._in_flight.values()]
        for task in self._in_flight:
            task.cancel()
        with suppress(DatabaseUnavailable, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                for claimed in cut_short:
                    await queries.release(self._db, claimed, "The process stopped before an answer came.")

    @asynccontextmanager
    async def _database_turn(self) -> AsyncIterator[None]:
        with in_queue():
            await self._connections.acquire()
        try:
            yield
        finally:
            self._connections.release()

    def _on_request_done(self, task: asyncio.Task[None]) -> None:
        claimed = self._in_flight.pop(task)
        if task.cancelled():
            self._cancelled.append(claimed)
        self.has_room.set()

    async def _deliver(self, claimed: ClaimedDelivery) -> None:
        """Send one delivery and record the outcome. If the database is down, it is due again when its claim expires."""
        item, seconds = Item(claimed.session_id, claimed.id, claimed.tenant_id), self._settings.webhook_timeout_seconds
        if not await self._worklist.start(item, lambda _: self._send(claimed), seconds):
            with suppress(DatabaseUnavailable):
                async with self._database_turn():
                    await queries.release(self._db, claimed, "The service failed. GET /v1/set-aside has the cause.")

    async def _send(self, claimed: ClaimedDelivery) -> bool:
        """Return True unless the delivery itself is at fault, in which case this raises."""
        with suppress(DatabaseUnavailable):
            if claimed.is_disabled:
                async with self._database_turn():
                    await queries.record(self._db, claimed, None, "The webhook is disabled.", None)
            elif body := await self._body(claimed):
                await self._record(claimed, await self._post(claimed, body))
        return True

    async def _body(self, claimed: ClaimedDelivery) -> str | None:
        """Build a delivery's JSON body from its stored event. Return None if the session has just been deleted."""
        async with self._database_turn():
            session = await sessions.get(self._db, claimed.session_id)
            number = claimed.event_number
            found, _ = await events.page(self._db, claimed.session_id, number - 1, number, None)
        if not (session and found):
            return None
        return dump({"id": claimed.id} | event_payload(session, found[0], claimed.created_at))

    async def _post(self, claimed: ClaimedDelivery, body: str) -> _Outcome:
        """Post a signed body. Redirects are not followed."""
        target = self._db.cipher.open(parse(claimed.secret))
        headers = {"Content-Type": "application/json"} | signature_headers(target["secret"], claimed.id, body)
        try:
            async with asyncio.timeout(seconds := self._settings.webhook_timeout_seconds):
                async with await self._outbound.open("POST", URL(target["url"]), headers, body.encode()) as response:
                    status, retry_after = response.status, parse_retry_after(response.headers.get("Retry-After", ""))
        except TimeoutError:
            return _Outcome(None, f"No answer came within {seconds:g} seconds.")
        except OutboundError as error:
            return _Outcome(None, clean(str(error))[:_ERROR_CHARS])
        if 200 <= status < 300:
            return _Outcome(status, None)
        return _Outcome(status, f"The URL answered {status}.", min(retry_after or 0, _MAX_RETRY_AFTER_SECONDS))

    async def _record(self, claimed: ClaimedDelivery, outcome: _Outcome) -> None:
        """Store an attempt's outcome. A failure is retried, unless the URL answered 410 or no retries are left."""
        status, error, retry_after = outcome
        waits, wait = self._settings.webhook_retry_seconds, None
        if error and status != HTTPStatus.GONE and claimed.failures < len(waits):
            wait = max(waits[claimed.failures] * random.uniform(0.8, 1.2), retry_after)
        elif error:
            log.warning("gave up a delivery", webhook=claimed.webhook_id, delivery=claimed.id, cause=error)
        self._counts.labels("delivered" if not error else "failed" if wait is None else "retrying").inc()
        webhook = claimed.tenant_id, claimed.webhook_id
        async with self._database_turn():
            if status == HTTPStatus.GONE:
                log.warning("disabled a webhook whose URL answered 410", webhook=claimed.webhook_id)
                await queries.disable(self._db, *webhook)
            elif status in _OVERLOADED or (status == HTTPStatus.SERVICE_UNAVAILABLE and retry_after):
                await queries.throttle(self._db, *webhook, retry_after or _THROTTLE_SECONDS)
            await queries.record(self._db, claimed, status, error, wait)
