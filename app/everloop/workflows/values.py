"""Fills in a node's references from the run's input and journal, within the limits on size."""

from functools import cache
from typing import Any

from everloop.domain import jsontext
from everloop.domain.workflow import MAX_LEAF_CHARS, MAX_STARTING_CHARS, AgentNode, LeafNode, NodeRun, ToolNode
from everloop.store.workflows import RunJournal
from everloop.workflows import references
from everloop.workflows.failures import NodeFailed
from everloop.workflows.program import Program


class Values:
    """The values that a run's nodes refer to, as one transaction sees them. Any method may raise `NodeFailed`."""

    def __init__(self, program: Program, journal: RunJournal) -> None:
        self._program = program
        self._journal = journal
        self._filled_chars = 0
        self._parse = cache(references.as_json)

    async def filled_leaf(self, node: NodeRun, spec: LeafNode) -> LeafNode:
        """Return a copy of the leaf with its references filled in."""
        if isinstance(spec, AgentNode):
            self._count(len(spec.instructions or "") + len(jsontext.dump(spec.output_schema)))
            return spec.model_copy(update={"input": references.as_text(await self._fill(node, "input", spec.input))})
        if isinstance(spec, ToolNode):
            return spec.model_copy(update={"arguments": await self.filled(node, "arguments", spec.arguments)})
        names = sorted(spec.model_fields_set & {"seconds", "until", "question", "options", "timeout_output"})
        return spec.model_copy(update={name: await self.filled(node, name, getattr(spec, name)) for name in names})

    async def filled(self, node: NodeRun, field: str, template: Any) -> Any:
        """Return the JSON value of one of the node's fields, with its references filled in."""
        value = await self._fill(node, field, template)
        try:
            # A `repeat` could wrap its output once more in each iteration.
            return jsontext.parse(jsontext.dump(value))
        except ValueError as error:
            raise NodeFailed("too_large", f"its {field} cannot be used once filled in: {error}") from None

    async def single(self, node: NodeRun, text: str) -> Any:
        """Return the value of a field that holds one reference, with or without braces."""
        return await self._resolve(references.parse_single(text) or "", node)

    async def _fill(self, node: NodeRun, field: str, template: Any) -> Any:
        values = {name: await self._resolve(name, node) for name in dict.fromkeys(references.in_template(template))}
        try:
            value, length = references.fill(template, values, MAX_LEAF_CHARS)
        except references.TooLong:
            limit = f"its {field} may have at most {MAX_LEAF_CHARS:,} characters when filled in"
            raise NodeFailed("too_large", limit) from None
        self._count(length)
        return value

    def _count(self, chars: int) -> None:
        self._filled_chars += chars
        if self._filled_chars > MAX_STARTING_CHARS:
            limit = f"the nodes that start together may have {MAX_STARTING_CHARS:,} characters in all"
            raise NodeFailed("too_large", f"{limit}; lower a max_concurrency")

    async def _resolve(self, reference: str, node: NodeRun) -> Any:
        """Return the value of a reference, as seen from this node."""
        name, resolved = reference.partition(".")[0], self._program.resolved
        path, is_item = ("", False) if name == "input" else self._program.locate(name, node.path)
        path = await self._in_iteration(path, node)
        if (path, reference) in resolved:
            return resolved[path, reference]
        source = await self._journal.get(path) if path else None
        try:
            whole = self._program.input if source is None else source.item if is_item else source.output
            value = references.follow(whole, reference, self._parse)
        except references.Unresolved as error:
            raise NodeFailed("invalid_reference", str(error)) from None
        # An output that this transaction wrote is not cached, since a rollback could still change it.
        if source is None or (not is_item and self._journal.is_unchanged(source)):
            resolved[path, reference] = value
        return value

    async def _in_iteration(self, path: str, node: NodeRun) -> str:
        """Number the loops in a path. Inside a loop, a node sees its own turn. After a `repeat`, it sees the last."""
        while "{}" in path:
            loop, _, rest = path.partition("{}")
            if node.path.startswith(loop):
                number = node.path.removeprefix(loop).partition(".")[0]
            else:
                number = str((await self._journal.get(loop.removesuffix(".iterations."))).size - 1)
            path = loop + number + rest
        return path
