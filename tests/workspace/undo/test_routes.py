"""Tests restores, diffs and the list of checkpoints through the service."""

import json
import os
import subprocess
from contextlib import suppress

import pytest

from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until
from tests.workspace.bench import WORKSPACE, Bench, needs_bubblewrap
from tests.workspace.undo.trees import as_git_sees_it, tree

UPHEAVAL = r"""
printf 'a\r\nB\r\n' > crlf.txt; chmod 751 run.sh; rm data.bin; mkdir -p data.bin/empty; rm -r src; echo file > src
ln -s crlf.txt link; printf '\0\1\377' > $'odd \xff\nname'; echo built > ignored.log
"""
FILES = {"crlf.txt": b"a\r\nb\r\n", "run.sh": b"true", "data.bin": b"\0\xff", "src/a.py": b"a", ".gitignore": b"*.log"}


def writes(path, content="agent"):
    return calls("write_file", path=path, content=content)


def restore(session, **body):
    return session.post("/workspace/restore", **body)


def diff(session, **query):
    response = session.api.get(f"{session.path}/diff", params=query)
    assert response.status_code == 200, response.text
    return response.content


def notices(model, text):
    return json.dumps(model.requests(text)[-1]["messages"]).count("has restored the workspace")


@needs_bubblewrap
def test_a_restore_puts_back_all_that_a_command_changed_and_git_applies_the_diff(workshop, root_of, tmp_path):
    root = root_of(bench := Bench(workshop.api, FILES))
    subprocess.run(["cp", "-R", root, copy := tmp_path / "copy"], check=True)
    before = tree(root)
    bench.bash(UPHEAVAL)
    after = tree(root)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff(bench.session), cwd=copy, check=True)
    assert as_git_sees_it(tree(copy)) == as_git_sees_it(after)

    result = ok(restore(bench.session, send_index=0))
    assert tree(root) == before and {"src/a.py", "ignored.log"} < set(result["restored"])
    assert (result["kept"], result["not_covered"], diff(bench.session)) == ([], [], b"")
    ok(restore(bench.session, send_index=1))
    assert tree(root) == after
    assert diff(bench.session, from_send=1, to_send=0) == diff(
        bench.session, from_checkpoint=result["before_checkpoint"], to_send=0
    )
    kinds = [each["kind"] for each in workshop.api.all(f"{bench.session.path}/checkpoints", limit=4)]
    assert kinds == ["start", "end", *["before_restore", "restore"] * 2]


def test_a_users_upload_is_kept_or_named_and_force_can_be_taken_back(bench):
    bench.session.send(script(writes("a"), writes("b")))
    bench.put("notes", b"user")
    bench.put("a", b"user")
    refusal = problem(restore(bench.session, send_index=0), 409, "workspace_changed")
    assert (refusal["paths"], refusal["kept"], set(bench.listed())) == (["a"], ["notes"], {"a", "b", "notes"})
    forced = ok(restore(bench.session, send_index=0, force=True))
    assert (forced["overwritten"], forced["kept"], set(bench.listed())) == (["a"], ["notes"], {"notes"})
    assert (ok(restore(bench.session, send_index=0, force="all"))["overwritten"], bench.listed()) == (["notes"], {})
    ok(restore(bench.session, checkpoint=forced["before_checkpoint"]))
    assert (bench.get("a"), bench.get("b"), bench.get("notes")) == (b"user", b"agent", b"user")
    assert ok(restore(bench.session, send_index=1))["kept"] == ["a", "notes"]


def test_what_a_user_changed_between_sends_or_during_an_approval_is_not_the_agents(workshop, root_of):
    bench = Bench(workshop.api)
    bench.session = session = workshop.api.session(WORKSPACE, permissions="ask")
    root = root_of(bench)
    session.send("Hello")
    (root / "a").write_text("user")
    (pending,) = session.send(script(calls("read_file", path="a"), writes("a")))["pending"]
    (root / "b").write_text("user")
    problem(restore(session, send_index=1), 409, "session_busy")
    session.approve(pending)
    assert problem(restore(session, send_index=1), 409, "workspace_changed")["kept"] == ["b"]
    assert ok(restore(session, before_send=2))["restored"] == ["a"]
    assert (bench.get("a"), bench.get("b")) == (b"user", b"user")


@needs_bubblewrap
def test_an_aborted_send_can_be_restored_at_once_and_changes_around_it_stay_the_users(bench, root_of):
    root = root_of(bench)
    bench.session.start(script(calls("bash", command="echo half > done; sleep 60")))
    until(lambda: "done" in bench.listed() and bench.get("done"))
    bench.put("uploaded", b"user")
    problem(restore(bench.session, send_index=0), 409, "session_busy")
    bench.session.abort()
    (root / "saved").write_text("user")
    result = ok(restore(bench.session, send_index=0))
    assert (result["restored"], result["kept"]) == (["done"], ["saved", "uploaded"])
    ok(restore(bench.session, send_index=1))
    assert bench.get("done") == b"half\n"


