"""The routes that store, read and pause agents."""

from typing import Annotated

from fastapi import Path, Query, Response

from everloop.api.dependencies import (
    AgentServiceDep,
    CallerDep,
)
from everloop.api.examples import example_body
from everloop.api.idempotency import Recovery, recovers
from everloop.api.preconditions import PreconditionDep, with_etag
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import AgentDiffView, AgentView, PageView
from everloop.domain.agent import AgentSpec, AgentVersion
from everloop.domain.errors import NotFound
from everloop.domain.fields import Name
from everloop.domain.page import Page, Paging
from everloop.domain.precondition import PreconditionFailed
from everloop.services.agents import AgentDiff

router = v1_router("agents")


@router.put(
    "/agents/{name}",
    response_model=AgentView,
    responses=documented(PreconditionFailed),
    openapi_extra=example_body(
        {
            "instructions": "You help the customers of a shop.",
            "tools": [
                {
                    "type": "http",
                    "name": "refund",
                    "description": "Refund an order.",
                    "parameters": {
                        "type": "object",
                        "properties": {"order": {"type": "string"}},
                        "required": ["order"],
                    },
                    "url": "https://shop.example/refunds",
                    "approval": True,
                }
            ],
        }
    ),
)
async def put_agent(
    caller: CallerDep,
    agents: AgentServiceDep,
    name: Annotated[Name, Path()],
    spec: AgentSpec,
    condition: PreconditionDep,
    response: Response,
) -> AgentVersion:
    """Store an agent's spec. A spec that has changed becomes a new version."""
    return with_etag(response, await agents.put(caller, name, spec, condition))


@router.post(
    "/agents/{name}/diff",
    response_model=AgentDiffView,
    openapi_extra=example_body({"instructions": "You help the customers of a shop."}),
)
@recovers(Recovery.RUN_AGAIN)
async def diff_agent(
    caller: CallerDep, agents: AgentServiceDep, name: Annotated[Name, Path()], spec: AgentSpec
) -> AgentDiff:
    """Check a spec as a `PUT` would, and show what it would change. Nothing is stored."""
    return await agents.diff(caller, name, spec)


@router.get("/agents", response_model=PageView[AgentView])
async def list_agents(
    caller: CallerDep, agents: AgentServiceDep, paging: Annotated[Paging, Query()]
) -> Page[AgentVersion]:
    """List the tenant's agents, each at its latest version."""
    return await agents.page(caller, paging)


@router.get("/agents/{name}", response_model=AgentView, responses=documented(NotFound))
async def get_agent(caller: CallerDep, agents: AgentServiceDep, name: str, response: Response) -> AgentVersion:
    """Get an agent's latest version, with its secrets masked."""
    return with_etag(response, await agents.get(caller, name))


@router.get("/agents/{name}/versions", response_model=PageView[AgentView], responses=documented(NotFound))
async def list_agent_versions(
    caller: CallerDep, agents: AgentServiceDep, name: str, paging: Annotated[Paging, Query()]
) -> Page[AgentVersion]:
    """List every stored version of an agent."""
    return await agents.versions(caller, name, paging)


@router.post("/agents/{name}/pause", response_model=AgentView, responses=documented(NotFound))
async def pause_agent(caller: CallerDep, agents: AgentServiceDep, name: str) -> AgentVersion:
    """Pause an agent. New sends wait in their queues, including those from timers. Sends that have started continue."""
    return await agents.set_paused(caller, name, True)


@router.post("/agents/{name}/unpause", response_model=AgentView, responses=documented(NotFound))
async def unpause_agent(caller: CallerDep, agents: AgentServiceDep, name: str) -> AgentVersion:
    """Let the agent's queued sends start again."""
    return await agents.set_paused(caller, name, False)
