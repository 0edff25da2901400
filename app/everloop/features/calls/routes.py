"""The route that shows one tool call."""

from typing import Annotated

from pydantic import Field

from everloop.api.dependencies import CallerDep, service
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import View, at, one_of
from everloop.domain.call_outcome import Outcome
from everloop.domain.errors import NotFound
from everloop.features.calls.service import CallProgress, CallService

router = v1_router("oversight")

CallServiceDep = Annotated[CallService, service(CallService)]


class CallProgressView(View):
    """How far a tool call has come. `outcome` is null until it has an answer or a result."""

    id: str = at("call", "id")
    name: str = at("call", "name")
    send_index: int = at("call", "send_index")
    is_pending: bool = Field(description="Whether it, or a child that does its work, waits for an answer.")
    is_running: bool
    approved_by: str | None = at("call", "approved_by")
    outcome: str | None = one_of(Outcome)


@router.get(
    "/sessions/{session_id}/calls/{tool_call_id}", response_model=CallProgressView, responses=documented(NotFound)
)
async def get_call(caller: CallerDep, calls: CallServiceDep, session_id: str, tool_call_id: str) -> CallProgress:
    """Get who approved a call, and how it ended. For a child's call, give the child's id as the session."""
    return await calls.get(caller, session_id, tool_call_id)
