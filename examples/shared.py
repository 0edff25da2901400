"""What the examples share: storing an example's agent, and printing a conversation."""

import json
from pathlib import Path


def put_agent(client, name):
    """Create or update an agent from the `agent.json` in the example's folder, and return its name."""
    return client.put_agent(name, json.loads((Path(__file__).parent / name / "agent.json").read_text()))["name"]


def show(reply):
    """Print each message of a reply as it is stored."""
    for event in reply:
        if message := event.get("message"):
            calls = [f"{call['name']}({call['arguments']})" for call in message["tool_calls"]]
            print(f"{message['source']:>6}:", " ".join([message["text"], *calls]).strip())
