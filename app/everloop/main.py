"""The wiring of a process: its services, features and jobs. `runtime.py` wires the loop that they use."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp

from everloop import engines
from everloop.api.application import CORE_ROUTERS, PROBE_ROUTERS, create_api, with_services
from everloop.api.auth import Authenticate, authenticate_bearer
from everloop.api.cutoff import Cutoff
from everloop.api.schemas.events import event_payload
from everloop.bus.relay import RelayedBus
from everloop.config import Config
from everloop.domain.addresses import AddressPolicy
from everloop.features.access import AccessFeature
from everloop.features.access.service import AccessService
from everloop.features.agent_deletion import AgentDeletionFeature
from everloop.features.base import Core, Feature
from everloop.features.budgets import BudgetsFeature
from everloop.features.bulk import BulkFeature
from everloop.features.calls import CallsFeature
from everloop.features.catalog import CatalogFeature
from everloop.features.chats import ChatsFeature
from everloop.features.children import ChildrenFeature
from everloop.features.context import ContextFeature
from everloop.features.conversations import ConversationsFeature
from everloop.features.credentials import CredentialsFeature
from everloop.features.entries import EntriesFeature
from everloop.features.erasure import ErasureFeature
from everloop.features.files import FilesFeature
from everloop.features.histories import HistoriesFeature
from everloop.features.hook_events import HookEventsFeature
from everloop.features.projects import ProjectsFeature
from everloop.features.projects.service import ProjectService
from everloop.features.prompt_sizes import PromptSizesFeature
from everloop.features.restores import RestoresFeature
from everloop.features.restores.service import RestoreService
from everloop.features.shells import ShellsFeature
from everloop.features.timers import TimersFeature
from everloop.features.titles import TitlesFeature
from everloop.features.triggers import TriggersFeature
from everloop.features.undo import UndoFeature
from everloop.features.usage import UsageFeature
from everloop.features.webhooks import WebhooksFeature
from everloop.features.workflows import WorkflowsFeature
from everloop.features.workspace import WorkspaceFeature
from everloop.loop.committer import Committer
from everloop.loop.runner import Runner
from everloop.observe.health import Health
from everloop.observe.masking import Masker
from everloop.observe.metrics import Metrics
from everloop.observe.scrape import Scraper
from everloop.observe.setup import observing
from everloop.protocols.routers import PROTOCOL_ROUTERS
from everloop.providers.models import Models
from everloop.runtime import build_runtime
from everloop.services.aborts import AbortService
from everloop.services.agents import AgentService
from everloop.services.approvals import ApprovalService
from everloop.services.claims import ClaimService
from everloop.services.disks import DiskWatch
from everloop.services.idempotency import IdempotencyService
from everloop.services.maintenance import Maintenance
from everloop.services.open_streams import OpenStreams
from everloop.services.quotas import Quotas
from everloop.services.resumes import ResumeService
from everloop.services.sends import SendService
from everloop.services.session_writer import SessionWriter
from everloop.services.sessions import SessionService
from everloop.services.set_aside import SetAsideService
from everloop.services.signals import SignalService
from everloop.services.streams import StreamService
from everloop.services.unparking import UnparkService
from everloop.services.user_streams import UserStreamService
from everloop.settings import Settings
from everloop.store import erasure, projects
from everloop.store.database import Database
from everloop.store.shared_counts import SharedCounts
from everloop.tools.openapi.resolver import OpenApiResolver
from everloop.tools.outbound import OutboundClient
from everloop.tools.plugins import Plugins
from everloop.worker.jobs import Job
from everloop.worker.supervisor import Supervisor
from everloop.workspace.workspaces import Workspaces

FEATURES: list[type[Feature]] = [
    AccessFeature,
    AgentDeletionFeature,
    BulkFeature,
    CallsFeature,
    ChatsFeature,
    ChildrenFeature,
    ContextFeature,
    ConversationsFeature,
    CredentialsFeature,
    EntriesFeature,
    FilesFeature,
    HistoriesFeature,
    HookEventsFeature,
    ProjectsFeature,
    PromptSizesFeature,
    CatalogFeature,
    RestoresFeature,
    ShellsFeature,
    TimersFeature,
    TriggersFeature,
    TitlesFeature,
    UndoFeature,
    UsageFeature,
    WebhooksFeature,
    WorkflowsFeature,
    WorkspaceFeature,
    # A credential or a timer may be named "budget", and its route must come first.
    BudgetsFeature,
    # A user's id may hold slashes, so `DELETE /users/{user}` must come after every other route under /users.
    ErasureFeature,
]


def full_api() -> FastAPI:
    """Make the application with every route. Until it is given services, it can only describe itself."""
    routers = [*CORE_ROUTERS, *PROTOCOL_ROUTERS, *(feature.router for feature in FEATURES if feature.router)]
    return create_api(routers, [feature.error_codes for feature in FEATURES])


def probe_api() -> FastAPI:
    """Make the application of a worker, which has only the health and metrics routes."""
    return create_api(PROBE_ROUTERS)


def with_routes_built(api: FastAPI) -> FastAPI:
    """Build every route now. FastAPI would build each at its first use, which stalls other requests."""
    list(iter_route_contexts(api.routes))
    return api


@dataclass(frozen=True, slots=True)
class Process:
    """A running process, with the parts that the server needs to serve its routes and to stop it."""

    settings: Settings
    agents: AgentService
    runner: Runner
    bus: RelayedBus
    services: dict[type, object]
    """What routes can depend on, by class."""
    cutoff: Cutoff = field(default_factory=Cutoff)

    @property
    def restores(self) -> RestoreService:
        return cast(RestoreService, self.services[RestoreService])

    @property
    def projects(self) -> ProjectService:
        return cast(ProjectService, self.services[ProjectService])

    @property
    def access(self) -> AccessService:
        return cast(AccessService, self.services[AccessService])

    def app(self, api: FastAPI, authenticate: Authenticate | None = None) -> ASGIApp:
        """Make the ASGI application from `full_api` or `probe_api`. `authenticate` replaces keys, tokens and JWTs."""
        authenticate = authenticate or partial(authenticate_bearer, self.access.authenticate)
        return self.cutoff.around(with_services(api, self.services, authenticate, self.access.is_open, self.settings))

    async def wind_down(self) -> None:
        """Finish or hand over the running sends. Then end the streams, and soon after them the other requests."""
        await self.runner.drain(self.settings.drain_seconds)
        await self.bus.flush()
        self.bus.close()
        self.cutoff.start()


@asynccontextmanager
async def process(
    settings: Settings, config: Config, db: Database, models: Models, plugins: Plugins, works: bool
) -> AsyncIterator[Process]:
    """Build a process, and run its background jobs until the block ends. It runs sends only if `works` is set."""
    async with AsyncExitStack() as stack:
        # These are opened first and closed last, so that no tool or hook runs without them.
        await stack.enter_async_context(plugins.shared.opened())
        bus = RelayedBus(await engines.create_channel(settings, db, stack))
        health = Health()
        counts = SharedCounts(db, settings.lease_seconds, lambda: bus.is_alone)
        core = await _build_core(settings, config, db, bus, counts, health, models, plugins, works, stack)
        for kind in FEATURES:
            _add_feature(core, kind(core), stack)
        for feature in core.features:
            await feature.start()

        streams, claims, maintenance = (
            StreamService(core.writer),
            ClaimService(core.writer, core.set_aside),
            Maintenance(db),
        )
        user_streams = UserStreamService(db, bus)
        models.share_limits(counts)
        scraper = Scraper(db, core.metrics.registry, lambda: core.writer.runner.run_count)
        services = [
            *(core.agents, core.sessions, core.sends, core.resumes, core.aborts, streams, maintenance),
            *(core.set_aside, health, user_streams),
            ApprovalService(core.writer),
            IdempotencyService(core.writer, settings.lease_seconds),
            OpenStreams(core.writer.tenants.spec, counts),
            scraper,
            *(service for feature in core.features for service in feature.services),
        ]
        dispatcher = engines.create_dispatcher(settings, claims, bus, core.set_aside)
        health.watch("the process", lambda: "it is shutting down" if core.writer.runner.is_draining else None)
        stack.callback(core.set_aside.close)
        supervisor = Supervisor(health, core.metrics.task_failures)
        stack.push_async_callback(supervisor.close)
        supervisor.keep_running("bus", bus.run)
        supervisor.repeat(
            Job(streams.look_for_missed_events, every_seconds=1),
            Job(user_streams.look_for_missed_entries, every_seconds=1),
            Job(DiskWatch(settings, health).check_disks, every_seconds=1, is_chore=True),
            Job(scraper.share_gauges, every_seconds=1, is_chore=True),
            *_counting_jobs(counts, settings.lease_seconds),
            *(_worker_jobs(core, claims, maintenance) if works else ()),
        )
        dispatcher.start(supervisor)
        yield Process(settings, core.agents, core.writer.runner, bus, {type(each): each for each in services})


async def _build_core(
    settings: Settings,
    config: Config,
    db: Database,
    bus: RelayedBus,
    counts: SharedCounts,
    health: Health,
    models: Models,
    plugins: Plugins,
    works: bool,
    stack: AsyncExitStack,
) -> Core:
    outbound = OutboundClient(AddressPolicy(settings.outbound_allow, loopback=settings.api_key is None))
    stack.push_async_callback(outbound.close)
    stack.push_async_callback(models.close)
    workspaces = Workspaces(settings, partial(erasure.is_deleted, db), plugins.sandboxes, partial(projects.get, db))
    metrics = Metrics()
    sinks = {name: sink.function for name, sink in plugins.sinks.items()}
    observer = await stack.enter_async_context(observing(settings, metrics, health, sinks, event_payload))
    committer = Committer(db, bus, settings.lease_seconds, observer)
    runtime, engine = build_runtime(settings, config, committer, models, plugins, outbound, workspaces, works, stack)
    runner = Runner(runtime, capacity=settings.max_running_sends if works else 0)
    writer = SessionWriter(runtime, runner, Quotas(lambda: counts.is_shared))
    set_aside = SetAsideService(db, metrics.item_failures, Masker(settings.mask_keys))
    agents, signals = AgentService(runtime, OpenApiResolver(db, outbound)), SignalService(writer, engine, set_aside)
    aborts = AbortService(writer, signals)
    return Core(
        settings=settings,
        db=db,
        outbound=outbound,
        metrics=metrics,
        workspaces=workspaces,
        runtime=runtime,
        workflow_engine=engine,
        writer=writer,
        agents=agents,
        sessions=SessionService(writer, agents, workspaces),
        sends=SendService(writer, aborts, settings.max_queued_sends),
        resumes=ResumeService(writer, signals),
        aborts=aborts,
        signals=signals,
        set_aside=set_aside,
    )


def _add_feature(core: Core, feature: Feature, stack: AsyncExitStack) -> None:
    core.features.append(feature)
    for tool_set in feature.tool_sets:
        core.runtime.toolbox.add(tool_set)
    core.runtime.policies.add(feature.hooks)
    stack.push_async_callback(feature.close)


def _counting_jobs(counts: SharedCounts, lease_seconds: float) -> list[Job]:
    return [
        Job(counts.renew_process, every_seconds=lease_seconds / 5, is_chore=True),
        Job(counts.publish_counts, every_seconds=1, wake=counts.changed, is_chore=True),
        Job(counts.delete_unused_counts, every_seconds=600, is_chore=True),
    ]


def _worker_jobs(core: Core, claims: ClaimService, maintenance: Maintenance) -> list[Job]:
    lease_seconds = core.settings.lease_seconds
    unparking = UnparkService(core.writer, core.settings.outage_retry_seconds, core.set_aside)
    return [
        Job(core.signals.deliver_signals, every_seconds=1, wake=core.writer.bus.signals_available),
        Job(claims.renew_leases, every_seconds=min(1, lease_seconds / 5)),
        Job(unparking.unpark_due, every_seconds=unparking.poll_seconds),
        Job(claims.reroute_queued_sends, every_seconds=5, is_chore=True),
        Job(claims.close_stuck_connections, every_seconds=lease_seconds / 5, is_chore=True),
        Job(maintenance.expire_keys, every_seconds=600, is_chore=True),
        Job(maintenance.expire_feeds, every_seconds=600, is_chore=True),
        Job(maintenance.expire_rates, every_seconds=600, is_chore=True),
        Job(core.set_aside.watch_set_aside_items, every_seconds=1, is_chore=True),
        *(job for feature in core.features for job in feature.jobs),
    ]
