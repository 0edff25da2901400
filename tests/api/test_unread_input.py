"""A request with a part that its route does not read is refused, so it never does more than its caller meant."""

import json
import re

import openai
import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script, unique
from tests.support.service import ROOT

PATHS = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))["paths"]
OPERATIONS = [
    (method, re.sub(r"{\w+}", "1", path.removeprefix("/v1")), operation)
    for path, methods in PATHS.items()
    for method, operation in methods.items()
    if path.startswith("/v1/")
]


def refused_fields(response):
    return [fault["field"] for fault in problem(response, 422, "invalid_request")["errors"]]


@pytest.fixture
def waiting(api):
    """A session whose send waits, which a bulk abort of the whole tenant would end."""
    session = api.session({"type": "python", "name": "guarded"})
    session.send(script(calls("guarded")))
    yield session
    assert session.get()["status"] == "waiting"
    session.abort()


def test_a_bulk_abort_with_its_filter_in_the_query_aborts_nothing(api, waiting):
    assert refused_fields(api.post("/sends/abort?agent=another&dry_run=true")) == ["agent", "dry_run"]


@pytest.mark.parametrize("route", ["/sends/abort", "/sends/resume"])
def test_a_bulk_filter_never_matches_everything_by_accident(api, waiting, route):
    for body, field in (
        ({"filter": {"agent": None}}, "filter.agent"),
        ({"filter": {"agent": ""}}, "filter.agent"),
        ({"filter": {"status": "waiting", "since": None}}, "filter.since"),
        ({"filter": {"since": "2999"}}, "filter.since"),
        ({"filter": None}, "filter"),
        ({"agent": "another"}, "agent"),
        ({"dry_run": None}, "dry_run"),
        (None, "body"),
        ([], "body"),
    ):
        assert refused_fields(api.post(route, content=json.dumps(body))) == [field]


def test_every_route_refuses_an_unknown_query_parameter(api):
    for method, path, _ in OPERATIONS:
        assert refused_fields(api.request(method, path, params={"simulate": "true"})) == ["simulate"], path


def test_every_query_parameter_is_refused_if_repeated_or_empty(api):
    for method, path, operation in OPERATIONS:
        for parameter in (each for each in operation.get("parameters", ()) if each["in"] == "query"):
            name = parameter["name"]
            if '"array"' not in json.dumps(parameter["schema"]):
                assert refused_fields(api.request(method, f"{path}?{name}=1&{name}=2")) == [name], path
            if name not in ("cursor", "after", "path"):
                assert refused_fields(api.request(method, f"{path}?{name}=")) == [name], path


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match", "If-Unmodified-Since"])
def test_no_change_is_made_under_a_condition_that_is_not_checked(api, header):
    for method, path, operation in OPERATIONS:
        if method != "get" and header not in [parameter["name"] for parameter in operation.get("parameters", ())]:
            assert refused_fields(api.request(method, path, headers={header: "*"})) == [header], path


def test_every_route_that_takes_no_body_refuses_one(api):
    for method, path, operation in OPERATIONS:
        if "requestBody" not in operation:
            assert refused_fields(api.request(method, path, json={"dry_run": True})) == ["dry_run"], path


def test_a_dry_run_of_a_delete_deletes_nothing_and_an_empty_body_is_no_body(api):
    session = api.session()
    problem(api.request("DELETE", session.path, json={"dry_run": True}), 422, "invalid_request")
    problem(api.request("DELETE", session.path, data={"dry_run": True}), 400, "invalid_json")
    for body in ("{}", "null"):
        ok(api.request("GET", session.path, content=body))
    ok(api.request("DELETE", session.path, json={}), 204)


def test_an_empty_tenant_header_does_not_mean_the_default_tenant(api, waiting):
    assert refused_fields(api.post("/sends/abort", headers={"Everloop-Tenant": ""})) == ["Everloop-Tenant"]


def test_a_delete_that_names_no_entry_or_credential_is_not_taken_for_a_users_id(api):
    for path in ("/users/ann/entries", "/users/ann/entries/", "/users/ann/credentials", "/users/ann/events"):
        assert refused_fields(api.delete(path)) == ["user"]


def test_a_form_with_another_field_than_its_file_is_refused(api):
    response = api.post(f"{api.session().path}/files", files={"file": ("a.txt", b"Hi")}, data={"filename": "b.txt"})
    assert refused_fields(response) == ["filename"]


def test_an_empty_position_is_the_start(api):
    session = api.session()
    session.send("Hello")
    assert session.get("/messages", cursor="") == session.get("/messages")
    assert "send.started" in api.get(f"{session.path}/events?after=&follow=false").text


def test_the_parameters_that_openais_sdks_add_are_accepted(api, service):
    base_url = f"{service.url}/v1"
    with openai.AzureOpenAI(base_url=base_url, api_version="2025-04-01-preview", api_key="none") as azure:
        assert azure.models.retrieve("default").id == "default"
        assert azure.responses.create(model="default", input=script({"text": "Hi."})).output_text == "Hi."
    with openai.OpenAI(base_url=base_url, api_key="none") as client:
        assert client.beta.responses.create(model="default", input=unique()).status == "completed"
