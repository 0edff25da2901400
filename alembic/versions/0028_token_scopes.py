"""The scopes of a token. A token that was made earlier has none."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    scopes = sa.Column("scopes", sa.JSON, nullable=False, server_default=sa.text("'[]'"))
    op.add_column("tokens", scopes, schema="everloop")
