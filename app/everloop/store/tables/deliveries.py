"""The tables of triggers and webhooks."""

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
