"""The database schema. Every change here needs a migration in `alembic/versions`.

A table whose rows belong to a session has `session_id` first in its primary key, so the data can be sharded by session.
Most columns are explained on the matching dataclass in `domain`.

JSON columns are `json`, not `jsonb`: reordered keys would change prompts and break providers' caches.
"""

from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

SCHEMA = "everloop"

metadata = MetaData(
    schema=SCHEMA,
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
    },
)

Time = DateTime(timezone=True)


def required(name: str, type_: Any, default: str | None = None) -> Column[Any]:
    """Return a NOT NULL column. `default` is an SQL expression."""
    return Column(name, type_, nullable=False, server_default=None if default is None else text(default))


def sealed(name: str, default: str | None = None) -> Column[Any]:
    """Return a column for secrets, which `SecretCipher` encrypts. A change of key encrypts every such column again."""
    column = required(name, JSON, default)
    column.info["sealed"] = True
    return column


def key(name: str, type_: Any) -> Column[Any]:
    """Return a column that is part of the primary key."""
    return Column(name, type_, primary_key=True, autoincrement=False)


def owned_by(name: str, table: Table) -> Column[Any]:
    """Return a primary key column that refers to the row's owner. Deleting the owner deletes the row."""
    return Column(name, BigInteger, ForeignKey(table.c.id, ondelete="CASCADE"), primary_key=True)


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

