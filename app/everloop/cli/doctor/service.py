"""Starts the temporary service that the doctor talks to, as a child process."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile

from everloop.cli import env_file
from everloop.cli.client import connect
from everloop.cli.errors import CommandError
from everloop_client import Everloop

# Only these settings are passed on, so that no other setting can connect the doctor to the user's own systems.
_PASSED_ON = ("EVERLOOP_MODEL", "EVERLOOP_CONFIG", "EVERLOOP_PLUGINS", "EVERLOOP_POSTGRES_BIN")
_WITHHELD = ("EVERLOOP_", "DATABASE_URL", "OTEL_", "PG")


@dataclass(frozen=True, slots=True)
class Target:
    """The model that the service chose."""

    name: str
    provider: str
    id: str
    window: int | None
    warning: str | None
    """The warning about the model that the service gave at start-up, if any."""


@contextmanager
def temporary_service(model: str | None) -> Iterator[tuple[Everloop, Target]]:
    """Start the service, and yield a client for it and the model that it chose.

    The service stops when its stdin closes, so it cleans up even if the doctor is killed.
    """
    key = secrets.token_hex(32)
    command = [sys.executable, "-P", "-c", "from everloop.cli.main import main; main()", "doctor-service"]
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, *([f"--model={model}"] if model else [])],
            env=_environment(key),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Ctrl-C must not reach the service while it is starting its database.
            start_new_session=True,
        ) as child,
    ):
        assert child.stdout
        try:
            if not (line := child.stdout.readline()):
                child.wait()
                log.seek(0)
                raise CommandError(
                    log.read().strip().removeprefix("everloop: ") or "The doctor's service did not start."
                )
            ready = json.loads(line)
            with connect(ready.pop("url"), key) as client:
                yield client, Target(**ready)
        finally:
            child.communicate()


def _environment(key: str) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.upper().startswith(_PASSED_ON) or not name.upper().startswith(_WITHHELD)
    }
    # One retry survives a brief error, and still reports a dead provider promptly.
    return inherited | {env_file.SWITCH_VARIABLE: "off", "EVERLOOP_API_KEY": key, "EVERLOOP_MODEL_RETRIES": "1"}
