"""Stores workflow runs and the progress of their nodes. A run's rows change only while its session is locked."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ARRAY, JSON, ColumnElement, Text, any_, bindparam, func, literal_column, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.jsontext import Json
from everloop.domain.page import Page, Paging
from everloop.domain.workflow import NodeRun, RunCounts
from everloop.store import inline_agents
from everloop.store.agents import AgentBinding
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.tables import workflow_nodes as nodes
from everloop.store.tables import workflow_runs as runs

_read_node, _read_counts, _read_binding = RowReader(NodeRun), RowReader(RunCounts), RowReader(AgentBinding)
_of_run, _in_run = runs.c.session_id == bindparam("run"), nodes.c.session_id == bindparam("run")
_row_type: ColumnElement[Any] = literal_column(f"NULL::{nodes.fullname}")
_changed_rows = func.json_populate_recordset(_row_type, bindparam("changed", type_=JSON)).table_valued(*nodes.c.keys())
_insert = insert(nodes).from_select(nodes.c.keys(), select(_changed_rows))
_upsert = _insert.on_conflict_do_update(
    constraint=nodes.primary_key, set_={c.name: _insert.excluded[c.name] for c in nodes.c if not c.primary_key}
)

_CREATED_COLUMNS = ("session_id", "spec", "input", "agents", *RunCounts.__slots__)
_CREATE = Query(insert(runs).values({name: bindparam(name) for name in _CREATED_COLUMNS}))
_DEFINITION = Query(select(*runs.c["spec", "input", "agents"]).where(_of_run))
_COUNTS = Query(select(*runs.c[RunCounts.__slots__]).where(_of_run))
_BY_PATHS = Query(select(nodes).where(_in_run, nodes.c.path == any_(bindparam("paths", type_=ARRAY(Text)))))
_CHILDREN = Query(select(nodes).where(_in_run, nodes.c.parent == bindparam("path")).order_by(nodes.c.position))
_SAVE = Query(
    update(runs)
    .where(_of_run)
    .values({name: bindparam(name) for name in RunCounts.__slots__})
    .add_cte(_upsert.cte("put"))
)


class RunJournal:
    """The nodes of one run, as one transaction sees them. Reads are cached, and `save` writes all changes at once."""

    def __init__(self, tx: Transaction, run_id: int, counts: RunCounts) -> None:
        self.counts = counts
        self._tx = tx
        self._run_id = run_id
        self._nodes: dict[str, NodeRun] = {}
        self._changed: dict[str, NodeRun] = {}
        self._saved_early: set[str] = set()
        self._children: dict[str, list[NodeRun]] = {}

    @classmethod
    async def open(cls, tx: Transaction, run_id: int) -> "RunJournal":
        """Start a journal for a run whose session this transaction has locked."""
        return cls(tx, run_id, _read_counts((await tx.all(_COUNTS, run=run_id))[0]))

    async def load(self, paths: Iterable[str]) -> None:
        """Read these nodes in one query, so that `get` needs no more."""
        if missing := [path for path in set(paths) if path not in self._nodes]:
            self._nodes |= {
                row["path"]: _read_node(row) for row in await self._tx.all(_BY_PATHS, run=self._run_id, paths=missing)
            }

    async def get(self, path: str) -> NodeRun:
        await self.load([path])
        return self._nodes[path]

    async def children_of(self, path: str) -> list[NodeRun]:
        """Return the nodes directly below the one at `path`, in order."""
        if path not in self._children:
            rows = await self._tx.all(_CHILDREN, run=self._run_id, path=path)
            self._children[path] = [self._nodes.setdefault(row["path"], _read_node(row)) for row in rows]
        return self._children[path]

    def add(self, parent: str | None, new: list[NodeRun]) -> None:
        """Add the nodes directly below `parent`, which is None for the root node."""
        self._children[parent or ""] = new
        for node in new:
            self.add_one(node)

    def add_one(self, node: NodeRun) -> NodeRun:
        """Add a node, and return it. Alone, this is for an iteration, which is never read through `children_of`."""
        self._nodes[node.path] = self.mark_changed(node)
        return node

    def mark_changed(self, node: NodeRun) -> NodeRun:
        """Mark a node to be written by `save`, and return it."""
        self._changed[node.path] = node
        return node

    def is_unchanged(self, node: NodeRun) -> bool:
        """Return whether the node is unchanged in this transaction."""
        return node.path not in self._changed and node.path not in self._saved_early

    async def save(self) -> None:
        """Write the changed nodes and the run's counts in one statement."""
        await self._write(self._changed.values())

    async def save_ended(self) -> None:
        """Write the changed nodes that have ended. The others may still change without being marked again."""
        ended = [node for node in self._changed.values() if node.status not in ("queued", "running")]
        for node in ended:
            self._saved_early.add(self._changed.pop(node.path).path)
        await self._write(ended)

    async def _write(self, changed: Iterable[NodeRun]) -> None:
        rows = [
            {"session_id": self._run_id} | {name: getattr(node, name) for name in NodeRun.__slots__} for node in changed
        ]
        await self._tx.all(
            _SAVE, run=self._run_id, changed=rows, **{name: getattr(self.counts, name) for name in RunCounts.__slots__}
        )


async def create(tx: Transaction, run_id: int, spec: Json, input_: Any, agents: dict[str, AgentBinding]) -> None:
    """Store a new run's spec, input and agents."""
    given = {"session_id": run_id, "spec": spec, "input": {"value": input_}, "agents": agents}
    await tx.all(_CREATE, **given, budget_tokens=spec.get("budget_tokens"), leaves=0, nodes=0)
    await inline_agents.keep(tx, run_id, (agent.agent_id for agent in agents.values()))


async def definition(db: Executor, run_id: int) -> tuple[Json, Any, dict[str, AgentBinding]]:
    """Return a run's spec, its input and its agents."""
    (row,) = await db.all(_DEFINITION, run=run_id)
    return row["spec"], row["input"]["value"], {name: _read_binding(agent) for name, agent in row["agents"].items()}


async def node_page(db: Executor, run_id: int, paging: Paging) -> Page[NodeRun]:
    return await fetch_page(db, select(nodes).where(nodes.c.session_id == run_id), [nodes.c.number], paging, _read_node)
