"""Workflows that are stored by name, their versions and inline agents, and the version that a run came from."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.create_table(
        "workflows",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("latest_version", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("workflows_pkey")),
        sa.UniqueConstraint("tenant_id", "name", name=op.f("workflows_tenant_id_name_key")),
        schema="everloop",
    )
    op.create_table(
        "workflow_versions",
        sa.Column("workflow_id", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("agents", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        _owned_by_workflow("workflow_versions"),
        sa.PrimaryKeyConstraint("workflow_id", "version", name=op.f("workflow_versions_pkey")),
        schema="everloop",
    )
    op.create_table(
        "workflow_agents",
        sa.Column("workflow_id", sa.BigInteger(), nullable=False),
        sa.Column("leaf", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        _owned_by_workflow("workflow_agents"),
        sa.ForeignKeyConstraint(["agent_id"], ["everloop.agents.id"], name=op.f("workflow_agents_agent_id_fkey")),
        sa.PrimaryKeyConstraint("workflow_id", "leaf", name=op.f("workflow_agents_pkey")),
        sa.UniqueConstraint("agent_id", name=op.f("workflow_agents_agent_id_key")),
        schema="everloop",
    )
    op.add_column("workflow_runs", sa.Column("workflow", sa.Text(), nullable=True), schema="everloop")
    op.add_column("workflow_runs", sa.Column("workflow_version", sa.Integer(), nullable=True), schema="everloop")


def _owned_by_workflow(table: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"{table}_workflow_id_fkey")
    return sa.ForeignKeyConstraint(["workflow_id"], ["everloop.workflows.id"], name=name, ondelete="CASCADE")
