"""Runs the workflow in `workflow.json`, and prints each step as it ends and then the answer."""

import json
from pathlib import Path

from everloop_client import Everloop
from examples.shared import put_agent

client = Everloop()
put_agent(client, "research")
spec = json.loads(Path(__file__).with_name("workflow.json").read_text())
run = client.create_run(spec=spec, input="Heat pump or gas boiler?")
for event in client.stream_run(run):
    if event["type"] == "child.ended":
        print(event["node"], event["status"])
print(client.get_run(run)["output"])
