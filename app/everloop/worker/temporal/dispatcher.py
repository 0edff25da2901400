"""Dispatch by Temporal.

Each wait for a worker is a workflow of one activity, on the task queue of the session's pool. The activity ends once
the session is claimed. After that only the lease says who runs the session, so an outage of Temporal stops no running
send. Temporal holds only a session's internal id, its pool, its lane and a hash of its tenant.
"""

import asyncio
from datetime import timedelta
from functools import partial
from hashlib import sha256

from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import Priority, RetryPolicy, WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import (
    CustomSlotSupplier,
    FixedSizeSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkerTuner,
)

from everloop.bus.local import Bus
from everloop.domain.errors import DatabaseUnavailable, SetupError, describe_error
from everloop.domain.log import log
from everloop.domain.set_aside import Item
from everloop.services.claims import ClaimService
from everloop.services.set_aside import SetAsideService
from everloop.store.dispatch_outbox import JOB, OutboxEntry
from everloop.worker.dispatch import POLL_SECONDS
from everloop.worker.jobs import Job
from everloop.worker.supervisor import Supervisor
from everloop.worker.temporal.claims import DispatchedClaims

_ACTIVITY = "advance_session"
_SESSIONS_PER_BATCH = 100
_TASKS_AT_ONCE = 8
_RECONNECT_SECONDS = 0.2
_CHECK_SECONDS, _CONNECT_SECONDS = 2, 30
_CONNECTION_ERRORS = (RuntimeError, ValueError, OSError)
# Temporal hands out tasks with a lower key first. Its default is 3.
_PRIORITY_KEYS = {"live": 2, "background": 4}
_RETRY_WHEN_FULL_SECONDS = 0.02
# This is also how long a task is held up by a worker that died or froze just as it received the task.
_TIMEOUT = timedelta(seconds=5)
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=2))
# A worker with room for other tenants keeps asking, so it would be handed a full tenant's whole backlog over and over.
_LONGEST_DEFERRAL = timedelta(minutes=1)
# Nobody ends the workflows of a pool that is not served. A session that is still due is offered again.
_WORKFLOW_LIFETIME = timedelta(hours=1)


@workflow.defn(name="AdvanceSession")
class AdvanceSession:
    """The Temporal workflow for one wait of a session for a worker. It retries its activity until one claims it."""

    @workflow.run
    async def run(self, session_id: int, pool: str) -> None:
        await workflow.execute_activity(
            _ACTIVITY, args=[session_id, pool], start_to_close_timeout=_TIMEOUT, retry_policy=_RETRIES
        )


