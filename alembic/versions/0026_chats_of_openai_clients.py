"""The hashes by which a chat that names no session is recognised, and OpenAI's conversations with their items."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.create_table(
        "chat_replies",
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("send_index", sa.Integer(), nullable=False),
        sa.Column("taken_by", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["session_id"], ["everloop.sessions.id"], name=op.f("chat_replies_session_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("session_id", "digest", name=op.f("chat_replies_pkey")),
        schema="everloop",
    )
    op.create_index("chat_replies_by_digest", "chat_replies", ["digest", "session_id"], schema="everloop")
    op.create_table(
        "conversations",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("public_id", sa.Text(), nullable=False),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("conversations_pkey")),
        sa.UniqueConstraint("tenant_id", "public_id", name=op.f("conversations_tenant_id_public_id_key")),
        schema="everloop",
    )
    op.create_table(
        "conversation_items",
        sa.Column("conversation_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("item", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["conversation_id"],
            ["everloop.conversations.id"],
            name=op.f("conversation_items_conversation_id_fkey"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("conversation_id", "number", name=op.f("conversation_items_pkey")),
        sa.UniqueConstraint("conversation_id", "item_id", name=op.f("conversation_items_conversation_id_item_id_key")),
        schema="everloop",
    )
