"""Everloop mounted in another application, which uvicorn serves."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.conftest import QUIET, chromium  # noqa: F401
from tests.features.triggers.senders import SECRET, standard_headers
from tests.support.client import ok, problem
from tests.support.hosts import under_uvicorn
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until

PREFIX = "/in/agents"
V1 = f"{PREFIX}/v1"
OTHER_CONNECTIONS = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def running_host(folder, model, **settings):
    settings |= {"OPENAI_BASE_URL": f"{model.url}/v1", "model": "scripted"}
    return under_uvicorn("tests.embedding.host:app", PREFIX, folder, **settings)


@pytest.fixture(scope="module")
def host(tmp_path_factory, postgres, model):
    with running_host(tmp_path_factory.mktemp("host"), model, database_url=postgres.new_database()) as running:
        yield running


@pytest.fixture
def http(host):
    return host.http


def login(name, **headers):
    return {"Cookie": f"login={name}"} | {key.replace("_", "-"): value for key, value in headers.items()}


def new_session(http, name):
    session = ok(http.post(f"{V1}/sessions", json={"agent": "support"}, headers=login(name)), 201)
    return f"{V1}/sessions/{session['id']}"


def test_the_hosts_login_decides_who_sees_a_session(http):
    session = new_session(http, "ann")
    response = http.post(f"{session}/sends", json={"input": "Hi"}, headers=login("ann"))
    assert "event: send.completed" in response.text
    assert response.headers["x-host"] == "yes" and response.cookies["seen"] == "1"
    assert ok(http.get(session, headers=login("staff")))["user"] == "ann"
    problem(http.get(session, headers=login("bob")), 404, "session_not_found")
    problem(http.get(f"{V1}/agents", headers=login("ann")), 403, "operators_only")
    problem(http.post(f"{V1}/sessions", json={"agent": "default"}, headers=login("ann")), 403, "operators_only")
    problem(http.delete(session, headers=login("reader")), 403, "read_only_token")
    problem(http.get(f"{PREFIX}/metrics", headers=login("staff")), 403, "admin_only")


@pytest.mark.parametrize(
    ("headers", "status", "text"),
    [
        ({}, 401, "Who are you?"),
        ({"Authorization": "Bearer anything"}, 401, "Who are you?"),
        ({"Authorization": "Bearer elk_made_up"}, 401, "unknown, revoked or expired"),
        (login("nobody"), 401, "Log in first."),
        (login("expired"), 303, ""),
        (login("ann", Banned="true"), 403, "Banned."),
        (login("stranger"), 404, "tenant_not_found"),
        (login("bare", Connection="close"), 500, ""),
        (login("blank", Connection="close"), 500, ""),
    ],
)
def test_a_caller_whom_the_login_does_not_name_is_refused(http, headers, status, text):
    response = http.get(f"{V1}/sessions", headers=headers)
    assert response.status_code == status and text in response.text


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({"Sec_Fetch_Site": "same-origin", "Origin": "https://as-the-proxy-is-named.example"}, True),
        ({"Sec_Fetch_Site": "cross-site", "Origin": "https://front.example"}, True),
        ({"Host": "shop.example", "Origin": "http://shop.example"}, True),
        ({"Sec_Fetch_Site": "cross-site", "Origin": "https://other.example"}, False),
        ({"Sec_Fetch_Site": "same-site", "Origin": "https://blog.shop.example"}, False),
        ({"Host": "shop.example", "Origin": "http://shop.example:8080"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_only_the_hosts_own_pages_can_make_changes(http, headers, is_allowed):
    response = http.post(f"{V1}/sessions", content='{"agent": "support"}', headers=login("ann", **headers))
    assert (response.status_code, response.json().get("code")) == (
        (201, None) if is_allowed else (403, "foreign_origin")
    )


def test_a_user_has_the_scopes_that_the_hosts_login_gives(http):
    session, own = new_session(http, "searcher"), f"{V1}/users/team%2Fsearch"
    ok(http.post(f"{session}/sends", json={"input": "A zebra.", "stream": False}, headers=login("searcher")))
    hits = ok(http.get(f"{own}/search?q=zebra", headers=login("searcher")))["data"]
    assert "A zebra." in [hit["text"] for hit in hits]
    problem(http.get(f"{own}/entries", headers=login("searcher")), 403, "missing_scope")
    problem(http.get(f"{V1}/users/ann/search?q=zebra", headers=login("searcher")), 403, "operators_only")
    problem(http.get(f"{V1}/users/ann/search?q=zebra", headers=login("ann")), 403, "missing_scope")
    ok(http.delete(own, headers=login("staff")), 204)
    problem(http.get(session, headers=login("staff")), 404, "session_not_found")


def test_an_operator_can_issue_a_token_that_needs_no_cookie(http):
    token = ok(http.post(f"{V1}/tokens", json={"user": "cy", "agents": ["support"]}, headers=login("staff")), 201)
    headers = {"Authorization": f"Bearer {token['token']}"}
    assert ok(http.post(f"{V1}/sessions", json={"agent": "support"}, headers=headers), 201)["user"] == "cy"


def test_the_console_and_the_reference_are_below_the_prefix(http):
    page = http.get(PREFIX, follow_redirects=True)
    assert page.url.path == f"{PREFIX}/" and 'src="console/main.js"' in page.text
    assert http.get(page.url.join("console/main.js")).status_code == 200
    reference, viewer = http.get(f"{PREFIX}/docs").text, f"{PREFIX}/docs/static/swagger-ui-bundle.js"
    assert f"{PREFIX}/openapi.json" in reference and viewer in reference and http.get(viewer).status_code == 200
    assert ok(http.get(f"{PREFIX}/openapi.json"))["servers"] == [{"url": PREFIX}]
    assert set(ok(http.get("/openapi.json"))["paths"]) == {"/state", "/logout/{name}", "/relay"}


@pytest.mark.slow
def test_an_operators_cookie_opens_the_console(host, chromium):  # noqa: F811
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.context.add_cookies([{"name": "login", "value": "staff", "url": host.url}])
        page.goto(host.url + PREFIX)
        (box := page.get_by_role("textbox", name="Message")).fill(script({"text": "Through the host."}))
        box.press("Enter")
        expect(page.locator(".reply .markdown")).to_have_text("Through the host.", timeout=30_000)


def test_a_triggers_url_skips_the_hosts_login(http):
    spec = {"scheme": "standard", "secret": SECRET, "agent": "support", "session": "inbound"}
    url = PREFIX + ok(http.put(f"{V1}/triggers/t", json=spec, headers=login("staff")))["path"]
    assert ok(http.post(url, content="{}", headers=standard_headers("{}", "msg_1")))["status"] == "accepted"
    problem(http.post(url, content="{}", headers=login("staff")), 401, "invalid_signature")


def test_the_adapters_take_and_give_links_with_the_prefix(http):
    ann, chat = login("ann"), unique("chat")

    def say(*parts):
        message = {"id": unique("message"), "role": "user", "parts": [{"type": "text", "text": "Hi"}, *parts]}
        response = http.post(f"{V1}/ai-sdk/support", json={"id": chat, "messages": [message]}, headers=ann)
        assert '"type":"finish"' in response.text
        return response.headers["everloop-session"]

    files = f"{V1}/sessions/{say()}/files"
    link = f"{files}/{ok(http.post(files, files={'file': ('a.txt', b'Tea.')}, headers=ann), 201)['id']}"
    say({"type": "file", "mediaType": "text/plain", "url": link})

    messages = ok(http.get(f"{V1}/ai-sdk/support/{chat}/messages", headers=ann))["data"]
    assert [part["url"] for message in messages for part in message["parts"] if "url" in part] == [link]
    assert f'"{link}"' in http.post(f"{V1}/ag-ui/support", json={"threadId": chat, "runId": "r"}, headers=ann).text
    assert http.get(link, headers=ann).text == "Tea."
    body = {"model": "support", "messages": [{"role": "user", "content": "Hi"}]}
    assert ok(http.post(f"{V1}/chat/completions", json=body, headers=ann))["choices"]


@pytest.mark.slow
def test_a_stream_holds_no_dependency_open_and_ends_at_a_logout(http):
    session = new_session(http, name := unique("user"))
    with http.stream("GET", f"{session}/events", headers=login(name)) as stream:
        assert ok(http.get("/state"))["open_logins"] == 0
        http.post(f"/logout/{name}")
        lines = stream.iter_lines()

        def has_ended():
            ok(http.post(f"{session}/sends", json={"input": "Hi", "stream": False}, headers=login("staff")))
            return "event: send.completed" not in lines

        until(has_ended)


def test_the_hosts_own_client_streams(http, model):
    held = script({"words": 5, "hold": [name := unique("hold"), 3]})
    with http.stream("GET", "/relay", params={"input": held}) as stream:
        lines = stream.iter_lines()
        assert "text.delta" in lines
        model.release(name)
        assert "send.completed" in lines


def test_the_process_stays_the_hosts_and_its_log_gets_no_secret(host):
    body = {"input": script(calls("leak"), {"text": "Sorry."}), "stream": False}
    ok(host.http.post(f"{new_session(host.http, 'ann')}/sends", json=body, headers=login("ann")))
    assert "HOST everloop WARNING tool failed" in host.log()
    assert "password=********" in host.log() and "hunter2" not in host.log()
    state = ok(host.http.get("/state"))
    assert state["now"] == state["before"]


@pytest.mark.slow
def test_a_stop_ends_the_streams_and_finishes_the_sends_before_the_hosts_lifespan_ends(tmp_path, model, database):
    hold, staff = model.endpoint(hold=1), login("staff")
    with running_host(tmp_path, model, database_url=database, outbound_allow="127.0.0.1") as host:
        session = ok(host.http.post(f"{V1}/sessions", json={"agent": {"tools": [hold.tool()]}}, headers=staff), 201)
        body = {"input": script(calls("act"), {"text": "Done."})}
        with host.http.stream("POST", f"{V1}/sessions/{session['id']}/sends", json=body, headers=staff):
            hold.wait_for_call()
            host.process.terminate()
            until(lambda: "Waiting for application shutdown" in host.log())
        assert "the host has closed" not in host.log()
        hold.release()
        host.process.wait(60)
        assert "the host has closed" in host.log()
    assert sql(database, "SELECT worker FROM everloop.sessions")[0][0] is None
    assert sql(database, "SELECT is_error FROM everloop.messages WHERE role = 'tool'")[0][0] is False


@pytest.mark.slow
def test_another_releases_migration_stops_everloop_and_not_the_host(tmp_path, model, database):
    with running_host(tmp_path, model, database_url=database) as host:
        sql(database, "UPDATE everloop.alembic_version SET version_num = '9999'")
        until(lambda: host.http.get(f"{PREFIX}/readyz").status_code == 503)
        until(lambda: not sql(database, OTHER_CONNECTIONS))
        ok(host.http.get("/state"))
