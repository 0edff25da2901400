"""Carries the progress of running calls to the run, which stores it between its waits for their results."""

import asyncio
from functools import partial

from everloop.domain.call import Call
from everloop.domain.jsontext import Json
from everloop.domain.state import SessionState
from everloop.loop.run import Run
from everloop.tools.progress import ProgressListener


class ProgressEvents:
    """The `tool.progress` events that have yet to be staged. A call cannot stage one, as a commit may be under way."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._waiting: list[Json] = []
        self.arrived: asyncio.Future[None] = asyncio.Future()
        """It is done while an event is waiting."""

    def listener(self, call: Call) -> ProgressListener:
        about = {"tool_call_id": call.id, "name": call.name, "public": call.public, "private": call.private}
        return ProgressListener(partial(self._add, about), self._run.state.current.marks.screens_results)

    def stage(self) -> None:
        if self._waiting:
            for data in self._waiting:
                self._run.stage(partial(SessionState.emit_event, type_="tool.progress", data=data))
            self._waiting, self.arrived = [], asyncio.Future()

    def _add(self, about: Json, progress: Json) -> None:
        self._waiting.append(about | progress)
        if not self.arrived.done():
            self.arrived.set_result(None)
