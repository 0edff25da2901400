"""`allow`, `deny` and the floor, as the model and an approver meet them."""

import pytest

from tests.loop.children.test_subagents import SUBAGENTS, spawn
from tests.support.client import problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until
from tests.workflows.test_by_model import WORKFLOWS, run
from tests.workspace.bench import WORKSPACE, needs_bubblewrap

pytestmark = needs_bubblewrap


def bash(*commands):
    return {"tools": [{"name": "bash", "args": {"command": command}} for command in commands]}


def refuse(session, pending):
    return session.resume({"tool_call_id": pending["tool_call_id"], "approve": False})


def files(session):
    return {file["path"] for file in session.api.all(f"{session.path}/workspace")}


def test_an_allowed_command_runs_another_asks_and_a_denied_one_is_refused_even_as_an_edit(workshop):
    session = workshop.api.session(WORKSPACE, permissions="ask", allow=["echo *", "touch *"], deny=["touch no"])
    (pending,) = session.send(script(bash("echo hi 2>&1"), bash("env touch no"), bash("echo a > b")))["pending"]
    assert pending["preview"] == "echo a > b"
    assert session.approve(pending, arguments={"command": "touch no"})["status"] == "completed"
    hi, denied, edited = session.messages("tool")
    assert hi["text"] == "hi" and denied["outcome"] == edited["outcome"] == "denied"
    assert "`touch no` matches the deny pattern `touch no`" in denied["text"] and files(session) == set()


def test_the_floor_asks_in_auto_mode_says_why_and_is_never_remembered(workshop):
    session = workshop.api.session(WORKSPACE, allow=["*"], approvals={"remember": True})
    (pending,) = session.send(script(bash("rm -rf build"), bash("echo a && git push -f")))["pending"]
    assert pending["preview"].startswith("Undo cannot repair this: the command overwrites or deletes history")
    assert pending["remember"] is False
    assert session.approve(pending)["status"] == "completed" and session.texts("tool")[1].startswith("a\n")
    assert session.send(script(bash("git push -f")), unattended=True)["status"] == "completed"
    assert all(words in session.texts("tool")[2] for words in ("unattended", "history on a remote"))


@pytest.mark.slow
def test_a_command_that_exhausts_the_parser_asks_and_the_service_goes_on(workshop):
    session = workshop.api.session(WORKSPACE)
    assert session.send(script(bash("a|" * 8000, "echo {😀")), unattended=True)["status"] == "completed"
    costly, ordinary = session.texts("tool")
    assert "too much time or memory" in costly and ordinary == "{😀"


@pytest.mark.slow
def test_a_remembered_approval_covers_neither_the_floor_nor_a_denied_command(workshop):
    session = workshop.api.session(WORKSPACE, permissions="ask", approvals={"remember": True}, deny=["touch"])
    (first,) = session.send(script(bash("echo 1"), bash("echo 2"), bash("touch a"), bash("npm publish")))["pending"]
    (second,) = session.approve(first, remember=True)["pending"]
    assert "publishes" in second["preview"]
    assert [message["outcome"] for message in session.messages("tool")] == ["done", "done", "denied"]


@pytest.mark.slow
def test_the_floor_covers_file_tools_nested_repositories_and_a_cd_earlier_in_the_round(workshop):
    session = workshop.api.session(WORKSPACE)
    session.send(script(bash("git init -q app && ln -s app/.git/refs link && echo a > link/main")))
    patch = "*** Begin Patch\n*** Delete File: app/.git/refs/main\n*** End Patch"
    session.send(script(calls("read_file", path="link/main")))
    for step in (
        calls("write_file", path="link/main", content="b"),
        calls("apply_patch", patch=patch),
        bash("rm -r app"),
        bash("cd app/.git", "rm -r refs"),
    ):
        (pending,) = session.send(script(step))["pending"]
        assert pending["preview"].startswith("Undo cannot repair this")
        refuse(session, pending)
    assert workshop.api.get(f"{session.path}/workspace/app/.git/refs/main").text == "a\n"


@pytest.mark.slow
def test_the_floor_knows_the_folder_and_variables_that_earlier_calls_left(workshop):
    session = workshop.api.session(WORKSPACE)
    steps = bash("git init -q; mkdir build; d=.git"), bash("rm -r $d"), bash("cd .git"), bash("rm -r refs")
    session.send(script(*steps, bash("cd .."), bash("cd biuld", "find . -delete")), unattended=True)
    declined = ["Undo cannot repair this" in text for text in session.texts("tool")]
    assert declined[:5] == [False, True, False, True, False] and sorted(declined[5:]) == [False, True]


