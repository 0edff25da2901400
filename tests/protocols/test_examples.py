"""Both examples in Chromium, served from another origin than the service's."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.features.files.reports import REPORT, TABLE
from tests.support.client import Session, ok
from tests.support.frontends import TYPESCRIPT_CLIENT
from tests.support.model import calls, script, unique
from tests.support.service import ROOT, Service
from tests.support.waiting import until

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)

TOOLS = [{"type": "python", "name": "guarded"}, {"type": "builtin", "name": "ask_user"}]
CHANGES = re.compile(r"/sends$|/resume$|/ai-sdk/default\?")


@pytest.fixture(scope="module")
def browser(chromium, service):
    """After the service: its database is made on an event loop, and Playwright then holds this thread's."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def service(chromium, site, postgres, usual_settings):
    own = {"cors_origins": site[1], "lease_seconds": 2, "outbound_allow": "127.0.0.1"}
    with Service(database_url=postgres.new_database(), **usual_settings, **own) as running:
        # The pages are built for this address, so a restart keeps it.
        running.command[-1] = running.url.rpartition(":")[2]
        yield running


@pytest.fixture(scope="module")
def client(node):
    """The TypeScript client as one file, built from today's source. Both examples use it."""
    node(TYPESCRIPT_CLIENT, "npm", "run", "prepare")
    return TYPESCRIPT_CLIENT / "dist/everloop-client.js"


@pytest.fixture(scope="module", params=["react-usechat", "chat"])
def address(request, site, service, node, client):
    folder, url = site
    if request.param == "react-usechat":
        build = "npm", "run", "build", "--", "--base=./", f"--outDir={folder / request.param}"
        node(ROOT / "examples/react-usechat", *build, VITE_EVERLOOP_URL=service.url)
    else:
        html = (ROOT / "examples/chat.html").read_text(encoding="utf-8")
        (folder / request.param).mkdir()
        shutil.copy(client, folder / request.param)
        (folder / request.param / "index.html").write_text(html.replace("http://127.0.0.1:8000", service.url), "utf-8")
    return f"{url}/{request.param}/"


class Chat:
    """An open example, and the session behind it."""

    def __init__(self, page, api, model):
        self.page, self.api, self.model = page, api, model
        self.session = Session(api, page.url.partition("#")[2])
        self.box = page.get_by_label("Message")
        self.alerts = page.get_by_role("alert").filter(has_text=re.compile("."))

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def type(self, text):
        self.box.fill(text)
        self.button("Send").click()

    def say(self, *steps):
        ok(self.model.http.post("/_script", json={"input": (text := unique("say")), "steps": steps}))
        self.type(text)

    def shows_once(self, text):
        expect(self.page.get_by_text(text, exact=True)).to_have_count(1)

    def statuses(self, tool):
        return self.page.get_by_role("group", name=tool).locator("strong")

    def gets_tool(self, name, behaviour=(), **policy):
        endpoint = self.model.endpoint(name, **dict(behaviour))
        ok(self.api.put("/agents/default", json={"tools": [*TOOLS, endpoint.tool(**policy)]}))
        return endpoint

    def hold(self, action):
        """Do something that makes a request, and return that request's route before the service has seen it."""
        held = []
        self.page.route(CHANGES, lambda route: held.append(route), times=1)
        action()
        # Playwright calls a route's handler only during a call to the page.
        until(lambda: self.page.title() and held)
        return held[0]

    def deliver(self, request):
        """Give the service a request whose answer the page will never get."""
        headers = {name: value for name, value in request.headers.items() if name == "idempotency-key"}
        self.api.post(request.url, json=request.post_data_json, headers=headers).raise_for_status()


@pytest.fixture
def chat(browser, address, api, model):
    ok(api.put("/agents/default", json={"tools": TOOLS}))
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()
        page.goto(address)
        page.wait_for_url(re.compile("#."))
        yield Chat(page, api, model)
        assert errors == []


def test_an_example_reloads_approves_stops_and_hears_a_timer(chat, model):
    page, session, say, shown_once = chat.page, chat.session, chat.say, chat.shows_once
    markup = "<img src=x onerror=alert(1)>"
    say({"text": f"One two {markup}", "hold": [name := unique(), 3]})
    shown_once("One two")
    page.reload()
    shown_once("One two")
    model.release(name)
    shown_once(f"One two {markup}")
    expect(page.locator("img")).to_have_count(0)

    say(calls("guarded"), {"text": "Approved and done."})
    page.get_by_role("button", name="Approve").click()
    shown_once("Approved and done.")

    say({"text": "Never quite finished.", "hold": [unique(), 3]})
    shown_once("Never quite")
    page.get_by_role("button", name="Stop").click()
    assert session.wait(3)["status"] == "aborted"

    waking = script({"text": "Time is up.", "hold": [name := unique(), 3]})
    ok(session.post("/timers", input=waking, delay_seconds=0), 201)
    shown_once("Time is")
    model.release(name)
    for text in ("Time is up.", "Never quite", "Stopped.", "Approved and done.", f"One two {markup}"):
        shown_once(text)
    expect(page.get_by_role("log")).not_to_contain_text(waking)
    expect(chat.alerts).to_have_count(0)


