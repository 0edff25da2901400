"""The agent editor: its forms, its versions, and the chat beside it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.agents import INVOICES, ORDER, card, field, one_of_each_kind, stored
from tests.console.steps import GUARDED, button, reload_data, replies, say
from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.vendor import Vendor
from tests.support.waiting import until

pytestmark = pytest.mark.slow

BIG = 1234567890123456789
MASK = "********"
SECRET = "c2lnbmluZy1zZWNyZXQtb2YtdGhpcnR5LWJ5dGVzLi4u"
REST = "The rest of the spec, as JSON"


def spec_of(api, agent):
    return ok(api.get(agent))["spec"]


def save(page, version, action="Save"):
    button(page, action).click()
    expect(field(page, "Version")).to_have_value(str(version))
    expect(button(page, "Discard changes")).to_have_count(0)


def refusal(tab, text):
    """Save, and expect an error with this text."""
    tab.expect_error("status of 4")
    button(tab.page, "Save").click()
    expect(tab.page.locator("footer").get_by_role("alert")).to_contain_text(text)


def opened(page, name):
    (tool := card(page, name)).locator("summary").first.click()
    return tool


def add_tool(page, kind):
    button(page, "Add a tool").click()
    page.get_by_role("dialog").get_by_role("button", name=re.compile(f"^{kind}")).click()
    expect((tool := page.locator(".tool-card").last).locator("input, select").first).to_be_focused()
    return tool


def fill(place, values):
    for label, value in values.items():
        field(place, label).first.fill(value)


def add_row(tool, noun, values):
    button(tool, f"Add a {noun}").click()
    expect(field(row := tool.get_by_role("group", name=re.compile(rf"^{noun} \d")).last, "Name")).to_be_focused()
    fill(row, values)
    return row


def test_session_limits_have_fields_and_a_rubric_is_kept(tab, api):
    agent = stored(api, verify={"rubric": "It is kind."}, subagents={"limits": {"max_rounds": 3}})
    before, page = spec_of(api, agent), tab.open(agent)
    field(page, "Tokens per session").fill("50000")
    save(page, 2)
    assert spec_of(api, agent) == before | {"limits": before["limits"] | {"max_session_tokens": 50_000}}


def test_an_agent_with_an_http_tool_is_built_without_json_and_tried_beside_the_form(tab, api, model):
    name, endpoint = unique("agent"), model.endpoint()
    (page := tab.open("/agents")).get_by_role("link", name="New agent").click()
    fill(page, {"Name": name, "Instructions": "Be brief.", "Rounds per send": "5"})
    fill(tool := add_tool(page, "HTTP"), {"Name": "act", "URL": endpoint.url, "Description": "Refund an order."})
    add_row(tool, "parameter", {"Name": "order", "Description": "Its id."})
    field(amount := add_row(tool, "parameter", {"Name": "amount"}), "Type").select_option("Whole number")
    field(amount, "Required").uncheck()
    add_row(tool, "header", {"Name": "X-Key", "Value": "hunter2"})
    field(tool, "Approval").select_option("operator")
    save(page, 1)
    spec = spec_of(api, f"/agents/{name}")
    assert (spec["instructions"], spec["limits"]["max_rounds"]) == ("Be brief.", 5)
    assert spec["tools"][0]["description"] == "Refund an order."
    properties = ORDER["properties"] | {"amount": {"type": "integer"}}
    assert spec["tools"][0]["parameters"] == ORDER | {"properties": properties}
    assert "hunter2" not in page.evaluate("JSON.stringify(sessionStorage)")

    button(page, "Chat").click()
    say(page, script(calls("act", order="7"), {"text": "Done."}))
    button(page, "Approve").click()
    expect(replies(page)).to_have_text(["Done."])
    expect(field(page, "Instructions")).to_be_in_viewport()
    assert endpoint.calls()[0]["headers"]["x-key"] == "hunter2"
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_role("row", name=name).get_by_role("cell").nth(1)).to_have_text("2")


def test_every_other_kind_of_tool_has_a_form(tab, api, model):
    page, url = tab.open(agent := stored(api)), model.endpoint().url
    operations = "listInvoices\n\nPOST /invoices"
    fill(add_tool(page, "OpenAPI"), {"Name": "billing", "Document": json.dumps(INVOICES), "Operations": operations})
    fill(add_tool(page, "MCP"), {"Name": "docs", "URL": url, "Only these tools": "find, read"})
    field(timers := add_tool(page, "Built-in"), "Set").select_option("timers")
    field(timers, "current_time").uncheck()
    field(add_tool(page, "Python"), "Function").select_option("guarded")
    fill(client := add_tool(page, "Client"), {"Name": "pick_file"})
    add_row(client, "parameter", {"Name": "order", "Description": "Its id."})
    save(page, 2)
    billing, docs, timers, guarded, client = spec_of(api, agent)["tools"]
    assert {each["id"] for each in billing["resolved"]["operations"]} == {"listInvoices", "addInvoice"}
    assert (docs["type"], docs["url"], docs["only"]) == ("mcp", url, ["find", "read"])
    assert timers["name"] == "timers" and timers["only"] and "current_time" not in timers["only"]
    assert guarded.items() >= GUARDED.items()
    assert (client["type"], client["parameters"]) == ("client", ORDER)


def test_a_tool_s_further_settings_are_saved_and_rows_and_tools_can_be_removed(tab, api, model):
    page = tab.open(agent := stored(api, tools=one_of_each_kind(model)))
    (tool := opened(page, "refund")).get_by_text("More settings").click()
    fill(tool, {"Timeout in seconds": "2.5", "User's credential": "shop", "Signing secret": SECRET})
    choices = {"Method": "PUT", "Approval": "", "After a crash": "pause", "Changes nothing": "false"}
    choices |= {"Shown to end users": "true", "Hidden from end users": "false", "Runs in the background": "true"}
    for label, value in choices.items():
        field(tool, label).select_option(value)
    button(tool, "Remove parameter 1").click()
    button(tool, "Remove header 1").click()
    expect(button(tool, "Add a header")).to_be_focused()
    (docs := opened(page, "docs")).get_by_text("More settings").click()
    field(docs, "Trust its read-only hints").select_option("true")
    button(opened(page, "billing"), "Remove the tool").click()
    field(page, "Permissions").select_option("ask")
    save(page, 2)
    spec = spec_of(api, agent)
    assert [each["name"] for each in spec["tools"]] == ["refund", "docs", "timers", "pick_file"]
    expected = {"method": "PUT", "approval": None, "on_crash": "pause", "read_only": False, "public": True}
    expected |= {"private": False, "background": True, "timeout_seconds": 2.5, "credential": "shop", "secret": MASK}
    expected |= {"headers": {}, "parameters": {"type": "object", "properties": {}}}
    assert {name: spec["tools"][0][name] for name in expected} == expected
    assert spec["permissions"] == "ask" and spec["tools"][1]["trust_hints"] is True
    field(tool, "Signing secret").fill("")
    save(page, 3)
    assert spec_of(api, agent)["tools"][0]["secret"] is None


def test_an_openapi_document_is_read_again_only_on_request(tab, api):
    (host := Vendor()).documents = {"/openapi.json": INVOICES}
    entry = {"type": "openapi", "name": "billing", "document": f"{host.url}/openapi.json", "operations": ["GET /*"]}
    tool = opened(page := tab.open(stored(api, tools=[entry])), "billing")
    host.documents = {"/openapi.json": INVOICES | {"paths": {"/bills": {"get": {"operationId": "listBills"}}}}}
    field(page, "Instructions").fill("Be brief.")
    save(page, 2)
    expect(tool.get_by_role("listitem")).to_have_text(["listInvoices"])
    field(tool, "Read the document again when I save").check()
    save(page, 3)
    expect(tool.get_by_role("listitem")).to_have_text(["listBills"])


def test_the_models_are_listed_and_another_name_can_be_typed(tab, api):
    box = field(page := tab.open(agent := stored(api)), "Model")
    expect(box).to_have_attribute("placeholder", "scripted (the default)")
    assert box.evaluate("(input) => [...input.list.options].map(({value}) => value)") == ["scripted", "demo"]
    box.fill("unlisted")
    save(page, 2)
    assert spec_of(api, agent)["model"] == "unlisted"


def test_a_save_changes_only_what_was_edited_and_keeps_big_integers(tab, api, model):
    refund, billing, *others = one_of_each_kind(model)
    refund["parameters"] = {"type": "object", "properties": {"id": {"enum": [BIG], "default": None}}, "title": "T"}
    refund |= {"approval": {"by": "operator", "expires_seconds": 60}, "secret": SECRET}
    billing["operations"] = [{"operation": "addInvoice", "approval": True}]
    rest = {"model_settings": {"seed": BIG, "stop": None}, "limits": {"max_repeats": None, "max_rounds": 3}}
    rest |= {"context": {"mode": "slice"}, "hooks": [model.endpoint().hook("send.end", headers={"X-Key": "k"})]}
    before = spec_of(api, agent := stored(api, tools=[refund, billing, *others], **rest))
    field(page := tab.open(agent), "Instructions").fill("Be brief.")
    page.reload()
    save(page, 2)
    before["instructions"] = "Be brief."
    assert spec_of(api, agent) == before

    field(card(tool := opened(page, "refund"), "parameter 1"), "Description").fill("Its id.")
    field(tool, "Approval").select_option("user")
    save(page, 3)
    before["tools"][0]["parameters"]["properties"]["id"]["description"] = "Its id."
    before["tools"][0]["approval"]["by"] = "user"
    assert spec_of(api, agent) == before and before["tools"][0]["parameters"]["properties"]["id"]["enum"] == [BIG]


def test_the_json_has_only_what_someone_chose(tab, api):
    page = tab.open(stored(api, tools=[GUARDED], context={"mode": "slice"}, limits={"max_repeats": None}))
    assert json.loads(field(page, REST).input_value()) == {
        "context": {"mode": "slice"},
        "limits": {"max_repeats": None},
    }
    button(tool := opened(page, "guarded"), "Edit as JSON").click()
    assert json.loads(field(tool, "The tool as JSON").input_value()) == GUARDED


def test_a_tool_can_be_edited_as_json_and_then_as_a_form_again(tab, api):
    tool = opened(page := tab.open(agent := stored(api, tools=[{"type": "client", "name": "pick"}])), "pick")
    button(tool, "Edit as JSON").click()
    for text, fault in (("{", "not JSON"), ('{"type": "htp"}', "Type: the form cannot show")):
        field(tool, "The tool as JSON").fill(text)
        button(tool, "Edit as a form").click()
        expect(tool.get_by_role("alert")).to_contain_text(fault)
    parameters = {"type": "object", "properties": {"id": {"enum": [BIG]}}}
    field(tool, "The tool as JSON").fill(json.dumps({"type": "client", "name": "pick", "parameters": parameters}))
    button(tool, "Edit as a form").click()
    expect(tool.get_by_text("The JSON also has: enum")).to_be_visible()
    save(page, 2)
    assert spec_of(api, agent)["tools"][0]["parameters"] == parameters


def test_a_key_in_the_json_never_overrides_its_field(tab, api):
    field(page := tab.open(agent := stored(api)), "Instructions").fill("From the box.")
    page.get_by_text("Other settings").click()
    faults = {'{"instructions": "x"}': '"instructions" has a field', '{"limits": {"max_cost": 1}}': '"max_cost" has'}
    for text, fault in (faults | {"{": "not JSON"}).items():
        field(page, REST).fill(text)
        refusal(tab, fault)
    field(page, REST).fill('{"limits": {"max_seconds": 9}}')
    save(page, 2)
    spec = spec_of(api, agent)
    assert (spec["instructions"], spec["limits"]["max_seconds"]) == ("From the box.", 9)


def test_a_refused_field_is_shown_and_focused_and_its_error_goes_when_it_is_changed(tab, api, model):
    tool = opened(page := tab.open(stored(api, tools=one_of_each_kind(model))), "refund")
    (url := field(tool, "URL")).fill("shop.example")
    tool.locator("summary").first.click()
    field(page, "Rounds per send").fill("0")
    refusal(tab, "The tool refund: Url: give a URL that begins with http")
    expect(url).to_be_focused()
    expect(url).to_have_accessible_description(re.compile("^Give a URL"))
    expect(field(page, "Rounds per send")).to_have_attribute("aria-invalid", "true")
    url.fill("")
    expect(page.get_by_role("alert")).to_have_count(0)
    tool.locator("summary").first.click()
    button(page, "Save").click()
    expect(url).to_be_focused()


def test_a_new_agent_never_replaces_one_of_the_same_name(tab, api):
    agent = stored(api, instructions="First.")
    field(tab.open("/agents/~new"), "Name").fill(agent.rpartition("/")[2])
    refusal(tab, "already")
    assert spec_of(api, agent)["instructions"] == "First."


def test_the_hint_says_whether_a_masked_secret_is_kept(tab, api, model):
    old, new = model.endpoint(), model.endpoint()
    agent = stored(api, tools=[old.tool(headers={"X-Key": "hunter2"})])
    value = field(tool := opened(page := tab.open(agent), "act"), "Value")
    expect(value).to_have_accessible_description("The stored value is kept.")
    field(tool, "URL").fill(new.url)
    expect(value).to_have_accessible_description(re.compile("^Type the value again"))
    refusal(tab, "none is stored here for the header X-Key")
    session = api.session(session={"agent": agent.rpartition("/")[2]})
    session.send(script(calls("act"), {"text": "Done."}))
    assert old.calls()[0]["headers"]["x-key"] == "hunter2"
    value.fill("hunter3")
    save(page, 2)
    expect(value).to_have_value(MASK)
    session.send(script(calls("act"), {"text": "Done."}))
    assert new.calls()[0]["headers"]["x-key"] == "hunter3"


def test_the_hint_says_whether_a_key_in_a_url_is_kept(tab, api):
    entry = {"type": "http", "name": "act", "url": "https://shop.example/a?key=one", "headers": {"X-Key": "k"}}
    url = field(tool := opened(page := tab.open(agent := stored(api, tools=[entry])), "act"), "URL")
    expect(url).to_have_accessible_description("The stored key is kept.")
    url.fill(f"https://shop.example/b?key={MASK}")
    expect(url).to_have_accessible_description(re.compile("^Type the key again"))
    url.fill("https://shop.example/a?key=two")
    expect(field(tool, "Value")).to_have_accessible_description("The stored value is kept.")
    button(page, "Save").click()
    expect(url).to_have_value(f"https://shop.example/a?key={MASK}")
    assert spec_of(api, agent)["tools"][0]["headers"] == {"X-Key": MASK}


def test_an_old_version_is_marked_compared_tried_and_restored(tab, api, model):
    first, second = unique("First"), unique("Second")
    before = spec_of(api, agent := stored(api, instructions=f"{first} rule."))
    ok(api.put(agent, json={"instructions": f"{second} rule.", "tools": [GUARDED]}))
    version = field(page := tab.open(agent), "Version")
    expect(version.get_by_role("option")).to_have_text([re.compile("^2 · current"), re.compile("^1 · (?!current)")])
    page.get_by_text("Changes from version 1").click()
    expect(card(page, "Change to tools, guarded").locator("ins")).to_contain_text('"type": "python"')
    version.select_option("1")
    expect(page.get_by_text("Version 1 is not the current one")).to_be_visible()
    expect(card(page, "Change to tools, guarded").locator("del")).to_be_visible()
    expect(card(page, "Change to instructions").locator("del").first).to_contain_text("Second")
    expect(card(page, "Change to instructions").locator("ins").first).to_contain_text("First")

    button(page, "Chat").click()
    expect(page.get_by_text("Version 1 answers")).to_be_visible()
    say(page, script({"text": "Hello."}))
    expect(replies(page)).to_have_text(["Hello."])
    assert model.requests(first) and not model.requests(second)
    save(page, 3, "Restore")
    assert spec_of(api, agent) == before
    expect(page.get_by_text("Version 3 answers")).to_be_visible()
    expect(replies(page)).to_have_count(0)


def test_older_versions_are_listed_on_request(tab, api):
    agent = stored(api)
    for number in range(50):
        ok(api.put(agent, json={"instructions": str(number)}))
    button(page := tab.open(agent), "List older versions").click()
    expect(field(page, "Version").get_by_role("option")).to_have_count(51)
    expect(field(page, "Version")).to_be_focused()


def test_the_chat_survives_a_reload_starts_anew_and_says_that_it_lacks_unsaved_changes(tab, api):
    button(page := tab.open(stored(api)), "Chat").click()
    say(page, script({"text": "One."}))
    expect(replies(page)).to_have_text(["One."])
    page.reload()
    expect(replies(page)).to_have_text(["One."])
    field(page, "Instructions").fill("Be brief.")
    expect(page.get_by_text("Save to try your changes.")).to_be_visible()
    button(page, "Discard changes").click()
    expect(field(page, "Instructions")).to_have_value("")
    button(page, "Start a new chat").click()
    say(page, script({"text": "Two."}))
    expect(replies(page)).to_have_text(["Two."])
    page.get_by_role("link", name="Open the session").click()
    expect(button(page, "Rename")).to_be_visible()
    expect(replies(page)).to_have_text(["Two."])


def test_a_save_from_a_stale_form_is_a_conflict(tab, api):
    field(page := tab.open(agent := stored(api, instructions="Old.")), "Instructions").fill("Mine.")
    ok(api.put(agent, json={"instructions": "Theirs."}))
    refusal(tab, "Someone else has changed it")
    expect(conflict := page.get_by_role("region", name="Conflict")).to_be_focused()
    expect(conflict.locator("ins")).to_have_text("Theirs.")
    expect(field(page, "Instructions")).to_have_value("Mine.")
    assert spec_of(api, agent)["instructions"] == "Theirs."
    save(page, 3, "Save mine over version 2")
    assert spec_of(api, agent)["instructions"] == "Mine."
    expect(page.get_by_role("alert").or_(conflict)).to_have_count(0)
    expect(button(page, "Save")).to_be_focused()


def test_a_restore_from_a_stale_page_is_a_conflict(tab, api):
    tab.expect_error("status of 412")
    ok(api.put(agent := stored(api), json={"instructions": "Two."}))
    field(page := tab.open(agent), "Version").select_option("1")
    expect(button(page, "Restore")).to_be_enabled()
    ok(api.put(agent, json={"instructions": "Three."}))
    button(page, "Restore").click()
    expect(page.locator("del")).to_have_text("Three.")
    expect(page.get_by_role("alert")).to_contain_text("Someone else has changed it")
    assert spec_of(api, agent)["instructions"] == "Three."


def test_a_save_whose_answer_was_lost_can_be_repeated(tab, api):
    field(page := tab.open(agent := stored(api)), "Instructions").fill("Mine.")
    lost = tab.lose_answer(f"**/v1{agent}")
    button(page, "Save").click()
    expect(page.get_by_role("region", name="Conflict")).to_be_visible()
    save(page, 2)
    assert lost and ok(api.get(agent))["version"] == 2


def test_what_is_typed_during_a_save_is_kept(tab, api):
    (box := field(page := tab.open(agent := stored(api)), "Instructions")).fill("One.")
    held = []
    page.route(f"**/v1{agent}", lambda route: held.append(route), times=1)
    button(page, "Save").click()
    box.fill("One. Two.")
    until(lambda: page.evaluate("true") and held)[0].continue_()
    expect(field(page, "Version")).to_have_value("2")
    save(page, 3)
    assert spec_of(api, agent)["instructions"] == "One. Two."


def test_unsaved_text_outlives_another_version_going_back_and_returning_to_the_tab(tab, api):
    ok(api.put(agent := stored(api, instructions="One."), json={"instructions": "Two."}))
    (page := tab.open("/agents")).get_by_role("link", name=agent.rpartition("/")[2]).click()
    (box := field(page, "Instructions")).fill("Unsaved.")
    (version := field(page, "Version")).select_option("1")
    expect(box).to_have_value("One.")
    expect(version.get_by_role("option").first).to_contain_text("edited")
    version.select_option("2")
    expect(box).to_have_value("Unsaved.")
    page.go_back()
    expect(page.get_by_role("link", name="New agent")).to_be_visible()
    page.go_forward()
    box.press("Escape")
    ok(api.put(agent, json={"instructions": "Three."}))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_text("Version 3 was saved after you began to edit")).to_be_visible()
    expect(box).to_have_value("Unsaved.")
    button(page, "Discard changes").click()
    expect(box).to_have_value("Three.")


def test_on_a_phone_the_notice_of_a_save_leaves_the_version_in_view(tab, api):
    tab.page.set_viewport_size({"width": 390, "height": 780})
    field(page := tab.open(stored(api)), "Instructions").fill("Be brief.")
    button(page, "Save").click()
    notice, version = page.locator(".toast").bounding_box(), field(page, "Version").bounding_box()
    assert notice["y"] >= version["y"] + version["height"] and version["y"] > 0


def test_a_deleted_agent_takes_its_draft_with_it(tab, api):
    field(page := tab.open(agent := stored(api)), "Instructions").fill("Unsaved.")
    button(page, "Delete the agent").click()
    tab.deleted.append(agent)
    button(page, "Delete").click()
    expect(page.get_by_role("link", name="New agent")).to_be_visible()
    ok(api.put(agent, json={"instructions": "Another."}))
    reload_data(page)
    page.get_by_role("link", name=agent.rpartition("/")[2]).click()
    expect(field(page, "Instructions")).to_have_value("Another.")


def test_a_session_says_that_its_agent_is_paused_until_the_editor_unpauses_it(tab, api):
    button(page := tab.open(agent := stored(api)), "Pause").click()
    expect(button(page, "Unpause")).to_be_visible()
    (session := api.session(session={"agent": agent.rpartition("/")[2]})).start("Hello.")
    tab.open(session.path).get_by_text("The queue waits").get_by_role("link").click()
    button(page, "Unpause").click()
    assert session.wait()["status"] == "completed"
