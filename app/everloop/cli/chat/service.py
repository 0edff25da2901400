"""Starts the private service of a local chat, as a child process that stops when the chat ends in any way."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from everloop.cli import env_file
from everloop.cli.chat import git, trust
from everloop.cli.client import connect
from everloop.cli.errors import CommandError
from everloop.domain.jsontext import Json
from everloop_client import Everloop, EverloopError

# Only these settings are passed on. The others are for `everloop serve`, and would connect the chat to its systems.
_PASSED_ON = tuple(
    f"EVERLOOP_{name}"
    for name in ("MODEL", "WORKSPACE_", "OUTAGE_", "OUTBOUND_ALLOW", "LEASE_SECONDS", "LOG_LEVEL", "MASK_KEYS")
)
_WITHHELD = ("EVERLOOP_", "DATABASE_URL", "OTEL_")
_MAX_LOG_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class PrivateService:
    client: Everloop
    project: str
    model: str
    agent: Json | None
    """The spec of the user's own agent, if one was asked for."""
    warning: str | None
    process: "subprocess.Popen[str]"

    def check_is_running(self) -> None:
        """Raise an error if the service has died, since nothing would start it again."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
            raise EverloopError(f"The chat's service has stopped. See {_log_path()}, and come back with --continue.")


@contextmanager
def private_service(folder: Path, pool: str, agent: str | None, model: str | None) -> Iterator[PrivateService]:
    """Start a service for the folder. It runs only the sends of `pool`, because all chats share one database."""
    options = [f"--{name}={value}" for name, value in (("agent", agent), ("model", model)) if value]
    command = [sys.executable, "-P", "-c", "from everloop.cli.main import main; main()", "chat-service", str(folder)]
    environment = _environment(folder, pool)
    with _log_path().open("a") as log:
        if log.tell() > _MAX_LOG_BYTES:
            log.truncate(0)
        child = subprocess.Popen(
            [*command, *options],
            # A plugin's imports are also looked for in the working folder.
            cwd=trust.data_folder(),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Ctrl-C is for the chat, which then stops the reply.
            start_new_session=True,
        )
    ready: Json = {}
    try:
        ready = _read_ready(child)
        # It is never closed, because the thread that follows the events uses it until the process exits.
        http = httpx2.Client(transport=httpx2.HTTPTransport(uds=ready["socket"]))
        with connect("http://localhost", ready["key"], http) as client:
            yield PrivateService(client, ready["project"], ready["model"], ready["agent"], ready["warning"], child)
    finally:
        child.communicate()
        if ready and child.returncode:
            _clean_up_after_crash(Path(ready["socket"]), environment.get("EVERLOOP_POSTGRES_BIN"))


def _clean_up_after_crash(socket: Path, programs: str | None) -> None:
    from everloop.store.embedded import embedded_postgres

    shutil.rmtree(socket.parent, ignore_errors=True)
    # The last process to leave the database stops it, which the service did not live to do.
    with embedded_postgres(trust.data_folder(), Path(programs) if programs else None):
        pass


def _read_ready(child: "subprocess.Popen[str]") -> Json:
    assert child.stdout
    if not (line := child.stdout.readline()):
        raise CommandError(f"The chat's service did not start. See {_log_path()}.")
    ready: Json = json.loads(line)
    where = (
        f"With --dir, settings come from the environment, and from .env and everloop.toml in {trust.config_folder()}. "
        "The folder's own are never read."
    )
    if "error" in ready:
        raise CommandError(f"{ready['error']}\n{where}")
    if not ready["model"]:
        advice = "Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or give a local model: --model ollama/qwen3."
        raise CommandError(f"No model is configured. {advice}\n{where}")
    return ready


def _log_path() -> Path:
    return trust.data_folder() / "service.log"


def _environment(folder: Path, pool: str) -> dict[str, str]:
    given = {name.upper(): value.strip() for name, value in os.environ.items() if value.strip()}
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.upper() != "EVERLOOP_WORKSPACE_DIR"
        and (name.upper().startswith(_PASSED_ON) or not name.upper().startswith(_WITHHELD))
    }
    own = {"DATA_DIR": str(trust.data_folder()), "WORKSPACE": "true", "POOLS": pool}
    usual_config = trust.config_folder() / "everloop.toml"
    for name, usual in (("CONFIG", usual_config if usual_config.exists() else None), ("POSTGRES_BIN", None)):
        if path := given.get(f"EVERLOOP_{name}") or usual:
            trust.refuse_inside(folder, Path(path), f"EVERLOOP_{name}")
            own[name] = _absolute(str(path))
    plugins = [entry.strip() for entry in given.get("EVERLOOP_PLUGINS", "").split(",")]
    own["PLUGINS"] = ",".join(_absolute(entry) if entry.endswith(".py") else entry for entry in plugins)
    settings = {f"EVERLOOP_{name}": value for name, value in own.items()}
    return _git_identity(folder) | inherited | settings | {env_file.SWITCH_VARIABLE: "off"}


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _git_identity(folder: Path) -> dict[str, str]:
    """Return the settings that give commits in the sandbox the name and email of the user's own commits."""
    identity = {}
    for field in ("name", "email"):
        if value := os.environ.get(f"GIT_AUTHOR_{field.upper()}") or git.setting(folder, f"user.{field}"):
            identity[f"EVERLOOP_WORKSPACE_GIT_{field.upper()}"] = value
    return identity
