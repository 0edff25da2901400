"""Agno's AgentOS, with the whole history in each prompt."""

import os

from agno.agent import Agent
from agno.db.postgres import AsyncPostgresDb
from agno.models.openai.like import OpenAILike
from agno.os import AgentOS


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


db = AsyncPostgresDb(db_url=os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg_async:", 1))


def agent(name, tools):
    model = OpenAILike(id="scripted", base_url=os.environ["OPENAI_BASE_URL"], api_key="none")
    return Agent(
        id=name, model=model, db=db, tools=tools, add_history_to_context=True, num_history_runs=10_000, telemetry=False
    )


app = AgentOS(agents=[agent("plain", None), agent("adder", [add])], telemetry=False, tracing=False).get_app()
