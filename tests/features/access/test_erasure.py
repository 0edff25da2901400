import pytest

from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.client import ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workflows.runs import says


def rows_with(database, text):
    tables = [name for (name,) in sql(database, "SELECT tablename FROM pg_tables WHERE schemaname = 'everloop'")]
    found = " UNION ".join(f"SELECT '{name}' FROM everloop.{name} t WHERE t::text LIKE $1" for name in tables)
    return {name for (name,) in sql(database, found, f"%{text}%")}


def test_deleting_a_user_leaves_no_row_that_names_them_or_holds_their_words(guarded, tenant, model):
    user, database = unique("user"), guarded.settings["database_url"]
    sets = [{"type": "builtin", "name": name} for name in ("memory", "subagents")]
    tenant.agent(*sets, model.endpoint().tool(approval=True), subagents={"lifecycle": "detached"})
    own = tenant.user(user)
    session = own.session()
    keep = calls("memory_write", path="name", body=user, scope="user")
    session.send(script(keep, calls("spawn_agent", task=f"Greet {user}."), calls("act", of=user)))
    inline = tenant.api.session(instructions=f"Help {user}.", session={"user": user})
    ok(inline.post("/timers", {"Idempotency-Key": "k"}, input=user, delay_seconds=9000), 201)
    ok(tenant.api.put(f"/users/{user}/credentials/act", json={"headers": {"A": "b"}, "origins": ["https://a.example"]}))
    ok(tenant.api.put(f"/users/{user}/budget", json={"max_cost": None, "period": "day"}))
    run = {"spec": {"root": says(user, agent={"instructions": user})}, "user": user}
    ok(tenant.api.post("/workflows/runs", json=run), 202)
    other = Tenant(guarded).api.session(session={"user": user})
    assert len(rows_with(database, user)) > 10

    ok(tenant.api.delete(f"/users/{user}"), 204)
    problem(own.get("/sessions"), 401, "unauthorized")
    ok(other.api.delete(other.path), 204)
    # The other tenant's user still has a stream, which tells of that deletion.
    until(lambda: rows_with(database, user) == {"feeds", "feed_entries"})
    ok(other.api.delete(f"/users/{user}"), 204)
    until(lambda: not rows_with(database, user))


@pytest.mark.parametrize(("step", "status"), [({"text": "Done."}, 200), ({"fail": [{"status": 400, "body": {}}]}, 502)])
def test_deleting_a_user_deletes_the_conversations_that_became_their_sessions(guarded, tenant, step, status):
    user = unique("user")
    items = [{"role": role, "content": user} for role in ("system", "user", "assistant")]
    used = ok(tenant.api.post("/conversations", json={"items": items, "metadata": {"name": user}}))["id"]
    unused = ok(tenant.api.post("/conversations", json={}))["id"]
    tenant.agent()
    body = {"model": "support", "conversation": used, "user": user, "input": script(step)}
    assert tenant.api.post("/responses", json=body).status_code == status

    ok(tenant.api.delete(f"/users/{user}"), 204)
    problem(tenant.api.get(f"/conversations/{used}/items"), 404, "conversation_not_found")
    ok(tenant.api.get(f"/conversations/{unused}"))
    until(lambda: not rows_with(guarded.settings["database_url"], user))


@pytest.mark.slow
def test_sessions_that_have_been_unused_for_too_long_are_deleted(launch, database, model):
    service = launch(api_key=ADMIN_KEY, retention_days=5 / 86400)
    keeper, gate = Tenant(service, retention_days=30), unique()
    kept, running, timed = keeper.api.session(), service.api.session(), service.api.session()
    # Set ahead, so that the sweep cannot take them while they are set up.
    sql(database, "UPDATE everloop.sessions SET active_at = now() + interval '1 hour' WHERE tenant_id = 'default'")
    running.start(script({"text": "Done.", "hold": [gate, 0]}))
    ok(timed.post("/timers", input="Later.", delay_seconds=9000), 201)
    old = service.api.session()
    sql(database, "UPDATE everloop.sessions SET active_at = now() - interval '2 days'")
    until(lambda: service.api.get(old.path).status_code == 404)
    assert all(session.get() for session in (kept, running, timed))


@pytest.mark.slow
def test_retention_deletes_a_list_of_items_that_nobody_adds_to(launch, database):
    service = launch(api_key=ADMIN_KEY, retention_days=5 / 86400)
    api, items = Tenant(service, retention_days=30).api, [{"role": "user", "content": "Hello"}]
    old, added_to, started = (ok(api.post("/conversations", json={"items": items}))["id"] for _ in range(3))
    ok(api.post("/responses", json={"model": "default", "conversation": started, "input": "Go on."}))
    sql(database, "UPDATE everloop.conversations SET used_at = now() - interval '29 days'")
    ok(api.post(f"/conversations/{added_to}/items", json={"items": items}))
    sql(database, "UPDATE everloop.conversations SET used_at = used_at - interval '2 days'")
    until(lambda: api.get(f"/conversations/{old}").status_code == 404)
    assert [api.get(f"/conversations/{each}").status_code for each in (added_to, started)] == [200, 200]
