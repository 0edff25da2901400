"""The tables that recognise a repeated request, or a chat client's next one."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from everloop.store.tables.base import Time, key, metadata, owned_by, required
from everloop.store.tables.conversation import sessions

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
