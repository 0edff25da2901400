"""Once a user or a session is deleted, nothing of it is left, and nothing that is under way writes to it."""

import asyncio
import json
import socket
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from yarl import URL

from everloop.domain.errors import NotFound
from everloop.settings import Settings
from everloop.workspace import transfer
from everloop.workspace.workspaces import Workspaces
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.client import Session, ok, problem
from tests.support.model import Model, calls, script, unique, words
from tests.support.postgres import Connection, sql
from tests.support.service import Service
from tests.support.waiting import until
from tests.workflows.runs import says

SETS = [{"type": "builtin", "name": name} for name in ("memory", "subagents", "workspace", "web", "recall")]


@pytest.fixture(scope="module")
def service(postgres, usual_settings, tmp_path_factory):
    own = {"api_key": ADMIN_KEY, "outbound_allow": "127.0.0.1", "secret_key": "a key for the tests only"}
    own |= {"workspace": "true", "workspace_dir": tmp_path_factory.mktemp("workspaces"), "workspace_sandbox": "off"}
    own |= {"plugins": "tests.support.plugin,tests.features.access.late_writers"}
    with Service(database_url=postgres.migrated_database(), **usual_settings | own) as running:
        yield running
        assert "the loop failed" not in running.output


@pytest.fixture
def tenant(service):
    return Tenant(service, grants={"workspace": True, "plugins": ["*"]})


def traces(service, marker):
    """Return each column of each table that holds the marker, and each workspace file that does."""
    with Connection(service.settings["database_url"]) as run:
        listed = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'everloop'"
        searches = (
            f"""SELECT '{table}.{column}' FROM everloop.{table} WHERE "{column}"::text ~ $1"""
            for table, column in run(listed)
        )
        found = {name for (name,) in run(" UNION ".join(searches), f"{marker}|{marker.encode().hex()}")}
    files = Path(root).rglob("*") if (root := service.settings.get("workspace_dir")) else ()
    return found | {f"file {path.name}" for path in files if path.is_file() and marker.encode() in path.read_bytes()}


def orphans(service):
    """Return the tables with rows of a deleted session. Many rows hold no words in which to plant a marker."""
    with Connection(service.settings["database_url"]) as run:
        keys = "column_name IN ('session_id', 'target') AND data_type = 'bigint' AND table_schema = 'everloop'"
        columns = run(f"SELECT table_name, column_name FROM information_schema.columns WHERE {keys}")
        # Even null is NOT IN an empty list, so the list always has a member.
        gone = "NOT IN (SELECT id FROM everloop.sessions UNION SELECT 0)"
        return {table for table, key in columns if run(f"SELECT 1 FROM everloop.{table} WHERE {key} {gone}")}


def folders(service):
    return set(Path(service.settings["workspace_dir"]).iterdir())


def fill_session(api, model, marker, user):
    """Create a session that has the marker in everything that a session can own."""
    hook, act = model.answering(), model.endpoint(reply=marker)
    agent = {
        "instructions": marker,
        "tools": [*SETS, act.tool(headers={"X-Key": marker}), model.endpoint("pay").tool(approval=True)],
        "hooks": [hook.hook("tool.before")],
        "hook_audit": "full",
        "context": {"budget_tokens": 3000, "fold_strategy": "extractive", "mode": "projected"},
    }
    body = {"id": marker, "agent": agent, "user": user, "title": marker, "metadata": {"a": marker}}
    ok(api.post("/sessions", json=body | {"instructions": marker}, headers={"Idempotency-Key": marker}), 201)
    session = Session(api, marker)
    ok(api.patch(session.path, json={"agent": agent | {"instructions": f"{marker} again"}}))
    session.add_history(*({"role": role, "content": f"{marker} {words(90)}"} for role in ("user", "assistant") * 30))
    ok(api.post(f"{session.path}/files", content=marker, params={"filename": "a.txt"}), 201)
    ok(api.put(f"{session.path}/workspace/upload.txt", content=marker), 201)
    ok(session.post("/timers", {"Idempotency-Key": f"timer {marker}"}, input=marker, delay_seconds=9000), 201)
    steps = [calls("memory_write", path=marker, body=marker, scope=scope) for scope in ("session", "board")]
    steps += [calls("act", of=marker), calls("recall", query=marker), calls("spawn_agent", task=marker)]
    steps += [calls("write_file", path="note.txt", content=marker), calls("fetch_url", url=f"{model.url}/_stats")]
    waiting = session.send(script(*steps, calls("pay", to=marker)), metadata={"a": marker}, instructions=marker)
    assert waiting["status"] == "waiting"
    return session