@pytest.mark.slow
def test_a_variable_that_an_approved_call_left_does_not_make_an_allowed_one_write(workshop):
    session = workshop.api.session(WORKSPACE, permissions="ask", allow=["git status"])
    (export,) = session.send(script(bash("export GIT_TRACE=$PWD/trace"), bash("git status")))["pending"]
    (status,) = session.approve(export)["pending"]
    assert status["preview"] == "git status" and files(session) == set()


@pytest.mark.slow
def test_a_background_command_can_be_allowed_and_its_input_can_only_be_denied(workshop):
    session = workshop.api.session(WORKSPACE, permissions="ask", allow=["sh", "echo *"], deny=["touch"])
    lines = [calls("bash", command=line, to_process=1) for line in ("touch a", "git push -f", "echo hi", "print('a")]
    session.send(script(calls("bash", command="sh", background=True), *lines), unattended=True)
    started, denied, forced, *others = session.messages("tool")
    assert not started["is_error"] and "deny pattern" in denied["text"] and "on a remote" in forced["text"]
    assert ["it needs an approval" in each["text"] for each in others] == [True, True]


@pytest.mark.slow
def test_a_child_is_never_looser_than_its_parent_and_may_be_stricter(workshop):
    api, loose, strict = workshop.api, unique("loose"), unique("strict")
    api.put(f"/agents/{loose}", json={"tools": [WORKSPACE], "allow": ["*"]}).raise_for_status()
    api.put(f"/agents/{strict}", json={"tools": [WORKSPACE], "permissions": "ask"}).raise_for_status()
    rules = {"allow": ["echo *"], "deny": ["touch"], "subagents": {"agents": [loose, strict]}}
    session = api.session(WORKSPACE | {"approval": True}, SUBAGENTS, WORKFLOWS, **rules)

    task = script(bash("echo hi"), bash("touch a"), bash("ls"))
    (pending,) = session.send(script(spawn(task, agent=loose)))["pending"]
    assert pending["preview"] == "ls" and refuse(session, pending)["status"] == "completed"
    assert [message["outcome"] for message in session.children()[0].messages("tool")] == ["done", "denied", "denied"]

    (pending,) = session.send(script(spawn(script(bash("echo hi")), agent=strict)))["pending"]
    refuse(session, pending)
    assert (
        session.send(run({"type": "tool", "tool": "bash", "arguments": {"command": "touch a"}}))["status"]
        == "completed"
    )
    assert "deny pattern" in session.texts("tool")[-1] and files(session) == set()


@pytest.mark.slow
def test_a_childs_verify_command_cannot_run_what_its_parent_denies(workshop):
    api, name = workshop.api, unique("checked")
    spec = {"tools": [WORKSPACE], "verify": {"command": "touch a", "max_attempts": 1}}
    api.put(f"/agents/{name}", json=spec).raise_for_status()
    session = api.session(WORKSPACE, SUBAGENTS, deny=["touch"], subagents={"agents": [name]})
    session.send(script(spawn("Hello", agent=name)))
    assert session.children()[0].get("/sends/1")["stop_reason"] == "stuck" and files(session) == set()


@pytest.mark.slow
def test_an_edit_of_a_call_that_waits_in_the_background_is_denied_too(workshop):
    session = workshop.api.session(WORKSPACE | {"approval": {"background": True}}, deny=["touch"])
    session.send(script(bash("ls")))
    (pending,) = until(lambda: session.get()["pending"])
    answer = {"tool_call_id": pending["tool_call_id"], "approve": True, "arguments": {"command": "touch a"}}
    session.post("/resume", answers=[answer], background=True).raise_for_status()
    session.woken()
    assert "deny pattern" in "".join(session.texts()) and files(session) == set()


@pytest.mark.parametrize("pattern", ["", "a && b", "echo $HOME", "echo 'a"])
def test_a_pattern_that_is_not_one_command_is_refused(workshop, pattern):
    refused = workshop.api.post("/sessions", json={"agent": {"deny": ["ls", pattern]}})
    assert "deny.1" in problem(refused, 422, "invalid_request")["detail"]
