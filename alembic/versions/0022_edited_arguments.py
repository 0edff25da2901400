"""An approver's edit of a call's arguments, kept with the open call and then with its result."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    for table in ("tool_calls", "messages"):
        op.add_column(table, sa.Column("edit", sa.JSON(), nullable=True), schema="everloop")
