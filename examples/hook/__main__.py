"""Sends a message through the two hooks in `desk.py`, and prints the audit of what they did."""

from everloop_client import Everloop
from examples.shared import put_agent, show

client = Everloop()
session = client.create_session(agent=put_agent(client, "hook"), metadata={"plan": "pro"})
show(client.stream(session, "Which plan is my card 4242 4242 4242 4242 paying for?"))
for event in client.list_hook_events(session):
    print(" audit:", event["point"], event["action"], event["hook"] or [item["content"] for item in event["items"]])
