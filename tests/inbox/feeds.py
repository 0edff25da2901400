from contextlib import contextmanager
from urllib.parse import quote

from tests.support.client import frames, ok
from tests.support.model import unique


class Feed:
    """Shortcuts for one user's stream."""

    def __init__(self, api, user=None):
        self.api, self.user = api, user or unique("user")
        self.path = f"/users/{quote(self.user, safe='')}/events"

    def session(self, *tools, session=None, **spec):
        return self.api.session(*tools, session={"user": self.user} | (session or {}), **spec)

    def cursor(self):
        return ok(self.api.get("/sessions", params={"user": self.user}))["event_cursor"]

    @contextmanager
    def listening(self, after=None, /, **params):
        with self.api.stream("GET", self.path, params=params, headers={"Last-Event-ID": after} if after else {}) as r:
            yield frames(r)

    def events(self, after=None):
        with self.listening(after, follow=False) as stream:
            return list(stream)


def stored(events, session):
    """Return the data of a session's own stored events, as both kinds of stream have it."""
    own = (frame.data for frame in events if frame.data.get("session_id", session.id) == session.id)
    kept = (data for data in own if not data["type"].startswith("session.") and not data["type"].endswith(".delta"))
    return [{key: value for key, value in data.items() if key != "session_id"} for data in kept]


def listed(events, start=()):
    """Keep a list of conversations as a page would, and return it by id."""
    sessions = {session["id"]: session for session in start}
    for frame in events:
        if frame.type == "session.deleted":
            sessions.pop(frame.data["session_id"], None)
        elif frame.type.startswith("session."):
            sessions[frame.data["session_id"]] = frame.data["session"]
    return sessions


def wake(session, input_):
    """Let a timer start a send, and return that send once it has stopped."""
    index = (session.get()["last_send"] or {"index": 0})["index"] + 1
    ok(session.post("/timers", input=input_, delay_seconds=0.01), 201)
    return session.woken(index)


def mark(session, index):
    return ok(session.api.patch(session.path, json={"read_through": index}))
