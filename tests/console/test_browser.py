"""A tour of the console in Chromium. The tests of one file share a browser and a service."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.conftest import KEY
from tests.console.steps import GUARDED, REFUSED, button, panel, replies, say
from tests.features.access.people import Tenant
from tests.support.client import Session, ok
from tests.support.model import calls, chunk, script, unique, words
from tests.support.waiting import until
from tests.workflows.runs import Run, add, repeat, sequence, wait

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b style="color:red">bold</b>'


def test_the_key_is_asked_for_checked_and_forgotten(tab, api):
    tab.expect_error("status of 401")
    tab.expect_error("status of 403")
    (page := tab.page).evaluate("sessionStorage.clear()")
    page.reload()
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    token = ok(api.post("/tokens", json={"user": "ann", "agents": ["default"]}), 201)["token"]
    page.get_by_label("API key").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That takes a key")
    page.get_by_label("API key").fill(f" {KEY} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="New session")).to_be_visible()
    page.reload()
    button(page, "Forget the key").click()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_reload_in_the_middle_of_a_reply_ends_with_the_whole_text_once(tab, api, model):
    page = tab.open()
    say(page, script({"words": 40, "hold": [gate := unique(), 11]}))
    expect(replies(page)).to_have_text([words(10)])
    page.reload()
    expect(replies(page)).to_have_text([words(10)])
    model.release(gate)
    expect(button(page, "Fork from here")).to_be_visible()
    expect(replies(page)).to_have_text([words(40)])
    assert Session(api, page.url.rpartition("/")[2]).texts("assistant") == [words(40)]


def test_a_stream_that_was_cut_rejoins_where_it_stopped(tab, api, model):
    tab.expect_error("ERR_CONNECTION_RESET")
    (session := api.session()).start(script({"words": 40, "hold": [gate := unique(), 11]}))
    page = tab.open(session.path)
    expect(replies(page)).to_have_text([words(10)])
    page.route("**/events", lambda route: route.abort("connectionreset"))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_text("reconnecting")).to_be_visible()
    page.unroute("**/events")
    expect(page.get_by_text("reconnecting")).to_be_hidden()
    model.release(gate)
    expect(button(page, "Fork from here")).to_be_visible()
    expect(replies(page)).to_have_text([words(40)])


def test_a_retry_withdraws_the_draft_and_reasoning_is_shown(tab, api, model):
    page = tab.open((session := api.session()).path)
    expect(page.get_by_text("Nothing has been said")).to_be_visible()
    first = {"raw": [chunk({"content": "A false start"})], "hold": [early := unique(), 1]}
    second = [chunk({"reasoning_content": "Let me see."}), chunk({"content": "Right"}), chunk(finish="stop")]
    session.start(script({"fail": [first], "raw": second, "hold": [gate := unique(), 2]}))
    expect(replies(page)).to_have_text(["A false start"])
    model.release(early)
    expect(replies(page)).to_have_text(["Right"])
    model.release(gate)
    expect(button(page, "Fork from here")).to_be_visible()
    page.get_by_text("Reasoning", exact=True).click()
    expect(page.get_by_text("Let me see.", exact=True)).to_be_visible()


def test_a_tool_runs_once_approved_and_its_arguments_are_shown_exactly(tab, api, model):
    session = api.session((refund := model.endpoint("refund", reply="paid")).tool(approval=True))
    page = tab.open(session.path)
    say(page, script(calls("refund", order=2**63 + 1, to="a\u202eb"), {"text": "Refunded."}))
    expect(page.get_by_label("Arguments")).to_have_text(f'{{ "order": {2**63 + 1}, "to": "a\\u202eb" }}')
    assert refund.calls() == []
    button(page, "Approve").click()
    expect(replies(page)).to_have_text(["Refunded."])
    page.locator(".tool summary").click()
    expect(page.locator(".tool pre").last).to_have_text("paid")
    assert len(refund.calls()) == 1


def test_the_inbox_denies_a_call_and_answers_a_question(tab, api):
    denied = api.session(GUARDED, session={"title": unique()})
    asked = api.session({"type": "builtin", "name": "ask_user"})
    denied.send(script(calls("guarded"), {"text": "Fine."}))
    asked.send(script(calls("ask_user", question="Tea or coffee?", options=["Tea", "Coffee"]), {"text": "Fine."}))
    page = tab.open("/inbox")
    page.get_by_role("region").filter(has_text=denied.get()["title"]).get_by_label("Reason").fill("Too dear")
    page.keyboard.press("Enter")
    button(page, "Coffee").click()
    for session in (denied, asked):
        session.wait(status=["completed"])
    assert "denied" in denied.texts("tool")[0] and "Too dear" in denied.texts("tool")[0]
    assert asked.texts("tool") == ["Coffee"]


def test_a_timer_s_reply_arrives_unasked(tab, api):
    page = tab.open(api.session().path)
    button(panel(page, "Timers"), "Add a timer").click()
    page.get_by_label("Input").fill(script({"text": "Time is up."}))
    page.get_by_label("Seconds").fill("0.2")
    button(page, "Add").click()
    expect(replies(page)).to_have_text(["Time is up."])
    expect(page.locator(".woken .tag")).to_have_text("timer")
    expect(page.get_by_text("No timers")).to_be_visible()


def test_steer_queue_and_stop_act_on_the_running_send(tab, api):
    page = tab.open((session := api.session()).path)
    say(page, script({"words": 40, "hold": [unique(), 4]}))
    expect(button(page, "Steer")).to_be_visible()
    expect(replies(page)).to_have_text([words(3)])
    page.get_by_role("textbox", name="Message").fill("Later")
    button(page, "Queue").click()
    button(page, "Take it off the queue").click()
    expect(page.locator(".unheard")).to_have_count(0)
    say(page, "Shorter, please")
    expect(page.locator(".unheard")).to_contain_text("Joins at the next round")
    button(page, "Stop").click()
    expect(page.get_by_text("Aborted: stopped from the console")).to_be_visible()
    expect(replies(page).first).to_have_text(words(3))
    assert [session.wait(n)["status"] for n in (1, 2, 3)] == ["aborted"] * 3
    assert len(session.texts("user")) == 1


def test_a_message_whose_answer_was_lost_is_kept_and_sent_once(tab, api):
    page = tab.open((session := api.session()).path)
    tab.lose_answer("**/sends")
    say(page, "Only once")
    # The error itself lasts only until the page's next request is answered.
    expect(page.locator(".toast")).to_contain_text("That was not confirmed")
    expect(box := page.get_by_role("textbox", name="Message")).to_have_value("Only once")
    box.press("Enter")
    expect(box).to_have_value("")
    session.wait()
    assert session.texts("user") == ["Only once"] and session.get()["last_send"]["index"] == 1


def test_markup_from_users_models_and_tools_does_nothing(tab, api, model):
    links = "[a](javascript:window.ran=1) [b](/v1/sessions) ![c](http://127.0.0.1:1/c.png)"
    session = api.session(model.endpoint(reply=MARKUP).tool(), session={"title": MARKUP, "user": MARKUP})
    reply = f"{MARKUP}\n\n**Strong** {MARKUP} {links}\n\n```\n{MARKUP}\n```"
    session.send(script(calls("act", x=MARKUP), {"text": reply}, {"text": MARKUP}))
    page = tab.open(session.path)
    page.locator(".tool summary").click()
    expect(page.locator(".tool pre").last).to_have_text(MARKUP)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(replies(page).locator("strong")).to_have_text("Strong")
    assert replies(page).inner_text().count(MARKUP) == 3
    assert page.locator("body :is(script, b, img:not(.brand img))").count() == 0
    hrefs = replies(page).locator("a[href]").evaluate_all("links => links.map((link) => link.href)")
    assert hrefs == ["http://127.0.0.1:1/c.png"] and page.evaluate("window.ran") is None


def test_markdown_too_deep_or_too_slow_to_parse_is_shown_as_text(tab, api):
    session, texts = api.session(), [">" * 20_000 + " deep", "_a*" * 16_000]
    for text in texts:
        session.add_history({"role": "user", "content": "Go"}, {"role": "assistant", "content": text})
    expect(tab.open(session.path).locator(".markdown.plain")).to_have_text(texts)


def test_the_chart_marks_folds_and_opens_any_round_s_prompt(tab, api):
    context = {"mode": "verbatim", "budget_tokens": 600, "fold_strategy": "extractive"}
    session = api.session(instructions="Be brief.", context=context)
    for n in range(6):
        session.send(f"Part {n}. {words(150)}")
    page = tab.open(session.path)
    expect(page.get_by_role("heading", name="Prompt tokens over 6 rounds")).to_be_visible()
    folds = {size["folded_through"] for size in session.get("/prompt-sizes")["data"]} - {None}
    assert page.locator(".chart .fold-mark").count() == len(folds) > 0
    button(page, "Show the prompt").last.click()
    expect(page.get_by_role("list", name="Blocks")).to_contain_text("Summary of older sends")
    page.keyboard.press("Escape")
    page.get_by_role("slider", name="Round").press("Home")
    button(page, "Open prompt").press("Enter")
    dialog = page.get_by_role("dialog", name="Prompt of send 1")
    expect(dialog.get_by_role("listitem")).to_have_text([re.compile("Instructions.*Be brief"), re.compile("Part 0")])
    expect(dialog).to_contain_text("Exactly as sent")
    dialog.get_by_role("radio", name="Request").check()
    assert json.loads(dialog.get_by_label("Request").last.inner_text()) == session.prompt(1)["request"]
    page.keyboard.press("Escape")
    expect(button(page, "Open prompt")).to_be_focused()


def test_a_fork_is_opened_renamed_found_and_deleted(tab, api):
    session = api.session()
    for text in ("One.", "Two."):
        session.send(script({"text": text}))
    page = tab.open(session.path)
    expect(button(page, "Fork from here")).to_have_count(2)
    button(page, "Fork from here").first.click()
    expect(replies(page)).to_have_text(["One."])
    button(page, "Rename").click()
    page.get_by_label("Title").fill(title := unique("Fork"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    page.get_by_label("Find a session").fill(title.upper())
    expect(page.get_by_role("list", name="Sessions").get_by_role("link")).to_have_text([re.compile(title)])
    tab.deleted.append(page.url.partition("#")[2])
    button(page, "Delete the session").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No session matches.")).to_be_visible()
    assert session.texts("assistant") == ["One.", "Two."]


def test_earlier_messages_load_on_request_and_an_edit_hides_what_it_replaced(tab, api):
    session = api.session()
    session.add_history(
        *({"role": role, "content": f"{role} {n}"} for n in range(60) for role in ("user", "assistant"))
    )
    page = tab.open(session.path)
    expect(replies(page).last).to_be_in_viewport()
    button(page, "Show earlier messages").click()
    expect(replies(page)).to_have_text([f"assistant {n}" for n in range(60)])
    session.send(script({"text": "Again."}), after_send=1)
    expect(replies(page)).to_have_text(["assistant 0", "Again."])


def test_failed_sends_are_resumed_one_by_one_or_in_bulk(tab, api):
    sessions = [api.session() for _ in range(3)]
    for session in sessions:
        assert session.send(script({"fail": [REFUSED], "text": "Back."}))["status"] == "failed"
    page = tab.open(sessions[0].path)
    button(page, "Resume").click()
    expect(replies(page)).to_have_text(["Back."])
    page.get_by_role("link", name="Failed sends").click()
    page.get_by_label("Cause").select_option("auth")
    button(page, "Resume all…").click()
    button(page, "Resume 2 sends").click()
    expect(page.get_by_text("No failed sends")).to_be_visible()
    assert [session.wait(status=["completed"])["output_text"] for session in sessions] == ["Back."] * 3


def test_the_admin_resumes_other_tenants_sends_that_are_worth_retrying(tab, keyed):
    tenant = Tenant(keyed)
    sessions = [tenant.api.session() for _ in range(2)]
    for session in sessions:
        assert session.send(script({"fail": [{"status": 503}] * 4, "text": "Back."}))["status"] == "failed"
    page = tab.open("/failed")
    page.get_by_label("Cause").select_option("Worth retrying")
    page.get_by_label("Tenants").select_option("All tenants")
    expect(page.get_by_text(tenant.id)).to_have_count(2)
    button(page, "Resume").first.click()
    sessions[1].wait(status=["completed"])
    button(page, "Resume all…").click()
    button(page, "Resume 1 send").click()
    sessions[0].wait(status=["completed"])


def test_a_parked_send_is_shown_and_tried_at_once(tab, api):
    session = api.session()
    session.start(script({"fail": [{"status": 503, "headers": {"retry-after": 600}}], "text": "Back."}))
    page = tab.open(session.path)
    expect(page.get_by_text("Waiting for scripted: server.")).to_be_visible()
    button(page, "Try now").click()
    expect(replies(page)).to_have_text(["Back."])
    expect(button(page, "Try now")).to_be_hidden()


def test_a_client_tool_is_answered_a_task_cancelled_and_a_timer_fired(tab, api):
    pick = {"type": "client", "name": "pick", "description": "Pick one."}
    session = api.session(pick, GUARDED | {"approval": {"background": True}})
    session.send(script(calls("pick"), calls("guarded"), {"text": "Submitted."}))
    ok(session.post("/timers", input=script({"text": "Early."}), delay_seconds=3600), 201)
    page = tab.open(session.path)
    page.get_by_role("textbox", name="Result").fill("the red one")
    button(page, "Send result").click()
    expect(replies(page)).to_have_text(["Submitted."])
    assert session.texts("tool")[0] == "the red one"
    button(panel(page, "Tasks"), "Cancel").click()
    expect(panel(page, "Tasks").locator(".status")).to_have_text(["cancelled"])
    button(panel(page, "Timers"), "Pause the timer").click()
    expect(panel(page, "Timers").locator(".status")).to_have_text(["paused"])
    button(panel(page, "Timers"), "Fire now").click()
    expect(replies(page)).to_have_text(["Submitted.", "Early."])


def test_entries_are_added_edited_and_deleted(tab, api):
    page = tab.open((session := api.session()).path)
    button(panel(page, "Entries"), "Add an entry").click()
    page.get_by_label("Path").fill("likes")
    page.get_by_label("Body").fill("Tea")
    page.get_by_label("Kind").select_option("fact")
    button(page, "Save").click()
    button(page, "Edit likes").click()
    page.get_by_label("Body").fill("Coffee")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert [(entry["kind"], entry["body"]) for entry in session.get("/entries")["data"]] == [("fact", "Coffee")]
    expect(page.get_by_text("shared", exact=True)).to_be_visible()
    button(page, "Delete likes").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No entries")).to_be_visible()


def test_an_entry_says_which_agent_it_belongs_to(tab, api):
    session = api.session(session={"agent": "default"})
    ok(session.post("/entries", path="likes", body="Tea", shared=False), 201)
    expect(panel(tab.open(session.path), "Entries").get_by_text("only for default")).to_be_visible()


def test_on_a_phone_every_page_fits_and_every_control_has_a_name(tab, api):
    session = api.session(GUARDED, session={"title": "x" * 300})
    session.send(script({"text": f"{'y' * 300}\n\n```\n{'z' * 300}\n```", **calls("guarded")}))
    tab.page.set_viewport_size({"width": 360, "height": 700})
    page = tab.open(session.path)
    expect(button(page, "Approve")).to_be_in_viewport()
    for place in ("Inbox", "Failed sends", "Workflows", "Usage", "Agents", "New session"):
        until(lambda: page.locator("main .loading").count() == 0)
        overflow = "all => Math.max(...all.map((one) => one.scrollWidth - one.clientWidth))"
        assert page.locator("html, main, .page, .transcript").evaluate_all(overflow) == 0
        nameless = r"- (?:button|link|textbox|searchbox|combobox|radio|checkbox|slider)(?::|$| \[)"
        assert not re.search(nameless, page.locator("body").aria_snapshot(), re.MULTILINE)
        button(page, "Open the menu").click()
        page.get_by_role("link", name=place).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(place)
    session.abort()


def test_an_approval_shows_its_diff_and_expiry_and_can_be_remembered(tab, api):
    workspace = {"type": "builtin", "name": "workspace", "only": ["write_file"]}
    session = api.session(workspace, permissions="ask", approvals={"expires_seconds": 3600})
    writes = [calls("write_file", path=name, content="hello\n") for name in ("a.txt", "b.txt")]
    session.send(script(*writes, {"text": "Both written."}))
    page = tab.open(session.path)
    expect(page.get_by_label("Preview").locator(".added").last).to_have_text("+hello")
    expect(page.get_by_text("Expires in")).to_be_visible()
    page.get_by_label("Approve this tool for the rest").check()
    button(page, "Approve").click()
    expect(replies(page)).to_have_text(["Both written."])
    button(page, "Ask again").click()
    until(lambda: session.get()["remembered_approvals"] == [])


def test_an_interrupted_call_is_run_again_and_its_repeat_cannot_be_remembered(tab, api, model):
    pay, again = model.endpoint(drop=1), model.answering(action="continue", retry=True)
    session = api.session(pay.tool(), hooks=[again.hook("tool.error")])
    session.send(script(calls("act"), calls("act")))
    page = tab.open(session.path)
    button(page, "Run it again").click()
    expect(page.get_by_text("Repeat of an interrupted call")).to_be_visible()
    expect(page.get_by_label("for the rest of the session")).to_have_count(0)
    assert len(pay.calls()) == 2
    session.abort()


def test_hook_events_tasks_and_children_are_listed(tab, api, model):
    hook = model.endpoint(reply=json.dumps({"action": "continue", "inject": [{"name": "tier", "content": MARKUP}]}))
    session = api.session(
        GUARDED | {"approval": {"background": True}},
        {"type": "builtin", "name": "subagents"},
        hooks=[{"point": "model.before", "url": hook.url}],
        hook_audit="full",
    )
    spawn = calls("spawn_agent", task=script({"text": "From below."}))
    session.send(script(spawn, calls("guarded"), {"text": "Submitted."}))
    page = tab.open(session.path)
    panel(page, "Hooks").get_by_text("tier: ").first.click()
    expect(page.locator(".extra[open] pre")).to_have_text(MARKUP)
    expect(panel(page, "Tasks").locator(".status")).to_have_text(["waiting"])
    button(page, "Approve").click()
    expect(panel(page, "Tasks").locator(".status")).to_have_text(["done"])
    expect(page.locator(".woken")).to_contain_text("done")
    panel(page, "Children").get_by_role("listitem").filter(has_text="sub-agent").get_by_role("link").click()
    expect(replies(page)).to_have_text(["From below."])
    expect(page.get_by_text("A child of").get_by_role("link")).to_have_attribute("href", f"#{session.path}")


def test_a_workflow_run_is_started_aborted_resumed_and_answered(tab):
    steps = [
        {"type": "agent", "id": "first", "input": script({"text": "One."})},
        {"type": "agent", "id": "second", "agent": {"tools": [GUARDED]}, "input": "{{input}}"},
    ]
    steps[1]["agent"] |= {"model": "demo", "model_settings": {"script": [calls("guarded"), {"text": "Two."}]}}
    page = tab.open("/workflows")
    button(page, "New run").click()
    page.get_by_label("Input").fill("Go")
    page.get_by_label("Spec").fill(json.dumps({"root": {"type": "sequence", "steps": steps}}))
    button(page, "Run").click()
    expect(page.locator(".tree .status")).to_have_text(["running", "completed", "waiting"])
    button(page, "Abort").click()
    expect(page.locator(".tree .status")).to_have_text(["aborted", "completed", "aborted"])
    button(page, "Resume").click()
    button(page, "Approve").click()
    expect(page.get_by_label("Output")).to_have_text("Two.")
    page.get_by_role("link", name="first", exact=True).click()
    expect(replies(page)).to_have_text(["One."])


def test_a_workflows_tools_loops_and_waits_are_shown_and_answered(tab, api):
    body = sequence(add(1, 2, id="sum"), wait(seconds=9000), wait(question="Is it {{sum}}?", options=["Yes"], id="ask"))
    page = tab.open(f"/workflows/{Run(api, repeat(body, 'ask', 1, id='loop')).id}")
    expect(page.locator(".tree .status")).to_have_text(["running", "running", "completed", "waiting", "queued"])
    button(page, "Go on now").click()
    expect(page.get_by_text("Is it 3?")).to_be_visible()
    button(page, "Yes").click()
    expect(page.locator(".tree")).to_contain_text("after iteration 1, ask is Yes")
    page.get_by_role("link", name="sum", exact=True).click()
    expect(page.locator(".transcript")).to_contain_text("add")


def test_usage_is_filtered_by_period_and_by_user(tab, api):
    ann, bob = unique("ann"), unique("bob")
    for user in (ann, ann, bob):
        api.session(session={"user": user}).send("Hello.")
    (page := tab.open("/usage")).get_by_role("radio", name="User").check()
    expect(page.get_by_role("row", name=bob)).to_be_visible()
    page.get_by_label("Only this user").fill(ann)
    page.keyboard.press("Enter")
    expect(page.get_by_role("row", name=bob)).to_have_count(0)
    expect(page.get_by_role("row", name=ann).get_by_role("cell").nth(1)).to_have_text("2")
    expect(page.locator(".figures dd").nth(1)).to_have_text("2")
    with page.expect_request(lambda request: "group_by=user" in request.url and "since" not in request.url) as asked:
        page.get_by_role("radio", name="All time").check()
    assert f"user={ann}" in asked.value.url
