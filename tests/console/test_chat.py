"""Editing, attaching, stopping, and finding one's way in a conversation."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.steps import GUARDED, button, call_statuses, message_box, refunds, replies, say
from tests.support.client import Session, ok
from tests.support.media import png
from tests.support.model import calls, script, unique, words

pytestmark = pytest.mark.slow

RECEIPT = {"name": "receipt.txt", "mimeType": "text/plain", "buffer": b"Kettle: 39.00"}
PASTE = """(box, data) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(data), (char) => char.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "image.png", {type: "image/png"}));
    box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
}"""


def attach(page, *files):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files(files)


def long_session(api, sends=120):
    session = api.session()
    session.add_history(
        *({"role": role, "content": f"{role} {n}"} for n in range(sends) for role in ("user", "assistant"))
    )
    return session


def test_an_edit_replaces_its_send_and_the_later_ones_and_keeps_its_file(tab, api):
    page = tab.open((session := api.session()).path)
    attach(page, RECEIPT)
    for index, text in enumerate(("One.", "Two."), 1):
        say(page, script({"text": text}))
        expect(button(page, "Edit the message")).to_have_count(index)
    button(page, "Edit the message").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("any later messages of the user")
    page.get_by_label("Text", exact=True).fill(script({"text": "Instead."}))
    button(page, "Send again").click()
    expect(replies(page)).to_have_text(["Instead."])
    assert "Kettle: 39.00" in session.prompt(3)["blocks"][-1]["text"]


def test_regenerating_asks_first_only_if_a_tool_could_run_again(tab, api, model):
    (session := api.session((pay := model.endpoint()).tool())).send(script({"text": "Once."}))
    button(page := tab.open(session.path), "Regenerate the reply").click()
    expect(page.locator(".turn footer")).to_contain_text("#2")
    expect(replies(page)).to_have_text(["Once."])
    say(page, script(calls("act"), {"text": "Paid."}))
    expect(button(page, "Regenerate the reply")).to_have_count(2)
    button(page, "Regenerate the reply").last.click()
    expect(page.get_by_role("dialog")).to_contain_text("What tools have done is not undone")
    assert len(pay.calls()) == 1
    button(page, "Regenerate").click()
    expect(page.locator(".turn footer").last).to_contain_text("#4")


def test_an_edit_can_restore_the_files_and_names_a_change_that_it_would_lose(tab, api):
    tab.expect_error("status of 409")
    session = api.session({"type": "builtin", "name": "workspace"})
    session.send(script(calls("write_file", path="a.txt", content="agent"), {"text": "Written."}))
    api.put(f"{session.path}/workspace/a.txt", content="user")
    button(page := tab.open(session.path), "Edit the message").click()
    page.get_by_label("Text", exact=True).fill(script({"text": "Instead."}))
    page.get_by_label("Restore the workspace's files").check()
    button(page, "Send again").click()
    expect(page.get_by_role("dialog")).to_contain_text('Somebody else has changed "a.txt"')
    page.get_by_label("Overwrite files").check()
    button(page, "Send again").click()
    expect(replies(page)).to_have_text(["Instead."])
    assert session.get("/workspace")["data"] == []


def test_a_regenerated_reply_keeps_the_restrictions_of_its_send(tab, api, model):
    session = api.session((pay := model.endpoint()).tool())
    session.send(script(calls("act"), {"text": "I may not."}), permissions="read_only")
    button(page := tab.open(session.path), "Regenerate the reply").click()
    button(page, "Regenerate").click()
    expect(page.locator(".turn footer")).to_contain_text("#2")
    assert pay.calls() == []


def test_a_picked_model_answers_until_it_is_changed_and_also_regenerates(tab, api):
    (page := tab.open()).get_by_label("Model for this chat").select_option("demo")
    for index in (1, 2):
        say(page, "Hello.")
        expect(button(page, "Regenerate the reply")).to_have_count(index)
    page.get_by_label("Model for this chat").select_option("Agent's model")
    button(page, "Regenerate the reply").last.click()
    expect(page.locator(".turn footer").last).to_contain_text("#3")
    session = Session(api, page.url.rpartition("/")[2])
    assert [session.get(f"/sends/{n}/rounds")["data"][0]["model"] for n in (1, 2, 3)] == ["demo", "demo", "scripted"]


def test_files_are_attached_pasted_removed_and_downloaded(tab, api):
    page = tab.open()
    attach(page, RECEIPT, RECEIPT | {"name": "wrong.txt"})
    button(page, "Remove wrong.txt").click()
    message_box(page).evaluate(PASTE, base64.b64encode(png(8, 8)).decode())
    say(page, "What is the total?")
    expect(page.locator(".turn .bubble .tag")).to_have_text(["receipt.txt", "image.png"])
    session = Session(api, page.url.rpartition("/")[2])
    assert session.wait()["status"] == "completed"
    request = json.dumps(session.prompt(1)["request"])
    assert "Kettle: 39.00" in request and "image/png" in request
    with page.expect_download() as download:
        button(page, "receipt.txt").click()
    assert download.value.path().read_bytes() == RECEIPT["buffer"]


def test_a_first_message_that_is_refused_is_kept_and_leaves_no_session(tab, api):
    tab.expect_error("status of 422")
    before, page = len(api.all("/sessions")), tab.open()
    attach(page, RECEIPT | {"buffer": b"\xff\xfe\xfd\x00"})
    say(page, "Read this")
    expect(page.locator(".toast.bad")).to_be_visible()
    assert len(api.all("/sessions")) == before
    button(page, "Remove receipt.txt").click()
    message_box(page).press("Enter")
    expect(replies(page)).to_have_count(1)


def test_an_approval_s_arguments_are_edited_with_every_digit(tab, api, model):
    session = api.session((refund := model.endpoint()).tool(approval=True))
    session.send(script(refunds(2**63 + 1), {"text": "Refunded."}))
    button(page := tab.open(session.path), "Edit arguments").click()
    page.get_by_label("Edited arguments").fill("{")
    button(page, "Approve with changes").click()
    expect(page.locator(".toast.bad")).to_contain_text("is not JSON")
    page.get_by_label("Edited arguments").fill(json.dumps({"order": 2**63 + 3}))
    button(page, "Approve with changes").click()
    expect(replies(page)).to_have_text(["Refunded."])
    expect(page.locator(".toast")).to_have_count(0)
    expect(page.locator(".tool summary")).to_have_text(re.compile(rf"{2**63 + 3}.*edited.*done"))
    assert [str(2**63 + 3) in call["body"] for call in refund.calls()] == [True]


def test_a_tool_s_progress_is_shown_until_its_result(tab, api, model):
    page = tab.open((session := api.session({"type": "python", "name": "report_progress"})).path)
    expect(page.get_by_text("Nothing has been said")).to_be_visible()
    session.start(script(calls("report_progress", url=(slow := model.endpoint(hold=1)).url), {"text": "Done."}))
    expect(page.locator(".progress")).to_have_text("Halfway there.")
    slow.release()
    expect(call_statuses(page)).to_have_text(["done"])
    expect(page.locator(".progress")).to_have_count(0)


def test_a_steer_is_withdrawn_and_stop_ends_the_queue_too(tab, api):
    (session := api.session()).start(script({"words": 40, "hold": [unique(), 4]}))
    expect(button(page := tab.open(session.path), "Steer")).to_be_visible()
    expect(replies(page)).to_have_text([words(3)])
    say(page, "Shorter")
    button(page, "Withdraw it").click()
    expect(page.locator(".unheard")).to_have_count(0)
    message_box(page).fill("Later")
    button(page, "Queue").click()
    expect(page.locator(".unheard")).to_contain_text("Later")
    button(page, "Stop").click()
    expect(page.locator(".unheard")).to_have_text(re.compile(r"Later\s*Not sent"))
    assert [session.wait(n)["status"] for n in (1, 2, 3)] == ["aborted"] * 3


def test_a_message_can_be_written_while_a_timer_s_approval_waits(tab, api):
    ok((session := api.session(GUARDED)).post("/timers", input=script(calls("guarded")), delay_seconds=0), 201)
    page = tab.open(session.path)
    expect(page.get_by_placeholder("The call above can wait")).to_be_visible()
    expect(button(page, "Approve")).to_be_visible()
    say(page, script({"text": "Heard."}))
    expect(replies(page)).to_have_text(["Heard."])
    expect(page.get_by_text("Moved to the background")).to_be_visible()
    button(page, "Approve").click()
    expect(replies(page)).to_have_count(2)


def test_the_reader_s_place_is_kept_when_earlier_messages_load_and_after_a_reload(tab, api):
    page = tab.open(long_session(api).path)
    first = page.get_by_text("user 70", exact=True)
    expect(replies(page).last).to_be_in_viewport()
    page.get_by_role("log").evaluate("(log) => log.scrollTo(0, 0)")
    expect(button(page, "To the end")).to_be_visible()
    top = first.bounding_box()["y"]
    # Playwright scrolls the page when it tries a click again, which a key press never needs.
    button(page, "Show earlier messages").press("Enter")
    expect(button(page, "Fork from here")).to_have_count(100)
    assert first.bounding_box()["y"] == pytest.approx(top, abs=2)
    (earlier := page.get_by_text("user 30", exact=True)).evaluate("(one) => one.scrollIntoView({block: 'center'})")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.reload()
    expect(button(page, "Fork from here")).to_have_count(100)
    expect(earlier).to_be_in_viewport()


def test_the_start_and_the_end_are_one_click_away_and_sending_goes_to_the_end(tab, api):
    page = tab.open(long_session(api).path)
    expect(replies(page).last).to_be_in_viewport()
    page.get_by_role("log").press("PageUp")
    button(page, "To the start").click()
    expect(page.get_by_text("user 0", exact=True).last).to_be_in_viewport()
    button(page, "To the end").click()
    expect(replies(page).last).to_be_in_viewport()
    page.get_by_role("log").evaluate("(log) => log.scrollTo(0, 0)")
    expect(button(page, "To the end")).to_be_visible()
    say(page, script({"text": "Down here."}))
    expect(replies(page).get_by_text("Down here.")).to_be_in_viewport()


def test_a_search_matches_words_in_any_order_and_a_fork_has_its_own_title(tab, api):
    (session := api.session(session={"title": "Budget planning for Lisbon office"})).send("Hello.")
    button(page := tab.open(session.path), "Fork from here").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Fork of Budget planning for Lisbon office")
    page.get_by_label("Find a session").fill("lisbon  budget")
    expect(page.get_by_role("list", name="Sessions").get_by_role("link")).to_have_count(2)
    button(page, "Rename").click()
    page.get_by_label("Title").fill("   ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("A title needs more than spaces.")


def test_on_a_phone_markdown_fits_and_keeps_its_text_and_back_closes_the_inspector(tab, api):
    table = "\n".join(f"  |{f' {cell} |' * 12}" for cell in ("heading", "---", "a_long_cell"))
    text = f"About ~$20~$30, ~~not this~~.[^1]\n\n- A list\n\n{table}\n\n[^1]: Estimated"
    (session := api.session()).add_history({"role": "user", "content": "Go"}, {"role": "assistant", "content": text})
    tab.page.set_viewport_size({"width": 390, "height": 700})
    page = tab.open(session.path)
    expect(replies(page).locator("del")).to_have_text(["not this"])
    expect(replies(page)).to_contain_text(re.compile(r"~\$20~\$30.*\[\^1\].*Estimated", re.DOTALL))
    expect(replies(page).locator("li table")).to_be_visible()
    assert page.get_by_role("log").evaluate("(log) => log.scrollWidth - log.clientWidth") == 0
    button(page, "Inspector").click()
    expect(replies(page)).to_be_hidden()
    page.go_back()
    expect(replies(page)).to_be_visible()
