"""The generated part of the client is current, and covers the API."""

import inspect
import json
import re
import tomllib

import httpx2
import pytest

from everloop_client import ApiError, AsyncEverloop, Everloop
from openapi import python_client
from openapi.python_client.operations import WRITTEN_BY_HAND
from tests.support.service import ROOT

DOCUMENT = json.loads((ROOT / "openapi/openapi.json").read_text("utf-8"))
OPERATIONS = [(verb, path, each) for path, by_verb in DOCUMENT["paths"].items() for verb, each in by_verb.items()]


def modules(folder):
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in folder.rglob("*.py")}


def test_the_generated_modules_are_current(tmp_path):
    python_client.write(DOCUMENT, tmp_path)
    assert modules(tmp_path) == modules(python_client.PACKAGE / "generated"), "Run `uv run python openapi/generate.py`."


def test_every_operation_has_a_method_that_calls_its_route():
    requests = []

    def refuse(request):
        requests.append(request)
        return httpx2.Response(418)

    client = Everloop("http://127.0.0.1", http_client=httpx2.Client(transport=httpx2.MockTransport(refuse)))
    for verb, path, operation in OPERATIONS:
        name = WRITTEN_BY_HAND.get(operation["operationId"], operation["operationId"])
        parameters = inspect.signature(method := getattr(client, name)).parameters
        assert parameters.keys() == inspect.signature(getattr(AsyncEverloop, name)).parameters.keys() - {"self"}
        given = [{"body": {}, "file": b""}.get(p.name, "7") for p in parameters.values() if p.kind is p.POSITIONAL_ONLY]
        named = {p.name: "7" for p in parameters.values() if p.kind is p.KEYWORD_ONLY and p.default is p.empty}
        with pytest.raises(ApiError):
            result = method(*given, **named, **({"background": True} if name == "resume" else {}))
            # A change must be made at once, and not when its result is iterated over.
            assert verb == "get" or "text/event-stream" in json.dumps(operation["responses"]), name
            list(result)
        request = requests.pop()
        assert (request.method, request.url.path) == (verb.upper(), re.sub(r"{\w+}", "7", path))
        assert ("Idempotency-Key" in request.headers) == (verb != "get")
        assert {p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"} - {
            "follow"
        } <= parameters.keys()


def test_the_client_has_the_servers_version_and_needs_nothing_that_the_server_lacks():
    server, client = (
        tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in ("", "clients/python")
    )
    assert client["version"] == server["version"]
    # The server's wheel bundles the client, and so must bring its dependencies.
    needed, brought = ({re.match(r"[\w-]+", line)[0] for line in each["dependencies"]} for each in (client, server))
    assert needed <= brought
