"""The graphs that aegra.json names."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


model = ChatOpenAI(model="scripted")
plain = create_agent(model)
adder = create_agent(model, tools=[add])
