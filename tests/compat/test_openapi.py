import re
from copy import deepcopy

import pytest

from app.api.application import described_app
from tests.compat.breaks import breaks
from tests.compat.release import releases

SCHEMAS = "components schemas"
SEND = "paths /v1/sessions/{session_id}/sends post"
GONE = object()
# That release's document let these fields have any value, and its service refused all but the default.
KEPT_FOR_LATER = {
    "0.1.0": r"body\S*\.((permissions|hook_audit): it takes fewer values|hooks: maxItems|hooks\[\]\.\* is not allowed)"
}


@pytest.fixture(scope="module")
def document():
    return described_app().openapi()


def changed(document, place, value):
    *steps, last = (int(step) if step.isdigit() and len(step) < 3 else step for step in place.split())
    inner = copy = deepcopy(document)
    for step in steps:
        inner = inner[step]
    if value is GONE:
        del inner[last]
    else:
        inner[last] = value
    return copy


@pytest.mark.parametrize("release", releases(), ids=lambda release: release.name)
def test_no_client_of_an_earlier_release_is_broken(release, document):
    kept_for_later = KEPT_FOR_LATER.get(release.name, "$^")
    found = breaks(release.read("openapi.json"), document)
    assert [fault for fault in found if not re.search(kept_for_later, fault)] == []


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        (SEND, GONE, "it is gone"),
        (f"{SEND} operationId", "send", "operationId"),
        (f"{SEND} responses 202", GONE, "202 is gone"),
        (f"{SEND} responses 200 content text/event-stream", GONE, "no longer text/event-stream"),
        ("paths /healthz get security", GONE, "needs a key"),
        ("paths /v1/sessions get parameters 0", GONE, "is gone"),
        ("paths /v1/sessions get parameters 0 required", True, "is now required"),
        ("paths /v1/sessions post requestBody required", True, "needs a body"),
        (f"{SCHEMAS} NewSend properties on_busy", GONE, "body.on_busy is gone"),
        (f"{SCHEMAS} NewSend properties on_busy enum", ["queue"], "fewer values"),
        (f"{SCHEMAS} NewSend properties stream default", False, "another default"),
        (f"{SCHEMAS} NewSend properties metadata", {"type": "object", "additionalProperties": False}, "metadata"),
        (f"{SCHEMAS} NewSend required", ["input", "tools"], "tools is now required"),
        (f"{SCHEMAS} NewSession properties title anyOf 0 maxLength", 10, "maxLength is stricter"),
        (f"{SCHEMAS} NewSession properties title anyOf 1", GONE, "null does not fit string"),
        (f"{SCHEMAS} HttpToolSpecInput properties timeout_seconds type", "integer", "tools[].timeout_seconds"),
        (f"{SCHEMAS} Send properties output_text", GONE, "output_text is gone"),
        (f"{SCHEMAS} Send properties index", {"type": "string"}, "string does not fit integer"),
        (f"{SCHEMAS} Send properties index", {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null does not"),
        (f"{SCHEMAS} Send required", [], "is now optional"),
        (f"{SCHEMAS} DeltaEvent properties text", GONE, "text is gone"),
        (f"{SCHEMAS} KnownEvent oneOf 0", GONE, "is never"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_break_is_caught(document, place, value, named):
    assert named in "\n".join(breaks(document, changed(document, place, value)))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (f"{SCHEMAS} NewSend properties priority", {"type": "integer"}),
        (f"{SCHEMAS} NewSend properties on_busy enum", ["queue", "reject", "interrupt", "steer", "drop"]),
        (f"{SCHEMAS} NewSession properties title anyOf 0 maxLength", 5000),
        (f"{SCHEMAS} Send properties priority", {"type": "integer"}),
        (f"{SEND} responses 418", {"description": "New."}),
    ],
)
def test_an_addition_is_no_break(document, place, value):
    assert breaks(document, changed(document, place, value)) == []