sessions = Table(
    "sessions",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    required("public_id", Text),
    required("agent_id", BigInteger),
    Column("agent", Text),
    Column("pinned_version", Integer),
    Column("instructions", Text),
    required("replace_instructions", Boolean, "false"),
    Column("user_id", Text),
    required("metadata", JSON),
    Column("title", Text),
    Column("title_stage", Text),
    Column("preview", Text),
    required("status", Text, "'idle'"),
    required("usage", JSON, "'{}'"),
    required("created_at", Time, "now()"),
    required("active_at", Time, "now()"),
    # When a worker may claim it: the end of the lease if `worker` is set. Null when there is nothing to do.
    Column("due_at", Time),
    required("pool", Text, "'default'"),
    Column("offered_at", Time),  # When Temporal was last told that it is due.
    Column("worker", Text),
    required("revision", BigInteger, "0"),
    required("owner_commits", BigInteger, "0"),
    required("epoch", Integer, "0"),
    required("takeovers", Integer, "0"),
    required("last_send", Integer, "0"),
    required("last_started", Integer, "0"),
    Column("current_send", Integer),
    required("queued", Integer, "0"),
    required("last_seq", Integer, "0"),
    required("last_event", Integer, "0"),
    required("attempt", Integer, "0"),
    required("horizon", JSON, "'{}'"),
    required("has_entries", Boolean, "false"),
    required("last_hook_event", Integer, "0"),
    required("remembered", JSON, "'{}'"),
    required("loose_ends", JSON, "'[]'"),
    required("awaited_sends", JSON, "'[]'"),
    required("has_children", Boolean, "false"),
    required("has_unknown_outcomes", Boolean, "false"),
    required("held", Boolean, "false"),
    Column("last_reply_at", Time),
    required("unread", Integer, "0"),
    required("read_through", Integer, "0"),
    required("read_event", Integer, "0"),
    Column("parent_id", BigInteger, ForeignKey(f"{SCHEMA}.sessions.id", ondelete="CASCADE")),
    Column("root_id", BigInteger),
    Column("lineage", JSON),
    Column("reported_usage", JSON),
    Column("keep_seconds", Integer),
    Column("before_wake_up", JSON),
    Column("quiet_after", Integer),
    Column("restored_at", Time),
    Column("timezone", Text),
    Column("opened_by", JSON),
    UniqueConstraint("tenant_id", "public_id"),
    Index(
        "sessions_due",
        "pool",
        text("(json_array_length(awaited_sends) > 0)"),
        "due_at",
        postgresql_where=text("due_at IS NOT NULL"),
    ),
    Index("sessions_recent", "tenant_id", "active_at", "id"),
    Index("sessions_of_user", "tenant_id", "user_id", "active_at", "id", postgresql_where=text("user_id IS NOT NULL")),
    Index("sessions_of_agent", "tenant_id", "agent", "active_at", "id", postgresql_where=text("parent_id IS NULL")),
    Index("sessions_busy", "tenant_id", "status", "active_at", "id", postgresql_where=text("status <> 'idle'")),
    Index("sessions_children", "parent_id", "id", postgresql_where=text("parent_id IS NOT NULL")),
    Index("sessions_of_family", "root_id", "status", postgresql_where=text("root_id IS NOT NULL")),
    Index(
        "sessions_opened",
        "tenant_id",
        text("(opened_by ->> 'session_id')"),
        postgresql_where=text("opened_by IS NOT NULL"),
    ),
    Index("sessions_temporary", "id", postgresql_where=text("keep_seconds IS NOT NULL")),
    Index("sessions_held", "agent_id", postgresql_where=text("held")),
    Index("sessions_restored", "id", postgresql_where=text("restored_at IS NOT NULL")),
    Index("sessions_runs", "tenant_id", "id", postgresql_where=text("(lineage ->> 'kind') = 'workflow'")),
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

sends = Table(
    "sends",
    metadata,
    owned_by("session_id", sessions),
    key("index", Integer),
    required("tenant_id", Text),
    required("source", Text),
    required("agent_id", BigInteger),
    Column("agent", Text),
    Column("agent_version", Integer),
    required("options", JSON),
    required("inbox", JSON),
    required("urgent", Boolean),
    Column("steered_after", Integer),
    required("status", Text),
    required("rounds", Integer),
    required("usage", JSON),
    required("pending", JSON),
    Column("ending", Text),
    Column("abort_reason", Text),
    Column("error", JSON),
    required("warnings", JSON),
    Column("output_seq", Integer),
    Column("output", JSON),
    required("files", JSON, "'[]'"),
    required("corrections", Integer),
    required("marks", JSON, "'{}'"),
    required("first_event", Integer),
    Column("settled_event", Integer),
    Column("first_seq", Integer),
    Column("last_seq", Integer),
    Column("superseded_at", Integer),
    required("dismissed", Boolean, "false"),
    required("quiet", Boolean, "false"),
    required("silent", Boolean, "false"),
    required("held_from_feed", Boolean, "false"),
    Column("reply_event", Integer),
    Column("silent_after", Integer),
    Column("phase", Text),
    Column("parked", JSON),
    Column("worker", Text),
    required("earlier_seconds", Double),
    Column("running_since", Time),
    required("created_at", Time),
    Column("started_at", Time),
    Column("last_progress_at", Time),
    Column("ended_at", Time),
    Index(
        "sends_queue",
        "session_id",
        text("urgent DESC"),
        text("COALESCE(steered_after, index)"),
        "index",
        postgresql_where=text("status = 'queued'"),
    ),
    Index("sends_replied", "session_id", "reply_event", postgresql_where=text("reply_event IS NOT NULL")),
    # These two leave out silent wake-ups, so that a prompt or a page costs the same however many there have been.
    Index("sends_in_log", "session_id", "first_seq", postgresql_where=text("NOT quiet")),
    Index("sends_not_quiet", "session_id", "index", postgresql_where=text("NOT quiet")),
    Index("sends_silent", "session_id", "silent_after", "settled_event", postgresql_where=text("silent")),
    Index("sends_recent", "tenant_id", "created_at"),
    Index("sends_of_agent", "tenant_id", "agent", "created_at"),
    Index("sends_unasked", "tenant_id", "source", "created_at", postgresql_where=text("source <> 'user'")),
    Index("sends_unusual", "tenant_id", "status", "created_at", postgresql_where=text("status <> 'completed'")),
    Index("sends_parked", "session_id", postgresql_where=text("parked IS NOT NULL")),
)

# One row for each model on which sends are parked. `store.outages` explains the pace.
outages = Table(
    "outages",
    metadata,
    key("model", Text),
    required("per_second", Double),
    required("next_at", Time),
)

messages = Table(
    "messages",
    metadata,
    owned_by("session_id", sessions),
    key("seq", Integer),
    required("send_index", Integer),
    required("created_at", Time),
    required("round", Integer),
    required("is_error", Boolean),
    required("partial", Boolean),
    required("private", Boolean, "false"),
    required("public", Boolean, "false"),
    required("role", Text),
    required("source", Text),
    required("text", Text),
    Column("parts", JSON),
    Column("tool_calls", JSON),
    Column("tool_call_id", Text),
    Column("reasoning", Text),
    Column("origin", JSON),
    Column("reminders", JSON),
    Column("edit", JSON),
    Column("outcome", Text),
    Column("files", JSON),
    Column("arrival", JSON),
    required("undated", Boolean, "false"),
)

rounds = Table(
    "rounds",
    metadata,
    owned_by("session_id", sessions),
    key("send_index", Integer),
    key("round", Integer),
    required("created_at", Time),
    required("agent_version", Integer),
    required("renderer_version", Integer),
    required("latency_ms", Integer),
    Column("window", Integer),
    Column("adjustments", JSON),
    required("usage", JSON),
    required("model", Text),
    required("provider", Text),
    required("plan", JSON),
    required("request_hash", Text),
    Column("error", Text),
)

tool_calls = Table(
    "tool_calls",
    metadata,
    owned_by("session_id", sessions),
    key("id", Text),
    required("send_index", Integer),
    required("position", Integer),
    required("name", Text),
    required("arguments", Text),
    required("state", Text),
    Column("kind", Text),
    required("read_only", Boolean),
    required("attempts", Integer),
    Column("approved_by", Text),
    Column("answer", JSON),
    Column("ask", JSON),
    Column("delegate", Text),
    required("private", Boolean, "false"),
    required("public", Boolean, "false"),
    required("relayed", JSON, "'{}'"),
    required("created_at", Time),
    Column("fingerprint", Text),
    Column("key", Text),
    Column("outcome", Text),
    Column("edit", JSON),
    Index("tool_calls_by_fingerprint", "fingerprint", postgresql_where=text("fingerprint IS NOT NULL")),
    Index("tool_calls_pending", "created_at", "id", postgresql_where=text("state = 'pending'")),
    Index("tool_calls_open", "session_id", postgresql_where=text("state <> 'done'")),
)

events = Table(
    "events",
    metadata,
    owned_by("session_id", sessions),
    key("number", Integer),
    required("attempt", Integer),
    required("send_index", Integer),
    Column("message_seq", Integer),
    required("quiet", Boolean, "false"),
    required("type", Text),
    Column("data", JSON),
)

# A trigger keeps `last_position`, and gives each entry its position. `store.user_events` explains why.
feeds = Table("feeds", metadata, key("tenant_id", Text), key("user_id", Text), required("last_position", BigInteger))

feed_entries = Table(
    "feed_entries",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    required("user_id", Text),
    Column("position", BigInteger),
    Column("session_id", BigInteger, ForeignKey(sessions.c.id, ondelete="CASCADE")),
    required("after_event", Integer),
    required("last_event", Integer),
    Column("only_send", Integer),
    Column("change", Text),
    Column("summary", JSON),
    Column("former_agent", Text),
    Column("public_session_id", Text),
    Index("feed_entries_in_order", "tenant_id", "user_id", "position", postgresql_where=text("position IS NOT NULL")),
    Index("feed_entries_of_session", "session_id"),
)

# While a process works on a request, `due_at` is the end of its lease.
title_requests = Table(
    "title_requests",
    metadata,
    owned_by("session_id", sessions),
    required("tenant_id", Text),
    required("send_index", Integer),
    required("pool", Text),
    required("attempts", Integer),
    required("due_at", Time),
)

projections = Table(
    "projections",
    metadata,
    owned_by("session_id", sessions),
    key("send_index", Integer),
    required("version", Integer),
    required("first_seq", Integer),
    required("last_seq", Integer),
    required("text", Text),
)

folds = Table(
    "folds",
    metadata,
    owned_by("session_id", sessions),
    key("number", Integer),
    required("last_send", Integer),
    required("last_seq", Integer),
    required("strategy", Text),
    required("text", Text),
    Column("model", Text),
    required("usage", JSON),
    required("discarded", Boolean),
    required("created_at", Time),
)

working_sets = Table("working_sets", metadata, owned_by("session_id", sessions), required("body", JSON))

# Holds the texts in prompts that come from neither the log nor the agent spec. Rounds refer to them by hash.
prompt_texts = Table(
    "prompt_texts", metadata, owned_by("session_id", sessions), key("hash", Text), required("text", Text)
)

# The search index, with one row for each indexed message.
message_terms = Table(
    "message_terms",
    metadata,
    owned_by("session_id", sessions),
    key("seq", Integer),
    required("version", Integer),
    required("length", Integer),
    required("terms", ARRAY(Integer)),
)

# The same for only the users' inputs and the replies' text, so that nothing hidden affects an end user's search.
dialogue_terms = Table(
    "dialogue_terms",
    metadata,
    owned_by("session_id", sessions),
    key("seq", Integer),
    required("version", Integer),
    required("length", Integer),
    required("terms", ARRAY(Integer)),
)

# Where each URL in a session's log first came from. `url_scans` says how much of the log that covers.
seen_urls = Table(
    "seen_urls",
    metadata,
    owned_by("session_id", sessions),
    key("digest", Text),
    required("source", Text),
    required("seen_at", Time),
)

url_scans = Table(
    "url_scans",
    metadata,
    owned_by("session_id", sessions),
    required("last_seq", Integer),
    required("resume_after", Integer),
)

# The workspaces of deleted sessions that may still be on disk.
deleted_workspaces = Table("deleted_workspaces", metadata, key("name", Text))

entries = Table(
    "entries",
    metadata,
    key("tenant_id", Text),
    key("scope", Text),
    key("owner", Text),  # A session's id, or a user's.
    key("path", Text),
    key("agent", Text),  # Empty if the entry is shared, since a key cannot be null.
    Column("session_id", BigInteger, ForeignKey(sessions.c.id, ondelete="CASCADE")),
    required("id", Text),
    Column("demoted_from", Text),
    Column("noted_by", Text),
    required("kind", Text),
    required("body", Text),
    required("summary", Text),
    required("author", Text),
    required("pinned", Boolean),
    required("fidelity", Text),
    required("created_at", Time),
    required("updated_at", Time),
    # The search terms of a user's shortened or hidden entry. They are a cache, which the first search fills.
    Column("terms", ARRAY(Integer)),
    Column("terms_version", Integer),
    Index("entries_of_session", "session_id"),
)

files = Table(
    "files",
    metadata,
    owned_by("session_id", sessions),
    key("id", Text),
    required("filename", Text),
    required("media_type", Text),
    required("data", LargeBinary),
    required("hidden", Boolean, "false"),
    required("created_at", Time),
)

# Its one row has the key that signs links to files. Whoever can read it can read the files too, so it is not sealed.
link_key = Table("link_key", metadata, key("key", Text))

# Each day's cost is split over several shards, so that an agent's commits do not all wait for one row's lock.
daily_costs = Table(
    "daily_costs",
    metadata,
    owned_by("agent_id", agents),
    key("day", Date),
    key("shard", Integer),
    required("cost", Double),
)

timers = Table(
    "timers",
    metadata,
    owned_by("session_id", sessions),
    key("id", Text),
    required("tenant_id", Text),
    required("input", JSON),
    required("next_at", Time),
    Column("cron", Text),
    required("timezone", Text),
    Column("every_seconds", Double),
    required("created_by", Text),
    required("cancel_on_user_input", Boolean),
    Column("last_send", Integer),
    required("options", JSON, "'{}'"),
    Column("held_until", Time),  # Delays firing while the timer's hooks run, and after one has failed.
    Column("paused_by", Text),
    required("created_at", Time),
    Column("name", Text),
    required("follows_session", Boolean, "false"),
    Column("at", Text),
    Column("delay_seconds", Double),
    required("jitter_seconds", Double, "0"),
    required("new_session", Boolean, "false"),
    Column("last_session", Text),
    required("public", Boolean, "false"),
    Column("ended_at", Time),
    Index("timers_named", "session_id", "name", unique=True, postgresql_where=text("name IS NOT NULL")),
    Index("timers_due", "next_at", postgresql_where=text("paused_by IS NULL")),
    Index("timers_due_in_tenant", "tenant_id", "next_at", postgresql_where=text("paused_by IS NULL")),
    Index("timers_listed", "created_at", "session_id", "id"),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    key("tenant_id", Text),
    key("digest", Text),  # A hash of the caller, the route and the key.
    required("fingerprint", Text),
    Column("session_id", BigInteger, ForeignKey(sessions.c.id, ondelete="CASCADE")),
    Column("outcome", JSON),
    required("created_at", Time, "now()"),
    Index("idempotency_keys_age", "created_at"),
    Index("idempotency_keys_of_session", "session_id"),
)

keyed_requests = Table(
    "keyed_requests",
    metadata,
    key("tenant_id", Text),
    key("digest", Text),  # A hash of the caller, the path and the idempotency key.
    required("fingerprint", Text),
    required("attempt", Text),
    Column("status", Integer),
    required("created_at", Time),
    Index("keyed_requests_age", "created_at"),
)

keyed_responses = Table(
    "keyed_responses",
    metadata,
    key("tenant_id", Text),
    key("digest", Text),
    Column("session_id", BigInteger, ForeignKey(sessions.c.id, ondelete="CASCADE")),
    Column("user_id", Text),
    Column("response", JSON),  # It is encrypted, and lives only a day, so a change of key leaves it as it is.
    ForeignKeyConstraint(["tenant_id", "digest"], list(keyed_requests.primary_key), ondelete="CASCADE"),
    Index("keyed_responses_of_session", "session_id"),
    Index("keyed_responses_of_user", "tenant_id", "user_id"),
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
processes = Table("processes", metadata, key("id", Text), required("expires_at", Time), prefixes=["UNLOGGED"])

hook_events = Table(
    "hook_events",
    metadata,
    owned_by("session_id", sessions),
    key("number", Integer),
    Column("send_index", Integer),
    Column("round", Integer),
    Column("message_seq", Integer),
    required("point", Text),
    required("action", Text),
    Column("hook", Text),
    Column("tool_call_id", Text),
    Column("position", Text),
    required("items", JSON),
    Column("detail", Text),
    required("created_at", Time),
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

# `target` has no foreign key, so that a commit does not fail when the session that it signals has been deleted.
signals = Table(
    "signals",
    metadata,
    key("target", BigInteger),
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    Column("report", JSON),
    Column("abort_reason", Text),
    Index("signals_of_tenant", "tenant_id", "id"),
)

# `session_id` is 0 for an item of no session. It has no foreign key, whose check would wait for a locked session.
set_aside_items = Table(
    "set_aside_items",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("job", Text),
    required("session_id", BigInteger),
    required("name", Text),
    required("failures", Integer, "1"),
    required("error", Text),
    required("first_failed_at", Time, "now()"),
    required("last_failed_at", Time, "now()"),
    required("retry_at", Time),
    UniqueConstraint("job", "session_id", "name"),
)

chat_replies = Table(
    "chat_replies",
    metadata,
    owned_by("session_id", sessions),
    key("digest", Text),  # A hash of the caller and of the conversation, as a client that names no session holds it.
    required("send_index", Integer),
    Column("taken_by", Text),
    Index("chat_replies_by_digest", "digest", "session_id"),
)

conversations = Table(
    "conversations",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("tenant_id", Text),
    required("public_id", Text),
    required("metadata", JSON),
    required("created_at", Time, "now()"),
    required("used_at", Time, "now()"),
    UniqueConstraint("tenant_id", "public_id"),
    Index("conversations_by_use", "tenant_id", "used_at"),
)

conversation_items = Table(
    "conversation_items",
    metadata,
    owned_by("conversation_id", conversations),
    Column("number", BigInteger, Identity(), primary_key=True),
    required("item_id", Text),
    required("item", JSON),
    UniqueConstraint("conversation_id", "item_id"),
)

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

tenants = Table(
    "tenants",
    metadata,
    key("id", Text),
    required("spec", JSON),
    Index("tenants_by_issuer", text("(spec #>> '{jwt,issuer}'::text[])")),
)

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

# The budgets that take the place of their tenant's default. A null `max_cost` means no limit.
user_budgets = Table(
    "user_budgets",
    metadata,
    key("tenant_id", Text),
    key("user_id", Text),
    Column("max_cost", Double),
    required("period", Text),
)

# Holds values that describe the whole database, such as the fingerprint of the key that encrypts its secrets.
facts = Table("facts", metadata, key("name", Text), required("value", Text))

# Its one row records where the database was when a process last looked, so that a restore can be noticed.
restore_marker = Table(
    "restore_marker",
    metadata,
    key("id", Integer),
    required("written_by", Text),  # The id of the transaction that wrote the row. A dump does not keep its `xmin`.
    Column("server_started_at", Time),
    required("place", JSON, "'{}'"),
    Column("restored_at", Time),
    Column("evidence", Text),
)

triggers = Table(
    "triggers",
    metadata,
    key("id", Text),
    required("tenant_id", Text),
    required("name", Text),
    required("spec", JSON),
    sealed("secrets"),
    Column("old_secret_expires_at", Time),
    required("created_at", Time, "now()"),
    required("updated_at", Time, "now()"),
    UniqueConstraint("tenant_id", "name"),
)

trigger_receipts = Table(
    "trigger_receipts",
    metadata,
    Column("trigger_id", Text, ForeignKey(triggers.c.id, ondelete="CASCADE"), primary_key=True),
    key("digest", Text),
    Column("expires_at", Time),  # Null if the scheme signs no time, so that a copy would be valid for ever.
    Index("trigger_receipts_expiry", "expires_at"),
)

trigger_deliveries = Table(
    "trigger_deliveries",
    metadata,
    Column("trigger_id", Text, ForeignKey(triggers.c.id, ondelete="CASCADE"), primary_key=True),
    Column("id", BigInteger, Identity(), primary_key=True),
    required("status", Text),
    Column("sender_id", Text),
    Column("code", Text),
    Column("reason", Text),
    Column("session_id", BigInteger, ForeignKey(sessions.c.id, ondelete="CASCADE")),
    Column("send_index", Integer),
    required("created_at", Time, "now()"),
    Index("trigger_deliveries_of_session", "session_id"),
    Index("trigger_deliveries_age", "created_at"),
)

webhooks = Table(
    "webhooks",
    metadata,
    key("id", Text),
    required("tenant_id", Text),
    required("url", Text),
    required("events", ARRAY(Text)),
    sealed("secret"),
    required("created_at", Time, "now()"),
    Column("disabled_at", Time),
    Column("throttled_until", Time),
    required("include_silent", Boolean, "false"),
    Index("webhooks_of_tenant", "tenant_id"),
)

# `webhook_id` has no foreign key, so that a commit does not wait or fail while a webhook is being deleted.
webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    owned_by("session_id", sessions),
    key("event_number", Integer),
    key("webhook_id", Text),
    required("id", Text),
    required("type", Text),
    required("send_index", Integer),
    required("status", Text, "'pending'"),
    required("attempts", Integer, "0"),
    required("failures", Integer, "0"),
    Column("due_at", Time, server_default=text("now()")),  # Null once it is delivered or given up.
    Column("attempted_at", Time),
    Column("response_status", Integer),
    Column("error", Text),
    required("created_at", Time, "now()"),
    Index("webhook_deliveries_by_id", "id", unique=True),
    Index("webhook_deliveries_due", "webhook_id", "due_at", postgresql_where=text("due_at IS NOT NULL")),
    Index("webhook_deliveries_log", "webhook_id", "created_at", "id"),
    Index("webhook_deliveries_age", "created_at"),
)
