"""Why a round got no whole reply, and whether an operator has dismissed a failed send."""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.add_column("rounds", sa.Column("error", sa.Text(), nullable=True), schema="everloop")
    op.add_column(
        "sends", sa.Column("dismissed", sa.Boolean(), nullable=False, server_default="false"), schema="everloop"
    )
