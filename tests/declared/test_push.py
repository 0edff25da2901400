"""`everloop agents diff` and `push`, against a service that does not have the project."""

import socket

import pytest
from typer.testing import CliRunner

from everloop.cli.errors import CommandError
from everloop.cli.main import cli
from everloop_client import Everloop
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.client import ok, problem
from tests.support.model import calls, script
from tests.support.service import Service, everloop

TEAM = """
providers.unused.api_key = "${UNSET}"
[agents.lead]
instructions = "One.\\nTwo."
subagents.agents = ["helper"]
[agents.helper]
subagents.agents = ["lead"]
"""


@pytest.fixture(scope="module")
def target(postgres, usual_settings):
    settings = usual_settings | {"api_key": ADMIN_KEY, "outbound_allow": "127.0.0.1"}
    with Service(database_url=postgres.migrated_database(), **settings) as service:
        yield service


@pytest.fixture
def tenant(target):
    return Tenant(target)


@pytest.fixture
def run(project, target, monkeypatch):
    """Run `everloop agents` in this process, which spares each command its imports."""
    monkeypatch.chdir(project.folder)

    def command(*arguments, key=ADMIN_KEY, url=target.url, **variables):
        env = {"EVERLOOP_API_KEY": key, "EVERLOOP_DOTENV": "off", "EVERLOOP_PLUGINS": None, **variables}
        result = CliRunner().invoke(cli, ["agents", *arguments, "--url", url], env=env, catch_exceptions=False)
        return result.exit_code, result.output.splitlines()

    return command


def versions(tenant):
    return {agent["name"]: agent["version"] for agent in tenant.api.all("/agents") if agent["name"] != "default"}


def test_diff_shows_what_push_then_stores_once(project, run, tenant):
    key = tenant.key["key"]
    project.write("everloop.toml", TEAM)
    status, lines = run("diff", key=key)
    assert (status, lines[:2], versions(tenant)) == (3, ["helper: new", '  + subagents.agents = ["lead"]'], {})
    pushed = ["helper: pushed version 1", "lead: pushed version 1", "2 pushed, 0 unchanged."]
    assert run("push", key=key) == (0, pushed)
    assert run("push", key=key) == (0, ["0 pushed, 2 unchanged."])
    assert run("diff", key=key) == (0, ["0 to push, 2 unchanged."])

    project.write("everloop.toml", TEAM.replace("Two.", "Greet {{ session.user }}."))
    assert run("diff", key=key)[1] == [
        "lead: differs from version 1",
        "  + expand_instructions = true",
        "  - instructions: Two.",
        "  + instructions: Greet {{ session.user }}.",
        "1 to push, 1 unchanged.",
    ]
    assert (run("push", key=key)[0], run("diff", key=key)[0], versions(tenant)) == (0, 0, {"lead": 2, "helper": 1})


def test_a_changed_secret_is_found_and_pushed_but_never_shown(project, run, tenant, model):
    endpoint, key = model.endpoint("t"), tenant.key["key"]
    tool = f'type = "http"\nname = "t"\nurl = "{endpoint.url}&token=${{IN_URL}}"\nheaders.Authorization = "${{HEADER}}"'
    project.write("everloop.toml", f"[[agents.a.tools]]\n{tool}")
    first = {"HEADER": "hush-1", "IN_URL": "hush-2"}
    assert "hush" not in str([run("diff", key=key, **first), run("push", key=key, **first)])
    assert run("diff", key=key, **first)[0] == 0

    for variable, field in ("IN_URL", "url"), ("HEADER", "headers.Authorization"):
        changed = first | {variable: "hush-3"}
        lines = ["a: differs from version 1", f"  ~ tools.t.{field} has another secret", "1 to push, 0 unchanged."]
        assert run("diff", key=key, **changed) == (3, lines)
    assert run("push", key=key, **changed) == (0, ["a: pushed new secrets for version 1", "1 pushed, 0 unchanged."])
    tenant.api.session(session={"agent": "a"}).send(script(calls("t"), {}))
    assert endpoint.calls()[0]["headers"]["authorization"] == "hush-3"


def test_naming_an_agent_pushes_its_sub_agents_too(project, run, tenant):
    project.specs('Agent("lead", tools=[Agent("helper")])\nAgent("other")')
    assert run("push", "lead", "--tenant", tenant.id)[0] == 0
    assert versions(tenant) == {"helper": 1, "lead": 1}
    with pytest.raises(CommandError, match="The project has no agent laed"):
        run("push", "laed")


