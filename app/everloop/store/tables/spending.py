"""The tables of usage, budgets and rates."""

from sqlalchemy import ARRAY, BigInteger, Boolean, Column, Date, Double, Index, Integer, Numeric, Table, Text, text
from sqlalchemy.dialects.postgresql import JSONB

from everloop.store.tables.base import Time, key, metadata, owned_by, required
from everloop.store.tables.tenancy import agents

# Each day's cost is split over several shards, so that an agent's commits do not all wait for one row's lock.
daily_costs = Table(
    "daily_costs",
    metadata,
    owned_by("agent_id", agents),
    key("day", Date),
    key("shard", Integer),
    required("cost", Double),
)

# These three make limits hold across processes. They are unlogged, since they matter for a minute at most.
rates = Table(
    "rates",
    metadata,
    key("subject", Text),
    required("times", ARRAY(Time)),
    required("counts", ARRAY(Integer)),
    prefixes=["UNLOGGED"],
)
shared_counts = Table("shared_counts", metadata, key("subject", Text), required("counts", JSONB), prefixes=["UNLOGGED"])

# The ledger. It has no foreign keys, because it outlives sessions and agents.
charges = Table(
    "charges",
    metadata,
    key("id", Text),
    required("created_at", Time),
    required("tenant_id", Text),
    Column("user_id", Text),
    Column("public_session_id", Text),
    Column("root_session_id", Text),
    Column("agent_id", BigInteger),
    Column("agent", Text),
    Column("agent_version", Integer),
    Column("send_index", Integer),
    required("source", Text),
    Column("model", Text),
    Column("error", Text),
    required("calls", Integer),
    *(required(f"{kind}_tokens", BigInteger) for kind in ("input", "output", "cached", "reasoning")),
    Column("cost", Numeric),
    required("estimated", Boolean),
    Index("charges_of_tenant", "tenant_id", "created_at", "id"),
    Index("charges_of_user", "tenant_id", "user_id", "created_at", "id", postgresql_where=text("user_id IS NOT NULL")),
)

# The ledger's sums for each day, at each of `store.ledger.LEVELS`. `priced` and `estimated` count charges.
daily_usage = Table(
    "daily_usage",
    metadata,
    key("tenant_id", Text),
    key("level", Text),
    key("day", Date),
    *(key(name, Text) for name in ("user_id", "public_session_id", "agent", "model", "source")),
    key("shard", Integer),
    *(required(f"{kind}_tokens", BigInteger) for kind in ("input", "output", "cached", "reasoning")),
    *(required(name, BigInteger) for name in ("calls", "priced", "estimated")),
    required("cost", Numeric),
    Index("daily_usage_of_user", "tenant_id", "user_id", "level", "day", postgresql_where=text("user_id <> ''")),
)

# The budgets that take the place of their tenant's default. A null `max_cost` means no limit.
user_budgets = Table(
    "user_budgets",
    metadata,
    key("tenant_id", Text),
    key("user_id", Text),
    Column("max_cost", Double),
    required("period", Text),
)
