"""Reading how far one tool call has come."""

from dataclasses import dataclass, replace

from everloop.domain.call import Call
from everloop.domain.call_outcome import Outcome
from everloop.domain.caller import Caller
from everloop.domain.errors import NotFound
from everloop.features.calls import queries
from everloop.services.session_writer import SessionWriter
from everloop.store import deferrals


@dataclass(frozen=True, slots=True)
class CallProgress:
    call: Call
    outcome: Outcome | None

    @property
    def is_pending(self) -> bool:
        return self.call.state == "pending" or bool(self.call.relayed)

    @property
    def is_running(self) -> bool:
        return self.call.state in ("started", "awaiting") and not self.is_pending


class CallService:
    def __init__(self, writer: SessionWriter) -> None:
        self._writer = writer

    async def get(self, caller: Caller, public_id: str, call_id: str) -> CallProgress:
        session = await self._writer.get_session(caller, public_id)
        if not (call := await queries.call(self._writer.db, session.id, call_id)):
            raise NotFound("call_not_found", f"The session has made no call {call_id[:64]!r}.")
        progress = await self._progress(session.id, call)
        if progress.outcome == "waiting" and (moved := await deferrals.call(self._writer.db, session, call_id)):
            task_id, its_call = moved
            in_task = await self._progress(task_id, its_call)
            return CallProgress(replace(its_call, send_index=call.send_index), in_task.outcome)
        return progress

    async def _progress(self, session_id: int, call: Call) -> CallProgress:
        if call.state != "done":
            return CallProgress(call, call.answer.shown_outcome if call.answer else None)
        result = await queries.result(self._writer.db, session_id, call)
        return CallProgress(call, result.outcome if result else None)
