import json
import re

import pytest
from jsonschema import Draft202012Validator

from everloop.api import examples
from everloop.main import full_api
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.service import ROOT

SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "app").rglob("*.py"))


@pytest.fixture(scope="module")
def document():
    return full_api().openapi()


@pytest.fixture(scope="module")
def operations(document):
    return [(path, operation) for path, methods in document["paths"].items() for operation in methods.values()]


def validator(document, name):
    return Draft202012Validator({**document, "$ref": f"#/components/schemas/{name}"})


def test_the_stored_document_is_the_one_served(api, service):
    stored = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))
    assert ok(api.get(f"{service.url}/openapi.json")) == stored, "run `uv run python openapi/generate.py`"


def test_every_reference_resolves(document):
    assert set(re.findall(r'#/components/schemas/([^"]+)', json.dumps(document))) == set(
        document["components"]["schemas"]
    )


def test_names_make_good_identifiers(document, operations):
    ids = [operation["operationId"] for _, operation in operations]
    assert len(set(ids)) == len(ids) and all(re.fullmatch(r"[a-z]+(_[a-z]+){0,3}", id_) for id_ in ids)
    assert [name for name in document["components"]["schemas"] if not re.fullmatch(r"[A-Z][A-Za-z]+", name)] == []


def test_every_example_fits_its_schema(document, operations):
    bodies = {
        operation["operationId"]: body
        for _, operation in operations
        if (body := operation.get("requestBody", {}).get("content", {}).get("application/json"))
    }
    without = {id_ for id_, body in bodies.items() if "example" not in body}
    assert without == {"import_session"}, "give the route an example_body"
    for id_ in bodies.keys() - without:
        Draft202012Validator({**document, **bodies[id_]["schema"]}).validate(bodies[id_]["example"])
    for name, value in examples.VALUES.items():
        validator(document, name).validate(value)


def test_every_error_is_a_problem_and_every_code_is_listed(operations):
    described = set()
    for path, operation in operations:
        errors = {status: answer for status, answer in operation["responses"].items() if status >= "400"}
        assert all(list(answer["content"]) == ["application/problem+json"] for answer in errors.values()), path
        assert not path.startswith("/v1") or {"401", "422", "500"} <= set(errors), path
        assert "{session_id}" not in path or "404" in errors, path
        described |= {code for answer in errors.values() for code in re.findall(r"`(\w+)`", answer["description"])}
    raised = set(re.findall(r'(?:BadRequest|Unauthorized|Forbidden|NotFound|Conflict|TooLarge)\(\s*"(\w+)"', SOURCE))
    # A bulk call gives this one in its report, as a reason for a skip.
    in_reports = {"already_ended"}
    to_the_model = {"bad_edit", "bad_patch", "bad_pattern", "file_exists", "no_sandbox", "not_read", "not_text"}
    to_the_model |= {"path_hidden", "path_read_only", "not_utf8"}
    to_the_model |= {"process_not_found", "too_many_processes", "shells_busy", "shell_unstable"}
    assert raised - described == in_reports | to_the_model | {"past_the_end", "too_long"}, (
        "add the code to the feature's error_codes, or to CODES in app/everloop/api/problems.py"
    )


def test_every_event_that_is_reported_has_a_type(document):
    typed = document["components"]["schemas"]["KnownEvent"]["discriminator"]["mapping"]
    reported = set(re.findall(r'(?:report|emit_event|_emit|_announce)\(\s*"(\w+\.\w+)"', SOURCE))
    assert "context.folded" in reported and reported <= set(typed), "add it to app/everloop/api/schemas/events.py"


@pytest.mark.slow
def test_events_and_problems_fit_their_schemas(api, document):
    session = api.session({"type": "python", "name": "add"}, {"type": "python", "name": "guarded"})
    session.send(script({"text": "Hm.", "fail": [{"cut": 2}], **calls("add", a=1, b=2)}, calls("guarded")))
    for frame in session.events():
        validator(document, "KnownEvent").validate(frame.data)
    validator(document, "Session").validate(session.get())
    for body in ({"input": "busy"}, {"unknown": 1}):
        validator(document, "Problem").validate(session.post("/sends", **body).json())


def test_the_event_type_admits_new_events_and_no_malformed_old_one(document):
    assert validator(document, "Event").is_valid({"type": "new.thing", "send_index": 1, "more": True})
    assert not validator(document, "Event").is_valid({"type": "text.delta", "send_index": 1})


def test_erasing_a_user_is_matched_after_the_other_routes_under_users(document):
    assert [path for path in document["paths"] if path.startswith("/v1/users/")][-1] == "/v1/users/{user}"
