"""Both examples in Chromium, served from another origin than the service's."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.client import Session, ok
from tests.support.frontends import TYPESCRIPT_CLIENT
from tests.support.model import calls, script, unique
from tests.support.service import ROOT, Service

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(chromium, service):
    """After the service: its database is made on an event loop, and Playwright then holds this thread's."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def service(chromium, site, postgres, usual_settings):
    with Service(database_url=postgres.new_database(), cors_origins=site[1], **usual_settings) as running:
        ok(running.api.put("/agents/default", json={"tools": [{"type": "python", "name": "guarded"}]}))
        yield running


@pytest.fixture(scope="module")
def client(node):
    """The TypeScript client as one file, built from today's source. Both examples use it."""
    node(TYPESCRIPT_CLIENT, "npm", "run", "prepare")
    return TYPESCRIPT_CLIENT / "dist/everloop-client.js"


@pytest.fixture(params=["react-usechat", "chat"])
def page(request, browser, site, service, node, client):
    folder, url = site
    if request.param == "react-usechat":
        build = "npm", "run", "build", "--", "--base=./", f"--outDir={folder / request.param}"
        node(ROOT / "examples/react-usechat", *build, VITE_EVERLOOP_URL=service.url)
    else:
        html = (ROOT / "examples/chat.html").read_text(encoding="utf-8")
        (folder / request.param).mkdir()
        shutil.copy(client, folder / request.param)
        (folder / request.param / "index.html").write_text(html.replace("http://127.0.0.1:8000", service.url), "utf-8")
    with browser.new_page() as opened:
        errors = []
        opened.on("pageerror", lambda error: errors.append(error))
        opened.goto(f"{url}/{request.param}/")
        opened.wait_for_url(re.compile("#."))
        yield opened
        assert errors == []


def test_an_example_reloads_approves_stops_and_hears_a_timer(page, api, model):
    session = Session(api, page.url.partition("#")[2])

    def scripted(*steps):
        ok(model.http.post("/_script", json={"input": (text := unique("say")), "steps": steps}))
        return text

    def say(*steps):
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        page.get_by_label("Message").fill(scripted(*steps))
        page.get_by_role("button", name="Send").click()

    def shown_once(text):
        expect(page.get_by_text(text, exact=True)).to_have_count(1)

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
    for text in ("Time is up.", "Never quite", "Approved and done.", f"One two {markup}"):
        shown_once(text)
    expect(page.get_by_role("alert").filter(has_text=re.compile("."))).to_have_count(0)