def test_a_project_is_its_tenants_alone_and_outlasts_the_users_who_worked_in_it(service, tenant):
    api, user, stranger = tenant.api, unique("user"), Tenant(service, grants={"workspace": True}).api
    tenant.agent(*SETS)
    ok(api.post("/projects", json={"name": "shop"}), 201)
    ok(api.put("/projects/shop/workspace/.env", content=b"Of-the-owner"), 201)
    before, own = folders(service), tenant.user(user)
    session = api.session(session={"agent": "support", "user": user, "project": "shop"})
    Session(own, session.id).send(script(calls("write_file", path="work.txt", content="done"), {"text": user}))

    assert ok(own.get(session.path))["project"] is None
    problem(own.post("/sessions", json={"project": "shop"}), 403, "operators_only")
    problem(own.get("/sessions", params={"project": "shop"}), 403, "operators_only")
    assert stranger.all("/projects") == stranger.all("/sessions", project="shop") == []
    problem(stranger.post("/sessions", json={"project": "shop"}), 404, "project_not_found")
    for path in ("", "/workspace", "/workspace/.env", "/workspace-archive"):
        problem(stranger.get(f"/projects/shop{path}"), 404, "project_not_found")
        assert own.get(f"/projects/shop{path}").status_code == 403
    problem(stranger.delete("/projects/shop"), 404, "project_not_found")
    problem(stranger.patch("/projects/shop", json={"hide_secrets": False}), 404, "project_not_found")
    problem(Tenant(service).api.post("/projects", json={"name": "shop"}), 403, "not_granted")

    assert api.delete(f"/users/{user}").status_code == 204
    assert (traces(service, user), folders(service)) == (set(), before)
    assert api.get("/projects/shop/workspace/work.txt").text == "done"
    # A tenant that loses the grant can no longer use its project, but can still delete it.
    tenant.set(grants={"workspace": False})
    until(lambda: api.get("/projects/shop/workspace").status_code == 403)
    problem(api.post("/sessions", json={"project": "shop"}), 403, "not_granted")
    assert api.delete("/projects/shop").status_code == 204
    assert traces(service, "Of-the-owner") == set()


def test_deleting_a_user_leaves_nothing_in_any_column_or_workspace(service, tenant, model):
    user, api, before = unique("user"), tenant.api, folders(service)
    ok(api.post("/webhooks", json={"url": model.endpoint(hold=1).url}), 201)
    session = fill_session(api, model, user, user)
    ok(session.post("/entries", {"Idempotency-Key": "entry"}, path=user, body=user, scope="user"), 201)
    ok(session.post("/fork"), 201)
    ok(api.post("/sessions/import", json=session.get("/export")), 201)
    credential = {"headers": {"A": user}, "origins": [model.url]}
    ok(api.put(f"/users/{user}/credentials/act", json=credential, headers={"Idempotency-Key": "credential"}))
    ok(api.post("/tokens", json={"user": user, "agents": ["default"]}, headers={"Idempotency-Key": "token"}), 201)
    run = {"spec": {"root": says(user, agent={"instructions": user})}, "user": user, "input": user}
    ok(api.post("/workflows/runs", json=run), 202)
    tenant.agent(*SETS, subagents={"lifecycle": "detached"})
    child = script(calls("write_file", path="child.txt", content=user))
    tenant.user(user).session(session={"agent": "support"}).send(script(calls("spawn_agent", task=child)))
    planted = {name.partition(".")[0] for name in traces(service, user)}
    assert planted >= {"agent_versions", "entries", "files", "folds", "timers", "tokens", "file child"}

    ok(api.delete(f"/users/{user}"), 204)
    assert (traces(service, user), orphans(service), folders(service)) == (set(), set(), before)


@pytest.mark.slow
def test_deleting_a_session_leaves_nothing_in_any_column_or_workspace(service, tenant, model):
    before = folders(service)
    session = fill_session(tenant.api, model, marker := unique("session"), unique("user"))
    assert len(traces(service, marker)) > 20
    ok(tenant.api.delete(session.path), 204)
    # The marker is the session's id too, which the ledger keeps for billing until the user is deleted.
    kept = {"charges.public_session_id", "charges.root_session_id", "daily_usage.public_session_id"}
    # The user's feed keeps it too, to tell their pages of the deletion.
    kept.add("feed_entries.public_session_id")
    assert (traces(service, marker) - kept, orphans(service), folders(service)) == (set(), set(), before)


@pytest.mark.slow
@pytest.mark.parametrize("deleted", ["user", "session"])
def test_an_agentic_fold_that_is_under_way_brings_no_entry_back(launch, deleted):
    with Model() as model:
        save = calls("memory_write", path="pet", body=(pet := unique("pet")), scope="user")
        model.http.post("/_script", json={"plain": {**save, "text": "A summary.", "hold": ["fold", 1]}})
        service = launch(OPENAI_BASE_URL=f"{model.url}/v1")
        context = {"budget_tokens": 6000, "mode": "verbatim", "fold_strategy": "agentic"}
        session = service.api.session(context=context, session={"user": (user := unique("user"))})
        while not model.requests("Summarise"):
            session.send(script({"words": 150}))
        ok(service.api.delete(f"/users/{user}" if deleted == "user" else session.path), 204)
        model.release("fold")
        until(lambda: len(model.requests("Summarise")) > 1)
        assert traces(service, pet) == set() and (deleted == "session" or traces(service, user) == set())


