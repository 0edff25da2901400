"""The budgets of single users."""

import sqlalchemy as sa
from alembic import op

revision = "0035"
down_revision = "0034"


def upgrade() -> None:
    op.create_table(
        "user_budgets",
        sa.Column("tenant_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("max_cost", sa.Double),
        sa.Column("period", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "user_id", name=op.f("user_budgets_pkey")),
        schema="everloop",
    )
