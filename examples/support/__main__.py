"""Asks a support agent for a refund, and asks you to approve its call to the `refund` tool."""

from everloop_client import Everloop
from examples.shared import put_agent, show


def ask(call):
    return input(f"Approve {call['name']}? [y/N] ").lower() == "y"


client = Everloop()
session = client.create_session(agent=put_agent(client, "support"), user="customer-7")
show(client.stream(session, "Order A-1001 arrived broken. Please refund it.", on_approval=ask))
