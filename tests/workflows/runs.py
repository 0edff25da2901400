"""Helpers that build workflow specs and run them through the API."""

import json

from tests.support.client import ok
from tests.support.waiting import until


def says(text, **fields):
    """A leaf whose model answers `text`, in which references are filled in first."""
    return does({"text": text}, **fields)


def does(*steps, **fields):
    return {"type": "agent", "input": f"@@{json.dumps(steps, indent=1)}", **fields}


def python(name):
    return {"type": "python", "name": name}


def tool(spec, arguments=None, hooks=(), **fields):
    """A node that calls the tool with this spec, which is the only one of its inline agent."""
    agent = {"tools": [spec], "hooks": hooks}
    return {"type": "tool", "tool": spec["name"], "agent": agent, "arguments": arguments or {}, **fields}


def add(a, b, **fields):
    return tool(python("add"), {"a": a, "b": b}, **fields)


def wait(**fields):
    return {"type": "wait", **fields}


def repeat(body, until, max_iterations, **fields):
    return {"type": "repeat", "body": body, "until": until, "max_iterations": max_iterations, **fields}


def sequence(*steps, **fields):
    return {"type": "sequence", "steps": steps, **fields}


def parallel(*branches, **fields):
    return {"type": "parallel", "branches": branches, **fields}


def foreach(items, body, **fields):
    return {"type": "foreach", "items_from" if isinstance(items, str) else "items": items, "body": body, **fields}


class Run:
    def __init__(self, api, root, input_="", unattended=False, **spec):
        """`root` is a node, or the name of a stored workflow."""
        self.api = api
        what = {"workflow": root} if isinstance(root, str) else {"spec": {"root": root, **spec}}
        self.id = ok(api.post("/workflows/runs", json=what | {"input": input_, "unattended": unattended}), 202)["id"]
        self.path = f"/workflows/runs/{self.id}"

    def get(self):
        return ok(self.api.get(self.path))

    def post(self, path, **body):
        return self.api.post(self.path + path, json=body)

    def wait(self):
        until(lambda: ok(self.api.get(f"/sessions/{self.id}"))["status"] != "running", 120)
        return self.get()

    def end(self):
        return until(lambda: (run := self.get())["ended_at"] and run, 120)

    def pending(self, count=1):
        return until(lambda: len(found := self.get()["pending"]) == count and found)

    def answer(self, **answer):
        """Answer the one pending call, once there is one."""
        (call,) = self.pending()
        return ok(self.post("/resume", answers=[{"tool_call_id": call["tool_call_id"], **answer}]))

    def leaves(self):
        return [node for node in self.get()["nodes"] if node["type"] in ("agent", "tool", "wait")]

    def statuses(self):
        return [leaf["status"] for leaf in self.leaves()]
