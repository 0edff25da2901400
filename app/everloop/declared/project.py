"""Gathers what a project declares: its plugins, and the agents in them and in `everloop.toml`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from everloop.config import Config
from everloop.declared.specs import declare
from everloop.domain.declared_agent import DeclaredAgent
from everloop.tools.plugins import Plugins, load_plugins


def import_plugins(config: Config, entries: Iterable[Any]) -> Plugins:
    """Load the given plugins, and then those that `everloop.toml` lists."""
    # A module that the file names may be beside it. It is searched last, so that it cannot shadow a library.
    if config.plugins and (folder := str(Path(config.source.file).absolute().parent)) not in sys.path:
        sys.path.append(folder)
    return load_plugins([*entries, *config.plugins])


def declared_agents(config: Config, plugins: Plugins) -> list[DeclaredAgent]:
    """Return the agents of the file and of the plugins, each after its sub-agents. Raise `SetupError` for a fault."""
    found = {
        name: DeclaredAgent(name, spec, config.source, config.instruction_files.get(name))
        for name, spec in config.agents.items()
    }
    for agent in plugins.agents.values():
        if agent.name in found:
            message = f"{agent.file}, line {agent.line} declares an agent of this name too; keep one of the two"
            raise config.source.error((f"agents.{agent.name}", message))
        found[agent.name] = declare(agent)
    return with_subagents(found, found)


def with_subagents(agents: dict[str, DeclaredAgent], names: Iterable[str]) -> list[DeclaredAgent]:
    """Return the named agents, each after its sub-agents. They may form a circle, which `graphlib` would refuse."""
    waiting, ordered = dict(agents), []

    def visit(name: str) -> None:
        if agent := waiting.pop(name, None):
            for child in agent.spec.subagents.agents or ():
                visit(child)
            ordered.append(agent)

    for name in names:
        visit(name)
    return ordered
