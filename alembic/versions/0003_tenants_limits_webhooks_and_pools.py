"""Tenants, limits, webhooks and pools."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "facts",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("facts_pkey")),
        schema="everloop",
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("keys_pkey")),
        sa.UniqueConstraint("hash", name=op.f("keys_hash_key")),
        schema="everloop",
    )
    op.create_table(
        "tenant_costs",
        sa.Column("tenant_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("day", sa.Date(), autoincrement=False, nullable=False),
        sa.Column("shard", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "day", "shard", name=op.f("tenant_costs_pkey")),
        schema="everloop",
    )
    op.create_table(
        "tenants",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("tenants_pkey")),
        schema="everloop",
    )
    op.create_index(
        "tenants_by_issuer",
        "tenants",
        [sa.literal_column("(spec #>> '{jwt,issuer}'::text[])")],
        unique=False,
        schema="everloop",
    )
    op.create_table(
        "tokens",
        sa.Column("hash", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=True),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("agents", sa.JSON(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("hash", name=op.f("tokens_pkey")),
        schema="everloop",
    )
    op.create_index("tokens_age", "tokens", ["expires_at"], unique=False, schema="everloop")
    op.create_index("tokens_of_user", "tokens", ["tenant_id", "user_id"], unique=False, schema="everloop")
    op.create_table(
        "webhooks",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("events", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("secret", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("webhooks_pkey")),
        schema="everloop",
    )
    op.create_index("webhooks_of_tenant", "webhooks", ["tenant_id"], unique=False, schema="everloop")
    op.create_table(
        "webhook_deliveries",
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("event_number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("webhook_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("send_index", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'pending'"), nullable=False),
        sa.Column("attempts", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=True),
        sa.Column("attempted_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("response_status", sa.Integer(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"],
            ["everloop.sessions.id"],
            name=op.f("webhook_deliveries_session_id_fkey"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("session_id", "event_number", "webhook_id", name=op.f("webhook_deliveries_pkey")),
        schema="everloop",
    )
    op.create_index("webhook_deliveries_age", "webhook_deliveries", ["created_at"], unique=False, schema="everloop")
    op.create_index("webhook_deliveries_by_id", "webhook_deliveries", ["id"], unique=True, schema="everloop")
    op.create_index(
        "webhook_deliveries_due",
        "webhook_deliveries",
        ["webhook_id", "due_at"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "webhook_deliveries_log",
        "webhook_deliveries",
        ["webhook_id", "created_at", "id"],
        unique=False,
        schema="everloop",
    )
    op.add_column(
        "agents", sa.Column("paused", sa.Boolean(), server_default=sa.text("false"), nullable=False), schema="everloop"
    )
    op.create_index("folds_recent", "folds", ["created_at"], unique=False, schema="everloop")
    op.add_column(
        "messages",
        sa.Column("private", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        schema="everloop",
    )
    op.create_index("rounds_recent", "rounds", ["created_at"], unique=False, schema="everloop")
    op.create_index("sends_of_agent", "sends", ["tenant_id", "agent", "created_at"], unique=False, schema="everloop")
    op.create_index(
        "sends_unasked",
        "sends",
        ["tenant_id", "source", "created_at"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("source <> 'user'"),
    )
    op.add_column(
        "sessions", sa.Column("pool", sa.Text(), server_default=sa.text("'default'"), nullable=False), schema="everloop"
    )
    op.add_column("sessions", sa.Column("offered_at", sa.DateTime(timezone=True), nullable=True), schema="everloop")
    op.add_column(
        "sessions", sa.Column("held", sa.Boolean(), server_default=sa.text("false"), nullable=False), schema="everloop"
    )
    op.drop_index(
        op.f("sessions_due"), table_name="sessions", schema="everloop", postgresql_where="(due_at IS NOT NULL)"
    )
    op.create_index(
        "sessions_due",
        "sessions",
        ["pool", "due_at"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.drop_index(
        op.f("sessions_of_user"), table_name="sessions", schema="everloop", postgresql_where="(user_id IS NOT NULL)"
    )
    op.create_index(
        "sessions_of_user",
        "sessions",
        ["tenant_id", "user_id", "active_at", "id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("user_id IS NOT NULL"),
    )
    op.create_index(
        "sessions_busy",
        "sessions",
        ["tenant_id", "status", "active_at", "id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("status <> 'idle'"),
    )
    op.create_index(
        "sessions_held", "sessions", ["agent_id"], unique=False, schema="everloop", postgresql_where=sa.text("held")
    )
    op.create_index(
        "sessions_of_agent",
        "sessions",
        ["tenant_id", "agent", "active_at", "id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("parent_id IS NULL"),
    )
    op.add_column(
        "tool_calls",
        sa.Column("private", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        schema="everloop",
    )
    op.create_index(
        "tool_calls_pending",
        "tool_calls",
        ["created_at", "id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("state = 'pending'"),
    )
