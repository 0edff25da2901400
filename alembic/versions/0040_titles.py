"""Titles that a model writes. An existing title may be a person's, so it is left as it is."""

import sqlalchemy as sa
from alembic import op

revision = "0040"
down_revision = "0039"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("title_stage", sa.Text), schema="everloop")
    op.create_table(
        "title_requests",
        sa.Column(
            "session_id", sa.BigInteger, sa.ForeignKey("everloop.sessions.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("tenant_id", sa.Text, nullable=False),
        sa.Column("send_index", sa.Integer, nullable=False),
        sa.Column("pool", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        schema="everloop",
    )
