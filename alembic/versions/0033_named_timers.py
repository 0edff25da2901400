"""Timers with names, jitter and their session's time zone, and the sessions that timers open.

A timer that was stored earlier keeps its own time zone.
"""

import sqlalchemy as sa
from alembic import op

revision = "0033"
down_revision = "0032"


def upgrade() -> None:
    flags = ("follows_session", "new_session", "public")
    for column in (
        *(sa.Column(name, sa.Text()) for name in ("name", "at", "last_session")),
        *(sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.text("false")) for name in flags),
        sa.Column("delay_seconds", sa.Double()),
        sa.Column("jitter_seconds", sa.Double(), nullable=False, server_default=sa.text("0")),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("timers", column, schema="everloop")
    is_named, is_opened = sa.text("name IS NOT NULL"), sa.text("opened_by IS NOT NULL")
    op.create_index(
        "timers_named", "timers", ["session_id", "name"], unique=True, schema="everloop", postgresql_where=is_named
    )
    op.add_column("sessions", sa.Column("opened_by", sa.JSON()), schema="everloop")
    opener = sa.text("(opened_by ->> 'session_id')")
    op.create_index("sessions_opened", "sessions", ["tenant_id", opener], schema="everloop", postgresql_where=is_opened)
