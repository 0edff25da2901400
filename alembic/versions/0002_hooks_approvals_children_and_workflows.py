"""Hooks, approvals, children and workflows."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "credentials",
        sa.Column("tenant_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("user_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tool", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("headers", sa.JSON(), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "user_id", "tool", name=op.f("credentials_pkey")),
        schema="everloop",
    )
    op.create_table(
        "signals",
        sa.Column("target", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("report", sa.JSON(), nullable=True),
        sa.Column("abort_reason", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("target", "id", name=op.f("signals_pkey")),
        schema="everloop",
    )
    op.create_table(
        "hook_events",
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("send_index", sa.Integer(), nullable=True),
        sa.Column("round", sa.Integer(), nullable=True),
        sa.Column("message_seq", sa.Integer(), nullable=True),
        sa.Column("point", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("hook", sa.Text(), nullable=True),
        sa.Column("tool_call_id", sa.Text(), nullable=True),
        sa.Column("position", sa.Text(), nullable=True),
        sa.Column("items", sa.JSON(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["everloop.sessions.id"], name=op.f("hook_events_session_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("session_id", "number", name=op.f("hook_events_pkey")),
        schema="everloop",
    )
    op.create_table(
        "workflow_nodes",
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("path", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("item", sa.JSON(), nullable=True),
        sa.Column("output", sa.JSON(), nullable=True),
        sa.Column("error", sa.JSON(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("next", sa.Integer(), nullable=False),
        sa.Column("running", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("child_key", sa.BigInteger(), nullable=True),
        sa.Column("child_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["session_id"], ["everloop.sessions.id"], name=op.f("workflow_nodes_session_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("session_id", "path", name=op.f("workflow_nodes_pkey")),
        schema="everloop",
    )
    op.create_index(
        "workflow_nodes_below", "workflow_nodes", ["session_id", "parent", "position"], unique=False, schema="everloop"
    )
    op.create_index(
        "workflow_nodes_in_order", "workflow_nodes", ["session_id", "number"], unique=False, schema="everloop"
    )
    op.create_table(
        "workflow_runs",
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("input", sa.JSON(), nullable=False),
        sa.Column("agents", sa.JSON(), nullable=False),
        sa.Column("budget_tokens", sa.BigInteger(), nullable=True),
        sa.Column("leaves", sa.Integer(), nullable=False),
        sa.Column("nodes", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["everloop.sessions.id"], name=op.f("workflow_runs_session_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("session_id", name=op.f("workflow_runs_pkey")),
        schema="everloop",
    )
    op.add_column(
        "sends",
        sa.Column("marks", sa.JSON(), server_default=sa.text("'{}'"), nullable=False),
        schema="everloop",
    )
    op.add_column(
        "sessions",
        sa.Column("last_hook_event", sa.Integer(), server_default=sa.text("0"), nullable=False),
        schema="everloop",
    )
    op.add_column(
        "sessions",
        sa.Column("remembered", sa.JSON(), server_default=sa.text("'{}'"), nullable=False),
        schema="everloop",
    )
    op.add_column(
        "sessions",
        sa.Column("loose_ends", sa.JSON(), server_default=sa.text("'[]'"), nullable=False),
        schema="everloop",
    )
    op.add_column(
        "sessions",
        sa.Column("has_children", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        schema="everloop",
    )
    op.add_column("sessions", sa.Column("parent_id", sa.BigInteger(), nullable=True), schema="everloop")
    op.add_column("sessions", sa.Column("root_id", sa.BigInteger(), nullable=True), schema="everloop")
    op.add_column("sessions", sa.Column("lineage", sa.JSON(), nullable=True), schema="everloop")
    op.add_column("sessions", sa.Column("reported_usage", sa.JSON(), nullable=True), schema="everloop")
    op.create_index(
        "sessions_children",
        "sessions",
        ["parent_id", "id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("parent_id IS NOT NULL"),
    )
    op.create_index(
        "sessions_of_family",
        "sessions",
        ["root_id", "status"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("root_id IS NOT NULL"),
    )
    op.create_index(
        "sessions_of_inline_agent",
        "sessions",
        ["agent_id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("agent IS NULL"),
    )
    op.create_index(
        "sessions_runs",
        "sessions",
        ["tenant_id", "id"],
        unique=False,
        schema="everloop",
        postgresql_where=sa.text("(lineage ->> 'kind') = 'workflow'"),
    )
    op.create_foreign_key(
        op.f("sessions_parent_id_fkey"),
        "sessions",
        "sessions",
        ["parent_id"],
        ["id"],
        source_schema="everloop",
        referent_schema="everloop",
        ondelete="CASCADE",
    )
    op.add_column(
        "timers", sa.Column("options", sa.JSON(), server_default=sa.text("'{}'"), nullable=False), schema="everloop"
    )
    op.add_column("timers", sa.Column("held_until", sa.DateTime(timezone=True), nullable=True), schema="everloop")
    op.add_column("tool_calls", sa.Column("ask", sa.JSON(), nullable=True), schema="everloop")
    op.add_column("tool_calls", sa.Column("delegate", sa.Text(), nullable=True), schema="everloop")
    op.add_column(
        "tool_calls", sa.Column("relayed", sa.JSON(), server_default=sa.text("'{}'"), nullable=False), schema="everloop"
    )
