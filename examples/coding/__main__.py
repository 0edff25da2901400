"""Uploads a small project with a bug to a workspace, and has an agent fix it until the tests pass."""

from pathlib import Path

from everloop_client import Everloop
from examples.shared import put_agent, show

client = Everloop()
session = client.create_session(agent=put_agent(client, "coding"))
for file in Path(__file__).with_name("project").glob("*.py"):
    client.put_workspace_file(session, file.name, file)
reply = client.stream(session, "median() is wrong for some lists. Fix it.")
show(reply)
print("stop_reason:", reply.send["stop_reason"])
