"""When an item was last added to a conversation, so that retention can delete one that no session stands for."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    used_at = sa.Column("used_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.text("now()"))
    op.add_column("conversations", used_at, schema="everloop")
    op.create_index("conversations_by_use", "conversations", ["tenant_id", "used_at"], schema="everloop")
