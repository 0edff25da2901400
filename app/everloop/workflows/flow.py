"""Decides which nodes of a workflow run start next. When a leaf ends, only the nodes above it are looked at again."""

from collections.abc import Iterator
from typing import Any, Protocol

from everloop.domain.lineage import ChildSendState
from everloop.domain.send import Notice
from everloop.domain.text import shorten
from everloop.domain.workflow import (
    MAX_ITEMS,
    MAX_LEAVES,
    MAX_NODES,
    BranchNode,
    FanOutNode,
    ForeachNode,
    LeafNode,
    Node,
    NodeRun,
    RepeatNode,
    WaitNode,
)
from everloop.store.workflows import RunJournal
from everloop.workflows import references
from everloop.workflows.conditions import Matcher
from everloop.workflows.failures import NodeFailed
from everloop.workflows.program import ROOT, Program, child_nodes
from everloop.workflows.values import Values

# These errors end the run even under `on_error: continue`.
_FATAL_CODES = ("budget", "too_large")
_HALTED = Notice("halted", "It was stopped because something else failed, or the run was aborted.")
# Nodes with no leaf end at once. A long series of them would hold the event loop, and leave its transaction idle.
_STARTS_PER_WRITE = 500


class Leaves(Protocol):
    """Starts and aborts the sessions that run a workflow's leaves."""

    async def start(self, node: NodeRun, filled: LeafNode, last_error: Notice | None, share_count: int) -> None:
        """Start the leaf, or continue it in the session of an earlier attempt. May raise `NodeFailed`.

        `filled` has its references filled in, and `last_error` is why the earlier attempt failed. The remaining budget
        is split into `share_count` shares, of which the leaf gets one. If the earlier attempt left nothing to do, this
        completes the node.
        """

    async def output(self, node: NodeRun, spec: LeafNode, ended: ChildSendState) -> Any:
        """Return the output of a leaf whose send has ended, or raise `NodeFailed`."""

    def abort(self, node: NodeRun) -> None: ...


