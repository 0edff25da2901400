"""Users' feeds, and the marks of what a user has read. Existing sessions start as read."""

import sqlalchemy as sa
from alembic import op

revision = "0034"
down_revision = "0033"

_MARK_ALL_READ = r"""
UPDATE everloop.sessions SET read_through = last_send, last_reply_at = (
    SELECT created_at FROM everloop.messages
    WHERE session_id = sessions.id AND role = 'assistant' AND text ~ '\S' ORDER BY seq DESC LIMIT 1
) WHERE last_send > 0
"""
# A position is a time in microseconds, so it still rises after a feed was deleted or a backup was restored.
_PLACE_ENTRY = """
CREATE FUNCTION everloop.place_feed_entry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    WITH feed AS (
        INSERT INTO everloop.feeds AS earlier (tenant_id, user_id, last_position)
        VALUES (NEW.tenant_id, NEW.user_id, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)
        ON CONFLICT (tenant_id, user_id)
        DO UPDATE SET last_position = greatest(earlier.last_position + 1, excluded.last_position)
        RETURNING last_position
    )
    UPDATE everloop.feed_entries SET position = feed.last_position FROM feed WHERE id = NEW.id;
    RETURN NULL;
END
$$
"""
_AT_COMMIT = """
CREATE CONSTRAINT TRIGGER place_feed_entry AFTER INSERT ON everloop.feed_entries
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION everloop.place_feed_entry()
"""


def upgrade() -> None:
    op.add_column("sessions", sa.Column("last_reply_at", sa.DateTime(timezone=True)), schema="everloop")
    for name in ("unread", "read_through", "read_event"):
        op.add_column("sessions", sa.Column(name, sa.Integer, nullable=False, server_default="0"), schema="everloop")
    op.execute(_MARK_ALL_READ)
    held = sa.Column("held_from_feed", sa.Boolean, nullable=False, server_default="false")
    op.add_column("sends", held, schema="everloop")
    op.add_column("sends", sa.Column("reply_event", sa.Integer), schema="everloop")
    has_replied = sa.text("reply_event IS NOT NULL")
    op.create_index(
        "sends_replied", "sends", ["session_id", "reply_event"], schema="everloop", postgresql_where=has_replied
    )
    op.create_table(
        "feeds",
        sa.Column("tenant_id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("last_position", sa.BigInteger, nullable=False),
        schema="everloop",
    )
    op.create_table(
        "feed_entries",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("tenant_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("position", sa.BigInteger),
        sa.Column("session_id", sa.BigInteger, sa.ForeignKey("everloop.sessions.id", ondelete="CASCADE")),
        sa.Column("after_event", sa.Integer, nullable=False),
        sa.Column("last_event", sa.Integer, nullable=False),
        sa.Column("only_send", sa.Integer),
        sa.Column("change", sa.Text),
        sa.Column("summary", sa.JSON),
        sa.Column("former_agent", sa.Text),
        sa.Column("public_session_id", sa.Text),
        schema="everloop",
    )
    op.create_index(
        "feed_entries_in_order",
        "feed_entries",
        ["tenant_id", "user_id", "position"],
        schema="everloop",
        postgresql_where=sa.text("position IS NOT NULL"),
    )
    op.create_index("feed_entries_of_session", "feed_entries", ["session_id"], schema="everloop")
    op.execute(_PLACE_ENTRY)
    op.execute(_AT_COMMIT)
