"""The TypeScript client, as a user installs it. The files that these tests run are in `clients/typescript/test/`."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.client import Session, ok
from tests.support.model import calls, script, unique
from tests.support.service import ROOT, Service
from tests.support.waiting import until

pytestmark = pytest.mark.slow

KEY = "sesame-0123456789"
GUIDE = "\n".join(re.findall(r"```ts\n(.*?)```", (ROOT / "docs/guides/typescript-client.md").read_text(), re.DOTALL))
# Each of these characters is one code point to the service, and two UTF-16 units to JavaScript.
TEXT = "🦊 one 𝒳 two 👩‍👩‍👧 three é\u2028 four 🎉 five"  # noqa: RUF001


def restart_on_the_same_port(service):
    service.kill()
    service.command[-1] = service.url.rpartition(":")[2]
    service.start()


def test_the_folder_installs_and_has_a_method_for_every_operation(node, linked, service):
    paths = service.api.get(f"{service.url}/openapi.json").json()["paths"]
    names = [operation["operationId"] for methods in paths.values() for operation in methods.values()]
    methods = ["send" if name == "create_send" else re.sub("_(.)", lambda m: m[1].upper(), name) for name in names]
    program = f"""
        import {{ Everloop }} from "everloop-client";
        const everloop = new Everloop();
        console.log({json.dumps(methods)}.filter((name) => typeof everloop[name] !== "function"));
        console.log((await everloop.send(await everloop.createSession(), "Hello")).status);"""
    said = node(linked, "node", "--input-type=module", "-e", program, EVERLOOP_URL=service.url)
    assert len(methods) > 100 and said.splitlines() == ["[]", "completed"]


def test_the_packed_client_brings_no_other_package_and_its_users_pass_strict_tsc(node, project, checkout):
    assert [path.name for path in (project / "node_modules").glob("[!.]*")] == ["everloop-client"]
    (project / "guide.ts").write_text(GUIDE)
    tools = checkout / "node_modules"
    node(project, "node", tools / "typescript/bin/tsc", "--typeRoots", tools / "@types")


@pytest.mark.parametrize("file", ["api", "replies", "handlers", "retries"])
def test_the_client_behaves(node, project, service, model, file):
    variables = {"EVERLOOP_URL": service.url, "MODEL": model.url}
    report = node(project, "node", "--experimental-strip-types", "--test-reporter=spec", f"{file}.test.ts", **variables)
    assert re.search(r"pass [1-9]", report), report


def test_the_guide_prints_what_its_comments_say(node, project, postgres):
    with Service(database_url=postgres.migrated_database(), api_key=KEY) as service:
        (project / "guide.ts").write_text(GUIDE.replace("http://127.0.0.1:8000", service.url))
        said = node(project, "node", "--experimental-strip-types", "guide.ts", EVERLOOP_API_KEY=KEY).splitlines()
    promised = re.findall(r"console\.log.*; // (.*)", GUIDE)
    assert said[-len(promised) :] == promised
    assert said[-len(promised) - 1].startswith("The tool answered: ")


def test_five_lines_stream_a_reply_through_a_kill_with_the_stored_text_and_one_effect(node, project, launch, model):
    assert len((project / "five-lines.ts").read_text().splitlines()) <= 5
    service, pay, shown = launch(), model.endpoint("pay"), project / "shown.txt"
    ok(service.api.put("/agents/default", json={"tools": [pay.tool()]}))
    # The first attempt says something else, which must be taken back.
    doomed = {"text": "🦊 never stored at all", "hold": [unique(), 3], "cut": 99}
    said = script(calls("pay"), {"text": TEXT, "fail": [doomed]})
    with ThreadPoolExecutor(1) as pool:
        command = "sh", "-c", f'node --experimental-strip-types five-lines.ts "$SAID" > {shown}'
        running = pool.submit(node, project, *command, SAID=said, EVERLOOP_URL=service.url)
        until(lambda: running.done() or (shown.exists() and "never" in shown.read_text()))
        restart_on_the_same_port(service)
        running.result()

    [session] = service.api.all("/sessions")
    texts = [json.loads(line) for line in shown.read_text().split("\n")[:-1]]
    assert texts[-1] == session["last_send"]["output_text"] == TEXT
    assert all(TEXT.startswith(text) for text in texts[texts.index("") :])
    assert (session["last_send"]["index"], len(pay.calls())) == (1, 1)


def test_a_page_on_plain_http_holds_a_conversation_across_origins_as_an_end_user(
    project, chromium, site, launch, model
):
    folder, url = site
    # Only a name other than localhost makes a page insecure, which takes `crypto.randomUUID` from it.
    origin = url.replace("127.0.0.1", "shop.test")
    shutil.copy(project / "node_modules/everloop-client/dist/everloop-client.js", folder)
    shutil.copy(project / "page.html", folder / "index.html")
    service, share = launch(api_key=KEY, cors_origins=origin, outbound_allow="127.0.0.1"), model.endpoint("share")
    api = service.api
    tools = [share.tool(approval={"by": "user"}), {"type": "client", "name": "pick"}]
    ok(api.put("/agents/shop", json={"tools": tools}))
    said = script(calls("pick"), calls("share"), {"text": TEXT, "hold": [held := unique(), 3]})

    def mint(read_only=False):
        return ok(api.post("/tokens", json={"user": "ann", "agents": ["shop"], "read_only": read_only}), 201)

    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP shop.test 127.0.0.1"
        page = playwright.chromium.launch(executable_path=chromium, args=[rules]).new_page()
        page.expose_function("mint", mint)
        page.goto(origin)
        assert page.evaluate("typeof crypto.randomUUID") == "undefined"
        page.evaluate("([url, said]) => void (window.outcome = talk(url, said))", [service.url, said])
        expect(page.locator("output")).to_contain_text("🦊 one", timeout=30_000)
        ok(api.delete("/tokens", params={"user": "ann"}), 204)
        restart_on_the_same_port(service)
        model.release(held)
        outcome = page.evaluate("outcome")
        assert page.locator("output").text_content() == TEXT

    [session] = api.all("/sessions")
    assert outcome == {
        "tokens": 2,
        "picks": 1,
        "file": [0, 255, 128],
        "refused": "Forbidden operators_only",
        "replayed": ["send.completed"],
    }
    assert Session(api, session["id"]).texts("assistant")[-1] == TEXT
    assert (session["user"], session["last_send"]["index"], len(share.calls())) == ("ann", 1, 1)
