"""What a child may have: never more tools, permissions or budget than the send that made it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from app.domain.agent import AgentSpec
from app.domain.lineage import MAX_DEPTH, Grant, Lineage
from app.domain.permissions import strictest
from app.domain.session import Session
from app.tools.tool import Discovery, Tool

# Nobody would hear what a child said on waking, and no budget would cover it.
_WAKING_SETS = ("timers", "tasks")


def spec_of_child(own: AgentSpec, grant: Grant, is_parents: bool) -> AgentSpec:
    limits = {name: min(most, getattr(own.limits, name) or most) for name, most in grant.limits.items()}
    changes = {
        "permissions": strictest(own.permissions, grant.permissions),
        "limits": own.limits.model_copy(update=limits),
    }
    # These are about the whole of an agent's work, and the child does a part.
    return own.model_copy(update=changes | ({"verify": None, "output_schema": None} if is_parents else {}))


def tools_of_child(source: Iterable[Tool], own: AgentSpec, lineage: Lineage) -> dict[str, Tool]:
    """Those of `source` that were granted and that its own agent lists too. They run in the foreground."""
    listed, granted, tools = {spec.name: spec for spec in own.tools}, lineage.grant.tools, {}
    for tool in source:
        spec = listed.get(tool.group or tool.name)
        only = getattr(spec, "only", None) if sum(entry.name == tool.group for entry in own.tools) == 1 else None
        is_wanted = spec and (only is None or tool.name in only or tool.name.removeprefix(f"{tool.group}_") in only)
        is_barred = lineage.kind != "task" and (
            tool.group in _WAKING_SETS or (tool.delegate and lineage.depth >= MAX_DEPTH)
        )
        if is_wanted and not is_barred and (granted is None or tool.name in granted or tool.group in granted):
            assert spec
            asks_more = spec.approval and not tool.approval and sum(e.name == spec.name for e in own.tools) == 1
            plain = replace(tool, approval=spec.approval) if asks_more else tool
            tools[tool.name] = replace(plain, background=False) if plain.background else plain
    return tools


def discoveries_of_child(source: dict[str, Discovery], own: AgentSpec, lineage: Lineage) -> dict[str, Discovery]:
    async def narrowed(discover: Discovery, session: Session) -> list[Tool]:
        return list(tools_of_child(await discover(session), own, lineage).values())

    listed = {spec.name for spec in own.tools}
    return {name: partial(narrowed, discover) for name, discover in source.items() if name in listed}
