"""Stores the Slack agent and its trigger, and prints the path to give Slack."""

import os

from everloop_client import Everloop
from examples.shared import put_agent

# A message that starts a thread has no `thread_ts`. Its replies have its `ts` there.
THREAD = "{{ payload.event.thread_ts or payload.event.ts }}"

client = Everloop()
trigger = {
    "scheme": "slack",
    "secret": os.environ["SLACK_SIGNING_SECRET"],
    "agent": put_agent(client, "slack"),
    "only": {"payload.event.type": ["app_mention"]},
    "session": "slack-{{ payload.event.channel }}-" + THREAD,
    "title": "{{ payload.event.text }}",
    "metadata": {"channel": "{{ payload.event.channel }}", "thread_ts": THREAD},
    "input": "{{ payload.event.text }}\n(written by {{ payload.event.user }})",
}
print(client.put_trigger("slack", trigger)["path"])
