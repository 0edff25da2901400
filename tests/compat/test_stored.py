"""The data of each earlier release opens with nothing lost, and its unfinished work continues."""

import asyncio

import asyncpg
import pytest

from everloop.store.database import Database
from everloop.store.migrate import migrate
from tests.compat import secured
from tests.compat.make import CONFIG
from tests.compat.release import KEYS, releases, row_counts
from tests.support.client import Api, Session, ok
from tests.support.postgres import Connection

pytestmark = pytest.mark.slow

each_release = pytest.mark.parametrize("release", releases(), ids=lambda release: release.name)
each_with_secrets = pytest.mark.parametrize(
    "release", [each for each in releases() if each.read("expected.json").get("secured")], ids=lambda each: each.name
)


@pytest.fixture
def start(launch, tmp_path):
    (config := tmp_path / "everloop.toml").write_text(CONFIG)
    return lambda *arguments, **changes: launch(*arguments, config=config, outbound_allow="127.0.0.1", **KEYS | changes)


def known_part(new, old):
    """Return `new` without the fields that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: known_part(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [known_part(*pair) for pair in zip(new, old, strict=True)]
    # The order of a sum moves its last digit.
    return pytest.approx(new) if isinstance(new, float) else new


async def restore_and_migrate(url, dump):
    connection = await asyncpg.connect(url)
    await connection.execute(dump)
    await connection.close()
    async with Database(url, pool_size=1, lease_seconds=60) as db:
        await migrate(db)


def assert_goes_on(session):
    """Finish the stored session, which waits for an approval and has a timer that is due."""
    [waiting] = [send for send in session.api.all(f"{session.path}/sends") if send["status"] == "waiting"]
    assert session.approve(*waiting["pending"])["output_text"] == "Refunded."
    assert not session.messages("tool")[-1]["is_error"]
    woken = session.woken(waiting["index"] + 1)
    assert (woken["source"], woken["output_text"]) == ("timer", "Reminded.")
    assert session.get("/search", q="order")["data"]
    assert "Order A-17" in str(session.prompt(1)["request"])
    assert '<notice name="time">' not in session.prompt(1)["blocks"][-1]["text"]
    session.assert_still_works()


@each_release
def test_a_dump_opens_whole_and_its_work_goes_on(release, postgres, model, start):
    expected, url = release.read("expected.json", model), postgres.new_database()
    asyncio.run(restore_and_migrate(url, release.read("database.sql", model)))
    with Connection(url) as run:
        rows = row_counts(run)
    # The ledger has taken over what this table held.
    expected["rows"].pop("tenant_costs", None)
    assert [table for table, count in expected["rows"].items() if not 0 < count <= rows[table]] == []

    api = start("serve", "--no-worker", database_url=url).api
    for path, answer in expected["answers"].items():
        # Projections are caches, which a newer release writes in its own words.
        for projection in answer["data"] if path.endswith("/projections") else ():
            del projection["version"], projection["text"]
        assert known_part(ok(api.get(path)), answer) == answer, path

    for listed in api.all("/sessions"):
        replies = [m for m in Session(api, listed["id"]).messages("assistant", include_superseded=True) if m["text"]]
        assert (listed["unread"], listed["read_through"]) == (0, (listed["last_send"] or {"index": 0})["index"])
        assert listed["last_reply_at"] == (replies[-1]["created_at"] if replies else None)

    # The release showed end users the calls of any tool that was not private. They are now hidden by default.
    token = ok(api.post("/tokens", json={"user": "u-7", "agents": ["support"]}), 201)["token"]
    as_user = Session(Api(str(api.base_url).removesuffix("/v1/"), token), "waiting").messages()
    assert {m["text"] for m in as_user if m["role"] == "tool"} == {"<private>"}
    assert {call["arguments"] for m in as_user for call in m["tool_calls"]} == {"{}"}

    service = start(database_url=url)
    assert Session(service.api, "queued").wait()["output_text"] == "Dequeued."
    assert_goes_on(Session(service.api, "waiting"))
    Session(service.api, "sliced").assert_still_works()
    assert Session(service.api, "sliced").events()[0].type == "send.started"
    if expected["key"]:
        with Api(service.url, expected["key"]) as tenant:
            assert tenant.all("/sessions") == []


@each_release
def test_an_export_opens_whole_and_its_work_goes_on(release, model, start):
    export, api = release.read("export.json", model), start("serve", "--no-worker").api
    ok(api.post("/sessions/import", json=export), 201)
    again = known_part(ok(api.get("/sessions/waiting/export")), export)
    # This service has no agent of that name, so the session has an inline copy.
    assert [agent["spec"] for agent in again.pop("agents")] == [agent["spec"] for agent in export.pop("agents")]
    assert again == export
    [timer] = api.all("/timers", paused_by="import")
    ok(api.post(f"/sessions/waiting/timers/{timer['id']}/unpause"))
    assert_goes_on(Session(start().api, "waiting"))


@each_with_secrets
def test_a_dumps_secrets_credentials_and_entries_still_work(release, postgres, model, start):
    stored = release.read("expected.json", model)["secured"]
    asyncio.run(restore_and_migrate(url := postgres.new_database(), release.read("database.sql", model)))
    api = start(database_url=url).api
    imported = ok(api.post("/sessions/import", json=stored["export"]), 201)["id"]
    for session_id in ("secured", "inline", imported):
        assert "Is a vegan." in str(secured.assert_works(Session(api, session_id), model, stored))
    secured.assert_webhook_works(model, stored)
    with Connection(url) as run:
        for table in row_counts(run):
            assert secured.IN_CLEAR not in str(run(f"SELECT rows::text FROM everloop.{table} AS rows")), table


@each_with_secrets
def test_an_export_gets_the_secrets_of_the_same_agent_on_a_new_service(release, model, start):
    stored = release.read("expected.json", model)["secured"]
    api = start().api
    # The secret that 0.2.0 stored is too short to be given to a new service.
    for endpoint in (*stored["spec"]["tools"], *stored["spec"]["hooks"]):
        endpoint["secret"] = secured.SIGNING_SECRET
    ok(api.put("/agents/secured", json=stored["spec"]))
    ok(api.put("/users/u-8/credentials/act", json={"headers": {"X-User": f"{secured.IN_CLEAR}-user"}}))
    assert ok(api.post("/sessions/import", json=stored["export"]), 201)["agent"] == "secured"
    secured.assert_works(Session(api, "secured"), model, stored)
