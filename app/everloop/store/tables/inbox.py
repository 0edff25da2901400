"""The tables behind a user's stream and their sessions' titles."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Identity, Index, Integer, Table, Text, text

from everloop.store.tables.base import Time, key, metadata, owned_by, required
from everloop.store.tables.conversation import sessions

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
