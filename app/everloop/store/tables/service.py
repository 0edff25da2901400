"""The tables of the service's own state."""

from sqlalchemy import JSON, BigInteger, Column, Double, Identity, Integer, Table, Text, UniqueConstraint

from everloop.store.tables.base import Time, key, metadata, required

# One row for each model on which sends are parked. `store.outages` explains the pace.
outages = Table(
    "outages",
    metadata,
    key("model", Text),
    required("per_second", Double),
    required("next_at", Time),
)

# The workspaces of deleted sessions that may still be on disk.
deleted_workspaces = Table("deleted_workspaces", metadata, key("name", Text))

# Its one row has the key that signs links to files. Whoever can read it can read the files too, so it is not sealed.
link_key = Table("link_key", metadata, key("key", Text))
processes = Table("processes", metadata, key("id", Text), required("expires_at", Time), prefixes=["UNLOGGED"])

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
