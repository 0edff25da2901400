"""An operator can finish what they start: failures, prompts, workflow runs and usage."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.steps import GUARDED, REFUSED, button, replies
from tests.support.client import ok
from tests.support.model import calls, script, unique, words
from tests.workflows.runs import Run, add, does, says, sequence

pytestmark = pytest.mark.slow


def row(page, text):
    return page.locator("main").get_by_role("listitem").filter(has_text=text)


def failed_session(api, failures=1, **session):
    made = api.session(session={"title": unique(), **session})
    assert made.send(script({"fail": [REFUSED] * failures, "text": "Back."}))["status"] == "failed"
    return made


def test_a_resume_that_fails_again_says_so(tab, api):
    button(page := tab.open(failed_session(api, failures=2).path), "Resume").click()
    expect(page.locator(".toast.bad")).to_contain_text("It failed again.")
    button(page, "Resume").click()
    expect(replies(page)).to_have_text(["Back."])
    expect(page.locator(".toast.bad")).to_have_count(0)


def test_a_failed_send_is_resumed_on_its_fixed_agent(tab, api):
    ok(api.put(f"/agents/{(name := unique('agent'))}", json={}))
    listed, opened, together = (failed_session(api, agent=name) for _ in range(3))
    ok(api.put(f"/agents/{name}", json={"instructions": "Fixed."}))
    expect(first := row(tab.open("/failed"), listed.get()["title"])).to_contain_text(f"{name}, version 1")
    button(first, "Resume on version 2").click()
    listed.wait(status=["completed"])
    button(page := tab.open(opened.path), "Resume on version 2").click()
    opened.wait(status=["completed"])
    button(tab.open("/failed"), "Resume all…").click()
    page.get_by_label("Move each to the latest version").check()
    button(page, "Resume 1 send").click()
    assert [each.wait(status=["completed"])["agent_version"] for each in (listed, opened, together)] == [2, 2, 2]


def test_a_send_that_failed_after_a_message_was_taken_off_the_queue_can_be_resumed(tab, api, model):
    slow = model.endpoint(hold=1)
    (session := api.session(slow.tool())).start(script(calls("act"), {"fail": [REFUSED], "text": "Back."}))
    session.start("Later", on_busy="queue")
    ok(session.post("/sends/2/abort"))
    slow.wait_for_call()
    slow.release()
    button(page := tab.open(session.path), "Resume").click()
    expect(replies(page)).to_have_text(["Back."])


def test_a_message_that_failed_before_it_was_delivered_is_still_shown(tab, api, model):
    session = api.session(hooks=[model.endpoint(status=400).hook("send.start", on_error="fail")])
    assert session.send("A long letter")["status"] == "failed"
    expect(tab.open(session.path).locator(".turn .bubble")).to_have_text("A long letter")
    ok(session.post("/sends/1/dismiss"))


@pytest.mark.parametrize("then_a_timer", [False, True])
def test_a_failure_that_a_later_send_has_passed_offers_only_dismiss(tab, api, then_a_timer):
    (session := failed_session(api)).send("Never mind.")
    if then_a_timer:
        ok(session.post("/timers", input="Wake.", delay_seconds=0), 201)
        session.woken(3)
    expect(failure := row(page := tab.open("/failed"), session.get()["title"])).to_contain_text("has gone on")
    expect(failure.get_by_role("button")).to_have_text(["Dismiss"])
    button(failure, "Dismiss").click()
    expect(failure).to_have_count(0)
    page.get_by_label("Dismissed").check()
    expect(failure).to_be_visible()


def test_the_cause_filter_has_every_cause_that_the_api_takes(tab, api, keyed):
    schemas = ok(api.get(f"{keyed.url}/openapi.json"))["components"]["schemas"]
    causes = schemas["BulkFilter"]["properties"]["error_code"]["anyOf"][0]["enum"]
    options = tab.open("/failed").get_by_label("Cause").locator("option")
    expect(options).to_have_text(["Any cause", "Worth retrying", *(code.replace("_", " ") for code in sorted(causes))])


def test_a_failed_workflow_is_resumed_from_any_of_its_rows(tab, api):
    run = Run(api, sequence(says("One."), does({"fail": [REFUSED], "text": "Two."})))
    assert run.end()["status"] == "failed"
    expect(button(page := tab.open("/failed"), "Resume the run")).to_have_count(2)
    button(row(page, "A step of a run"), "Resume the run").click()
    expect(button(page, "Resume the run")).to_have_count(0)
    assert run.end()["output"] == "Two."


def test_a_run_s_budget_is_raised_and_its_unstarted_steps_are_not_counted(tab, api):
    run = Run(api, sequence(says("One."), says("Two."), says("Three.")), budget_tokens=1)
    assert run.end()["error"]["code"] == "budget"
    page = tab.open(f"/workflows/{run.id}")
    expect(page.locator(".figures dd").first).to_have_text(re.compile(r"^[01] of 1$"))
    button(page, "Resume").click()
    page.get_by_label("Budget in tokens").fill("1000000")
    button(page, "Raise and resume").click()
    expect(page.get_by_label("Output")).to_have_text("Three.")
    expect(page.locator(".figures dd").nth(1)).to_contain_text("of 1M")


def test_a_run_shows_its_input_its_spec_and_which_node_asks(tab, api, model):
    secret = model.endpoint().tool(headers={"X-Key": "hunter2"})
    asking = does(calls("guarded"), agent={"tools": [GUARDED, secret]}, id="refund")
    run = Run(api, sequence({"type": "agent", "input": "Summarise {{input}}"}, add(1, 2), asking), {"order": 7})
    page = tab.open(f"/workflows/{run.id}")
    expect(page.locator(".pending .meta")).to_have_text(re.compile(r"From\s*refund"))
    expect(page.locator(".tree a")).to_have_text(["Summarise {{input}}", "add", "refund"])
    expect(page.get_by_label("Input")).to_have_text('{ "order": 7 }')
    page.get_by_text("Spec", exact=True).click()
    expect(page.get_by_label("Spec")).to_contain_text('"type": "sequence"')
    assert "hunter2" not in page.get_by_label("Spec").inner_text()
    ok(run.post("/abort"))


def test_a_leaf_whose_agent_is_paused_says_so_and_has_not_started(tab, api):
    ok(api.put(f"/agents/{(name := unique('agent'))}", json={}))
    ok(api.post(f"/agents/{name}/pause"))
    page = tab.open(f"/workflows/{Run(api, sequence(says('One.', agent=name), says('Two.'))).id}")
    expect(page.locator(".tree .status")).to_have_text(["running", "paused", "queued"])
    expect(page.locator(".figures dd").first).to_have_text("0 of 0")
    ok(api.post(f"/agents/{name}/unpause"))
    expect(page.locator(".figures dd").first).to_have_text("2 of 2")


def test_the_prompt_of_a_failed_a_stopped_and_a_forked_reply_is_shown_and_charted(tab, api):
    session = failed_session(api)
    session.start(script({"words": 40, "hold": [unique(), 4]}))
    expect(replies(page := tab.open(session.path))).to_have_text([words(3)])
    button(page, "Stop").click()
    for is_fork in (False, True):
        expect(page.get_by_role("heading", name="Prompt tokens over 2 rounds")).to_be_visible()
        expect(button(page, "Show the prompt")).to_have_count(2)
        for position, ending in enumerate(("Failed: auth", "Stopped")):
            button(page, "Show the prompt").nth(position).click()
            expect(page.get_by_role("dialog").locator(".meta .tag")).to_have_text(["Exactly as sent", ending])
            page.keyboard.press("Escape")
        if not is_fork:
            button(page, "Fork from here").last.click()
            expect(page.get_by_role("heading", level=1)).to_contain_text("Fork of")


def test_a_prompt_says_why_it_leaves_something_out(tab, api):
    session = api.session(context={"mode": "verbatim", "budget_tokens": 600, "fold_strategy": "extractive"})
    for n in range(6):
        session.send(f"Part {n}. {words(150)}")
    expect(button(page := tab.open(session.path), "Show the prompt")).to_have_count(6)
    button(page, "Show the prompt").last.click()
    reasons = page.get_by_role("region", name="What decides what is left out")
    expect(reasons).to_have_text(re.compile("verbatim.*600 tokens.*a summary stands for them.*characters"))


def test_usage_that_cannot_be_loaded_shows_no_figures(tab):
    tab.expect_error("ERR_FAILED")
    tab.page.route("**/usage?*", lambda route: route.abort())
    expect((page := tab.open("/usage")).get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator(".figures")).to_have_count(0)


def test_usage_names_its_time_zone_and_its_unpriced_calls_and_fits_a_phone(tab, api):
    ok(api.put(f"/agents/{(name := 'a' * 64)}", json={}))
    api.session(session={"agent": name, "user": (user := unique())}).send("Hello.")
    tab.page.set_viewport_size({"width": 390, "height": 700})
    (page := tab.open("/usage")).get_by_label("Only this user").fill(user)
    page.keyboard.press("Enter")
    expect(page.get_by_text("The cost leaves out 1 call to a model that has no price.")).to_be_visible()
    expect(page.get_by_role("row")).to_have_count(2)
    assert page.locator(".table").evaluate("(table) => table.scrollWidth - table.clientWidth") == 0
    page.get_by_role("radio", name="Day (UTC)").check()
    expect(page.get_by_role("columnheader").first).to_have_text("Day (UTC)")
