"""Who may download a file that was attached to a reply, and how much a tenant may store."""

import re

import pytest

from tests.features.access.people import ADMIN_KEY, Tenant
from tests.features.files.reports import REPORT, TABLE, asks_for_report, download, names
from tests.support.client import Api, ok, problem
from tests.support.model import calls, script
from tests.support.postgres import sql
from tests.support.waiting import until

SUBAGENTS = {"type": "builtin", "name": "subagents"}
DELEGATES = script(calls("spawn_agent", task=asks_for_report()), {"text": "Done."})


@pytest.fixture
def tenant(guarded):
    return Tenant(guarded, grants={"plugins": ["make_report"]})


@pytest.mark.parametrize("asked", [asks_for_report(), DELEGATES], ids=["tool", "sub-agent"])
def test_only_the_sessions_user_downloads_the_file_of_a_hidden_call_until_they_are_erased(guarded, tenant, asked):
    tenant.agent(REPORT, SUBAGENTS)
    ann = tenant.user("ann")
    session = ann.session(session={"agent": "support"})
    [file] = session.send(asked)["files"]
    assert (session.texts("tool"), session.messages()[-1]["files"]) == (["<private>"], [file])
    assert session.events()[-1].data["send"]["files"] == [file]
    assert download(ann, file).content == download(tenant.user("ann", read_only=True), file).content == TABLE

    for stranger in (tenant.user("bob"), Tenant(guarded).api):
        problem(download(stranger, file), 404, "session_not_found")
    assert download(Api(guarded.url), file).status_code == 401
    assert tenant.api.delete("/users/ann").is_success
    problem(download(tenant.api, file), 404, "session_not_found")


@pytest.mark.slow
def test_a_childs_file_that_a_hook_withheld_stays_hidden(tenant, model):
    guard = model.answering(output="Redacted.").hook("tool.after", tools=["spawn_agent"])
    tenant.agent(REPORT, SUBAGENTS, hooks=[guard])
    ann = tenant.user("ann")
    session = ann.session(session={"agent": "support"})
    assert session.send(DELEGATES)["files"] == []
    [child] = tenant.api.all(f"{session.path}/children")
    [file] = child["last_send"]["files"]
    assert download(ann, file).status_code == 404
    for suffix in ("", "/link"):
        problem(ann.get(f"{session.path}/files/{file['id']}{suffix}"), 404, "file_not_found")


@pytest.mark.slow
def test_a_tenants_storage_limit_holds_for_tools_uploads_and_forks(tenant):
    tenant.set(limits={"file_storage_mb": 1})
    session, other, size = tenant.api.session(REPORT), tenant.api.session(REPORT), 600_000
    assert names(session.send(asks_for_report(size=size))) == ["report.csv"]
    assert other.send(asks_for_report(size=size))["files"] == []
    assert other.texts("tool")[0].endswith("<not attached: the tenant's files may hold 1 MB in all>")
    problem(tenant.api.post(f"{other.path}/files", content=bytes(size)), 413, "file_storage_full")
    problem(session.post("/fork"), 413, "file_storage_full")
    ok(tenant.api.delete(session.path), 204)
    assert names(other.send(asks_for_report(size=size))) == ["report.csv"]


def test_a_link_opens_one_file_with_no_token_until_its_session_is_deleted(guarded, tenant):
    tenant.agent(REPORT)
    ann, nobody = tenant.user("ann"), Api(guarded.url)
    session = ann.session(session={"agent": "support"})
    file, other = session.send(asks_for_report(name="page.html", count=2))["files"]
    url = session.get(f"/files/{file['id']}/link")["url"]
    response = nobody.get(url)
    assert (response.content, response.headers["content-disposition"][:11]) == (TABLE, "attachment;")

    changed = (
        url.replace(file["id"], other["id"]),
        url.replace("expires=", "expires=9"),
        re.sub(r"issuer=\w+", "issuer=", url),
        url.partition("?")[0],
        url + "é",
    )
    for each in changed:
        problem(nobody.get(each), 403, "invalid_link")
    problem(tenant.user("bob").get(f"{session.path}/files/{file['id']}/link"), 404, "session_not_found")
    ok(ann.delete(session.path), 204)
    problem(nobody.get(url), 404, "session_not_found")


