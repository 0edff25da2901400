"""The screen says what really happened to a call, and an error goes when its cause does."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.steps import GUARDED, button, call_statuses, message_box, panel, refunds, replies, say
from tests.support.client import ok
from tests.support.model import calls, script, unique

pytestmark = pytest.mark.slow

ACT = script(calls("act"), {"text": "So be it."})


def test_a_denied_call_and_an_expired_one_say_so(tab, api, model):
    (session := api.session(model.endpoint().tool(approval=True))).send(ACT)
    button(page := tab.open(session.path), "Deny").click()
    expect(page.get_by_text("You denied it.")).to_be_visible()
    expect(call_statuses(page)).to_have_text(["denied"])
    (session := api.session(model.endpoint().tool(approval={"expires_seconds": 0.01}))).start(ACT)
    expect(call_statuses(tab.open(session.path))).to_have_text(["expired"])


def test_a_call_that_may_have_run_is_of_unknown_outcome_and_a_refused_one_has_failed(tab, api, model):
    (stopped := api.session((slow := model.endpoint(hold=1)).tool())).start(ACT)
    slow.wait_for_call()
    expect(call_statuses(page := tab.open(stopped.path))).to_have_text(["running"])
    button(page, "Stop").click()
    expect(call_statuses(page)).to_have_text(["outcome unknown"])
    slow.release()
    again = model.answering(action="continue", retry=True).hook("tool.error")
    (lost := api.session(model.endpoint(drop=1).tool(), hooks=[again])).send(ACT)
    button(page := tab.open(lost.path), "Leave it unknown").click()
    expect(call_statuses(page)).to_have_text(["outcome unknown"])
    (refused := api.session(model.endpoint(status=400).tool())).send(ACT)
    expect(call_statuses(tab.open(refused.path))).to_have_text(["failed"])


def test_a_background_approval_is_waiting_and_then_denied_everywhere(tab, api):
    session = api.session(GUARDED | {"approval": {"background": True}}, session={"title": (title := unique())})
    session.send(script(calls("guarded"), {"text": "Submitted."}))
    tasks = panel(page := tab.open(session.path), "Tasks").locator(".status")
    listed = page.get_by_role("list", name="Sessions").get_by_text(title)
    page.get_by_role("radio", name="Idle").check()
    expect(listed).to_be_hidden()
    page.get_by_role("radio", name="Waiting").check()
    expect(listed).to_be_visible()
    for place in (call_statuses(page), tasks):
        expect(place).to_have_text(["waiting"])
    button(page, "Deny").click()
    for place in (call_statuses(page), tasks):
        expect(place).to_have_text(["denied"])
    expect(listed).to_be_hidden()


def test_a_task_that_was_cancelled_during_its_call_is_of_unknown_outcome_everywhere(tab, api, model):
    (session := api.session((slow := model.endpoint(hold=1)).tool(background=True))).send(ACT)
    slow.wait_for_call()
    button(panel(page := tab.open(session.path), "Tasks"), "Cancel").click()
    expect(call_statuses(page)).to_have_text(["outcome unknown"])
    for name in ("Tasks", "Children"):
        expect(panel(page, name).locator(".status")).to_have_text(["outcome unknown"])
    slow.release()


def test_a_sub_agent_s_call_says_whether_it_waits_or_runs(tab, api, model):
    slow = model.endpoint(hold=1)
    session = api.session(GUARDED, slow.tool(), {"type": "builtin", "name": "subagents"})
    spawns = [{"name": "spawn_agent", "args": {"task": script(calls(name))}} for name in ("guarded", "act")]
    session.start(script({"tools": spawns}))
    expect(button(page := tab.open(session.path), "Approve")).to_be_visible()
    expect(call_statuses(page)).to_have_text(["waiting", "running"])
    button(page, "Stop").click()
    expect(page.locator(".decision")).to_have_text("It was stopped, and did not run.")
    slow.release()


def test_a_denial_whose_answer_was_lost_is_not_put_down_to_someone_else(tab, api):
    (session := api.session(GUARDED)).send(script(calls("guarded")))
    page = tab.open(session.path)
    tab.lose_answer("**/resume")
    button(page, "Deny").click()
    expect(page.locator(".decision")).to_have_text("It was denied.")


def test_each_call_of_a_reply_shows_its_own_answer_while_another_waits(tab, api, model):
    (session := api.session(model.endpoint().tool(approval=True))).send(script(refunds(1, 2, 3), {"text": "Settled."}))
    button(page := tab.open(session.path), "Approve").first.click()
    expect(button(page, "Deny")).to_have_count(2)
    button(page, "Deny").first.click()
    expect(call_statuses(page)).to_have_text(["approved", "denied", "waiting"])
    page.reload()
    expect(call_statuses(page)).to_have_text(["approved", "denied", "waiting"])
    button(page, "Approve").click()
    expect(call_statuses(page)).to_have_text(["done", "denied", "done"])


def test_a_denial_that_came_after_another_s_approval_says_that_the_call_runs(tab, api, model):
    tab.expect_error("status of 409")
    session = api.session((slow := model.endpoint(hold=1)).tool(approval=True))
    [call] = session.send(ACT)["pending"]

    def approve_first(route):
        ok(
            session.post("/resume", answers=[{"tool_call_id": call["tool_call_id"], "approve": True}], background=True),
            202,
        )
        route.fallback()

    (page := tab.open(session.path)).route("**/resume", approve_first)
    button(page, "Deny").click()
    expect(page.locator(".decision")).to_have_text(re.compile("Your answer came too late. It was approved elsewhere"))
    expect(page.locator(".toast")).to_have_count(0)
    slow.release()


def test_a_timer_that_fires_while_an_approval_waits_is_not_shown_as_the_user(tab, api):
    (session := api.session(GUARDED)).send(script(calls("guarded")))
    ok(session.post("/timers", input="Wake.", delay_seconds=0), 201)
    page = tab.open(session.path)
    expect(page.locator(".unheard .woken")).to_have_text(re.compile(r"timer\s*Wake\."))
    expect(page.locator(".unheard .bubble")).to_have_count(0)
    session.abort(queued=True)


def test_a_new_session_with_a_deleted_one_s_id_replaces_it_on_the_screen(tab, api):
    (session := api.session(session={"id": unique()})).send(script({"text": "The old one."}))
    tab.deleted.append(session.path)
    expect(replies(page := tab.open(session.path))).to_have_text(["The old one."])
    ok(api.delete(session.path), 204)
    api.session(session={"id": session.id}).send(script({"text": "The new one."}))
    expect(replies(page)).to_have_text(["The new one."])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_outage_s_error_goes_when_the_service_is_back_or_the_page_is_left(tab, api):
    page, error = tab.open(api.session().path), tab.page.locator(".toast.bad")
    expect(page.get_by_text("Nothing has been said")).to_be_visible()
    tab.cut_off()
    say(page, "Anyone there?")
    expect(error).to_have_text("The service cannot be reached.")
    page.get_by_role("link", name="Inbox").click()
    expect(error).to_have_count(0)
    page.unroute_all()
    page.go_back()
    expect(page.get_by_text("Nothing has been said")).to_be_visible()
    tab.cut_off()
    message_box(page).press("Enter")
    expect(error).to_be_visible()
    page.unroute_all()
    expect(page.locator(".toast:not(.bad)")).to_contain_text("The service is back")
    expect(page.get_by_text("cannot be reached")).to_have_count(0)


def test_the_count_of_waiting_calls_rises_while_the_tab_is_hidden(tab, api):
    expect((page := tab.open("/usage")).get_by_role("heading", name="Usage")).to_be_visible()
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    (session := api.session(GUARDED)).send(script(calls("guarded")))
    expect(page).to_have_title(re.compile(rf"^\({len(api.all('/pending'))}\) Usage"))
    page.evaluate("delete document.hidden")
    session.abort()


def test_the_inbox_is_loaded_afresh_when_it_is_opened(tab, api):
    # With no timers, no poll can bring the call.
    tab.page.evaluate("window.realTimeout = setTimeout; setTimeout = (f, ms) => ms >= 1000 || realTimeout(f, ms); 0")
    try:
        with tab.page.expect_response("**/pending?*"):
            page = tab.open("/usage")
        (session := api.session(GUARDED, session={"title": unique()})).send(script(calls("guarded")))
        page.get_by_role("link", name="Inbox").click()
        expect(page.get_by_role("region").filter(has_text=session.get()["title"])).to_be_visible()
    finally:
        tab.page.evaluate("setTimeout = realTimeout; 0")
    session.abort()


def test_an_error_is_in_a_person_s_words(tab, api):
    tab.expect_error("status of 422")
    page = tab.open((session := api.session()).path)
    button(panel(page, "Timers"), "Add a timer").click()
    page.get_by_label("Input").fill("Wake.")
    page.get_by_role("radio", name="At a time").check()
    page.get_by_label("Time", exact=True).fill("2020-01-01T09:00")
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_have_text("That time has passed. Choose a later one.")
    page.get_by_role("radio", name="Cron").check()
    page.get_by_label("Cron line").fill("daily")
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^Cron: "))
    assert session.get("/timers")["data"] == []
