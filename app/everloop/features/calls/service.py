"""Reading how far one tool call has come."""

from dataclasses import dataclass

from everloop.domain.call import Call
from everloop.domain.call_outcome import Outcome
from everloop.domain.caller import Caller
from everloop.domain.errors import NotFound
from everloop.features.calls import queries
from everloop.services.session_writer import SessionWriter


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
        if call.state != "done":
            return CallProgress(call, call.answer.shown_outcome if call.answer else None)
        result = await queries.result(self._writer.db, session.id, call)
        return CallProgress(call, result.outcome if result else None)
