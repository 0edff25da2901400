"""Helpers that call a session's workspace tools through the service, with one send for each call."""

import shutil
from contextlib import suppress
from urllib.parse import quote
from uuid import uuid4

import psutil
import pytest

from tests.support.client import ok
from tests.support.model import calls, script

WORKSPACE = {"type": "builtin", "name": "workspace"}

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


class Bench:
    """A new session that has the `workspace` tool set, and optionally some files."""

    def __init__(self, api, files=None, project=None):
        self.session = api.session(WORKSPACE, session={"project": project} if project else None)
        self.api = api
        for path, data in (files or {}).items():
            assert self.put(path, data).status_code == 201

    def url(self, path=None):
        """Return the URL of a workspace file. Its slashes are quoted, so that the client does not resolve `..`."""
        return f"{self.session.path}/workspace" + ("" if path is None else f"/{quote(path, safe='')}")

    def put(self, path, data, **params):
        return self.api.put(self.url(path), content=data, params=params)

    def get(self, path):
        response = self.api.get(self.url(path))
        assert response.status_code == 200, response.text
        return response.content

    def listed(self, **params):
        return {file["path"]: file for file in self.api.all(self.url(), **params)}

    def call(self, tool, **arguments):
        """Have the model call a tool, and return the message that holds the result."""
        send = self.session.send(script(calls(tool, **arguments), {"text": "Done."}))
        assert send["status"] == "completed", send
        return self.session.get("/messages", order="desc", limit=2)["data"][1]

    def do(self, tool, **arguments):
        """Call a tool, assert that it succeeded, and return its text."""
        result = self.call(tool, **arguments)
        assert not result["is_error"], result["text"]
        return result["text"]

    def fail(self, tool, **arguments):
        """Call a tool, assert that it failed, and return its text."""
        result = self.call(tool, **arguments)
        assert result["is_error"], result["text"]
        return result["text"]

    def bash(self, command):
        return self.do("bash", command=command)


def new_project(api, **rules):
    """Create a project, and return its name."""
    return ok(api.post("/projects", json={"name": f"p-{uuid4().hex}", **rules}), 201)["name"]


def running(name):
    """Return the live processes that were started with `exec -a NAME`."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[:1] == [name]:
                found.append(process)
    return found
