"""Validates a workflow spec, and reports all its problems at once.

References and sizes are checked on the raw JSON, so that they are reported even if the spec's shape is wrong too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import Any

from pydantic import ValidationError

from everloop.domain import offload
from everloop.domain.errors import Invalid
from everloop.domain.jsontext import Json, dump
from everloop.domain.workflow import MAX_AT_ONCE, MAX_LEAVES, MAX_NODES, MAX_REFERENCES, Workflow
from everloop.tools.arguments import schema_fault
from everloop.tools.schema_limits import CHARS_ON_LOOP
from everloop.workflows import references
from everloop.workflows.failures import NodeFailed
from everloop.workflows.waits import end_of_wait

Fault = tuple[str, str]
"""The path of a field, and a message that says what is wrong with it."""

_MESSAGES = {"extra_forbidden": "unknown field", "missing": "this field is required"}
_TEMPLATE_FIELDS = {
    "agent": ("input",),
    "tool": ("arguments",),
    "wait": ("seconds", "until", "question", "options", "timeout_output"),
    "repeat": ("initial",),
}
_LOOP_NAMES = {"foreach": "item", "repeat": "previous"}
"""The name by which each kind of loop gives its body a value, unless its `as` says otherwise."""


@dataclass(slots=True)
class SpecValidation:
    """The result of validating a spec."""

    faults: list[Fault] = field(default_factory=list)
    leaves: list[tuple[str, Json]] = field(default_factory=list)
    """The path and the raw JSON of each leaf. Two paths can be the same, since the key of a case may hold dots."""
    ids: dict[str, Any] = field(default_factory=dict)
    """The id that each node was given, by its path."""

    def raise_faults(self) -> None:
        """Raise `Invalid` if there are faults. Each names the node that it is in, if that has an id."""
        if self.faults:
            raise Invalid(*((path, message + self._naming(path)) for path, message in self.faults))

    def _naming(self, path: str) -> str:
        while path and path not in self.ids:
            path = path.rpartition(".")[0]
        return f" (in the node {name[:64]})" if isinstance(name := self.ids.get(path), str) else ""


@dataclass(frozen=True, slots=True)
class _Subtree:
    """What is known about a node and its descendants before the run starts."""

    names: frozenset[str]
    """The ids of the nodes that have certainly run once this node has."""
    leaves: float
    """The number of leaves that are known to run."""
    at_once: float
    """The most leaves that could run at the same time."""


def validate_spec(spec: Any, prefix: str, max_rounds: int | None = None) -> SpecValidation:
    """Validate a spec. The path of each fault begins with `prefix`, which is empty if the spec is the whole body.

    If a model wrote the spec, `max_rounds` is its agent's limit.
    """
    if len(dump(spec)) > CHARS_ON_LOOP:
        offload.leave_loop()
    result = SpecValidation()
    root = spec.get("root") if isinstance(spec, dict) else None
    root_path, whole = f"{prefix}.root".removeprefix("."), prefix or "body"
    nodes = list(islice(_all_nodes(root, root_path), MAX_LEAVES + 1))
    if len(nodes) > MAX_LEAVES:
        return SpecValidation(faults=[(whole, f"a spec may have at most {MAX_LEAVES} nodes")])
    try:
        Workflow.model_validate(spec, context={"max_rounds": max_rounds})
    except ValidationError as error:
        result.faults += [_from_pydantic(prefix, dict(fault)) for fault in error.errors()]

    result.ids = {path: node.get("id") for path, node in nodes}
    ids: dict[str, str] = {}
    for path, node in nodes:
        if isinstance(name := node.get("id"), str) and (name == "input" or ids.setdefault(name, path) != path):
            result.faults.append((f"{path}.id", f"the id {name} is taken by {ids.get(name, 'the input of the run')}"))
    subtree = _Checker(result, ids).visit(root, root_path, set(), {"input"})
    if subtree.leaves > MAX_LEAVES:
        result.faults.append((whole, f"it would run {subtree.leaves:.0f} leaves, and the limit is {MAX_LEAVES}"))
    if subtree.at_once > MAX_AT_ONCE:
        result.faults.append((whole, f"it could run over {MAX_AT_ONCE} leaves at once; lower a max_concurrency"))
    return result


def _from_pydantic(prefix: str, fault: Json) -> Fault:
    """Convert a pydantic error into a `Fault`."""
    steps = fault["loc"]
    # In a list of tools, pydantic puts the union's tag after the position. It is not a field of the spec.
    tags = {n + 2 for n, step in enumerate(steps) if step == "tools" and "<spec>" in steps[:n]}
    path = [str(step)[:80] for n, step in enumerate(steps) if n not in tags and not str(step).startswith("<")]
    message = _MESSAGES.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return ".".join([prefix, *path]).removeprefix(".") or "body", message[:500]


def _children(node: Json, path: str) -> Iterator[tuple[str, Any]]:
    for name in ("steps", "branches", "cases"):
        listed = node.get(name)
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed) if isinstance(listed, list) else ()
        yield from ((f"{path}.{name}.{key}", child) for key, child in pairs)
    yield from ((f"{path}.{name}", node[name]) for name in ("body", "default") if node.get(name))


def _all_nodes(node: Any, path: str) -> Iterator[tuple[str, Json]]:
    if isinstance(node, dict):
        yield path, node
        for child_path, child in _children(node, path):
            yield from _all_nodes(child, child_path)


class _Checker:
    """Visits the nodes in the order in which they run, and checks each node's references."""

    def __init__(self, result: SpecValidation, ids: dict[str, str]) -> None:
        self._result = result
        self._ids = ids

    def visit(self, node: Any, path: str, ran: set[str], bound: set[str]) -> _Subtree:
        """Check a node and its descendants.

        `ran` holds the ids that have certainly run, and `bound` the other names in scope.
        """
        if not isinstance(node, dict):
            return _Subtree(frozenset(), 0, 0)
        kind = str(node.get("type"))
        self._check(node, path, ran, bound)
        inner = bound | {str(node.get("as", _LOOP_NAMES[kind]))} if kind in _LOOP_NAMES else bound
        children, added = [], set[str]()
        for child_path, child in _children(node, path):
            children.append(self.visit(child, child_path, ran, inner))
            if kind in ("sequence", "repeat"):
                added |= (new := children[-1].names - ran)
                ran |= new
        if kind == "repeat":
            self._check_single(node, path, "until", ran, inner)
            self._check_template(node, path, "equals", ran, inner)
            self._check_template(node, path, "output", ran, inner)
        ran -= added

        names = {node["id"]} if isinstance(node.get("id"), str) else set()
        if kind in ("sequence", "repeat") or (kind == "parallel" and node.get("on_error") != "continue"):
            names = names.union(*(subtree.names for subtree in children))
        return _Subtree(frozenset(names), *_size(node, children))

    def _check(self, node: Json, path: str, ran: set[str], bound: set[str]) -> None:
        """Check the fields that are used when the node starts."""
        kind = str(node.get("type"))
        for name in ("on", "items_from"):
            self._check_single(node, path, name, ran, bound)
        for name in _TEMPLATE_FIELDS.get(kind, ()):
            self._check_template(node, path, name, ran, bound)
        if kind in ("agent", "tool", "wait"):
            self._result.leaves.append((path, node))
        for name, message in _field_faults(node):
            self._fault(path, name, message)
        if kind in _LOOP_NAMES and ((name := str(node.get("as", _LOOP_NAMES[kind]))) in bound or name in self._ids):
            self._fault(path, "as", f"the name {name} is taken; give this loop another")

    def _check_single(self, node: Json, path: str, name: str, ran: set[str], bound: set[str]) -> None:
        if not isinstance(node.get(name), str):
            return
        if reference := references.parse_single(node[name]):
            self._check_reference(path, name, reference, ran, bound)
        else:
            self._fault(path, name, "give one reference, such as plan.topics")

    def _check_template(self, node: Json, path: str, name: str, ran: set[str], bound: set[str]) -> None:
        if len(named := references.in_template(node.get(name))) > MAX_REFERENCES:
            self._fault(path, name, f"it may have at most {MAX_REFERENCES:,} references")
        for reference in dict.fromkeys(named[:MAX_REFERENCES]):
            self._check_reference(path, name, reference, ran, bound)

    def _check_reference(self, path: str, name: str, reference: str, ran: set[str], bound: set[str]) -> None:
        if (first := reference.partition(".")[0]) in self._ids and first not in ran:
            self._fault(path, name, f"{first} may not have run by then")
        elif first not in self._ids and first not in bound:
            advice = "to keep braces as text, put a backslash before them"
            self._fault(path, name, f"there is no node or item {first}; {advice}")

    def _fault(self, path: str, name: str, message: str) -> None:
        self._result.faults.append((f"{path}.{name}", message))


