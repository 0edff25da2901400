"""Projects, which are workspaces that several sessions share."""

import sqlalchemy as sa
from alembic import op

revision = "0042"
down_revision = "0041"


def upgrade() -> None:
    op.create_table(
        "projects",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("tenant_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("hidden", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("read_only", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("hide_secrets", sa.Boolean, nullable=False),
        sa.Column("folder", sa.Text),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.text("now()")),
        sa.UniqueConstraint("tenant_id", "name", name="projects_tenant_id_name_key"),
        schema="everloop",
    )
    op.add_column("sessions", sa.Column("project_id", sa.BigInteger), schema="everloop")
    op.add_column("sessions", sa.Column("project", sa.Text), schema="everloop")
    op.create_index(
        "sessions_of_project",
        "sessions",
        ["project_id"],
        postgresql_where=sa.text("project_id IS NOT NULL"),
        schema="everloop",
    )
