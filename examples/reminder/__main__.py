"""Asks for a reminder, and waits for the agent's timer to deliver it."""

from everloop_client import Everloop
from examples.shared import put_agent, show

client = Everloop()
session = client.create_session(agent=put_agent(client, "reminder"))
reply = client.stream(session, "Remind me in 2 seconds that my tea is ready.")
show(reply)
# A session's stream stays open across sends, so the timer's send arrives on it with no further request.
started = next(event for event in client.stream_session(session, after=reply.cursor) if event["type"] == "send.started")
show(client.stream_send(session, started["send_index"]))