class Flow:
    """Advances one run within one transaction. The `Program` is its definition, and the `RunJournal` its progress."""

    def __init__(self, program: Program, journal: RunJournal, leaves: Leaves, is_over: bool) -> None:
        """`is_over` says that the run has ended or is being aborted, so that no further node may start."""
        self._program = program
        self._journal = journal
        self._leaves = leaves
        self._is_over = is_over
        self._values = Values(program, journal)
        self._matcher = Matcher()
        self._starts = 0

    async def start(self) -> NodeRun:
        """Start or resume the run, skipping the nodes that have completed. Return the root node."""
        if not self._journal.counts.nodes:
            self._journal.add(None, [self._new_node(ROOT, None, 0, self._program.at(ROOT))])
        if (root := await self._journal.get(ROOT)).status != "completed":
            await self._start(root)
        return root

    async def leaves_ended(self, endings: list[tuple[str, ChildSendState]]) -> NodeRun:
        """Record that the leaves at these paths have ended, start whatever follows them, and return the root node."""
        await self._journal.load(ancestor for path, _ in endings for ancestor in self._path_and_ancestors(path))
        for path, send_state in endings:
            node = self._journal.mark_changed(await self._journal.get(path))
            if node.status == "running":
                await self._leaf_ended(node, send_state)
                while node.status != "running" and node.parent:
                    node, child = self._journal.mark_changed(await self._journal.get(node.parent)), node
                    await self._child_ended(node, child)
                    await self._advance(node)
        return await self._journal.get(ROOT)

    async def _start(self, node: NodeRun) -> None:
        spec, last_error = self._program.at(node.path), node.error
        self._journal.mark_changed(node)
        node.status, node.error, node.next, node.running, node.attempts = "running", None, 0, 0, 0
        try:
            if isinstance(spec, LeafNode):
                return await self._start_leaf(node, spec, last_error)
            if not isinstance(spec, RepeatNode):
                await (self._journal.children_of(node.path) if node.size else self._expand(node, spec))
        except NodeFailed as failure:
            return _fail(node, failure.notice(node))
        await self._advance(node)

    async def _start_leaf(self, node: NodeRun, spec: LeafNode, last_error: Notice | None) -> None:
        filled = await self._values.filled_leaf(node, spec)
        if not node.child_key:
            if self._journal.counts.leaves >= MAX_LEAVES:
                raise NodeFailed("too_large", f"a run may have at most {MAX_LEAVES} leaves")
            self._journal.counts.leaves += 1
        await self._leaves.start(node, filled, last_error, await self._count_budget_shares(node))
        node.attempts += 1

    async def _leaf_ended(self, node: NodeRun, send_state: ChildSendState) -> None:
        """Complete the leaf, retry it, or fail it, according to how its send ended."""
        spec = self._program.at(node.path)
        assert isinstance(spec, LeafNode)
        try:
            filled = await self._values.filled_leaf(node, spec) if isinstance(spec, WaitNode) else spec
            return node.complete(await self._leaves.output(node, filled, send_state))
        except NodeFailed as failure:
            error = failure.notice(node)
            may_retry = failure.may_retry and not isinstance(spec, WaitNode) and node.attempts <= spec.retries
        is_halted = await self._is_halted(node)
        try:
            if may_retry and not is_halted:
                return await self._start_leaf(node, spec, error)
        except NodeFailed as failure:
            error = failure.notice(node)
        _fail(node, _HALTED if is_halted and send_state.status == "aborted" else error)

    async def _expand(self, node: NodeRun, spec: Node) -> None:
        """Add the node's children to the journal, now that its items or its case are known."""
        steps, items = child_nodes(spec), None
        if isinstance(spec, ForeachNode):
            items = await self._items(node, spec)
            steps = [(f"items.{n}", spec.body) for n in range(len(items))]
        elif isinstance(spec, BranchNode):
            value = references.as_text(await self._values.single(node, spec.on))
            steps = steps[(chosen := self._matcher.case(list(spec.cases), value)) : chosen + 1]
        self._require_room(len(steps))
        new = [self._new_node(f"{node.path}.{step}", node.path, n, child) for n, (step, child) in enumerate(steps)]
        for child, item in zip(new, items or (), strict=False):
            child.item = item
        self._journal.add(node.path, new)
        node.size = len(new)

    async def _advance(self, node: NodeRun) -> None:
        """Start the node's next children. If none is running and none is left, complete or fail the node."""
        spec = self._program.at(node.path)
        try:
            await (self._iterate(node, spec) if isinstance(spec, RepeatNode) else self._work_through(node, spec))
        except NodeFailed as failure:
            node.error = failure.notice(node)
        if node.error and not node.running:
            _fail(node, node.error)

    async def _work_through(self, node: NodeRun, spec: Node) -> None:
        """Start as many children as may run at once. Complete the node if all have ended."""
        while node.next < node.size and node.running < (spec.max_concurrency if isinstance(spec, FanOutNode) else 1):
            if await self._is_halted(node):
                node.error = node.error or _HALTED
                break
            child = await self._child(node, spec, node.next)
            node.next += 1
            if child.status != "completed":
                await self._start_child(node, child)
        if node.running or node.error:
            return
        done = await self._journal.children_of(node.path)
        outputs = [{"error": {"code": c.error.code, "message": c.error.message}} if c.error else c.output for c in done]
        node.complete(outputs if isinstance(spec, FanOutNode) else next(reversed(outputs), None))

    async def _iterate(self, node: NodeRun, spec: RepeatNode) -> None:
        """Start iterations until one is running, or the loop is over. Only the last one is ever read."""
        while not (node.running or node.error):
            child = await self._child(node, spec, node.size - 1) if node.size else None
            if not child:
                child = self._add_iteration(node, spec, await self._values.filled(node, "initial", spec.initial))
            elif child.status == "completed":
                output = (
                    child.output if spec.output is None else await self._values.filled(child, "output", spec.output)
                )
                if await self._is_last_iteration(child, spec):
                    return node.complete(output)
                child = self._add_iteration(node, spec, output)
            node.next = node.size
            if await self._is_halted(node):
                node.error = _HALTED
            else:
                await self._start_child(node, child)

    async def _is_last_iteration(self, done: NodeRun, spec: RepeatNode) -> bool:
        """Return whether the loop completes after this iteration. Raise `NodeFailed` if it has reached its bound."""
        value = await self._values.single(done, spec.until)
        equals = await self._values.filled(done, "equals", spec.equals)
        if self._matcher.is_among(value, equals if isinstance(equals, list) else [equals]):
            return True
        if (is_at_limit := done.position + 1 >= spec.max_iterations) and spec.on_limit == "fail":
            found, wanted = (shorten(references.as_text(each), 200) for each in (value, equals))
            cause = f"after iteration {spec.max_iterations}, {references.parse_single(spec.until)} is {found}"
            raise NodeFailed("max_iterations", f"{cause}, and not {wanted}")
        return is_at_limit

    def _add_iteration(self, node: NodeRun, spec: RepeatNode, previous: Any) -> NodeRun:
        self._require_room(1)
        child = self._new_node(f"{node.path}.iterations.{node.size}", node.path, node.size, spec.body)
        child.item = previous
        node.size += 1
        return self._journal.add_one(child)

    async def _start_child(self, node: NodeRun, child: NodeRun) -> None:
        self._starts += 1
        if self._starts % _STARTS_PER_WRITE == 0:
            await self._journal.save_ended()
        node.running += 1
        await self._start(child)
        if child.status != "running":
            await self._child_ended(node, child)

    async def _child_ended(self, node: NodeRun, child: NodeRun) -> None:
        """Count a child as ended. If its error is one that the node cannot continue past, abort the other children."""
        node.running -= 1
        if not child.error or node.error not in (None, _HALTED):
            return
        spec = self._program.at(node.path)
        continues = isinstance(spec, FanOutNode) and spec.on_error == "continue"
        if not continues or child.error == _HALTED or child.error.code in _FATAL_CODES:
            was_halted, node.error = await self._is_halted(node), child.error
            if not was_halted:
                await self._abort_below(node)

    async def _abort_below(self, node: NodeRun) -> None:
        if not node.running:
            return
        if isinstance(spec := self._program.at(node.path), RepeatNode):
            children = [await self._child(node, spec, node.size - 1)]
        else:
            children = await self._journal.children_of(node.path)
        for child in children:
            if child.status == "running" and child.child_key:
                self._leaves.abort(child)
            elif child.status == "running":
                await self._abort_below(child)

    async def _is_halted(self, node: NodeRun) -> bool:
        """Return whether the run is over, or this node or one above it has failed."""
        return self._is_over or any(
            [(await self._journal.get(path)).error for path in self._path_and_ancestors(node.path)]
        )

    async def _count_budget_shares(self, leaf: NodeRun) -> int:
        """Return the number of shares into which the remaining budget is split when this leaf starts.

        That is how many leaves can run at once, plus one while more are waiting, so that the first do not take it all.
        """
        share_count, more_follow = 1, False
        for path in self._path_and_ancestors(leaf.path):
            node, spec = await self._journal.get(path), self._program.at(path)
            width = spec.max_concurrency if isinstance(spec, FanOutNode) else 1
            unfinished = node.size - node.next + node.running
            share_count, more_follow = share_count * max(1, min(width, unfinished)), more_follow or unfinished > width
        return share_count + more_follow

    async def _child(self, node: NodeRun, spec: Node, position: int) -> NodeRun:
        if isinstance(spec, BranchNode):
            return (await self._journal.children_of(node.path))[0]
        step = {"sequence": "steps", "parallel": "branches", "foreach": "items", "repeat": "iterations"}[spec.type]
        return await self._journal.get(f"{node.path}.{step}.{position}")

    async def _items(self, node: NodeRun, spec: ForeachNode) -> list[Any]:
        if spec.items is not None:
            return spec.items
        reference = references.parse_single(spec.items_from or "") or ""
        if not isinstance(items := references.as_json(await self._values.single(node, reference)), list):
            raise NodeFailed("invalid_reference", f"{reference} is not a list")
        if len(items) > MAX_ITEMS:
            raise NodeFailed("too_large", f"{reference} has {len(items)} items, and the limit is {MAX_ITEMS}")
        return items

    def _require_room(self, count: int) -> None:
        if self._journal.counts.nodes + count > MAX_NODES:
            raise NodeFailed("too_large", f"a run may have at most {MAX_NODES} nodes")

    def _new_node(self, path: str, parent: str | None, position: int, spec: Node) -> NodeRun:
        self._journal.counts.nodes += 1
        return NodeRun(path, parent, position, self._journal.counts.nodes, spec.type, spec.id)

    def _path_and_ancestors(self, path: str) -> Iterator[str]:
        """Yield this path and the path of each ancestor, ending with the root."""
        steps = path.split(".")
        while steps:
            yield ".".join(steps)
            del steps[-1 if steps[-1] in ("default", ROOT) else -2 :]


def _fail(node: NodeRun, error: Notice) -> None:
    node.status, node.error = "aborted" if error == _HALTED else "failed", error
