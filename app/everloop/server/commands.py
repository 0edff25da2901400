"""What `everloop serve`, `worker`, `migrate` and `doctor-service` do once their arguments are parsed."""

import json
import os
import sys
from contextlib import ExitStack, nullcontext, redirect_stdout, suppress

from everloop.config import Config
from everloop.config import load as load_config
from everloop.declared.project import import_plugins
from everloop.domain.agent import DEFAULT_AGENT
from everloop.domain.errors import SetupError
from everloop.domain.log import log
from everloop.main import process
from everloop.providers.models import Models
from everloop.server.banner import Banner
from everloop.server.database import with_temporary_database
from everloop.server.http import check_host, listen, serve_http, url_of
from everloop.server.open_files import make_room_for_sends
from everloop.server.signals import Interrupted, StopRequest, failing_if_interrupted, finish_startup
from everloop.server.startup import ServeOptions, load_models_and_plugins, run_with_database, start_service
from everloop.server.workers import run_workers
from everloop.settings import Settings
from everloop.store import migrate as migrations
from everloop.store.database import Database
from everloop.store.key_rotation import reseal
from everloop.tools.plugins import Plugins


def serve(
    settings: Settings, host: str, port: int, works: bool, ephemeral: bool, workers: int, env_file: str | None
) -> None:
    """Serve the API until a stop signal arrives. If `works` is set, also run sends and timers.

    `env_file` is a summary of what was read from `.env`, for the banner.
    """
    check_host(settings, host)
    config = load_config(settings.config)

    async def main(db: Database, database: str) -> None:
        async with start_service(options, db, database) as (running, banner_text):
            await serve_http(running, listener, on_ready=lambda _: print(banner_text, flush=True))

    with suppress(Interrupted), listen(host, port) as listener, ExitStack() as stack:
        if ephemeral:
            settings = stack.enter_context(with_temporary_database(settings))
        banner = Banner(url_of(listener, host), os.getpid(), workers, bool(settings.api_key), ephemeral, env_file)
        options = ServeOptions(settings, config, host, port, works, banner)
        if workers > 1:
            run_workers(options, listener, workers)
        else:
            run_with_database(settings, main)


def work(settings: Settings, host: str, port: int | None, env_file: str | None) -> None:
    """Run sends and timers until a stop signal arrives. If a port is given, serve health probes and metrics on it."""
    check_host(settings, host)
    config = load_config(settings.config)

    async def main(db: Database, database: str) -> None:
        models, plugins = load_models_and_plugins(settings, config)
        if warning := await models.check_default_model():
            log.warning(warning)
        fitted = make_room_for_sends(settings, works=True)
        async with process(fitted, config, db, models, plugins, works=True) as running:
            probes = f" at {url_of(listener, host)} for probes" if listener else ""
            banner = f"Worker {running.runner.name} is ready{probes}. Database: {database}"
            banner += f"\n  Settings: {env_file}" if env_file else ""
            if listener:
                await serve_http(running, listener, on_ready=lambda _: print(banner, flush=True), probes_only=True)
            else:
                stop = finish_startup(running)
                print(banner, flush=True)
                await stop.wait()
                await running.wind_down()

    with suppress(Interrupted), nullcontext() if port is None else listen(host, port) as listener:
        run_with_database(settings, main)


def migrate(settings: Settings, forget_secrets: bool) -> None:
    """Migrate the schema, encrypt every stored secret with the current key, and print the schema's revision."""

    async def main(db: Database, database: str) -> None:
        await reseal(db, even_if_current=True)
        print(f"The database is at revision {await migrations.revision(db)}: {database}")

    with failing_if_interrupted("Each step is one transaction, so nothing is half done. Run it again."):
        run_with_database(settings, main, forget_secrets)


def serve_doctor(settings: Settings, model: str | None) -> None:
    """Serve the API for `everloop doctor`, on a temporary database, until stdin closes.

    Only one line goes to stdout: a JSON object with the service's URL and the model that it chose.
    """
    # The doctor must not touch the user's MCP servers, and is not given the variables that they may need.
    config = load_config(settings.config, only=Config.model_fields.keys() - {"mcp_servers"})
    real_stdout = sys.stdout

    async def main(db: Database, _: str) -> None:
        plugins = import_plugins(config, settings.plugins)
        agent = config.agents.get(DEFAULT_AGENT) or plugins.agents.get(DEFAULT_AGENT)
        chosen_model = model or (agent and agent.model) or settings.model
        models = Models(settings.model_copy(update={"model": chosen_model}), config, plugins.providers)
        if problem := models.missing_provider(models.describe(models.default)):
            raise SetupError(problem)
        warning = await models.check_default_model()
        chosen = models.describe(models.default)
        ready = {name: getattr(chosen, name) for name in ("name", "provider", "id", "window")}
        ready |= {"warning": warning, "url": url_of(listener, "127.0.0.1")}
        # Only the providers and sandboxes of the user's plugins are used, so that no sink receives the doctor's events.
        async with process(settings, config, db, models, Plugins(sandboxes=plugins.sandboxes), works=True) as running:

            def on_ready(stop: StopRequest) -> None:
                print(json.dumps(ready), file=real_stdout, flush=True)
                stop.request_when_stdin_closes()

            await serve_http(running, listener, on_ready)

    with (
        suppress(Interrupted),
        listen("127.0.0.1", 0) as listener,
        with_temporary_database(settings) as settings,
        redirect_stdout(sys.stderr),
    ):
        run_with_database(settings, main)
