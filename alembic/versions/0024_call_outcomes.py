"""How a tool's call ended, kept with its result. Earlier results have none, and are told apart by their text."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("messages", sa.Column("outcome", sa.Text(), nullable=True), schema="everloop")