def link_for(session, api):
    [file] = ok(api.get(f"{session.path}/sends/1"))["files"]
    return ok(api.get(f"{session.path}/files/{file['id']}/link"))["url"]


def with_report(user):
    session = user.session(session={"agent": "support"})
    session.send(asks_for_report())
    return session


def test_revoking_a_token_or_a_key_ends_its_links_and_no_others(guarded, tenant):
    tenant.agent(REPORT)
    nobody, sessions = Api(guarded.url), [with_report(tenant.user(name)) for name in ("ann", "bob")]
    anns, bobs = (link_for(session, session.api) for session in sessions)
    operators = link_for(sessions[0], tenant.api)

    assert tenant.api.delete("/tokens", params={"user": "ann"}).is_success
    problem(nobody.get(anns), 403, "link_revoked")
    assert nobody.get(bobs).content == nobody.get(operators).content == TABLE
    assert nobody.get(link_for(sessions[0], tenant.user("ann"))).content == TABLE

    ok(guarded.api.delete(f"/keys/{tenant.key['id']}"), 204)
    for url in (bobs, operators):
        problem(nobody.get(url), 403, "link_revoked")


@pytest.mark.slow
def test_a_link_outlasts_its_tokens_expiry_and_its_signature_is_not_logged(launch, database):
    service = launch(api_key=ADMIN_KEY, log_level="debug")
    tenant = Tenant(service, grants={"plugins": ["make_report"]})
    tenant.agent(REPORT)
    tenant.token("bob")
    session = with_report(tenant.user("ann"))
    before, url = service.url, link_for(session, session.api)
    service.kill()
    for user, age in (("ann", "1 minute"), ("bob", "2 hours")):
        sql(database, f"UPDATE everloop.tokens SET expires_at = now() - interval '{age}' WHERE user_id = '{user}'")
    service.start()
    until(lambda: len(sql(database, "SELECT hash FROM everloop.tokens")) == 1)
    assert Api(service.url).get(url.replace(before, service.url)).content == TABLE
    until(lambda: "/v1/downloads/" in service.output)
    assert url.rpartition("=")[2] not in service.output


@pytest.mark.slow
def test_retention_deletes_the_files_of_an_unused_session_and_of_its_child(launch, database):
    service = launch(retention_days=1)
    old, recent = service.api.session(REPORT, SUBAGENTS), service.api.session(REPORT)
    old.send(DELEGATES)
    assert len(sql(database, "SELECT id FROM everloop.files")) == 2
    [kept] = recent.send(asks_for_report())["files"]
    service.kill()
    sql(
        database, f"UPDATE everloop.sessions SET active_at = now() - interval '2 days' WHERE public_id != '{recent.id}'"
    )
    service.start()
    until(lambda: len(sql(database, "SELECT id FROM everloop.files")) == 1)
    assert download(service.api, kept).content == TABLE


@pytest.mark.slow
def test_a_link_has_the_public_address_works_in_any_process_and_expires(launch):
    brief, usual = launch(file_link_seconds=1), launch(public_url="https://app.example/everloop/")
    session = usual.api.session(REPORT)
    path = f"/files/{session.send(asks_for_report())['files'][0]['id']}/link"
    url = session.get(path)["url"]
    assert url.startswith("https://app.example/everloop/v1/downloads/")
    assert brief.api.get(url.replace("https://app.example/everloop", brief.url)).content == TABLE
    expiring = session.through(brief).get(path)["url"]
    until(lambda: not brief.api.get(expiring).is_success)
    problem(brief.api.get(expiring), 403, "link_expired")
