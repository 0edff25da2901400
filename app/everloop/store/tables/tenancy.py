"""The tables of tenants: their agents, projects, keys, tokens and users' credentials."""

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Identity,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from everloop.store.tables.base import Time, key, metadata, owned_by, required, sealed
from everloop.store.tables.conversation import sessions

agents = Table(
    "agents",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    Column("name", Text),  # Null for a session's inline spec.
    required("latest_version", Integer, "0"),
    required("built_in", Boolean, "false"),
    required("deleted", Boolean, "false"),
    required("paused", Boolean, "false"),
    sealed("secrets", "'{}'"),
    Index("agents_by_name", "tenant_id", "name", unique=True, postgresql_where=text("NOT deleted")),
    Index("agents_stopped", "id", postgresql_where=text("deleted AND paused")),
)

agent_versions = Table(
    "agent_versions",
    metadata,
    owned_by("agent_id", agents),
    key("version", Integer),
    required("spec", JSON),
    required("created_at", Time, "now()"),
)

# What `everloop.toml` last said about each of its agents. A row outlasts its agent, so that a deletion lasts too.
configured_agents = Table(
    "configured_agents", metadata, key("tenant_id", Text), key("name", Text), sealed("digest", "'{}'")
)

# An inline agent lasts as long as it has a row here. `store.inline_agents` explains the states.
inline_agent_uses = Table(
    "inline_agent_uses",
    metadata,
    owned_by("session_id", sessions),
    Column("agent_id", BigInteger, ForeignKey(agents.c.id), primary_key=True),
    required("state", Text, "'current'"),
    Index("inline_agent_uses_of_agent", "agent_id", "state"),
    Index("inline_agent_uses_replaced", "session_id", postgresql_where=text("state = 'replaced'")),
)

credentials = Table(
    "credentials",
    metadata,
    key("tenant_id", Text),
    key("user_id", Text),
    key("name", Text),
    sealed("headers"),
    required("origins", ARRAY(Text), "'{}'"),
    required("updated_at", Time),
)

projects = Table(
    "projects",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    required("name", Text),
    required("hidden", ARRAY(Text)),
    required("read_only", ARRAY(Text)),
    required("hide_secrets", Boolean),
    Column("folder", Text),
    required("created_at", Time, "now()"),
    UniqueConstraint("tenant_id", "name"),
)

tenants = Table(
    "tenants",
    metadata,
    key("id", Text),
    required("spec", JSON),
    Index("tenants_by_issuer", text("(spec #>> '{jwt,issuer}'::text[])")),
)

keys = Table(
    "keys",
    metadata,
    key("id", Text),
    required("tenant_id", Text),
    Column("name", Text),
    required("hash", Text),
    required("created_at", Time, "now()"),
    Column("revoked_at", Time),
    UniqueConstraint("hash"),
)

tokens = Table(
    "tokens",
    metadata,
    key("hash", Text),
    required("tenant_id", Text),
    Column("key_id", Text),  # Null if the admin created the token.
    required("user_id", Text),
    required("agents", JSON),
    Column("session_id", Text),
    required("read_only", Boolean),
    required("scopes", JSON, "'[]'"),
    required("expires_at", Time),
    Index("tokens_of_user", "tenant_id", "user_id"),
    Index("tokens_age", "expires_at"),
)