def test_text_typed_while_an_approval_waits_is_kept_and_the_approval_still_works(chat):
    chat.say(calls("guarded"), {"text": "Done."})
    expect(chat.button("Approve")).to_be_enabled()
    chat.box.fill("And another thing")
    chat.box.press("Enter")
    chat.button("Approve").click()
    chat.shows_once("Done.")
    expect(chat.box).to_have_value("And another thing")
    expect(chat.alerts).to_have_count(0)
    chat.button("Send").click()
    until(lambda: "And another thing" in chat.session.texts("user"))


def test_a_message_that_the_service_refuses_goes_back_into_the_box(chat):
    chat.hold(lambda: chat.type("Keep me")).continue_(post_data="{")
    expect(chat.alerts).to_contain_text("JSON")
    expect(chat.alerts).not_to_contain_text('"detail"')
    expect(chat.box).to_have_value("Keep me")
    expect(chat.page.get_by_role("log")).not_to_contain_text("Keep me")
    chat.button("Send").click()
    chat.shows_once("Keep me")
    expect(chat.alerts).to_have_count(0)


def test_a_message_whose_answer_is_lost_is_stored_once_after_a_reload(chat):
    request = chat.hold(lambda: chat.type("Only once")).request
    chat.page.reload()
    expect(chat.box).to_have_value("Only once")
    # The first copy arrives while the second is on its way, which is too late for the page to learn of it.
    second = chat.hold(lambda: chat.box.press("Enter"))
    chat.deliver(request)
    second.continue_()
    chat.shows_once("Only once")
    chat.say({"text": "Next."})
    chat.shows_once("Next.")
    assert chat.session.texts("user").count("Only once") == 1


def test_an_answer_that_was_stored_is_not_sent_as_a_message_after_a_reload(chat):
    chat.say(calls("ask_user", question="Tea or coffee?"), {"text": "Tea it is."})
    expect(chat.box).to_have_attribute("placeholder", "Your answer")
    chat.deliver(chat.hold(lambda: chat.type("Tea")).request)
    chat.session.wait(status=["completed"])
    chat.page.reload()
    chat.shows_once("Tea it is.")
    expect(chat.button("Send")).to_be_enabled()
    chat.box.press("Enter")
    chat.say({"text": "Next."})
    chat.shows_once("Next.")
    assert (chat.session.texts("tool"), len(chat.session.texts("user"))) == (["Tea"], 2)


def test_the_same_words_can_be_said_twice_and_typed_text_outlives_a_reload(chat):
    chat.type("Yes")
    until(lambda: chat.session.texts("assistant"))
    chat.type("Yes")
    until(lambda: len(chat.session.texts("assistant")) == 2)
    expect(chat.button("Send")).to_be_enabled()
    chat.box.fill("Half a thou")
    chat.page.reload()
    expect(chat.box).to_have_value("Half a thou")
    assert chat.session.texts("user") == ["Yes", "Yes"]


def test_a_double_click_answers_one_call(chat):
    chat.say({"tools": calls("guarded")["tools"] * 2}, {"text": "Done."})
    approve = chat.button("Approve")
    expect(approve.nth(1)).to_be_enabled()
    # With the page's clock stopped, both clicks are at one moment, however slow the machine is.
    chat.page.clock.pause_at(chat.page.evaluate("Date.now()") / 1000 + 10)
    approve.first.click()
    expect(chat.statuses("guarded")).to_have_text(["Approved", "Waiting"])
    approve.click(force=True)
    chat.page.clock.resume()
    chat.button("Deny").click()
    chat.shows_once("Done.")
    assert sorted(message["outcome"] for message in chat.session.messages("tool")) == ["denied", "done"]
    expect(chat.statuses("guarded")).to_have_text(["Done", "Denied"])


def test_a_card_has_the_exact_arguments(chat):
    chat.gets_tool("pay", approval=True)
    chat.say(calls("pay", account=1234567890123456789))
    expect(chat.button("Approve")).to_be_enabled()
    expect(chat.page.get_by_role("group", name="pay")).to_contain_text("1234567890123456789")