def _field_faults(node: Json) -> Iterator[Fault]:
    """Yield a field's name and a message for each problem that needs no other node to be seen."""
    match node.get("type"):
        case "agent" if isinstance(schema := node.get("output_schema"), dict) and (problem := schema_fault(schema)):
            yield "output_schema", problem
        case "foreach" if (node.get("items") is None) == (node.get("items_from") is None):
            yield "items", "give one of items and items_from"
        case "wait":
            yield from _wait_faults(node)


def _wait_faults(node: Json) -> Iterator[Fault]:
    given = [name for name in ("seconds", "until", "question") if node.get(name) is not None]
    if len(given) != 1:
        yield given[-1] if given else "seconds", "give one of seconds, until and question"
    elif (name := given[0]) != "question":
        others = (other for other in ("options", "timeout_seconds") if node.get(other) is not None)
        yield from ((other, "only a wait with a question takes this") for other in others)
        try:
            if not (isinstance(node[name], str) and references.in_template(node[name])):
                end_of_wait(name, node[name])
        except NodeFailed as failure:
            yield name, str(failure)
    if node.get("timeout_output") is not None and node.get("timeout_seconds") is None:
        yield "timeout_output", "give timeout_seconds too"


def _size(node: Json, children: list[_Subtree]) -> tuple[float, float]:
    """Return how many leaves the node is known to run, and the most that could run at once."""
    width = width if isinstance(width := node.get("max_concurrency", 5), int) and width > 0 else 1
    leaves = [child.leaves for child in children]
    at_once = sorted((child.at_once for child in children), reverse=True)
    match node.get("type"):
        case "agent" | "tool" | "wait":
            return 1, 1
        case "parallel":
            return sum(leaves), sum(at_once[:width])
        case "foreach":
            count = len(items) if isinstance(items := node.get("items"), list) else None
            return sum(leaves) * (count or 1), sum(at_once) * min(width, MAX_NODES, inf if count is None else count)
        case "branch":
            return max(leaves, default=0), max(at_once, default=0)
    return sum(leaves), max(at_once, default=0)
