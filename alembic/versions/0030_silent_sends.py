"""Which wake-ups have said and done nothing."""

import sqlalchemy as sa
from alembic import op

revision = "0030"
down_revision = "0029"


def upgrade() -> None:
    for name in ("quiet", "silent"):
        op.add_column("sends", sa.Column(name, sa.Boolean(), nullable=False, server_default="false"), schema="everloop")
