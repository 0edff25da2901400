"""The private service of `everloop chat --dir`, which lives as long as the chat that started it.

It listens on a socket in a folder that only its user can open, and needs a key that only that chat is told.
"""

import json
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import SecretStr

from everloop.config import Config
from everloop.config import load as load_config
from everloop.declared.project import declared_agents
from everloop.domain.agent import AgentSpec
from everloop.domain.caller import DEFAULT_TENANT, Caller
from everloop.domain.errors import Problem, SetupError
from everloop.domain.jsontext import Json
from everloop.main import process
from everloop.providers.models import Models
from everloop.server.http import serve_http
from everloop.server.signals import Interrupted, StopRequest
from everloop.server.startup import load_models_and_plugins, run_with_database
from everloop.settings import DEMO_MODEL, Settings
from everloop.store.database import Database


def serve_chat(settings: Settings, folder: Path, agent: str | None, model: str | None) -> None:
    """Serve one folder until stdin closes. Only one line goes to stdout: a JSON object that says how to connect."""
    key, real_stdout = secrets.token_hex(32), sys.stdout
    settings = settings.model_copy(update={"api_key": SecretStr(key), "model": model or settings.model})
    config = load_config(settings.config)
    _refuse_code_in(folder, settings, config)

    async def main(db: Database, _: str) -> None:
        models, plugins = load_models_and_plugins(settings, config)
        agents = declared_agents(config, plugins)
        spec = _chosen_spec({each.name: each.spec for each in agents}, agent)
        agents_model = spec.model if spec and not model else None
        warning = None if agents_model else await models.check_default_model()
        ready: Json = {"socket": listener.getsockname(), "key": key, "warning": warning}
        ready["agent"] = spec and spec.model_dump(mode="json", exclude_unset=True)
        ready["model"] = _usable_model(models, agents_model or models.default, bool(agents_model or settings.model))
        async with process(settings, config, db, models, plugins, works=True) as running:
            with running.runner.paused():
                await running.agents.store_configured(DEFAULT_TENANT, agents)
                try:
                    ready["project"] = (await running.projects.bind(Caller(DEFAULT_TENANT, "chat"), folder)).name
                except Problem as problem:
                    raise SetupError(problem.detail) from None

            def on_ready(stop: StopRequest) -> None:
                stop.request_when_stdin_closes()
                with suppress(BrokenPipeError):
                    print(json.dumps(ready), file=real_stdout, flush=True)

            await serve_http(running, listener, on_ready)

    with suppress(Interrupted), _private_socket() as listener, redirect_stdout(sys.stderr):
        run_with_database(settings, main)


def _refuse_code_in(folder: Path, settings: Settings, config: Config) -> None:
    """Raise SetupError if a plugin is in the folder, where a model could change what runs outside the sandbox."""
    for plugin in (*settings.plugins, *config.plugins):
        if plugin.endswith(".py") and Path(plugin).expanduser().resolve().is_relative_to(folder):
            raise SetupError(f"The plugin {plugin} is inside {folder}, whose files are not trusted. Keep it elsewhere.")


def _chosen_spec(declared: dict[str, AgentSpec], name: str | None) -> AgentSpec | None:
    if name and name not in declared:
        others = f" They declare {', '.join(declared)}." if declared else ""
        raise SetupError(f"Your own everloop.toml and plugins declare no agent {name}.{others}")
    return declared[name] if name else None


def _usable_model(models: Models, name: str, is_chosen: bool) -> str | None:
    """Return the model to use, or None if the user has set up none. Raise SetupError if it has no provider."""
    if name == DEMO_MODEL and not is_chosen:
        return None
    if problem := models.missing_provider(chosen := models.describe(name)):
        raise SetupError(problem)
    return chosen.name


@contextmanager
def _private_socket() -> Iterator[socket.socket]:
    # A socket's path may be about 100 bytes long, and TMPDIR may be longer, or be inside the user's folder.
    with TemporaryDirectory(prefix="everloop-chat-", dir="/tmp") as private, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{private}/api")
        listener.listen()
        yield listener
