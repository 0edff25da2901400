"""Triggers, the receipts that make a delivery count once, and the list of deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.create_table(
        "triggers",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("secrets", sa.JSON(), nullable=False),
        sa.Column("old_secret_expires_at", time, nullable=True),
        sa.Column("created_at", time, server_default=sa.text("now()"), nullable=False),
        sa.Column("updated_at", time, server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("triggers_pkey")),
        sa.UniqueConstraint("tenant_id", "name", name=op.f("triggers_tenant_id_name_key")),
        schema="everloop",
    )
    op.create_table(
        "trigger_receipts",
        sa.Column("trigger_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("expires_at", time, nullable=True),
        _owned_by("trigger_receipts", "trigger_id", "triggers"),
        sa.PrimaryKeyConstraint("trigger_id", "digest", name=op.f("trigger_receipts_pkey")),
        schema="everloop",
    )
    op.create_index("trigger_receipts_expiry", "trigger_receipts", ["expires_at"], schema="everloop")
    op.create_table(
        "trigger_deliveries",
        sa.Column("trigger_id", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("sender_id", sa.Text(), nullable=True),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("session_id", sa.BigInteger(), nullable=True),
        sa.Column("send_index", sa.Integer(), nullable=True),
        sa.Column("created_at", time, server_default=sa.text("now()"), nullable=False),
        _owned_by("trigger_deliveries", "trigger_id", "triggers"),
        _owned_by("trigger_deliveries", "session_id", "sessions"),
        sa.PrimaryKeyConstraint("trigger_id", "id", name=op.f("trigger_deliveries_pkey")),
        schema="everloop",
    )
    op.create_index("trigger_deliveries_of_session", "trigger_deliveries", ["session_id"], schema="everloop")
    op.create_index("trigger_deliveries_age", "trigger_deliveries", ["created_at"], schema="everloop")


def _owned_by(table: str, column: str, owner: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"{table}_{column}_fkey")
    return sa.ForeignKeyConstraint([column], [f"everloop.{owner}.id"], name=name, ondelete="CASCADE")
