"""The route that deletes an agent."""

from typing import Annotated

from everloop.api.dependencies import CallerDep, service
from everloop.api.preconditions import PreconditionDep
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.domain.errors import NotFound
from everloop.domain.precondition import PreconditionFailed
from everloop.features.agent_deletion.service import AgentDeletionService

router = v1_router("agents")

AgentDeletionServiceDep = Annotated[AgentDeletionService, service(AgentDeletionService)]


@router.delete("/agents/{name}", status_code=204, responses=documented(NotFound, PreconditionFailed))
async def delete_agent(
    caller: CallerDep, deletion: AgentDeletionServiceDep, name: str, condition: PreconditionDep
) -> None:
    """Delete an agent's name and secrets, and abort its queued sends. Deleting `default` restores the built-in agent.

    Its sessions can go on, but make no call that needs a secret. If it was paused, it never runs again: all its sends
    are aborted, later ones too, and its timers are paused.
    """
    await deletion.delete(caller, name, condition)
