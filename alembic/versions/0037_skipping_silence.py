"""The marks and indexes with which prompts, histories, streams and webhooks leave out silent wake-ups."""

import sqlalchemy as sa
from alembic import op

revision = "0037"
down_revision = "0036"


def upgrade() -> None:
    for table, column in (
        ("sessions", sa.Column("before_wake_up", sa.JSON(), nullable=True)),
        ("sessions", sa.Column("quiet_after", sa.Integer(), nullable=True)),
        ("sends", sa.Column("silent_after", sa.Integer(), nullable=True)),
        ("events", sa.Column("quiet", sa.Boolean(), nullable=False, server_default="false")),
        ("webhooks", sa.Column("include_silent", sa.Boolean(), nullable=False, server_default="false")),
    ):
        op.add_column(table, column, schema="everloop")
    op.drop_index("sends_in_log", "sends", schema="everloop")
    for name, columns, where in (
        ("sends_in_log", ["first_seq"], "NOT quiet"),
        ("sends_not_quiet", ["index"], "NOT quiet"),
        ("sends_silent", ["silent_after", "settled_event"], "silent"),
    ):
        op.create_index(name, "sends", ["session_id", *columns], schema="everloop", postgresql_where=sa.text(where))
