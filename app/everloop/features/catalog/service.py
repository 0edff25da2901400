"""Collects the service's models and tools, and leaves out those that a tenant has no grant for."""

import asyncio
from dataclasses import dataclass

from cachetools import TTLCache

from everloop.domain.agent import AgentSpec
from everloop.domain.caller import Caller
from everloop.domain.tenant import is_granted
from everloop.loop.run import Runtime
from everloop.tools.tool import Tool

_KEEP_SECONDS = 300


@dataclass(frozen=True, slots=True)
class ModelCatalog:
    default: str
    models: list[str]


@dataclass(frozen=True, slots=True)
class ListedToolSet:
    name: str
    tools: list[Tool]


@dataclass(frozen=True, slots=True)
class ToolCatalog:
    builtin: list[ListedToolSet]
    python: list[Tool]
    mcp: list[str]


class CatalogService:
    """Lists what a tenant's agents may use. All tenants share one request to each provider in five minutes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: TTLCache[None, list[str]] = TTLCache(1, _KEEP_SECONDS)
        self._asking = asyncio.Lock()

    async def models(self, caller: Caller) -> ModelCatalog:
        grants = (await self._runtime.tenants.spec(caller.tenant_id)).grants
        async with self._asking:
            if (known := self._known.get(None)) is None:
                known = self._known[None] = await self._runtime.models.known_names()
        exempt = self._runtime.grant_rules.exempt_models
        usable = [name for name in known if name in exempt or is_granted(name, grants.models)]
        return ModelCatalog(self._runtime.models.default, usable)

    async def tools(self, caller: Caller) -> ToolCatalog:
        grants, toolbox = (await self._runtime.tenants.spec(caller.tenant_id)).grants, self._runtime.toolbox
        return ToolCatalog(
            builtin=[
                ListedToolSet(tool_set.name, tool_set.tools(AgentSpec()))
                for tool_set in toolbox.listable_sets
                if not tool_set.missing_grant(grants)
            ],
            python=[tool for tool in toolbox.plugin_tools if is_granted(tool.name, grants.plugins)],
            mcp=[name for name in toolbox.local_mcp_servers if is_granted(name, grants.mcp_servers)],
        )
