"""The routes that list what an agent's spec may name."""

from typing import Annotated

from everloop.api.dependencies import CallerDep, service
from everloop.api.routing import v1_router
from everloop.domain.agent import AgentSpec
from everloop.features.catalog.schemas import ModelCatalogView, ToolCatalogView
from everloop.features.catalog.service import CatalogService, ModelCatalog, ToolCatalog

router = v1_router("agents")

CatalogServiceDep = Annotated[CatalogService, service(CatalogService)]


@router.get("/catalog/models", response_model=ModelCatalogView)
async def get_model_catalog(caller: CallerDep, catalog: CatalogServiceDep) -> ModelCatalog:
    """List the known models that the tenant may use. A spec may also name a model that is not listed."""
    return await catalog.models(caller)


@router.get("/catalog/tools", response_model=ToolCatalogView)
async def get_tool_catalog(caller: CallerDep, catalog: CatalogServiceDep) -> ToolCatalog:
    """List the built-in tool sets, Python tools and local MCP servers that the tenant may use."""
    return await catalog.tools(caller)


@router.get("/catalog/defaults")
async def get_agent_defaults() -> AgentSpec:
    """Get the value that each field of an agent's spec has if it is left out."""
    return AgentSpec()