def test_a_tenant_that_refuses_one_agent_gets_none_and_the_others_go_on(project, run, target):
    refusing, granted = Tenant(target), Tenant(target, grants={"models": ["big"]})
    project.write("everloop.toml", '[agents.a]\n[agents.b]\nmodel = "big"')
    status, lines = run("push", "--tenant", refusing.id, "--tenant", granted.id)
    assert (status, versions(refusing), versions(granted)) == (1, {}, {"a": 1, "b": 1})
    assert lines == [
        f"{refusing.id}: the service refuses everloop.toml, line 2: agents.b: "
        "The admin has not granted this tenant the model big.",
        f"{granted.id}/a: pushed version 1",
        f"{granted.id}/b: pushed version 1",
        f"2 pushed, 0 unchanged. Not finished, in 1 of 2 tenants: {refusing.id}.",
    ]


def test_all_tenants_get_the_agents(project, run, target):
    tenants = [Tenant(target), Tenant(target)]
    project.write("everloop.toml", "[agents.everywhere]")
    assert run("push", "--all-tenants")[0] == 0
    assert [ok(each.api.get("/agents/everywhere"))["version"] for each in (target, *tenants)] == [1, 1, 1]


def test_only_the_admin_can_name_tenants_and_they_must_exist(project, run, tenant, target):
    project.write("everloop.toml", "[agents.a]")
    with pytest.raises(CommandError, match="admin key"):
        run("push", "--tenant", Tenant(target).id, key=tenant.key["key"])
    with pytest.raises(CommandError, match="There is no tenant 'typo'"):
        run("push", "--tenant", tenant.id, "--tenant", "typo")
    assert run("push", "--tenant", "")[0] == run("push", "--tenant", tenant.id, "--all-tenants")[0] == 2
    assert versions(tenant) == {}
    problem(tenant.user().post("/agents/a/diff", json={}), 403, "operators_only")


def test_a_failure_between_two_agents_says_what_was_done(project, run, tenant, target, monkeypatch):
    project.write("everloop.toml", "[agents.a]\n[agents.b]\n[agents.c]")
    put = Everloop.put_agent

    def put_and_revoke(client, name, spec):
        stored = put(client, name, spec)
        ok(target.api.delete(f"/keys/{tenant.key['id']}"), 204)
        return stored

    monkeypatch.setattr(Everloop, "put_agent", put_and_revoke)
    status, lines = run("push", key=tenant.key["key"])
    assert (status, lines[:3]) == (1, ["a: pushed version 1", "b: not pushed", "c: not pushed"])
    assert "valid key" in lines[3] and lines[4] == "1 pushed, 0 unchanged. Not finished."


def test_ctrl_c_says_what_was_done_and_a_second_push_does_the_rest(project, run, target, monkeypatch):
    project.write("everloop.toml", "[agents.a]\n[agents.b]")
    first, second, third = tenants = [Tenant(target) for _ in range(3)]
    arguments = [word for tenant in tenants for word in ("--tenant", tenant.id)]
    put, done = Everloop.put_agent, []

    def put_until_interrupted(client, name, spec):
        done.append(stored := put(client, name, spec))
        if len(done) == 3:
            raise KeyboardInterrupt
        return stored

    monkeypatch.setattr(Everloop, "put_agent", put_until_interrupted)
    status, lines = run("push", *arguments)
    assert (status, lines[2:4]) == (1, [f"{second.id}/a: not known to be pushed", f"{second.id}/b: not pushed"])
    assert lines[-1] == f"2 pushed, 0 unchanged. Not finished, in 2 of 3 tenants: {second.id}, {third.id}."
    assert run("push", *arguments)[1][-1] == "3 pushed, 3 unchanged."
    assert versions(first) == versions(second) == versions(third) == {"a": 1, "b": 1}


def test_a_service_that_is_down_is_an_error_and_not_a_difference(project, run, monkeypatch):
    project.write("everloop.toml", "[agents.a]")
    monkeypatch.setattr("everloop.cli.agents._PATIENCE_SECONDS", 0)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, lines = run("diff", url=f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert status == 1 and "--url" in lines[0]


@pytest.mark.slow
def test_a_python_tool_that_the_service_lacks_is_named_with_its_line(project, target):
    project.specs('def lookup() -> str:\n    "Look up."\nAgent("shop", tools=[lookup])')
    done = everloop("agents", "push", "--url", target.url, cwd=project.folder, api_key=ADMIN_KEY)
    assert (done.returncode, done.stdout) == (1, "0 pushed, 0 unchanged. Not finished.\n")
    assert (
        "shop.py, line 4: agents.shop.tools.0.name: no plugin that the service has loaded defines lookup" in done.stderr
    )
