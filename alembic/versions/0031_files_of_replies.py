"""The files that are attached to a send, and to its reply message, for the user."""

import sqlalchemy as sa
from alembic import op

revision = "0031"
down_revision = "0030"


def upgrade() -> None:
    op.add_column(
        "sends", sa.Column("files", sa.JSON(), nullable=False, server_default=sa.text("'[]'")), schema="everloop"
    )
    op.add_column("messages", sa.Column("files", sa.JSON(), nullable=True), schema="everloop")
