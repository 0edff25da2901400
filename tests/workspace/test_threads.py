"""Work that waits in one workspace, or for one tenant, leaves threads for the others."""

import asyncio
import threading

import pytest

from everloop.domain.party import Party, working_for
from everloop.workspace.threads import THREADS, Threads


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize(("workspaces", "other_tenant"), [(1, "busy"), (THREADS, "other")])
def test_blocked_work_does_not_hold_up_others(workspaces, other_tenant, is_cancelled):
    threads, gate = Threads(), threading.Event()

    async def run(tenant, workspace, work):
        with working_for(Party(tenant)):
            return await threads.run_in(workspace, work)

    async def main():
        blocked = []
        try:
            for n in range(2 * THREADS):
                blocked.append(asyncio.create_task(run("busy", str(n % workspaces), gate.wait)))
                await asyncio.sleep(0)
                assert await run(other_tenant, "free", lambda: "done") == "done"
                if is_cancelled:
                    blocked.pop().cancel()
        finally:
            gate.set()
        assert all(await asyncio.gather(*blocked))
        assert await run("busy", "0", gate.wait)

    asyncio.run(asyncio.wait_for(main(), 60))
