"""The steps that start a process, in the order in which every command takes them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import uvloop

from everloop.config import Config
from everloop.declared.project import declared_agents, import_plugins
from everloop.domain.caller import DEFAULT_TENANT
from everloop.domain.errors import SetupError
from everloop.domain.log import log
from everloop.main import Process, process
from everloop.observe.logs import set_up_logs
from everloop.providers.models import Models
from everloop.server.banner import Banner
from everloop.server.database import DatabaseAddress, database_address, open_database
from everloop.server.http import reachable_host
from everloop.server.open_files import make_room_for_sends
from everloop.server.signals import Interrupted, cancel_on_stop_signal, interrupt_on_stop_signal
from everloop.settings import Settings, unknown_variables
from everloop.store.database import Database, retry_on_outage
from everloop.tools.plugins import Plugins


@dataclass(frozen=True, slots=True)
class ServeOptions:
    """What a process of `everloop serve` needs in order to start. It is pickled for each worker process."""

    settings: Settings
    config: Config
    host: str
    port: int
    """The port that was asked for, which may be 0."""
    works: bool
    """Whether the process also runs sends and timers, besides serving the API."""
    banner: Banner


def start_logging(settings: Settings) -> None:
    """Set up the log, and warn of `EVERLOOP_` variables that are not settings."""
    set_up_logs(settings)
    for variable in unknown_variables():
        log.warning("not a setting; `everloop config` lists them", variable=variable)


def run_with_database(
    settings: Settings, main: Callable[[Database, str], Awaitable[None]], forget_secrets: bool = False
) -> None:
    """Run `main` on a new event loop. It is given the open database and a description of where that is.

    A stop signal cancels it and raises `Interrupted`, unless `main` has called `finish_startup`.
    """
    start_logging(settings)
    # Until the loop's handlers take over, a signal still has to stop the embedded database.
    interrupt_on_stop_signal()

    async def run(address: DatabaseAddress) -> None:
        received = cancel_on_stop_signal()
        try:
            async with open_database(settings, address, forget_secrets) as db:
                await main(db, address.description)
        except asyncio.CancelledError:
            if received:
                raise Interrupted(received[0]) from None
            raise

    with database_address(settings) as address:
        uvloop.run(run(address))


def load_models_and_plugins(settings: Settings, config: Config) -> tuple[Models, Plugins]:
    """Import the plugins, and set up the models, whose providers may come from those plugins.

    Each process does this itself, so that no two processes share a connection or file that a plugin opens.
    """
    plugins = import_plugins(config, settings.plugins)
    return Models(settings, config, plugins.providers), plugins


@asynccontextmanager
async def start_service(options: ServeOptions, db: Database, database: str) -> AsyncIterator[tuple[Process, str]]:
    """Start a process of `everloop serve`, and yield it with the text of its banner. `database` describes `db`."""
    settings, config = make_room_for_sends(options.settings, options.works), options.config
    models, plugins = load_models_and_plugins(settings, config)
    agents = declared_agents(config, plugins)
    if reachable_host(options.host) in ("127.0.0.1", "localhost"):
        models.exclude_port(options.port)
    if options.works and (problem := models.missing_provider(models.describe(models.default))):
        raise SetupError(f"EVERLOOP_MODEL or --model: {problem}")
    warning = await models.check_default_model()
    async with process(settings, config, db, models, plugins, options.works) as running:
        # A send that began now would run the new code with the last start's version of its agent.
        with running.runner.paused():
            # On a busy machine this transaction may stall for so long that Postgres ends it.
            agent = await retry_on_outage(lambda: running.agents.store_configured(DEFAULT_TENANT, agents))
        yield running, options.banner.text(database, models.describe(agent.spec.model or models.default), warning)
