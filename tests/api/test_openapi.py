import json
import re

from jsonschema import Draft202012Validator

from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.service import ROOT

DOCUMENT = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))


def test_the_stored_document_is_the_one_served(api, service):
    assert ok(api.get(f"{service.url}/openapi.json")) == DOCUMENT, "run `uv run python openapi/generate.py`"


def test_every_reference_resolves():
    assert set(re.findall(r'#/components/schemas/([^"]+)', json.dumps(DOCUMENT))) == set(
        DOCUMENT["components"]["schemas"]
    )


def test_events_and_problems_fit_their_schemas(api):
    def check(name, value):
        Draft202012Validator({**DOCUMENT, "$ref": f"#/components/schemas/{name}"}).validate(value)

    session = api.session({"type": "python", "name": "add"}, {"type": "python", "name": "guarded"})
    session.send(script({"text": "Hm.", **calls("add", a=1, b=2)}, calls("guarded")))
    for frame in session.events():
        check("Event", frame.data)
    check("Session", session.get())
    check("Problem", session.post("/sends", input="busy").json())
