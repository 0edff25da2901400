"""Every page works with the keyboard alone, on a phone and in dark mode, and axe-core finds nothing serious in it."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.console.agents import card, one_of_each_kind, stored
from tests.console.steps import GUARDED, REFUSED, button, panel, reload_data, replies, say
from tests.features.triggers.senders import Sender
from tests.support.client import ok
from tests.support.frontends import require
from tests.support.model import calls, script
from tests.support.service import ROOT
from tests.workflows.runs import Run, add, says, sequence, wait
from tests.workspace.bench import new_project

pytestmark = pytest.mark.slow

AXE = ROOT / "tests/protocols/clients/node_modules/axe-core/axe.min.js"
SCREENS = {"wide": ({"width": 1360, "height": 820}, "light"), "phone": ({"width": 390, "height": 780}, "dark")}
REPLY = "Here is the **plan**, with [a link](https://example.com).\n\n| Item | Price |\n|---|---|\n| Kettle | 39.00 |"
FINDINGS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .flatMap(({id, nodes}) => nodes.map(({html, failureSummary}) => `${id}: ${html} ${failureSummary}`))"""
OVERFLOW = """() => Math.max(...[...document.querySelectorAll("html, main, .page, .transcript, .panel, .dialog-body")]
    .map((one) => one.scrollWidth - one.clientWidth))"""
# Of a group of radio buttons, Tab reaches the chosen one, and the arrow keys the others.
WATCH_FOCUS = """() => {
    const controls = "a[href], button, input:not([type=radio]:not(:checked)), select, textarea, summary";
    const shown = [...(document.querySelector("dialog") ?? document).querySelectorAll(controls)]
        .filter((one) => one.checkVisibility({visibilityProperty: true}) && !one.disabled);
    window.unreached = new Set(shown);
    unreached.delete(document.activeElement);
    for (const one of shown) one.addEventListener("focus", () => unreached.delete(one), {once: true});
    return shown.length + document.querySelectorAll("[tabindex='0']").length;
}"""


@pytest.fixture(scope="module")
def shop(keyed, model):
    """Sessions, a run and an agent that put something of every kind on the pages."""
    api, refund = keyed.api, model.endpoint("refund", reply="paid")
    spec = {"instructions": "Help the shop's customers.", "tools": [refund.tool(approval=True), GUARDED]}
    ok(api.put("/agents/support", json=spec))
    session = api.session(session={"agent": "support", "title": "A broken kettle"})
    session.add_history({"role": "user", "content": "My kettle leaks."}, {"role": "assistant", "content": REPLY})
    [first] = session.send(script(calls("refund", order=7), calls("refund", order=8)))["pending"]
    session.approve(first, approve=False)
    ok(session.post("/timers", input="Ask whether it has arrived.", delay_seconds=9000), 201)
    ok(session.post("/entries", path="likes", body="Prefers email."), 201)
    (failed := api.session(session={"agent": "support", "title": "A late parcel"})).send(script({"fail": [REFUSED]}))
    run = Run(api, sequence(says("Drafted.", id="draft"), add(1, 2), wait(question="Send it?", options=["Yes"])), "Tea")
    run.pending()
    sender = Sender(SimpleNamespace(api=api, service=keyed), "orders", ignore={"payload.test": ["true"]})
    for payload in ({"order": 7}, {"order": 7}, {"test": True}, {}):
        sender.post(payload, "msg_1")
    return {"session": session.path, "failed": failed.path, "run": f"/workflows/{run.id}"}


@pytest.fixture(params=SCREENS)
def check(request, tab, tmp_path):
    """Checks the page as it is now. Its screenshot is kept in the test's temporary folder."""
    require(AXE.exists(), "axe-core")
    size, scheme = SCREENS[request.param]
    (page := tab.page).set_viewport_size(size)
    page.emulate_media(color_scheme=scheme)
    page.evaluate(AXE.read_text())

    def check_page(name):
        expect(page.locator(".loading")).to_have_count(0)
        page.screenshot(path=tmp_path / f"{name}.png")
        assert page.evaluate(FINDINGS) == [], name
        assert page.evaluate(OVERFLOW) == 0, name
        # Some presses are spent on leaving the page and coming back, and a date has several stops.
        for _ in range(page.evaluate(WATCH_FOCUS) + 12):
            page.keyboard.press("Tab")
        assert page.evaluate("[...unreached].filter((one) => one.isConnected).map((one) => one.outerHTML)") == [], name

    yield check_page
    page.emulate_media(color_scheme="light")


