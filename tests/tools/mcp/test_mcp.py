"""Tests MCP tools through a running service, with a real MCP server on each transport."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from everloop.domain.call_outcome import UNKNOWN_OUTCOME
from everloop.tools.mcp.listing import offered_name
from tests.support.client import problem
from tests.support.model import calls, own_tools, script, unique
from tests.support.service import Service
from tests.support.waiting import until
from tests.tools.peers import MCP_SERVER, HttpMcp, Journal

TRANSPORTS = ["stdio", "http", "http with sessions"]
FILES_READ = offered_name("srv", "files.read")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return Journal(tmp_path_factory.mktemp("stdio"))


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with HttpMcp(tmp_path_factory.mktemp("http")) as server:
        yield server


@pytest.fixture(scope="module")
def service(postgres, usual_settings, local):
    config = local.folder / "everloop.toml"
    config.write_text(f"""
        [mcp_servers.srv]
        command = "{sys.executable}"
        args = ["-P", "{MCP_SERVER}", "."]
        env = {{ GIVEN = "yes" }}
        env_from = ["PASSED_ON"]
        start_seconds = 60
        [mcp_servers.absent]
        command = "./absent"
    """)
    settings = usual_settings | {"config": config, "PASSED_ON": "too", "KEPT_BACK": "secret"}
    with Service(database_url=postgres.new_database(), **settings) as running:
        yield running
        assert running.stop() == 0
        assert not any(psutil.pid_exists(entry["pid"]) for entry in local.seen("list"))
        assert "Traceback" not in running.output


class Peer:
    def __init__(self, api, transport, server):
        self.api, self.server, self.is_local = api, server, transport == "stdio"
        self.seen = server.seen
        self.spec = {"type": "mcp", "name": "srv"}
        if not self.is_local:
            self.spec["url"] = server.url + ("/mcp" if transport == "http" else "/old")

    def session(self, *others, **changes):
        """Wait until the server has answered, however slow the machine is."""
        session = self.api.session(self.spec | changes, *others)
        until(lambda: "did not answer" not in str(session.send("Hello.")["warnings"]), 90)
        return session

    def restart(self):
        if self.is_local:
            pid = self.seen("list")[-1]["pid"]
            os.kill(pid, signal.SIGKILL)
            until(lambda: not psutil.pid_exists(pid))
        else:
            self.server.kill()
            self.server.start()


@pytest.fixture(params=TRANSPORTS)
def peer(request, api, local, remote):
    return Peer(api, request.param, local if request.param == "stdio" else remote)


@pytest.fixture
def http(api, remote):
    return Peer(api, "http", remote)


def offered(session):
    request = session.prompt(session.send("Hello.")["index"])["request"]
    return own_tools(request)


def result(session, name, **arguments):
    assert session.send(script(calls(name, **arguments), {"text": "Done."}))["status"] == "completed"
    return session.messages("tool")[-1]


def test_every_page_of_tools_is_offered_under_safe_names_and_bad_schemas_are_left_out(peer):
    session = peer.session()
    names = offered(session)
    assert {"srv_act", "srv_meet", "srv_files_read"} <= set(names) and len(set(names)) == 12
    assert max(map(len, names)) == 64 and not [name for name in names if "bad" in name]
    reads = [result(session, name)["text"] for name in names if "files" in name]
    assert reads == ["ran files.read", "ran files/read", "ran files_read"]


def test_a_servers_instructions_reach_the_model_once_and_only_with_its_tools(peer):
    session = peer.session(only=["act", "meet"])

    def request(**options):
        return json.dumps(session.prompt(session.send("Hello.", **options)["index"])["request"])

    assert request().count("Act before you meet.") == 1
    assert "Act before you meet." not in request(tools=[])


def test_only_narrows_the_tools(http):
    assert offered(http.session(only=["meet", "act", "absent"])) == ["srv_act", "srv_meet"]
    (warning,) = http.session(only=["absent"]).send("Hello.")["warnings"]
    assert "it has: act, die" in warning["message"]


@pytest.mark.slow
def test_a_restart_between_two_calls_of_a_send_is_survived_and_each_runs_once(peer, model):
    gate, tag = model.endpoint("gate", hold=1), unique()
    session = peer.session(gate.tool(timeout_seconds=120))
    send = session.start(script(*(calls(name, tag=tag) for name in ("srv_act", "gate", "srv_act")), {"text": "Done."}))
    gate.wait_for_call()
    peer.restart()
    gate.release()
    assert session.wait(send["index"])["status"] == "completed"
    assert session.texts("tool")[::2] == ["ran act"] * 2
    before, after = peer.seen("act", tag)
    assert before["pid"] != after["pid"]


@pytest.mark.slow
def test_tools_that_are_believed_read_only_run_together(peer):
    session = peer.session(**{} if peer.is_local else {"trust_hints": True})
    session.send(script(calls("srv_meet", "srv_meet", tag=unique()), {"text": "Done."}))
    assert session.texts("tool") == ["ran meet"] * 2


@pytest.mark.slow
def test_a_hint_that_is_not_trusted_leaves_a_tool_a_changing_one(peer):
    session = peer.session(timeout_seconds=0.2, **{"trust_hints": False} if peer.is_local else {})
    assert UNKNOWN_OUTCOME in result(session, "srv_meet", tag=unique())["text"]


@pytest.mark.slow
def test_an_abort_cancels_the_call_on_the_server_and_the_connection_goes_on(peer):
    session, tag = peer.session(), unique()
    session.start(script(calls("srv_hold", tag=tag)))
    (held,) = until(lambda: peer.seen("hold", tag))
    session.abort()
    until(lambda: peer.seen("cancelled", tag))
    assert UNKNOWN_OUTCOME in session.texts("tool")[0]
    assert result(session, "srv_act", tag=tag)["text"] == "ran act"
    (after,) = peer.seen("act", tag)
    assert (after["pid"], after["headers"].get("mcp-session-id")) == (
        held["pid"],
        held["headers"].get("mcp-session-id"),
    )
    (repeat,) = session.send(script(calls("srv_hold", tag=tag)))["pending"]
    assert repeat["repeats"] and len(peer.seen("hold", tag)) == 1


@pytest.mark.slow
def test_a_new_tool_is_offered_to_a_later_send(peer):
    session, tag = peer.session(), unique()
    result(session, "srv_grow", tag=tag)
    until(lambda: f"srv_{tag}" in offered(session))


@pytest.mark.slow
def test_a_call_that_the_server_dies_in_is_unknown_and_not_sent_again(peer):
    session, tag = peer.session(), unique()
    told = result(session, "srv_die", tag=tag)
    if not peer.is_local:
        peer.server.kill()
        down = session.send("Hello.")
        peer.server.start()
        assert down["status"] == "completed" and "Could not connect" in down["warnings"][0]["message"]
    assert told["is_error"] and UNKNOWN_OUTCOME in told["text"]
    assert result(peer.session(), "srv_act")["text"] == "ran act"
    assert len(peer.seen("die", tag)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/mcp", "/old"])
def test_each_agent_calls_with_its_own_headers(http, path):
    tag = unique()
    for key in ("one", "two", "one"):
        result(http.session(url=http.server.url + path, headers={"Authorization": key}), "srv_act", tag=tag)
    headers = [call["headers"] for call in http.seen("act", tag)]
    assert [sent["authorization"] for sent in headers] == ["one", "two", "one"]
    if path == "/old":
        assert headers[0]["mcp-session-id"] == headers[2]["mcp-session-id"] != headers[1]["mcp-session-id"]


def test_a_stdio_server_runs_beside_the_config_with_only_the_variables_named_there(api, local):
    tag = unique()
    result(Peer(api, "stdio", local).session(), "srv_act", tag=tag)
    (call,) = local.seen("act", tag)
    assert (call["env"]["GIVEN"], call["env"]["PASSED_ON"], call["cwd"]) == ("yes", "too", str(local.folder))
    assert not [name for name in call["env"] if name.startswith(("EVERLOOP_", "OPENAI_", "KEPT_BACK"))]


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({}, "The tool returned nothing."),
        ({"content": [text("No such order")], "isError": True}, "No such order"),
        ({"structuredContent": {"a": 1}}, '{"a":1}'),
        ({"content": [text('{"a": 1}')], "structuredContent": {"a": 1}}, '{"a": 1}'),
        ({"content": [text("Found one")], "structuredContent": {"a": 1}}, 'Found one\n{"a":1}'),
        ({"content": [text("Found one")], "structuredContent": {"result": [7]}}, 'Found one\n{"result":[7]}'),
        ({"content": [text("7"), text("a")], "structuredContent": {"result": ["7", "a"]}}, "7\na"),
        ({"content": [text(json.dumps({"a": "Жук"}))], "structuredContent": {"a": "Жук"}}, '{"a": "Жук"}'),
        ({"content": [text("print('\\u0416')")]}, "print('\\u0416')"),
        ({"content": [text("21")], "structuredContent": {"t": 21, "unit": "C"}}, '21\n{"t":21,"unit":"C"}'),
        ({"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}, "<image, image/png: not shown>"),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "c"}}]}, "<resource a:b>\nc"),
        ({"content": [{"type": "resource_link", "name": "n", "uri": "a:b"}]}, "<link to n: a:b>"),
    ],
)
def test_each_kind_of_result_becomes_text(http, given, shown):
    told = result(http.session(), "srv_give", result=given)
    assert (told["text"], told["is_error"]) == (shown, "isError" in given)


@pytest.mark.slow
def test_a_huge_result_is_cut_or_refused(peer):
    session = peer.session()
    told = result(session, "srv_give", size=6 * 2**20)["text"]
    assert told.endswith("over 1000000 characters>" if peer.is_local else UNKNOWN_OUTCOME) and len(told) < 1_000_100
    assert result(session, "srv_act")["text"] == "ran act"


@pytest.mark.slow
@pytest.mark.parametrize(("status", "unknown"), [(403, False), (429, False), (408, True), (409, True), (502, True)])
def test_an_http_error_is_unknown_unless_it_says_that_nothing_ran(http, status, unknown):
    told = result(http.session(url=f"{http.server.url}/gateway?{status}"), "srv_act")["text"]
    assert f"HTTP {status}: No luck" in told and (UNKNOWN_OUTCOME in told) == unknown


@pytest.mark.slow
@pytest.mark.parametrize("code", [-32601, -32602, -32603, 400])
def test_a_protocol_error_from_a_tool_that_ran_leaves_its_outcome_unknown(http, code):
    told = result(http.session(), "srv_refuse", code=code)["text"]
    assert "Not today" in told and UNKNOWN_OUTCOME in told and "did not run" not in told


@pytest.mark.slow
@pytest.mark.parametrize("name", ["srv", "srv_files.read", FILES_READ])
def test_a_guard_can_name_a_server_or_a_tool_whose_name_was_cleaned(http, model, name):
    guard = model.answering(action="skip", output="Refused.").hook("tool.before", tools=[name])
    session = http.api.session(http.spec, hooks=[guard])
    session.send(script(calls(FILES_READ, "srv_act"), {"text": "Done."}))
    assert session.texts("tool") == ["Refused.", "Refused." if name == "srv" else "ran act"]


@pytest.mark.slow
def test_a_server_is_withheld_while_it_lacks_a_tool_that_a_guard_names(http, model):
    guard = model.answering(action="stop").hook("tool.before", tools=["srv_old_name"])
    session = http.api.session(http.spec, hooks=[guard])
    send = session.send(script(calls("srv_act"), {"text": "Done."}))
    assert "srv_old_name" in send["warnings"][0]["message"] and "There is no tool" in session.texts("tool")[0]


@pytest.mark.slow
def test_a_server_that_cannot_be_used_is_a_warning_with_the_cause(http):
    locked = {"type": "mcp", "name": "locked", "url": f"{http.server.url}/locked"}
    session = http.session(locked, {"type": "mcp", "name": "absent"})
    send = session.send(script(calls("srv_act"), {"text": "Done."}))
    assert session.texts("tool") == ["ran act"] and len(send["warnings"]) == 2
    assert all(cause in json.dumps(send["warnings"]) for cause in ("HTTP 401: Bad token", "No such file"))


def test_a_name_that_two_tools_would_share_is_a_warning(http):
    session = http.session({"type": "client", "name": "srv_act"})
    assert "srv_act of srv: another tool has that name" in json.dumps(session.send("Hello.")["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tools", "told"),
    [
        ([{"name": "other"}], "there are: srv, absent"),
        ([{"name": "srv", "headers": {"A": "b"}}], "takes no headers"),
        ([{"name": "srv", "command": "true"}], "command"),
        ([{"name": "srv"}, {"name": "srv"}], "the name srv is taken"),
    ],
)
def test_a_bad_entry_is_refused_when_the_agent_is_stored(api, tools, told):
    response = api.put("/agents/bad", json={"tools": [{"type": "mcp"} | tool for tool in tools]})
    assert told in problem(response, 422, "invalid_request")["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/mcp", "/old"])
def test_each_user_calls_with_their_own_credentials_as_they_are_now(api, remote, path):
    tag, spec = unique(), {"type": "mcp", "name": "srv", "url": remote.url + path, "headers": {"Authorization": "all"}}
    sessions = {user: api.session(spec, session={"user": user}) for user in (unique(), unique())}
    one, other = sessions

    def sent_by(user):
        until(lambda: not sessions[user].send("Hello.")["warnings"], 90)
        result(sessions[user], "srv_act", tag=tag)
        return remote.seen("act", tag)[-1]["headers"]

    for key in ("old", "new"):
        credential = {"headers": {"authorization": key}, "origins": [remote.url]}
        api.put(f"/users/{one}/credentials/srv", json=credential).raise_for_status()
        own, shared = sent_by(one), sent_by(other)
        assert (own["authorization"], shared["authorization"]) == (key, "all")
        assert path == "/mcp" or own["mcp-session-id"] != shared["mcp-session-id"]
    api.delete(f"/users/{one}/credentials/srv").raise_for_status()
    assert sent_by(one)["authorization"] == "all"


def descriptors(pid):
    found = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(str(link.readlink()))
    return found


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_stdio_server_holds_none_of_the_services_sockets(service, local):
    Peer(service.api, "stdio", local).session()
    shared = descriptors(local.seen("list")[-1]["pid"]) & descriptors(service.process.pid)
    assert not [name for name in shared if name.startswith("socket:")]
