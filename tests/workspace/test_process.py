import asyncio
import os
from contextlib import ExitStack, suppress
from pathlib import Path

import uvloop

from everloop.workspace.process import ProcessLimits, run_process


def test_a_command_that_is_cancelled_closes_no_file_that_is_opened_after_it(tmp_path):
    null = Path(os.devnull).stat()

    def run(command):
        return run_process(["sh", "-c", command], tmp_path, {"PATH": os.defpath}, ProcessLimits(60, 512, 1000, 1))

    async def cancelled_then_opening(stack):
        with suppress(asyncio.CancelledError):
            await run("touch begun; sleep 60")
        return [stack.enter_context(Path(os.devnull).open()) for _ in range(8)]  # noqa: ASYNC230

    async def scenario():
        with ExitStack() as stack:
            task = asyncio.create_task(cancelled_then_opening(stack))
            while not (tmp_path / "begun").exists():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            task.cancel()
            files = await task
            assert (await run("echo next")).output == "next\n"
            assert all(os.path.samestat(os.fstat(file.fileno()), null) for file in files)

    uvloop.run(scenario())