@pytest.mark.slow
def test_tools_hooks_tasks_children_commands_and_deliveries_under_way_write_nothing(service, tenant, model):
    user, api, before = unique("user"), tenant.api, folders(service)
    tool, task, child, hook, webhook = held = [model.endpoint(hold=1) for _ in range(5)]
    ok(api.post("/webhooks", json={"url": webhook.url}), 201)
    keep = calls("memory_write", path="late", body=user, scope="user"), calls("write_file", path="late", content=user)
    for tools, spec, step in (
        ([tool.tool()], {}, calls("act")),
        ([task.tool(background=True)], {}, calls("act")),
        (
            [child.tool()],
            {"subagents": {"lifecycle": "detached"}},
            calls("spawn_agent", task=script(calls("act"), *keep)),
        ),
        ([], {"hooks": [hook.hook("tool.before")]}, keep[0]),
        ([], {}, calls("bash", command=f"while true; do echo {user} > busy.txt; sleep 0.01; done")),
    ):
        api.session(*SETS, *tools, **spec, session={"user": user}).start(script(step, *keep))
    api.session(session={"user": user}).send(user)
    for endpoint in held:
        endpoint.wait_for_call()
    until(lambda: "file busy.txt" in traces(service, user))

    ok(api.delete(f"/users/{user}"), 204)
    for endpoint in held:
        endpoint.release()
    until(lambda: "everloop_running_sessions 0" in service.api.get(f"{service.url}/metrics").text)
    assert (traces(service, user), orphans(service), folders(service)) == (set(), set(), before)


@pytest.mark.slow
def test_a_memory_provider_knows_its_agent_and_is_stopped_and_told_to_forget(service, tenant, model, tmp_path):
    user, journal = unique("user"), tmp_path / "journal"
    journal.touch()
    tenant.agent(memory_provider="slow")
    session = tenant.api.session(session={"agent": "support", "user": user, "metadata": {"journal": str(journal)}})
    session.send(text := unique())
    assert "I am support, shared: False" in str(model.requests(text))
    until(journal.read_text)
    ok(tenant.api.delete(f"/users/{user}"), 204)
    assert journal.read_text().split() == ["remembering", "stopped", "forgotten"]


@pytest.mark.slow
def test_a_provider_that_cannot_forget_fails_the_request_but_not_the_erasure(service, tenant):
    session = tenant.api.session(session={"user": (user := unique("unforgettable"))})
    assert "slow" in problem(tenant.api.delete(f"/users/{user}"), 500, "internal")["detail"]
    problem(tenant.api.get(session.path), 404, "session_not_found")


@pytest.mark.parametrize("route", ["sessions", "files", "workspace"])
def test_a_request_whose_body_was_still_arriving_creates_nothing(service, tenant, route):
    user, before, address = unique("user"), folders(service), URL(service.url)
    session, body = tenant.api.session(session={"user": user}), json.dumps({"title": user})
    line, key, status = {
        "sessions": ("POST /v1/sessions", tenant.token(user, ["default"]), b"401"),
        "files": (f"POST /v1{session.path}/files?filename=a.txt", tenant.key["key"], b"404"),
        "workspace": (f"PUT /v1{session.path}/workspace/a.txt", tenant.key["key"], b"404"),
    }[route]
    head = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
    with socket.create_connection((address.host, address.port), timeout=30) as client:
        client.sendall(f"{line} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        # The server asks for the body only once it has accepted the caller.
        assert b"100 Continue" in client.recv(1000)
        ok(tenant.api.delete(f"/users/{user}"), 204)
        client.sendall(body.encode())
        assert client.recv(1000).split()[1] == status
    assert (traces(service, user), folders(service)) == (set(), before)


@pytest.mark.slow
def test_a_workspace_is_removed_though_the_deleting_process_died_first(launch, database, tmp_path):
    settings = {"workspace": "true", "workspace_dir": tmp_path / "workspaces", "workspace_sandbox": "off"}
    session = (first := launch(**settings)).api.session()
    ok(first.api.put(f"{session.path}/workspace/a.txt", content="a"), 201)
    first.kill()
    [folder] = folders(first)
    sql(database, "DELETE FROM everloop.sessions")
    sql(database, "INSERT INTO everloop.deleted_workspaces VALUES ($1)", folder.name)
    launch(**settings)
    until(lambda: not folder.exists() and not sql(database, "SELECT * FROM everloop.deleted_workspaces"))


def test_work_that_reaches_a_workspace_after_its_session_is_gone_does_not_make_it_again(tmp_path):
    async def is_deleted(session):
        return True

    workspaces = Workspaces(Settings(workspace=True, workspace_dir=tmp_path, workspace_sandbox="off"), is_deleted)
    upload = partial(transfer.upload, path="late.txt", data=b"late", executable=None)
    with pytest.raises(NotFound):
        asyncio.run(workspaces.run_in_thread(SimpleNamespace(project_id=None, workspace_name="gone"), upload))
    assert list(tmp_path.iterdir()) == []
