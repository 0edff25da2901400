"""Reads scripts in a separate process, which limits the time and memory that one can take.

The parser is written in C, and cannot be interrupted. A few kilobytes of broken text can make it use gigabytes, so the
service's own process never calls it.
"""

import asyncio
import os
import pickle
import resource
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress

from everloop.domain import offload
from everloop.domain.log import log
from everloop.domain.party import current_party
from everloop.workspace.commands.script import Script, read_script  # noqa: TID251

_CPU_SECONDS = 1
_MEMORY_BYTES = 512 * 2**20
_LENGTH_BYTES = 4
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")


class ScriptReader:
    """Keeps the process that reads scripts. It starts with the first script, and again after one has ended it."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = asyncio.Lock()

    async def read(
        self, text: str, earlier: Sequence[str], folder: str, variables: Mapping[str, str], root: str
    ) -> Script:
        """Return what `read_script` does, or a script that is past a limit if the process does not survive that."""
        # A tenant has one place in the line, so that its costly scripts cannot keep the others waiting.
        async with offload.turn((ScriptReader, current_party().tenant_id)), self._lock:
            try:
                return await self._ask(pickle.dumps((text, earlier, folder, variables, root)))
            except (asyncio.IncompleteReadError, ConnectionError):
                log.warning("command not read", chars=len(text), status=await self.close())
                return Script(folder, root, doubt="takes too much time or memory to read", is_past_limit=True)
            except BaseException:
                # The answer that is under way would be taken for the next script's.
                await self.close()
                raise

    async def close(self) -> int | None:
        """End the process, if there is one, and return its exit status."""
        process, self._process = self._process, None
        if not process:
            return None
        assert process.stdin
        # It exits at the end of its input, or at its limit if it is still reading.
        process.stdin.close()
        await process.communicate()
        return process.returncode

    async def _ask(self, request: bytes) -> Script:
        if not self._process or self._process.returncode is not None:
            environment = {name: os.environ[name] for name in _SEARCH_PATHS if name in os.environ}
            # -P keeps the working folder off its import path, and its own session keeps Ctrl-C from reaching it.
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True
            )
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        requests.write(request)
        await requests.drain()
        script: Script = pickle.loads(
            await answers.readexactly(int.from_bytes(await answers.readexactly(_LENGTH_BYTES)))
        )
        return script


def main() -> None:
    """Answer requests until the input ends, which it also does if the service is killed."""
    for kind, limit in ((resource.RLIMIT_AS, _MEMORY_BYTES), (resource.RLIMIT_CORE, 0)):
        # A lower limit may be in force already.
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with suppress(EOFError):
        while True:
            arguments = pickle.load(sys.stdin.buffer)
            # Nothing handles this timer's signal, so it ends the process even inside the parser.
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
            answer = pickle.dumps(read_script(*arguments))
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.buffer.write(len(answer).to_bytes(_LENGTH_BYTES) + answer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
