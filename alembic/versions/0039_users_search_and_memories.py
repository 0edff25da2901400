"""A search index of what end users may read, and the agent whose model wrote an entry."""

import sqlalchemy as sa
from alembic import op

revision = "0039"
down_revision = "0038"


def upgrade() -> None:
    op.create_table(
        "dialogue_terms",
        sa.Column("session_id", sa.BigInteger, nullable=False),
        sa.Column("seq", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("length", sa.Integer, nullable=False),
        sa.Column("terms", sa.ARRAY(sa.Integer), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["everloop.sessions.id"], name=op.f("dialogue_terms_session_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("session_id", "seq", name=op.f("dialogue_terms_pkey")),
        schema="everloop",
    )
    # An earlier entry stays hidden from its user, since a model may have made only its last edit.
    op.add_column("entries", sa.Column("noted_by", sa.Text), schema="everloop")
