"""Starts sandboxes without a service, as the user who runs the tests or as an ordinary one."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest
import uvloop

from everloop.settings import Settings
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.disk import Size
from everloop.workspace.sandboxes.manager import Sandboxes

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


class Rig:
    """One workspace, and sandboxes for it. Each setting is named without `workspace_`."""

    def __init__(self, folder, backends=None, outbound_allow=(), **settings):
        named = {f"workspace_{name}": value for name, value in settings.items()}
        settings = Settings(workspace=True, data_dir=folder / "data", outbound_allow=list(outbound_allow), **named)
        self.sandboxes = Sandboxes(settings, folder / "data", backends or {})
        cap = Size(settings.workspace_disk_mb * 2**20, settings.workspace_files)
        self.workspace = WorkspaceDirectory(folder / "data/one", self.sandboxes.owner, disk_cap=cap)
        self.workspace.make()
        self.root = self.workspace.folder.root

    @asynccontextmanager
    async def started(self, script, **description):
        spec = self.sandboxes.describe(self.workspace, ["bash", "-c", f"exec 2>&1; {script}"], **description)
        sandbox = await self.sandboxes.start(self.workspace, spec)
        try:
            async with asyncio.timeout(120):
                yield sandbox
        finally:
            await sandbox.stop()

    def run(self, script, **description):
        """Run a script to its end. Return its output, followed by the reason if the sandbox was stopped."""

        async def main():
            async with self.started(script, **description) as sandbox:
                output = (await sandbox.stdout.read()).decode()
                output += "".join(f"{notice}\n" for notice in sandbox.take_notices())
                return f"{output}{await sandbox.check() or ''}".strip() or await sandbox.why_ended()

        return uvloop.run(main())
