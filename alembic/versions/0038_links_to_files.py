"""The key that signs links to files."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0038"
down_revision = "0037"


def upgrade() -> None:
    table = op.create_table(
        "link_key",
        sa.Column("key", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="link_key_pkey"),
        schema="everloop",
    )
    op.bulk_insert(table, [{"key": secrets.token_hex(32)}])
