"""Start wake-ups whose replies are scripted."""

from tests.support.client import ok
from tests.support.model import calls, script

PASS = calls("pass_turn")


def start_wake_up(session, *steps):
    """Fire a timer once, and return the index of its send."""
    timer = ok(session.post("/timers", input=script(*steps), at="2999-01-01T00:00:00Z"), 201)
    return ok(session.post(f"/timers/{timer['id']}/fire"), 202)["index"]


def wake(session, *steps):
    """Return the send of a timer's wake-up, once it has stopped. By default the model passes."""
    return session.wait(start_wake_up(session, *steps or [PASS]))


def tell(session, *steps):
    """Return the send of an event, once it has stopped. By default the model passes."""
    return session.send(script(*steps or [PASS]), source="event")
