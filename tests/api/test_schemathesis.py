"""Requests generated from the OpenAPI document, valid and not. `FUZZ_EXAMPLES=100` makes a longer run."""

import os
import re
from contextlib import contextmanager

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from everloop.providers.endpoints import HOSTED_URLS, LOCAL_URLS
from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.service import Service

pytestmark = pytest.mark.slow

KEY = "the-admin-key"
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def aimed_at(url, value, name=""):
    """With every URL replaced, and whatever stands where one is expected."""
    if isinstance(value, dict):
        return {key: aimed_at(url, item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [aimed_at(url, item, name) for item in value]
    if isinstance(value, bytes):
        return re.sub(rb"(?i)url|://", b"", value)
    is_url = isinstance(value, str) and (name.lower().endswith("url") or "://" in value)
    return url if is_url else value


def with_frames(document):
    """A stream's schema is that of each frame's `data`, and schemathesis would hold the whole frame to it."""
    for operation in (operation for methods in document["paths"].values() for operation in methods.values()):
        for answer in operation["responses"].values():
            if stream := answer.get("content", {}).get("text/event-stream"):
                data = stream.pop("schema")
                if "$ref" in data:
                    data = {"type": "string", "contentMediaType": "application/json", "contentSchema": data}
                stream["itemSchema"] = {"type": "object", "properties": {"data": data}}
    return document


@pytest.fixture(scope="module")
def fuzzed(postgres, usual_settings, model, tmp_path_factory):
    # A generated model name may pick any provider.
    providers = {f"{name.upper()}_BASE_URL": f"{model.url}/v1" for name in (*HOSTED_URLS, *LOCAL_URLS)}
    own = {"api_key": KEY, "outbound_allow": "127.0.0.1", "database_url": postgres.migrated_database()}
    own |= {"workspace": True, "workspace_dir": tmp_path_factory.mktemp("workspaces")}
    with Service(**usual_settings | providers | own) as service:
        yield service


@pytest.fixture(scope="module")
def schema(fuzzed, model):
    loaded = schemathesis.openapi.from_dict(with_frames(ok(fuzzed.api.get(f"{fuzzed.url}/openapi.json"))))
    loaded.config.generation.update(with_security_parameters=False)
    target = model.endpoint(reply="{}").url

    @schemathesis.hook
    def before_call(context, case, kwargs):
        case.body = aimed_at(target, case.body)
        if case.path.endswith("/events") and "session_id" in case.path_parameters:
            case.query = {**(case.query or {}), "follow": "false"}

    yield loaded
    schemathesis.hooks.unregister(before_call)


@contextmanager
def existing(api, path):
    """Values for a path's parameters that name real things. Made-up ones would all be 404."""
    values = {"index": 1, "round": 1, "agent": "default", "user": "u-7", "name": unique()}
    if "/agents/" in path:
        ok(api.put(f"/agents/{values['name']}", json={}))
    if "/workflows/{name}" in path:
        ok(api.put(f"/workflows/{values['name']}", json={"root": {"type": "agent"}}))
    if "{project}" in path:
        values["project"] = ok(api.post("/projects", json={"name": unique()}), 201)["name"]
    if "{run_id}" in path:
        leaf = {"type": "agent", "input": "Hello."}
        values["run_id"] = ok(api.post("/workflows/runs", json={"spec": {"root": leaf}}), 202)["id"]
    if not re.search("{(session_id|chat_id|entry_id)}", path):
        yield values
        return
    tools = ({"type": "python", "name": "add"}, {"type": "builtin", "name": "workspace"})
    session = api.session(*tools, session={"user": "u-7"})
    session.send(script(calls("add", a=1, b=2)))
    values["session_id"] = values["chat_id"] = session.id
    if "{timer_id}" in path:
        values["timer_id"] = ok(session.post("/timers", input="Later.", delay_seconds=3600), 201)["id"]
    if "{file_id}" in path:
        values["file_id"] = ok(api.post(f"{session.path}/files", content=b"data"), 201)["id"]
    if "{entry_id}" in path:
        scope = "user" if "/users/" in path else "session"
        values["entry_id"] = ok(session.post("/entries", path=unique(), body="A note.", scope=scope), 201)["id"]
    yield values
    # Generated timers would go on firing.
    api.delete(session.path)


def fuzz(operation, service, values, statuses):
    real = {name: value for name, value in values.items() if f"{{{name}}}" in operation.path}
    cases = operation.as_strategy(path_parameters=real or None)
    if operation.body or operation.query:
        cases |= operation.as_strategy(GenerationMode.NEGATIVE, path_parameters=real or None)

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.data())
    def run(data):
        case = data.draw(cases)
        response = case.call(service.url, headers={"Authorization": f"Bearer {KEY}"}, timeout=60)
        statuses.append(response.status_code)
        case.validate_response(response, checks=CHECKS)

    run()


def test_urls_are_replaced_wherever_they_stand(schema, fuzzed, model):
    case = schema["/v1/agents/{name}"]["PUT"].Case(
        path_parameters={"name": "aimed"}, body={"hooks": [{"point": "send.end", "url": "http://127.0.0.1/elsewhere"}]}
    )
    stored = case.call(fuzzed.url, headers={"Authorization": f"Bearer {KEY}"}).json()
    assert stored["spec"]["hooks"][0]["url"].startswith(model.url)
    body = {"tools": [{"url": "http:host"}], "jwt": {"jwks_url": "x"}, "input": ["see ftp://host", "text", 1]}
    assert aimed_at("ours", body) == {
        "tools": [{"url": "ours"}],
        "jwt": {"jwks_url": "ours"},
        "input": ["ours", "text", 1],
    }


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_no_request_gets_a_500_or_an_answer_outside_the_schema(schema, fuzzed, subtests):
    operations, succeeded = [result.ok() for result in schema.get_all_operations()], 0
    for operation in operations:
        statuses = []
        with subtests.test(operation.label), existing(fuzzed.api, operation.path) as values:
            fuzz(operation, fuzzed, values, statuses)
        succeeded += any(status < 300 for status in statuses)
    assert succeeded > len(operations) * 2 / 3, "most requests were refused, so little was tried"
    assert "Traceback" not in fuzzed.output
