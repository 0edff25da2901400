"""A worker looks at each session whose queue is held up by a waiting send, which can now be deferred."""

from alembic import op

revision = "0041"
down_revision = "0040"

MAKE_DUE = """
    UPDATE everloop.sessions SET due_at = least(due_at, now())
    WHERE status = 'waiting' AND queued > 0 AND parent_id IS NULL AND worker IS NULL
"""


def upgrade() -> None:
    op.execute(MAKE_DUE)