class TemporalDispatcher:
    """Starts a workflow for each due session, and serves the task queues of this process's pools."""

    def __init__(
        self, address: str, wait_seconds: float, claims: ClaimService, bus: Bus, set_aside: SetAsideService
    ) -> None:
        try:
            self._options = ClientConfig.load_client_connect_config(disable_file=True)
        except (RuntimeError, OSError) as error:
            raise SetupError(f"The TEMPORAL_ variables cannot be used: {describe_error(error)}") from None
        self._options["target_host"] = address
        self._wait_seconds = wait_seconds
        self._claims = claims
        self._dispatched = DispatchedClaims(claims, bus.work_available)
        self._client: Client | None = None
        self._is_up = True
        self._lacks_namespace = False
        self._worklist = set_aside.worklist(JOB)
        self._fresh: set[int] = set()
        self._fresh_job = Job(self._dispatch_fresh, POLL_SECONDS)
        self._deferred_job = Job(self._dispatched.claim_deferred, POLL_SECONDS, bus.work_available)
        bus.on_work = self._on_session_due

    def start(self, supervisor: Supervisor) -> None:
        supervisor.repeat(
            Job(self._check_temporal, _CHECK_SECONDS),
            Job(self._take_overdue, POLL_SECONDS),
            Job(self._dispatch_outstanding, POLL_SECONDS),
            self._fresh_job,
            self._deferred_job,
        )
        for pool in self._claims.pools:
            supervisor.keep_running(f"temporal_worker/{pool}", partial(self._serve, pool))
        # An outage passes, and sends are taken from Postgres meanwhile. A missing namespace has to stop a rollout.
        supervisor.health.watch("Temporal", lambda: "its namespace does not exist" if self._lacks_namespace else None)
        supervisor.health.watch("Temporal", lambda: None if self._is_up else "it is not in use", essential=False)

    async def _take_overdue(self) -> bool:
        """Claim from Postgres the sessions that have waited too long, so that no send depends on Temporal."""
        return await self._claims.claim_due(self._wait_seconds)

    async def _check_temporal(self) -> None:
        """Connect if need be, and find out whether Temporal answers and has our namespace."""
        try:
            self._client = client = self._client or await self._connect()
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request, timeout=_TIMEOUT)
        except (RPCError, *_CONNECTION_ERRORS) as error:
            self._lacks_namespace = isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND
            self._note_outage(error)
        else:
            if not self._is_up:
                log.info("Temporal is back")
            self._is_up, self._lacks_namespace = True, False

    async def _connect(self) -> Client:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await Client.connect(**self._options)

    def _note_outage(self, error: BaseException) -> None:
        if self._is_up:
            log.warning("waiting for Temporal", cause=describe_error(error))
        self._is_up = False

    # From the outbox to Temporal

    def _on_session_due(self, session_id: int) -> None:
        if self._client and self._is_up:
            self._fresh.add(session_id)
            self._fresh_job.wake.set()

    async def _dispatch_fresh(self) -> bool:
        """Dispatch the sessions that this process has just made due. They are soon claimed, so they are not marked."""
        if batch := [self._fresh.pop() for _ in range(min(len(self._fresh), _SESSIONS_PER_BATCH))]:
            await self._start_all(await self._dispatched.due_among(batch))
        return bool(self._fresh)

    async def _dispatch_outstanding(self) -> bool:
        """Dispatch sessions with expired leases or approvals, and any that a crash or an outage kept from Temporal."""
        if not (self._client and self._is_up):
            return False
        entries = await self._dispatched.undispatched(_SESSIONS_PER_BATCH)
        if started := await self._start_all(entries):
            await self._dispatched.mark_dispatched(started)
        return len(started) == _SESSIONS_PER_BATCH

    async def _start_all(self, entries: list[OutboxEntry]) -> list[OutboxEntry]:
        """Start a workflow for each entry, and return the entries for which that worked."""
        items = (Item(entry.id, tenant_id=entry.tenant_id) for entry in entries)
        starts = (
            self._worklist.start(item, partial(self._start, each)) for item, each in zip(items, entries, strict=True)
        )
        return [entry for entry in await asyncio.gather(*starts) if entry]

    async def _start(self, entry: OutboxEntry, _: Item) -> OutboxEntry | None:
        assert self._client
        try:
            await self._client.start_workflow(
                AdvanceSession.run,
                args=[entry.id, entry.pool],
                id=f"{entry.pool}/{entry.id}/{entry.due_at:%Y%m%dT%H%M%S.%f}",
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_queue=entry.pool,
                # Temporal allows 64 bytes, and need not learn who the tenants are.
                priority=Priority(_PRIORITY_KEYS[entry.lane], sha256(entry.tenant_id.encode()).hexdigest()[:16]),
                execution_timeout=_WORKFLOW_LIFETIME,
                task_timeout=_TIMEOUT,
                rpc_timeout=_TIMEOUT,
            )
        except RPCError as error:
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                raise
            self._note_outage(error)
            return None
        return entry

    # From Temporal to this process

    async def _serve(self, pool: str) -> None:
        while True:
            if self._client and self._is_up:
                try:
                    # A worker that failed to start keeps its task queue on its client, so each gets a new one.
                    await self._worker(await self._connect(), pool).run()
                except _CONNECTION_ERRORS as error:
                    self._note_outage(error)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _worker(self, client: Client, pool: str) -> Worker:
        slots = FixedSizeSlotSupplier(_TASKS_AT_ONCE)
        tuner = WorkerTuner.create_composite(
            workflow_supplier=slots,
            activity_supplier=_SlotsWhileRoom(self._claims),
            local_activity_supplier=slots,
            nexus_supplier=slots,
        )
        return Worker(
            client,
            task_queue=pool,
            workflows=[AdvanceSession],
            activities=[self._advance],
            tuner=tuner,
            workflow_runner=UnsandboxedWorkflowRunner(),
            # A cached workflow is tied to its worker, and would wait for one that has gone.
            max_cached_workflows=0,
            disable_eager_activity_execution=True,
        )

    @activity.defn(name=_ACTIVITY)
    async def _advance(self, session_id: int, pool: str) -> None:
        """The activity: try to claim a session, and raise so that Temporal retries if it still needs a worker."""
        pause = None
        try:
            if await self._dispatched.defer_if_not_its_turn(session_id, pool):
                pause = min(_RETRIES.initial_interval * 2 ** min(activity.info().attempt, 10), _LONGEST_DEFERRAL)
            elif await self._dispatched.claim(session_id, pool):
                return
        except DatabaseUnavailable:
            pass
        except Exception:
            # Temporal would store the error, whose message may quote a row.
            log.exception("a session could not be claimed", session_key=session_id)
        raise ApplicationError("not claimed yet", next_retry_delay=pause, category=ApplicationErrorCategory.BENIGN)


class _SlotsWhileRoom(CustomSlotSupplier):
    """Asks Temporal for a task only while the process has room. Sends that start in a request use the same room."""

    def __init__(self, claims: ClaimService) -> None:
        self._claims = claims
        # The SDK releases permits from threads of its own, and a set's methods are atomic.
        self._permits: set[SlotPermit] = set()

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while (permit := self.try_reserve_slot(ctx)) is None:  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_WHEN_FULL_SECONDS)
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        if len(self._permits) >= min(self._claims.room, _TASKS_AT_ONCE):
            return None
        self._permits.add(permit := SlotPermit())
        return permit

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._permits.discard(ctx.permit)
