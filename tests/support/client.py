"""A client of the service, as a user would write one."""

import json
from contextlib import contextmanager
from typing import NamedTuple

import httpx

from tests.support.model import script
from tests.support.waiting import until


class Frame(NamedTuple):
    id: str
    type: str
    data: dict


def frames(response):
    assert response.status_code == 200, response.read()
    fields = {}
    for line in response.iter_lines():
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = value
        elif not line and fields:
            data = json.loads(fields["data"])
            assert data["type"] == fields["event"] and data["send_index"]
            yield Frame(fields["id"], fields["event"], data)
            fields = {}


def take_until(stream, type_):
    taken = []
    for frame in stream:
        taken.append(frame)
        if frame.type == type_:
            return taken
    raise AssertionError(f"the stream ended with no {type_}: {kinds(taken)}")


def kinds(heard):
    """The types in order, with each run of deltas as one."""
    types = [frame.type for frame in heard]
    return [type_ for n, type_ in enumerate(types) if type_ != "text.delta" or types[n - 1 : n] != [type_]]


def replies(heard):
    """The text of each reply by the text rule: from deltas and resets alone."""
    texts, draft = [], ""
    for frame in heard:
        if frame.type == "text.delta":
            draft += frame.data["text"]
        elif frame.type == "draft.reset":
            draft = ""
        elif frame.type == "message.created" and frame.data["message"]["role"] == "assistant":
            texts.append(draft)
            draft = ""
    return texts + [draft] * bool(draft)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def problem(response, status, code):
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
        """A new session: on an inline agent if tools or a spec are given."""
        body = {"agent": {"tools": list(tools), **spec}} if tools or spec else {}
        return Session(self, ok(self.post("/sessions", json=body | (session or {})), 201)["id"])

    def all(self, path, **params):
        found = []
        while True:
            page = ok(self.get(path, params=params))
            found += page["data"]
            if not page["next_cursor"]:
                return found
            params["cursor"] = page["next_cursor"]


class Session:
    def __init__(self, api, id_):
        self.api, self.id, self.path = api, id_, f"/sessions/{id_}"

    def through(self, service):
        return Session(service.api, self.id)

    def post(self, path, headers=None, /, **body):
        return self.api.post(self.path + path, json=body or None, headers=headers)

    def get(self, path="", **params):
        return ok(self.api.get(self.path + path, params=params))

    def send(self, input_, **body):
        return ok(self.post("/sends", input=input_, stream=False, **body))

    def start(self, input_, **body):
        return ok(self.post("/sends", input=input_, background=True, **body), 202)

    def resume(self, *answers, **body):
        return ok(self.post("/resume", answers=answers, stream=False, **body))

    def abort(self, **body):
        return ok(self.post("/abort", **body))

    def wait(self, index=1, status=("waiting", "completed", "failed", "aborted")):
        until(lambda: self.get(f"/sends/{index}")["status"] in status)
        return self.get(f"/sends/{index}")

    def messages(self, role=None, **params):
        return [m for m in self.api.all(f"{self.path}/messages", **params) if role in (None, m["role"])]

    def texts(self, role=None):
        return [message["text"] for message in self.messages(role)]

    @contextmanager
    def streaming(self, input_, **body):
        with self.api.stream("POST", f"{self.path}/sends", json={"input": input_, **body}) as response:
            yield frames(response)

    @contextmanager
    def listening(self, path="/events", after=None, **params):
        headers = {"Last-Event-ID": after} if after else {}
        with self.api.stream("GET", self.path + path, params=params, headers=headers) as response:
            yield iter(()) if response.status_code == 204 else frames(response)

    def events(self, path="/events", after=None, follow=False):
        with self.listening(path, after, follow=follow) as stream:
            return list(stream)

    def approve(self, pending, **answer):
        return self.resume({"tool_call_id": pending["tool_call_id"], "approve": True, **answer})

    def audit(self, **params):
        return self.api.all(f"{self.path}/hook-events", **params)

    def children(self):
        return [Session(self.api, child["id"]) for child in self.api.all(f"{self.path}/children")]

    def woken(self, index=2):
        """The send that something else started."""
        until(lambda: self.get()["last_send"]["index"] >= index)
        return self.wait(index)

    def add_history(self, *messages):
        return ok(self.post("/messages", messages=messages), 201)

    def prompt(self, index, round_=1):
        return self.get(f"/sends/{index}/rounds/{round_}/prompt")

    def sources(self, index, round_=1):
        return [block["source"] for block in self.prompt(index, round_)["blocks"]]

    def assert_still_works(self):
        """The scripted model is strict, so this also proves that the history makes a valid prompt."""
        send = self.send(script({"text": "Still here."}))
        assert (send["status"], send["error"]) == ("completed", None)