def test_the_pages(tab, api, shop, check):
    ready = {
        "/": "Start a conversation",
        "/inbox": "Send it?",
        "/failed": "Resume",
        "/workflows": "tokens",
        shop["run"]: "Spec",
        "/usage": "Of which cached",
        "/agents": "Help the shop",
        "/agents/support": "Instructions",
        "/agents/~new": "Instructions",
        shop["failed"]: "Failed: auth",
        "/triggers": "/inbound/",
        "/triggers/orders": "no text or number",
        f"/projects/{new_project(api, hidden=['data/'])}": "There are no files yet",
    }
    for position, (place, text) in enumerate(ready.items()):
        expect(tab.open(place).locator("main").get_by_text(text).first).to_be_visible()
        check(f"{position}-{place.split('/')[1]}")


def test_a_session_with_its_panels_and_dialogs(tab, shop, check):
    expect(button(page := tab.open(shop["session"]), "Approve")).to_be_visible()
    check("chat")
    for name in ("Rename", "Edit the message", "Show the prompt"):
        button(page, name).first.press("Enter")
        check(name)
        page.keyboard.press("Escape")
    if button(page, "Open the menu").is_visible():
        button(page, "Open the menu").press("Enter")
        check("menu")
        button(page, "Close the menu").press("Enter")
        button(page, "Inspector").press("Enter")
    for name, action in (("Context", "Open prompt"), ("Timers", "Add a timer"), ("Entries", "Edit likes")):
        expect(button(panel(page, name), action)).to_be_visible()
        check(name)
        button(page, action).press("Enter")
        check(action)
        page.keyboard.press("Escape")
    for name in ("Hooks", "Children", "Tasks"):
        panel(page, name)
        check(name)


def test_the_agent_editor(tab, api, model, check):
    tools = [*one_of_each_kind(model), GUARDED]
    agent = stored(api, instructions="Help the shop's customers. Be brief.", tools=tools[:1])
    ok(api.put(agent, json={"instructions": "Help the shop's customers. Be kind.", "tools": tools}))
    button(page := tab.open(agent), "Add a tool").press("Enter")
    check("kinds")
    page.keyboard.press("Escape")
    for tool in tools:
        (summary := card(page, tool["name"]).locator("summary")).first.press("Enter")
        summary.last.press("Enter")
        summary.first.evaluate("(one) => one.scrollIntoView()")
        check(tool["type"])
        summary.first.press("Enter")
    (version := page.get_by_label("Version", exact=True)).select_option("1")
    version.scroll_into_view_if_needed()
    check("old")
    page.get_by_label("Instructions", exact=True).fill("Mine.")
    ok(api.put(agent, json={"instructions": "Theirs.", "tools": tools}))
    reload_data(page)
    page.get_by_role("region", name="Conflict").scroll_into_view_if_needed()
    check("conflict")
    button(page, "Chat").press("Enter")
    check("new-chat")
    say(page, script({"text": REPLY}))
    expect(replies(page)).to_contain_text(["plan"])
    check("chat")


def test_the_page_that_asks_for_a_key(tab, check):
    if tab.open().viewport_size["width"] < 760:
        button(tab.page, "Open the menu").press("Enter")
    button(tab.page, "Forget the key").press("Enter")
    expect(tab.page.get_by_label("API key")).to_be_visible()
    check("unlock")


def test_a_question_is_answered_by_keyboard_and_the_focus_stays_on_its_card(tab, api):
    session = api.session({"type": "builtin", "name": "ask_user"})
    session.send(script(calls("ask_user", question="Tea or coffee?"), {"text": "Fine."}))
    expect((page := tab.open(session.path)).get_by_label("Your answer")).to_be_visible()
    page.locator(".tool summary").press("Tab")
    page.keyboard.type("Tea\n")
    expect(replies(page)).to_have_text(["Fine."])
    expect(page.get_by_text("You answered: Tea")).to_be_focused()
