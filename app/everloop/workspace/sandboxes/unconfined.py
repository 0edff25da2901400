"""The back end `off`, which runs the program as an ordinary child of the service."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from everloop.workspace.sandboxes.backend import Backend, SandboxProcess, SandboxSpec
from everloop.workspace.sandboxes.local import local_process


@asynccontextmanager
async def _start(spec: SandboxSpec) -> AsyncIterator[SandboxProcess]:
    environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(spec.folder), **spec.environment}
    async with local_process(spec.command, spec.folder, environment, spec.limits) as process:
        yield process


UNCONFINED = Backend("off", _start, frozenset({"limits"}))
