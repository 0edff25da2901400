"""When each input arrived, and which imported messages came with no time."""

import sqlalchemy as sa
from alembic import op

revision = "0036"
down_revision = "0035"


def upgrade() -> None:
    op.add_column("messages", sa.Column("arrival", sa.JSON()), schema="everloop")
    undated = sa.Column("undated", sa.Boolean(), nullable=False, server_default=sa.text("false"))
    op.add_column("messages", undated, schema="everloop")
