"""The main flows in Firefox: a reply through a reload, an edit, a double click on Approve, and saving an agent."""

import json
import shutil

import pytest

from tests.console.conftest import CLICK_AGAIN, KEY
from tests.console.steps import refunds
from tests.support.client import ok
from tests.support.frontends import require
from tests.support.model import script, unique, words
from tests.support.service import ROOT

pytestmark = pytest.mark.slow


def test_the_main_flows_pass(node, keyed, api, model):
    require(program := shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    session = api.session((refund := model.endpoint()).tool(approval=True))
    session.send(script(refunds(2**63 + 1, 2), {"text": "Settled."}))
    parameters = {"type": "object", "properties": {"id": {"enum": [1234567890123456789]}}}
    pick = {"type": "client", "name": "pick", "description": "Pick one.", "parameters": parameters}
    ok(api.put(f"/agents/{(name := unique('agent'))}", json={"tools": [pick]}))
    flows = {
        "clickAgain": CLICK_AGAIN,
        "program": program,
        "url": keyed.url,
        "key": KEY,
        "held": script({"words": 40, "hold": [gate := unique(), 11]}),
        "start": words(10).strip(),
        "whole": words(40).strip(),
        "release": f"{model.url}/_release/{gate}",
        "instead": script({"text": "Instead."}),
        "session": session.path,
        "agent": name,
    }
    node(ROOT / "tests/protocols/clients", "node", "console_in_firefox.mjs", FLOWS=json.dumps(flows))
    assert [str(2**63 + 1) in call["body"] for call in refund.calls()] == [True]
    saved = ok(api.get(f"/agents/{name}"))["spec"]
    assert (saved["instructions"], saved["tools"][0]["parameters"]) == ("Be brief.", parameters)