@needs_bubblewrap
def test_what_a_background_process_writes_after_its_send_is_the_sessions(bench):
    bench.do("bash", command="until [ -e go ]; do sleep 0.05; done; sleep 0.2; touch built; sleep 60", background=True)
    # An upload would claim what changes at the same time, so the agent gives the signal.
    bench.do("write_file", path="go", content="")
    until(lambda: "built" in bench.listed())
    bench.put("uploaded", b"user")
    result = ok(restore(bench.session, send_index=0))
    assert (result["restored"], result["kept"]) == (["built", "go"], ["uploaded"])
    bench.do("stop_process", id=1)


@needs_bubblewrap
def test_a_file_that_is_saved_while_a_command_only_reads_is_the_users(bench, root_of):
    root = root_of(bench)
    os.mkfifo(root / "gate")
    (root / "gate").chmod(0o644)
    bench.session.start(script(writes("a"), calls("bash", command="cat gate")))

    def open_gate():
        with suppress(OSError):
            return os.open(root / "gate", os.O_WRONLY | os.O_NONBLOCK)

    with os.fdopen(until(open_gate), "w"):
        (root / "saved").write_text("user")
    bench.session.wait(1)
    result = ok(restore(bench.session, send_index=0))
    assert (result["restored"], result["kept"]) == (["a"], ["saved"])


def test_a_file_tools_changes_are_undone_under_whatever_name_it_gave(bench, root_of):
    bench.put("real/a", b"a\n")
    (root := root_of(bench)).joinpath("link").symlink_to("real")
    before = tree(root)
    patch = "*** Begin Patch\n*** Update File: link/a\n*** Move to: ./new/deep/b\n@@\n-a\n+b\n*** End Patch"
    steps = calls("read_file", path="link/a"), calls("apply_patch", patch=patch), writes("/workspace/link/c")
    bench.session.send(script(*steps))
    assert ok(restore(bench.session, send_index=0))["restored"] == ["new", "new/deep", "new/deep/b", "real/a", "real/c"]
    assert tree(root) == before


def test_a_send_that_changed_nothing_was_dropped_or_was_replaced_can_be_restored(bench, model):
    session = bench.session
    session.start(script(writes("a"), {"text": "Done.", "hold": [gate := unique(), 0]}))
    session.start("Dropped")
    ok(session.post("/sends/2/abort"))
    model.release(gate)
    session.wait(1)
    session.send("No tools")
    session.send(script(writes("b")))
    session.send(script(writes("c")), after_send=3)
    for index, files in ((2, {"a"}), (4, {"a", "b"}), (3, {"a"})):
        ok(restore(session, send_index=index))
        assert set(bench.listed()) == files


def test_sends_that_fail_or_are_aborted_while_they_wait_have_checkpoints(workshop):
    bench = Bench(workshop.api)
    bench.session = session = workshop.api.session(WORKSPACE, {"type": "client", "name": "pick"})
    assert session.send(script(writes("a"), {"fail": [{"status": 401}]}))["status"] == "failed"
    assert session.send(script(writes("b"), calls("pick")))["status"] == "waiting"
    session.abort()
    for index, files in ((0, set()), (2, {"a", "b"}), (1, {"a"})):
        ok(restore(session, send_index=index))
        assert set(bench.listed()) == files


def test_the_model_is_told_of_a_restore_once_and_its_request_only_grows(bench, model):
    bench.session.send(first := script(writes("a"), {"text": "Done."}))
    earlier = model.requests(first)[-1]["messages"]
    ok(restore(bench.session, send_index=0))
    for _ in range(2):
        bench.session.send(text := script({"text": "Ok."}))
        messages = model.requests(text)[-1]["messages"]
        assert notices(model, text) == 1 and messages[: len(earlier)] == earlier
        earlier = messages


def test_an_edit_restores_the_files_once_and_only_if_asked(bench, model):
    session = bench.session
    session.send(script(writes("a")))
    session.send(script(writes("b")))
    bench.put("notes", b"user")
    body = {"input": script(writes("c")), "after_send": 1, "restore_files": True, "stream": False}
    key = {"Idempotency-Key": unique()}
    send = ok(session.post("/sends", key, **body))
    assert set(bench.listed()) == {"a", "c", "notes"} and notices(model, body["input"]) == 1
    assert [warning["code"] for warning in send["warnings"]] == ["changes_kept"]

    bench.put("c", b"user")
    assert ok(session.post("/sends", key, **body))["index"] == 3
    assert problem(session.post("/sends", **body), 409, "workspace_changed")["paths"] == ["c"]
    session.send("Again", after_send=2, options_of=3)
    assert bench.get("c") == b"user"
    session.send("Again", after_send=2, restore_files=True, force_restore=True)
    assert set(bench.listed()) == {"a", "notes"}


