"""A click acts on what the person saw, and a repeated action takes effect once."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import button, centre_of, message_box, panel, refunds, reload_data, replies, say
from tests.support.client import ok
from tests.support.model import script, unique

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def ignored_clicks_stay_ignored(tab):
    tab.page.evaluate("window.clicksAgain = false")


def waiting(api, model, *orders):
    session = api.session((refund := model.endpoint()).tool(approval=True))
    return session, refund, session.send(script(refunds(*orders), {"text": "Settled."}))["pending"]


def arguments(session):
    return [call["arguments"] for call in session.get()["pending"]]


@pytest.mark.parametrize("place", ["session", "inbox"])
def test_clicking_again_where_approve_was_runs_no_other_call(tab, api, model, place):
    session, _, (_, second) = waiting(api, model, 1, 2)
    page = tab.open(session.path if place == "session" else "/inbox")
    expect(button(page, "Approve")).to_have_count(2)
    spot, below = (centre_of(each) for each in button(page, "Approve").all())
    page.mouse.dblclick(*spot)
    expect(page.get_by_text("You approved it.")).to_be_focused()
    assert centre_of(button(page, "Approve")) == below
    page.mouse.click(*spot)
    expect(page.locator(".pending[aria-busy=true]")).to_have_count(0)
    assert arguments(session) == [second["arguments"]]
    session.abort()


def test_a_double_tap_on_approve_runs_one_call(tab, api, model):
    session, _, (_, second) = waiting(api, model, 1, 2)
    tab.page.set_viewport_size({"width": 390, "height": 700})
    expect(button(page := tab.open(session.path), "Approve")).to_have_count(2)
    button(page, "Approve").first.scroll_into_view_if_needed()
    x, y = centre_of(button(page, "Approve").first)
    finger = page.context.new_cdp_session(page)
    for kind, points in [("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])] * 2:
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.get_by_text("You approved it.")).to_have_count(1)
    expect(page.locator(".pending[aria-busy=true]")).to_have_count(0)
    assert arguments(session) == [second["arguments"]]
    session.abort()


def test_a_card_that_someone_else_answered_keeps_its_place(tab, api, model):
    session, _, (first, second) = waiting(api, model, 1, 2)
    page = tab.open("/inbox")
    expect(button(page, "Approve")).to_have_count(2)
    below = centre_of(button(page, "Approve").last)
    session.approve(first, approve=False)
    reload_data(page)
    expect(page.get_by_text("Someone else denied it.")).to_be_visible()
    assert centre_of(button(page, "Approve")) == below and arguments(session) == [second["arguments"]]
    session.abort()


# The click comes in the same task as the change, which no person could have seen yet.
CLICK_ON_ARRIVAL = """(selector) => new Promise((done) => {
    const watcher = new MutationObserver(() => {
        const found = document.querySelectorAll(selector);
        if (found.length !== 1) return;
        watcher.disconnect();
        queueMicrotask(() =>
            done(found[0].dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}))));
    });
    watcher.observe(document.body, {subtree: true, childList: true});
    dispatchEvent(new Event("everloop:changed"));
})"""


def test_a_control_that_a_poll_has_just_moved_ignores_a_click(tab, api):
    session = api.session()
    first, second = (ok(session.post("/timers", input="Wake.", delay_seconds=9000 + n), 201) for n in range(2))
    deletes = button(panel(page := tab.open(session.path), "Timers"), "Delete the timer")
    expect(deletes).to_have_count(2)
    expect(deletes.last).to_be_enabled()
    ok(api.delete(f"{session.path}/timers/{first['id']}"), 204)
    assert page.evaluate(CLICK_ON_ARRIVAL, "[aria-label='Delete the timer']") is False
    expect(deletes).to_be_enabled()
    assert [timer["id"] for timer in session.get("/timers")["data"]] == [second["id"]]


# The button settles between the guard's first and second reading of the clock after it was first seen.
SETTLE_WHILE_MARKED = """async () => {
    const {guardClicks} = await import("/console/lib/click_guard.js");
    const root = document.createElement("div"), stop = guardClicks(root), readings = [0, 0];
    performance.now = () => readings.shift() ?? 1000;
    const button = root.appendChild(document.createElement("button"));
    await new Promise((done) => new MutationObserver(done).observe(button, {attributes: true}));
    await new Promise((done) => setTimeout(done, 200));
    delete performance.now;
    stop();
    return button.ariaDisabled;
}"""


def test_a_button_that_settles_while_it_is_being_marked_is_enabled_again(tab):
    page = tab.page.context.new_page()
    page.goto(f"{tab.page.url.partition('#')[0]}healthz")
    assert page.evaluate(SETTLE_WHILE_MARKED) is None
    page.close()


# The guard stops with a look at the page still to come, as when the console is rendered again.
RESTART_WHILE_SETTLING = """async (isMarked) => {
    const {guardClicks} = await import("/console/lib/click_guard.js");
    const root = document.createElement("div"), stop = guardClicks(root);
    const marked = (button) => new Promise((done) => new MutationObserver(done).observe(button, {attributes: true}));
    const first = root.appendChild(document.createElement("button"));
    await (isMarked ? marked(first) : null);
    stop();
    root.replaceChildren(document.createElement("button"));
    await new Promise((done) => setTimeout(() => requestAnimationFrame(done), 200));
    return root.firstChild.ariaDisabled;
}"""


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_guard_that_has_stopped_disables_no_later_button(tab, is_marked):
    page = tab.page.context.new_page()
    page.goto(f"{tab.page.url.partition('#')[0]}healthz")
    assert page.evaluate(RESTART_WHILE_SETTLING, is_marked) is None
    page.close()


def test_a_double_click_deletes_one_timer_and_fires_one_run(tab, api):
    session = api.session()
    for _ in range(2):
        ok(session.post("/timers", input=script({"text": "Tick."}), every_seconds=9000), 201)
    timers = panel(page := tab.open(session.path), "Timers")
    button(timers, "Delete the timer").first.dblclick(delay=100)
    expect(button(timers, "Fire now")).to_have_count(1)
    button(timers, "Fire now").dblclick(delay=100)
    expect(replies(page)).to_have_text(["Tick."])
    expect(button(timers, "Fire now")).to_be_enabled()
    assert (len(session.get("/timers")["data"]), session.get()["last_send"]["index"]) == (1, 1)


def test_a_message_whose_answer_was_lost_is_stored_once_after_a_reload(tab, api, model):
    page = tab.open((session := api.session()).path)
    tab.lose_answer("**/sends")
    say(page, text := script({"words": 4, "hold": [gate := unique(), 2]}))
    expect(page.locator(".toast")).to_be_visible()
    page.reload()
    expect(button(page, "Steer")).to_be_visible()
    expect(message_box(page)).to_have_value(text)
    message_box(page).press("Enter")
    expect(message_box(page)).to_have_value("")
    model.release(gate)
    session.wait()
    assert session.texts("user") == [text] and session.get()["last_send"]["index"] == 1


def test_the_same_words_sent_twice_on_purpose_are_two_messages(tab, api):
    page = tab.open((session := api.session()).path)
    for index in (1, 2):
        say(page, "Yes")
        expect(button(page, "Fork from here")).to_have_count(index)
    assert session.texts("user") == ["Yes", "Yes"]


def test_a_first_message_whose_answer_was_lost_makes_one_session(tab, api):
    page = tab.open()
    tab.lose_answer("**/sends")
    say(page, text := unique("Hello"))
    expect(page.locator(".toast")).to_be_visible()
    page.reload()
    expect(message_box(page)).to_have_value(text)
    message_box(page).press("Enter")
    expect(replies(page)).to_have_count(1)
    assert [each["last_send"]["index"] for each in api.all("/sessions") if each["title"] == text] == [1]


def test_a_timer_whose_answer_was_lost_is_added_once_after_a_reload(tab, api):
    page = tab.open((session := api.session()).path)
    tab.lose_answer("**/timers")
    button(panel(page, "Timers"), "Add a timer").click()
    page.get_by_label("Input").fill("Wake.")
    page.get_by_label("Seconds").fill("9000")
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.reload()
    button(panel(page, "Timers"), "Add a timer").click()
    expect(page.get_by_label("Input")).to_have_value("Wake.")
    button(page, "Add").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert len(session.get("/timers")["data"]) == 1


def test_stop_ends_a_later_reply_after_an_earlier_stop_s_answer_was_lost(tab, api):
    page = tab.open((session := api.session()).path)
    tab.lose_answer("**/abort")
    for index in (1, 2):
        session.start(script({"words": 40, "hold": [unique(), 4]}))
        button(page, "Stop").click()
        expect(page.get_by_text("Aborted: stopped from the console")).to_have_count(index)
        expect(button(page, "Stop")).to_be_hidden()


def test_a_repeat_that_changed_nothing_says_so(tab, api):
    ok((session := api.session()).post("/timers", input=script({"text": "Tick."}), every_seconds=9000), 201)
    fire = button(panel(page := tab.open(session.path), "Timers"), "Fire now")
    tab.lose_answer("**/fire")
    fire.click()
    expect(replies(page)).to_have_text(["Tick."])
    fire.click()
    expect(page.locator(".toast")).to_contain_text("it was not done again")
    assert session.get()["last_send"]["index"] == 1
    fire.click()
    expect(replies(page)).to_have_text(["Tick.", "Tick."])


def test_a_call_whose_edit_is_turned_down_can_be_answered_again(tab, api, model):
    undo = model.answering(action="continue", arguments={"order": 1}).hook("tool.before")
    session = api.session((refund := model.endpoint()).tool(approval=True), hooks=[undo])
    session.send(script(refunds(1), {"text": "Settled."}))
    button(page := tab.open("/inbox"), "Edit arguments").click()
    page.get_by_label("Edited arguments").fill('{"order": 2}')

    def answer_once_asked_again(route):
        response = route.fetch()
        session.wait()
        route.fulfill(response=response)

    page.route("**/resume", answer_once_asked_again, times=1)
    button(page, "Approve with changes").click()
    expect(page.locator(".decision")).to_contain_text("it is asked again")
    expect(page.get_by_label("Preview")).to_contain_text("A hook changed the edited arguments")
    button(page, "Approve").click()
    session.wait(status=["completed"])
    assert len(refund.calls()) == 1
