"""Makes the service of a test, which shares no database, queue, folder or key with the developer's own."""

import os
import secrets
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from fastapi import FastAPI

from everloop import Agent
from everloop.cli import env_file
from everloop.config import DEFAULT_PATH, Config
from everloop.config import load as load_config
from everloop.declared.project import declared_agents, import_plugins
from everloop.embedding.service import Setup
from everloop.settings import load as load_settings
from everloop.testing.model import ScriptedModel
from everloop.testing.providers import DEFAULT_MODEL, RecordedModels, ScriptedModels, placeholder_keys

_TEST_DEFAULTS = {
    "drain_seconds": 0,
    # Each connection takes time to open, and prepares its own statements.
    "database_pool_size": 3,
    # An error must end in a retry or a failure at once, and never in a wait.
    "model_retry_seconds": 0,
    "tool_retry_seconds": 0,
    "outage_wait_seconds": 0,
    # A tool may call a mock server, as it may in a service that has no admin key.
    "outbound_allow": ["127.0.0.0/8", "::1"],
    # A breakpoint in a tool stops the loop that renews the leases.
    "lease_seconds": 3600,
}
_OUTSIDE_SETTINGS = (
    *("database_listen_url", "database_pooled", "valkey_url", "temporal_address"),
    *("workspace_dir", "events_file", "pools"),
)


@dataclass(slots=True)
class Choices:
    """What a test has asked for."""

    config: Path | None
    plugins: list[str | ModuleType | Agent] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    real_model: bool = False


def find_config(folder: Path, root: Path) -> Path | None:
    """Return the nearest `everloop.toml` in or above a folder, going no higher than pytest's root."""
    folders = [each for each in (folder, *folder.parents) if each == folder or each.is_relative_to(root)]
    return next((path for each in folders if (path := each / DEFAULT_PATH).is_file()), None)


def create_setup(
    choices: Choices, host_settings: dict[str, Any], own: dict[str, Any], model: ScriptedModel, api: FastAPI
) -> Setup:
    """Load the project. `own` holds the test's database, folder and key, which replace those of a host's settings."""
    harmless = {name: value for name, value in host_settings.items() if name not in _OUTSIDE_SETTINGS}
    environment = _developers_environment(choices.config) if choices.real_model else {}
    default_model = environment.get("EVERLOOP_MODEL") if choices.real_model else DEFAULT_MODEL
    values = {"model": default_model, "config": choices.config, "secret_key": secrets.token_hex(16)}
    settings = load_settings(values | harmless | _TEST_DEFAULTS | own | choices.settings, reads_environment=False)
    config = load_config(settings.config, environment or os.environ, allow_unset=True) if settings.config else Config()
    plugins = import_plugins(config, [*settings.plugins, *choices.plugins])
    if choices.real_model:
        models = RecordedModels(settings, config, plugins.providers, environment, model)
    else:
        models = ScriptedModels(settings, config, plugins.providers, placeholder_keys(config), model)
    return Setup(settings, config, plugins, declared_agents(config, plugins), models, api)


def _developers_environment(config: Path | None) -> dict[str, str]:
    """Return the environment with the project's `.env` added, and leave the process's own as it was."""
    with mock.patch.dict(os.environ), chdir(config.parent if config else Path.cwd()):
        env_file.load()
        return dict(os.environ)
