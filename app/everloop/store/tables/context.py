"""The tables of what prompts and searches are built from, besides the messages."""

from sqlalchemy import ARRAY, JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from everloop.store.tables.base import Time, key, metadata, owned_by, required
from everloop.store.tables.conversation import sessions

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
