"""An HTTP client of the service, such as a user would write, with helpers for reading event streams."""

import json
from contextlib import contextmanager
from typing import NamedTuple

import httpx

from tests.support.model import script
from tests.support.waiting import until


class Frame(NamedTuple):
    """One server-sent event."""

    id: str
    type: str
    data: dict


def frames(response):
    """Parse a response's event stream, and yield each event as it arrives."""
    assert response.status_code == 200, response.read()
    fields = {}
    for line in response.iter_lines():
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = value
        elif not line and fields:
            data = json.loads(fields["data"])
            assert data["type"] == fields["event"] and (data["type"].startswith("session.") or data["send_index"])
            yield Frame(fields["id"], fields["event"], data)
            fields = {}


def take_until(stream, type_):
    """Read events up to and including the first of the given type, and return them."""
    taken = []
    for frame in stream:
        taken.append(frame)
        if frame.type == type_:
            return taken
    raise AssertionError(f"the stream ended with no {type_}: {kinds(taken)}")


def kinds(events):
    """Return the events' types in order, with consecutive text deltas counted as one."""
    types = [frame.type for frame in events]
    return [type_ for n, type_ in enumerate(types) if type_ != "text.delta" or types[n - 1 : n] != [type_]]


def replies(events):
    """Rebuild the text of each reply as a client would: append each delta, and start again at each reset."""
    texts, draft = [], ""
    for frame in events:
        if frame.type == "text.delta":
            draft += frame.data["text"]
        elif frame.type == "draft.reset":
            draft = ""
        elif frame.type == "message.created" and frame.data["message"]["role"] == "assistant":
            texts.append(draft)
            draft = ""
    return texts + [draft] * bool(draft)


def ok(response, status=200):
    """Assert that the response has the given status, and return its JSON body."""
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def problem(response, status, code):
    """Assert that the response is a well-formed error with the given status and code, and return its body."""
    assert response.headers["content-type"] == "application/problem+json"
    body = ok(response, status)
    assert (body["status"], body["code"]) == (status, code), body
    assert "Traceback" not in response.text
    return body


class Api(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx.Limits(max_connections=None)
        super().__init__(
            base_url=f"{url}/v1", headers=headers, timeout=40, limits=limits, trust_env=False, verify=False
        )

    def session(self, *tools, session=None, **spec):
        """Create a session. If tools or agent settings are given, they define an inline agent for it."""
        body = {"agent": {"tools": list(tools), **spec}} if tools or spec else {}
        return Session(self, ok(self.post("/sessions", json=body | (session or {})), 201)["id"])

    def all(self, path, **params):
        """Fetch every page of a list, and return all the items."""
        found = []
        while True:
            page = ok(self.get(path, params=params))
            found += page["data"]
            if not page["next_cursor"]:
                return found
            params["cursor"] = page["next_cursor"]


class Session:
    """Shortcuts for the routes of one session."""

    def __init__(self, api, id_):
        self.api, self.id, self.path = api, id_, f"/sessions/{id_}"

    def through(self, service):
        """Return a client of the same session that sends its requests to another process."""
        return Session(service.api, self.id)

    def post(self, path, headers=None, /, **body):
        return self.api.post(self.path + path, json=body or None, headers=headers)

    def get(self, path="", **params):
        return ok(self.api.get(self.path + path, params=params))

    def send(self, input_, **body):
        """Send an input, wait until the send ends or needs an answer, and return the send."""
        return ok(self.post("/sends", input=input_, stream=False, **body))

    def start(self, input_, **body):
        """Send an input in the background, and return the send at once."""
        return ok(self.post("/sends", input=input_, background=True, **body), 202)

    def resume(self, *answers, **body):
        return ok(self.post("/resume", answers=answers, stream=False, **body))

    def abort(self, **body):
        return ok(self.post("/abort", **body))

    def wait(self, index=1, status=("waiting", "completed", "failed", "aborted")):
        """Poll a send until it has one of the given statuses, and return it."""
        until(lambda: self.get(f"/sends/{index}")["status"] in status)
        return self.get(f"/sends/{index}")

    def messages(self, role=None, **params):
        return [m for m in self.api.all(f"{self.path}/messages", **params) if role in (None, m["role"])]

    def texts(self, role=None):
        return [message["text"] for message in self.messages(role)]

    @contextmanager
    def streaming(self, input_, **body):
        """Send an input, and yield an iterator over the send's events."""
        with self.api.stream("POST", f"{self.path}/sends", json={"input": input_, **body}) as response:
            yield frames(response)

    @contextmanager
    def listening(self, path="/events", after=None, **params):
        """Open an event stream, and yield an iterator over its events."""
        headers = {"Last-Event-ID": after} if after else {}
        with self.api.stream("GET", self.path + path, params=params, headers=headers) as response:
            yield iter(()) if response.status_code == 204 else frames(response)

    def events(self, path="/events", after=None, follow=False):
        with self.listening(path, after, follow=follow) as stream:
            return list(stream)

    def approve(self, pending, **answer):
        return self.resume({"tool_call_id": pending["tool_call_id"], "approve": True, **answer})

    def audit(self, **params):
        """Return the session's hook events."""
        return self.api.all(f"{self.path}/hook-events", **params)

    def children(self):
        return [Session(self.api, child["id"]) for child in self.api.all(f"{self.path}/children")]

    def woken(self, index=2):
        """Wait for a send that the test did not start, such as a timer's, and return it once it has stopped."""
        until(lambda: (last := self.get()["last_send"]) and last["index"] >= index)
        return self.wait(index)

    def add_history(self, *messages):
        return ok(self.post("/messages", messages=messages), 201)

    def prompt(self, index, round_=1):
        return self.get(f"/sends/{index}/rounds/{round_}/prompt")

    def sources(self, index, round_=1):
        """Return the source of each block in a round's prompt."""
        return [block["source"] for block in self.prompt(index, round_)["blocks"]]

    def assert_still_works(self):
        """Assert that a new send completes. The scripted model is strict, so this proves the history is valid."""
        send = self.send(script({"text": "Still here."}))
        assert (send["status"], send["error"]) == ("completed", None)
