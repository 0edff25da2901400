"""What a person has typed is never lost, and never reaches the wrong place."""

import pytest
from playwright.sync_api import expect

from tests.console.conftest import KEY
from tests.console.steps import button, message_box, panel, replies
from tests.features.access.people import Tenant
from tests.support.client import ok
from tests.support.model import calls, script, unique

pytestmark = pytest.mark.slow

IS_ASKED = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"


def test_the_agent_that_was_picked_survives_a_reload_with_the_text(tab, api):
    ok(api.put(f"/agents/{(name := unique('agent'))}", json={}))
    (page := tab.open()).get_by_label("Agent", exact=True).select_option(name)
    message_box(page).fill("Hello.")
    page.reload()
    expect(message_box(page)).to_have_value("Hello.")
    message_box(page).press("Enter")
    expect(replies(page)).to_have_count(1)
    assert len(api.all("/sessions", agent=name)) == 1


def test_leaving_asks_only_while_something_is_unsaved(tab, api):
    page = tab.open(api.session().path)
    message_box(page).fill("Half a thought")
    assert page.evaluate(IS_ASKED)
    page.get_by_role("link", name="Usage").click()
    expect(message_box(page)).to_be_hidden()
    assert page.evaluate(IS_ASKED)
    page.go_back()
    expect(message_box(page)).to_have_value("Half a thought")
    message_box(page).press("Enter")
    expect(message_box(page)).to_have_value("")
    assert not page.evaluate(IS_ASKED)


def test_escape_keeps_a_dialog_s_text_and_discard_drops_it(tab, api):
    add = button(panel(page := tab.open(api.session().path), "Entries"), "Add an entry")
    add.click()
    page.get_by_label("Body").fill("A long note")
    page.keyboard.press("Escape")
    add.click()
    expect(page.get_by_label("Body")).to_have_value("A long note")
    button(page, "Discard").click()
    add.click()
    expect(page.get_by_label("Body")).to_have_value("")


def test_an_answer_that_was_being_typed_can_be_read_after_its_question_has_gone(tab, api):
    (session := api.session({"type": "builtin", "name": "ask_user"})).send(script(calls("ask_user", question="Why?")))
    (page := tab.open(session.path)).get_by_label("Your answer").fill("A long answer")
    session.abort()
    page.get_by_text("What you had written").click()
    expect(page.get_by_text("A long answer")).to_be_visible()


def test_an_entry_saved_from_a_stale_form_is_a_conflict(tab, api):
    tab.expect_error("status of 412")
    session = api.session()
    entry = ok(session.post("/entries", path="likes", body="Tea"), 201)
    button(panel(page := tab.open(session.path), "Entries"), "Edit likes").click()
    page.get_by_label("Body").fill("Mine")
    ok(api.patch(f"{session.path}/entries/{entry['id']}", json={"body": "Theirs"}))
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone else has changed it")
    expect(page.get_by_label("Their version")).to_have_text("Theirs")
    assert session.get("/entries")["data"][0]["body"] == "Theirs"
    page.get_by_label("Save mine over theirs").check()
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert session.get("/entries")["data"][0]["body"] == "Mine"


def test_a_new_entry_does_not_replace_the_one_at_its_path(tab, api):
    tab.expect_error("status of 412")
    ok((session := api.session()).post("/entries", path="likes", body="Tea"), 201)
    button(panel(page := tab.open(session.path), "Entries"), "Add an entry").click()
    page.get_by_label("Path").fill("likes")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("There is an entry at likes already.")
    assert session.get("/entries")["data"][0]["body"] == "Tea"


def test_an_entry_s_summary_is_shown_kept_and_cleared(tab, api):
    ok((session := api.session()).post("/entries", path="likes", body="Tea", summary="A drink"), 201)
    entries = panel(page := tab.open(session.path), "Entries")
    expect(entries.get_by_text("A drink")).to_be_visible()
    for label, text, summary in (("Body", "Coffee", "A drink"), ("Summary", "", "Coffee")):
        button(entries, "Edit likes").click()
        page.get_by_label(label).fill(text)
        button(page, "Save").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(entries.locator(".clamped")).to_have_text(list(dict.fromkeys([summary, "Coffee"])))
        assert session.get("/entries")["data"][0]["summary"] == summary


def unlock(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_forgetting_the_key_locks_every_tab_and_leaves_nothing(tab, keyed):
    page, other = tab.open(), tab.page.context.new_page()
    other.goto(keyed.url)
    unlock(other, KEY)
    for each in (page, other):
        message_box(each).fill("A secret")
    button(page, "Forget the key").click()
    for each in (page, other):
        expect(each.get_by_label("API key")).to_be_visible()
        left = each.evaluate("JSON.stringify([{...sessionStorage}, {...localStorage}])")
        assert KEY not in left and "A secret" not in left
    other.close()


def test_a_revoked_key_s_drafts_come_back_only_for_its_tenant(tab, keyed, api):
    tab.expect_error("status of 401")
    first, second = Tenant(keyed), Tenant(keyed)
    button(page := tab.open(), "Forget the key").click()
    key = first.key
    for tenant, text in ((first, "A secret"), (second, "")):
        unlock(page, key["key"])
        message_box(page).fill("A secret")
        ok(api.delete(f"/keys/{key['id']}"), 204)
        key = ok(api.post("/keys", json={"tenant": tenant.id}), 201)
        unlock(page, key["key"])
        expect(page.get_by_title("The tenant")).to_have_text(tenant.id)
        expect(message_box(page)).to_have_value(text)
        button(page, "Forget the key").click()
