"""The tables of workflows and their runs."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Identity, Index, Integer, Table, Text, UniqueConstraint

from everloop.store.tables.base import Time, key, metadata, owned_by, required
from everloop.store.tables.conversation import sessions
from everloop.store.tables.tenancy import agents

workflows = Table(
    "workflows",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    required("name", Text),
    required("latest_version", Integer, "0"),
    UniqueConstraint("tenant_id", "name"),
)

workflow_versions = Table(
    "workflow_versions",
    metadata,
    owned_by("workflow_id", workflows),
    key("version", Integer),
    required("spec", JSON),
    required("agents", JSON),
    required("created_at", Time, "now()"),
)

# The inline agents of a stored workflow, which last as long as it does.
workflow_agents = Table(
    "workflow_agents",
    metadata,
    owned_by("workflow_id", workflows),
    key("leaf", Text),
    Column("agent_id", BigInteger, ForeignKey(agents.c.id), nullable=False, unique=True),
)

workflow_runs = Table(
    "workflow_runs",
    metadata,
    owned_by("session_id", sessions),
    required("spec", JSON),
    required("input", JSON),
    required("agents", JSON),
    Column("budget_tokens", BigInteger),
    required("leaves", Integer),
    required("nodes", Integer),
    Column("workflow", Text),  # Null unless the run came from a stored workflow, which may be gone by now.
    Column("workflow_version", Integer),
)

workflow_nodes = Table(
    "workflow_nodes",
    metadata,
    owned_by("session_id", sessions),
    key("path", Text),
    Column("parent", Text),
    required("position", Integer),
    required("number", Integer),
    required("type", Text),
    Column("id", Text),
    required("status", Text),
    Column("item", JSON),
    Column("output", JSON),
    Column("error", JSON),
    required("size", Integer),
    required("next", Integer),
    required("running", Integer),
    required("attempts", Integer),
    Column("child_key", BigInteger),
    Column("child_id", Text),
    Index("workflow_nodes_below", "session_id", "parent", "position"),
    Index("workflow_nodes_in_order", "session_id", "number"),
)
