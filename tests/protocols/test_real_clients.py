"""The npm packages themselves, each in one Node process. What they check is in `clients/`."""

import re

import pytest

from tests.protocols.conftest import CLIENTS
from tests.support.client import ok

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("file", "sdk"),
    [("ai-sdk", "6"), ("ai-sdk", "7"), ("ag-ui", ""), ("openai", ""), ("vercel-openai", "")],
    ids=lambda part: part,
)
def test_the_package_holds_its_conversations(node, service, model, agent, file, sdk):
    variables = {"SERVICE": service.url, "MODEL": model.url, "AGENT": agent, "SDK": sdk}
    report = node(CLIENTS, "node", "--test-reporter=spec", f"{file}.test.mjs", **variables)
    assert re.search(r"pass [1-9]", report), report


def test_each_package_holds_a_conversation_as_an_end_user(node, service, model, api, agent):
    share = model.endpoint("share", reply="hush-result").tool(approval={"by": "user"})
    tools = [model.endpoint("hush_lookup", reply="hush-result").tool(), share, {"type": "client", "name": "pick"}]
    tools.append(model.endpoint("hush_refund").tool(approval=True))
    ok(api.put(f"/agents/{agent}", json={"tools": tools, "client_tools": True}))
    token = ok(api.post("/tokens", json={"user": "ann", "agents": [agent]}), 201)["token"]
    variables = {"SERVICE": service.url, "MODEL": model.url, "AGENT": agent, "TOKEN": token}
    report = node(CLIENTS, "node", "--test-reporter=spec", "end-user.test.mjs", **variables)
    assert re.search(r"pass [1-9]", report), report


def test_a_client_generated_from_the_document_compiles_and_sends(node, service, api, agent):
    (CLIENTS / "generated").mkdir(exist_ok=True)
    (CLIENTS / "generated/openapi.json").write_bytes(api.get(f"{service.url}/openapi.json").content)
    generate = "openapi-typescript generated/openapi.json --default-non-nullable=false -o generated/everloop.d.ts"
    node(CLIENTS, *generate.split())
    compile_ = "tsc --strict --target es2022 --module nodenext --outDir generated typed.ts"
    node(CLIENTS, *compile_.split())
    said = node(CLIENTS, "node", "-e", f"import('./generated/typed.js').then(m => m.talk('{service.url}', '{agent}'))")
    assert said.splitlines() == [
        "completed Plain reply to 2 messages.",
        "Plain reply to 2 messages.",
        "session_not_found",
    ]
