"""The fixed definition of a workflow run: its nodes by path, its input, and the agents of its leaves.

A path leads from the root to a node, as in `root.steps.0.branches.2`. Leaves are the nodes that run as child sessions.
"""

import re
from typing import Any

from cachetools import LRUCache

from everloop.domain.workflow import (
    AgentNode,
    BranchNode,
    ForeachNode,
    Node,
    ParallelNode,
    RepeatNode,
    SequenceNode,
    ToolNode,
    WaitNode,
    Workflow,
)
from everloop.store.agents import AgentBinding

ROOT = "root"
_CACHED_REFERENCES = 128

# A loop has one body in the spec and one for each turn in a run: `root.items.{}` and `root.items.7`.
_TURN_NUMBER = re.compile(r"(?:(?<=\.items\.)|(?<=\.iterations\.))\d+")


class Program:
    """Indexes a workflow's spec, so that a node can be found by its path or by the name that a reference uses."""

    def __init__(self, workflow: Workflow, input_: Any, agents: dict[str, AgentBinding]) -> None:
        self.input = input_
        self.agents = agents
        """The agent version for each name that a leaf gives as its `agent`. The empty name is the default."""
        self.resolved = LRUCache[tuple[str, str], Any](_CACHED_REFERENCES)
        """A cache of resolved references, by source path and reference.

        Without it, a `foreach` over a large output would parse that output once for each item.
        """
        self._nodes: dict[str, Node] = {}
        self._paths_by_id: dict[str, str] = {}
        self._add(ROOT, workflow.root)

    def at(self, path: str) -> Node:
        """Return the spec of the node at this path. All the turns of a loop have its body as their spec."""
        return self._nodes[_TURN_NUMBER.sub("{}", path)]

    def leaves(self) -> dict[str, AgentNode | ToolNode | WaitNode]:
        """Return the spec of each leaf by its path, which has `{}` for the turn of a loop."""
        return {path: node for path, node in self._nodes.items() if isinstance(node, AgentNode | ToolNode | WaitNode)}

    def locate(self, name: str, path: str) -> tuple[str, bool]:
        """Find the node that `name` refers to, as seen from the node at `path`.

        Return that node's path, which may have `{}` for the turn of a loop, and whether the name means the node's
        `item` rather than its output.
        """
        if name in self._paths_by_id:
            return self._paths_by_id[name], False
        for found in _TURN_NUMBER.finditer(path):
            loop = self.at(path[: found.end()].rsplit(".", 2)[0])
            if isinstance(loop, ForeachNode | RepeatNode) and loop.as_ == name:
                return path[: found.end()], True
        raise AssertionError(name)

    def _add(self, path: str, node: Node) -> None:
        self._nodes[path] = node
        if node.id:
            self._paths_by_id[node.id] = path
        for step, child in child_nodes(node):
            self._add(f"{path}.{step}", child)


def child_nodes(node: Node) -> list[tuple[str, Node]]:
    """Return the node's children, each with its relative path. Cases are numbered, since their keys may be any text."""
    match node:
        case SequenceNode():
            return [(f"steps.{n}", step) for n, step in enumerate(node.steps)]
        case ParallelNode():
            return [(f"branches.{n}", branch) for n, branch in enumerate(node.branches)]
        case ForeachNode():
            return [("items.{}", node.body)]
        case RepeatNode():
            return [("iterations.{}", node.body)]
        case BranchNode():
            cases = [(f"cases.{n}", case) for n, case in enumerate(node.cases.values())]
            return cases + ([("default", node.default)] if node.default else [])
    return []
