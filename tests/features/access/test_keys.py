import pytest

from tests.features.access.people import Tenant
from tests.support.client import Api, frames, ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.service import everloop
from tests.support.waiting import until


def test_a_key_is_stored_as_a_hash_and_revoked_with_its_tokens(guarded, tenant):
    token = tenant.token(agents=["default"])
    user = Api(guarded.url, token)
    user.session().assert_still_works()
    stored = str(
        sql(guarded.settings["database_url"], "SELECT k::text, t::text FROM everloop.keys k, everloop.tokens t")
    )
    listed = guarded.api.all("/keys", tenant=tenant.id)
    assert [key["id"] for key in listed] == [tenant.key["id"]]
    assert not any(secret in str([stored, listed, guarded.output]) for secret in (tenant.key["key"], token))

    ok(guarded.api.delete(f"/keys/{tenant.key['id']}"), 204)
    for api in (tenant.api, user):
        problem(api.get("/sessions"), 401, "unauthorized")


def test_an_operator_is_told_their_tenant(guarded, tenant):
    own, admin = ok(tenant.api.get("/me")), ok(guarded.api.get("/me", headers={"Everloop-Tenant": tenant.id}))
    assert [(each["tenant"], each["is_admin"]) for each in (own, admin)] == [(tenant.id, False), (tenant.id, True)]


def test_tenants_have_their_own_ids_and_the_admin_can_act_in_any(guarded, tenant):
    other = Tenant(guarded)
    for each in (tenant, other):
        each.api.session(session={"id": "same", "title": each.id})
    assert ok(guarded.api.get("/sessions/same", headers={"Everloop-Tenant": other.id}))["title"] == other.id
    assert ok(tenant.api.get("/sessions/same", headers={"Everloop-Tenant": other.id}))["title"] == tenant.id
    problem(guarded.api.get("/sessions", headers={"Everloop-Tenant": "absent"}), 404, "tenant_not_found")


@pytest.mark.slow
def test_only_a_read_only_token_works_in_a_url_and_its_stream_ends_when_it_is_revoked(guarded, tenant):
    tenant.agent()
    session, nobody = tenant.api.session(session={"agent": "support", "user": "ann"}), Api(guarded.url)
    for secret in (tenant.token(), tenant.key["key"]):
        problem(nobody.get(f"{session.path}/events", params={"token": secret}), 401, "unauthorized")
    token = tenant.token(read_only=True)
    ok(nobody.get(f"{session.path}/messages", params={"token": token, "limit": 1}))
    with nobody.stream("GET", f"{session.path}/events", params={"token": token}) as response:
        ok(tenant.api.delete("/tokens?user=ann"), 204)
        session.start(script({"words": 3000, "delay_ms": 20}))
        assert "send.completed" not in [frame.type for frame in frames(response)]
    session.abort()
    assert token not in guarded.output


def test_a_token_expires(tenant):
    user = tenant.user(ttl_seconds=0.2)
    until(lambda: user.get("/sessions").status_code == 401)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "grant"),
    [
        ({"model": "priced"}, {"models": ["pri*"]}),
        ({"fallback_models": ["priced"]}, {"models": ["priced"]}),
        ({"context": {"fold_model": "priced"}}, {"models": ["*"]}),
        ({"tools": [{"type": "python", "name": "add"}]}, {"plugins": ["add"]}),
        ({"hooks": [{"name": "weather"}]}, {"plugins": ["weather"]}),
        ({"memory_provider": "diary"}, {"plugins": ["diary"]}),
    ],
)
def test_what_the_service_owns_needs_a_grant_also_after_the_agent_was_stored(tenant, spec, grant):
    problem(tenant.api.post("/sessions", json={"agent": spec}), 403, "not_granted")
    problem(
        tenant.api.post("/workflows/runs", json={"spec": {"root": {"type": "agent", "agent": spec}}}),
        403,
        "not_granted",
    )
    tenant.set(grants=grant)
    session = tenant.api.session(**spec) if "tools" not in spec else tenant.api.session(*spec["tools"])
    session.assert_still_works()
    exported = session.get("/export")
    tenant.set(grants=dict.fromkeys(grant, ()))
    assert "not granted" in session.send("Again.")["error"]["message"]
    problem(tenant.api.post("/sessions/import", json=exported), 403, "not_granted")


@pytest.mark.parametrize(
    "spec",
    [
        {"tools": [{"type": "builtin", "name": "workspace"}]},
        {"verify": {"command": "true"}},
        {"tools": [{"type": "builtin", "name": "skills"}]},
        {"tools": [{"type": "mcp", "name": "files"}]},
    ],
)
def test_the_workspace_skills_and_local_servers_need_a_grant(tenant, spec):
    problem(tenant.api.put("/agents/a", json=spec), 403, "not_granted")


def test_changing_one_thing_about_a_tenant_keeps_the_rest(tenant):
    tenant.set(grants={"plugins": ["add"]}, limits={"streams": 5})
    spec = tenant.set(grants={"workspace": True})["spec"]
    assert (spec["grants"]["plugins"], spec["grants"]["workspace"], spec["limits"]["streams"]) == (["add"], True, 5)


@pytest.mark.slow
def test_secrets_survive_a_change_of_key(launch, database, model):
    act, old, new = model.endpoint(), unique("first-key"), unique("second-key")
    service, hook = launch(secret_key=old), model.answering()
    session = service.api.session(
        act.tool(headers={"X-Agent": "hush-1"}),
        hooks=[hook.hook("send.start", headers={"X-Hook": "hush-2"})],
        session={"user": "ann"},
    )
    ok(service.api.put("/users/ann/credentials/act", json={"headers": {"X-User": "hush-3"}}))

    def stored():
        return str(
            sql(database, "SELECT a::text FROM everloop.agents a UNION SELECT c::text FROM everloop.credentials c")
        )

    service.kill()
    refused = everloop("migrate", database_url=database, secret_key=new)
    assert refused.returncode == 1 and "EVERLOOP_SECRET_KEY" in refused.stderr
    assert everloop("migrate", database_url=database, secret_key=f"{new},{old}").returncode == 0

    service.start(secret_key=new)
    session.send(script(calls("act")))
    heard = act.calls()[0]["headers"] | hook.calls()[0]["headers"]
    assert [heard[name] for name in ("x-agent", "x-hook", "x-user")] == ["hush-1", "hush-2", "hush-3"]
    assert "hush" not in str([stored(), session.get("/export"), session.events(), service.output])