@pytest.mark.parametrize(
    ("policy", "behaviour", "button", "status"),
    [
        ({"approval": True}, {}, "Deny", "Denied"),
        ({"approval": True}, {}, "Stop", "Cancelled"),
        ({"approval": {"expires_seconds": 1}}, {}, None, "Expired"),
        ({"approval": {"background": True}}, {}, None, "Handed to a background task"),
        ({}, {"status": 400}, None, "Failed"),
        ({}, {"hold": 1}, "Stop", "Outcome unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_card_says_how_its_call_ended(chat, policy, behaviour, button, status):
    pay = chat.gets_tool("pay", behaviour, **policy)
    chat.say(calls("pay"), {"text": "Noted."})
    if not policy:
        pay.wait_for_call()
    elif button:
        expect(chat.statuses("pay")).to_have_text("Waiting")
    if button:
        chat.button(button).click()
    expect(chat.statuses("pay")).to_have_text(status)
    chat.page.reload()
    expect(chat.statuses("pay")).to_have_text(status)
    expect(chat.alerts).to_have_count(0)


def test_a_call_that_waits_after_a_crash_is_of_unknown_outcome(chat, service):
    pay = chat.gets_tool("pay", {"hold": 1}, on_crash="pause")
    chat.say(calls("pay"))
    pay.wait_for_call()
    service.kill()
    service.start()
    expect(chat.statuses("pay")).to_contain_text("It may have taken effect. Press Stop")
    expect(chat.button("Deny")).to_have_count(0)
    chat.button("Stop").click()
    expect(chat.statuses("pay")).to_have_text("Outcome unknown")
    expect(chat.alerts).to_have_count(0)
    assert len(pay.calls()) == 1


def test_a_denial_that_comes_after_another_persons_approval_shows_that_the_call_ran(chat, address):
    chat.say(calls("guarded"), {"text": "Paid."})
    denial = chat.hold(chat.button("Deny").click)
    chat.session.approve(chat.session.wait()["pending"][0])
    with chat.page.expect_response(CHANGES):
        denial.continue_()
    chat.shows_once("Paid.")
    if "react" not in address:
        chat.shows_once("Your answer came too late, and was not used.")
    expect(chat.statuses("guarded")).to_have_text("Done")
    expect(chat.alerts).to_have_count(0)


def test_a_failed_reply_is_shown_until_it_is_resumed(chat):
    chat.say({"text": "At last.", "fail": [{"status": 400, "body": {}}]})
    expect(chat.alerts).to_contain_text("The reply failed")
    chat.page.reload()
    expect(chat.alerts).to_contain_text("The reply failed")
    chat.session.resume()
    chat.shows_once("At last.")
    expect(chat.alerts).to_have_count(0)


def test_a_question_is_answered_in_the_box(chat):
    chat.say(calls("ask_user", question="Tea or coffee?"), {"text": "Tea it is."})
    expect(chat.box).to_have_attribute("placeholder", "Your answer")
    chat.type("Tea")
    chat.shows_once("Tea it is.")
    assert chat.session.texts("tool") == ["Tea"]


def test_a_lost_service_is_reported_until_it_is_back(chat, service, model):
    chat.say({"text": "One two three.", "hold": [name := unique(), 3]})
    chat.shows_once("One two")
    service.kill()
    try:
        expect(chat.alerts).to_contain_text("Reconnecting")
    finally:
        service.start()
    expect(chat.alerts).to_have_count(0)
    model.release(name)
    chat.shows_once("One two three.")
    expect(chat.alerts).to_have_count(0)


def test_an_unknown_session_is_not_shown_as_an_empty_chat(chat, address, api):
    chat.page.goto(f"{address}#nobody")
    expect(chat.alerts).to_contain_text("There is no chat at this address.")
    chat.page.get_by_role("link", name="Start a new one").click()
    expect(chat.button("Send")).to_be_enabled()
    assert api.get("/sessions/nobody").status_code == 404


def test_a_deleted_chat_leaves_the_screen(chat, api):
    chat.say({"text": "Forget this."})
    chat.shows_once("Forget this.")
    chat.session.wait()
    ok(api.delete(f"/sessions/{chat.session.id}"), 204)
    expect(chat.alerts).to_contain_text("There is no chat at this address.")
    expect(chat.page.get_by_text("Forget this.")).to_have_count(0)


def test_a_new_session_under_the_same_id_replaces_the_deleted_one(chat, api):
    chat.say({"text": "The old one."})
    chat.shows_once("The old one.")
    expect(chat.button("Send")).to_be_enabled()
    chat.page.route("**/v1/**", lambda route: route.abort())
    ok(api.delete(f"/sessions/{chat.session.id}"), 204)
    ok(api.post("/sessions", json={"id": chat.session.id}), 201)
    chat.session.send(script({"text": "The new one."}))
    chat.page.unroute("**/v1/**")
    chat.shows_once("The new one.")
    expect(chat.page.get_by_text("The old one.")).to_have_count(0)
    expect(chat.alerts).to_have_count(0)


def test_the_start_of_a_chat_of_over_100_sends_can_be_read(chat, address):
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"Line {n}"} for n in range(210)]
    chat.session.post("/messages", messages=messages).raise_for_status()
    chat.page.reload()
    chat.shows_once("Line 209")
    if "react" in address:
        chat.button("Show earlier messages").click()
    chat.shows_once("Line 0")
    chat.say({"text": "Still here."})
    for text in ("Still here.", "Line 0", "Line 10"):
        chat.shows_once(text)
    expect(chat.button("Show earlier messages")).to_have_count(0)


def test_an_example_offers_a_tools_file_also_after_a_reload(chat):
    ok(chat.api.put("/agents/default", json={"tools": [REPORT]}))
    chat.say(calls("make_report", name="<b>Zoë.html"), {"text": "Here it is."})
    for _ in range(2):
        chat.shows_once("Here it is.")
        chat.shows_once("Download <b>Zoë.html")
        with chat.page.expect_download() as saved:
            chat.page.get_by_text("Download <b>Zoë.html").click()
        assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("_b_Zoë.html", TABLE)
        chat.page.reload()