def test_sessions_of_a_project_undo_only_their_own_work_and_never_protected_paths(workshop, shared):
    api = workshop.api
    ok(api.post("/projects", json={"name": (name := unique()), "read_only": ["vendor/"]}), 201)
    ann, bob = Bench(api), Bench(api)
    ann.session, bob.session = (api.session(WORKSPACE, session={"project": name}) for _ in range(2))
    ann.session.send(script(writes(name), writes("shared")))
    bob.session.send(script(writes("bob"), calls("read_file", path="shared"), writes("shared", "bob")))
    (root,) = (path.parent for path in (shared / "data/workspaces").glob(f"*/files/{name}"))
    (root / "vendor").mkdir()
    for path in (".env", "vendor/lib"):
        (root / path).write_text("protected")
    assert problem(restore(ann.session, send_index=0), 409, "workspace_changed")["paths"] == ["shared"]
    assert ok(restore(bob.session, send_index=0))["restored"] == ["bob", "shared"]
    assert b"protected" not in diff(ann.session) and b".env" not in diff(ann.session)
    result = ok(restore(ann.session, send_index=0, force="all"))
    assert (result["restored"], result["overwritten"], result["not_covered"]) == (["shared", name], [], [])
    assert set(tree(root)) == {".env", "vendor", "vendor/lib"}


@pytest.mark.slow
def test_a_childs_changes_are_undone_with_the_send_that_started_it(workshop):
    session = workshop.api.session(WORKSPACE, {"type": "builtin", "name": "subagents"})
    session.send(script(calls("spawn_agent", task=script(writes("a")))))
    problem(restore(session.children()[0], send_index=0), 409, "child_session")
    assert ok(restore(session, before_send=1))["restored"] == ["a"]


@pytest.mark.slow
def test_a_fork_starts_a_history_of_its_own(bench):
    bench.session.send(script(writes("a")))
    fork = Session(bench.api, ok(bench.session.post("/fork"), 201)["id"])
    problem(restore(fork, send_index=1), 404, "checkpoint_not_found")
    problem(fork.post("/sends", input="Again", after_send=0, restore_files=True), 404, "checkpoint_not_found")
    fork.send(script(writes("b")))
    assert ok(restore(fork, send_index=0))["restored"] == ["b"]


def test_a_send_goes_on_with_a_warning_if_its_checkpoints_cannot_be_stored(bench, root_of):
    bench.session.send("Hello")
    (root_of(bench).parent / "checkpoints/store.sqlite").write_text("damaged" * 100)
    send = bench.session.send(script(writes("a")))
    assert (send["status"], [each["code"] for each in send["warnings"]]) == ("completed", ["checkpoint_failed"])
    problem(restore(bench.session, send_index=1), 409, "workspace_unusable")
    assert bench.get("a") == b"agent"


def test_bad_requests_name_their_fault(workshop, bench):
    session = bench.session
    assert (diff(session), session.get("/checkpoints")["data"]) == (b"", [])
    problem(restore(session, send_index=1), 404, "send_not_found")
    problem(restore(session, checkpoint=7), 404, "checkpoint_not_found")
    for body in ({"force": True}, {"send_index": -1}, {"send_index": 0, "checkpoint": 1}):
        ok(restore(session, **body), 422)
    assert "needs after_send" in ok(session.post("/sends", input="Hi", restore_files=True), 422)["detail"]
    plain = workshop.api.session()
    assert "workspace tools" in ok(plain.post("/sends", input="Hi", after_send=0, restore_files=True), 422)["detail"]


@pytest.mark.slow
def test_a_crash_neither_loses_a_commands_changes_nor_repeats_an_edits_restore(launch, model, tmp_path):
    service = launch(workspace="true", workspace_dir=tmp_path, workspace_sandbox="off")
    bench = Bench(service.api)
    bench.session.send(script(writes("first")))
    (root,) = tmp_path.glob("*/files")
    text = script(calls("bash", command="touch second; while [ ! -e ../stop ]; do sleep 0.1; done"), {"text": "Done."})
    bench.session.start(text, after_send=0, restore_files=True)
    until((root / "second").exists)
    (claim,) = tmp_path.glob("*/checkpoints/claims/*")
    until(lambda: claim.stat().st_mtime > (root / "second").stat().st_ctime)
    service.kill()
    (root.parent / "stop").touch()
    # A change counts as the user's from a second after the last sign of life.
    until(lambda: (root / "saved").touch() or (root / "saved").stat().st_ctime > claim.stat().st_mtime + 1.01)

    service.start()
    assert bench.session.wait(2)["status"] == "completed"
    assert set(bench.listed()) == {"second", "saved"} and notices(model, text) == 1
    result = ok(restore(bench.session, before_send=2))
    assert (result["restored"], result["kept"]) == (["second"], ["saved"])
