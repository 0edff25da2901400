"""Projects through the API: who shares their files, and what removes them."""

import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script
from tests.support.waiting import until
from tests.workspace.bench import WORKSPACE, Bench, new_project


def test_sessions_of_a_project_share_its_files_and_deleting_one_keeps_them(workshop):
    api = workshop.api
    project = new_project(api)
    first, second = Bench(api, project=project), Bench(api, project=project)
    first.do("write_file", path="src/a.py", content="one\n")
    assert first.session.get("")["project"] == project
    assert "have not read it" in second.fail("write_file", path="src/a.py", content="two\n")
    assert "one" in second.do("read_file", path="src/a.py")
    assert Bench(api).listed() == {}
    assert {each["id"] for each in api.all("/sessions", project=project)} == {first.session.id, second.session.id}

    assert api.delete(first.session.path).status_code == 204
    assert second.get("src/a.py") == b"one\n"
    problem(api.post("/sessions", json={"project": "missing"}), 404, "project_not_found")
    problem(api.post("/projects", json={"name": project}), 409, "project_exists")
    assert ok(api.patch(f"/projects/{project}", json={"read_only": ["src/"]}))["hide_secrets"] is True
    assert "read-only" in second.fail("write_file", path="src/b.py", content="")
    second.put(".env", b"KEY=secret")
    assert "hidden" in second.fail("read_file", path=".env")
    assert second.do("grep", pattern="secret|one") == "src/a.py:1:one"


def test_a_deleted_sessions_checkpoints_go_and_the_others_still_restore(workshop, root_of):
    api, project = workshop.api, new_project(workshop.api)
    staying, leaving = Bench(api, {"a": b"first"}, project), Bench(api, project=project)
    store = root_of(staying).parent / "checkpoints/store.sqlite"

    def stored():
        with closing(sqlite3.connect(store)) as db:
            return {zlib.decompress(data) for (data,) in db.execute("SELECT data FROM chunks")}

    staying.do("read_file", path="a")
    staying.do("write_file", path="a", content="second")
    leaving.do("write_file", path="address", content="private")
    assert api.delete(staying.url("address")).status_code == 204
    assert b"private" in stored()
    assert api.delete(leaving.session.path).status_code == 204
    assert stored() == {b"first", b"second"}
    ok(staying.session.post("/workspace/restore", send_index=0))
    assert staying.get("a") == b"first"
    assert api.delete(staying.session.path).status_code == 204
    assert stored() == {b"first"}


def test_deleting_a_project_removes_its_files_and_leaves_its_sessions_readable(workshop, shared):
    api, project = workshop.api, new_project(workshop.api)
    bench = Bench(api, {"note": project.encode()}, project)
    assert ok(api.put(f"/projects/{project}/workspace/other", content=b"more"), 201)["size"] == 4
    assert list(bench.listed()) == ["note", "other"]
    (note,) = (each for each in shared.glob("data/workspaces/project-*/files/note") if each.read_text() == project)

    assert api.delete(f"/projects/{project}").status_code == 204
    assert not note.parents[1].exists()
    problem(api.get(f"/projects/{project}/workspace"), 404, "project_not_found")
    # A new project of the same name is another project.
    ok(api.post("/projects", json={"name": project}), 201)
    assert "has been deleted" in bench.fail("write_file", path="note", content="")
    problem(bench.api.get(bench.url()), 404, "project_not_found")
    assert api.all("/sessions", project=project) == api.all(f"/projects/{project}/workspace") == []
    assert ok(bench.session.post("/fork"), 201)["project"] is None
    assert api.delete(bench.session.path).status_code == 204
    assert not note.parents[1].exists()


@pytest.mark.slow
def test_a_project_cannot_be_deleted_under_a_running_session(workshop, model):
    api, project, slow = workshop.api, new_project(workshop.api), model.endpoint("slow", hold=1)
    session = api.session(slow.tool(), session={"project": project})
    ok(session.post("/sends", input=script(calls("slow")), background=True), 202)
    slow.wait_for_call()
    assert session.id in problem(api.delete(f"/projects/{project}"), 409, "project_busy")["detail"]
    ok(session.post("/abort"))
    until(lambda: api.delete(f"/projects/{project}").status_code == 204)


def test_a_fork_shares_the_project_and_an_import_joins_one_only_if_asked(workshop):
    api, project = workshop.api, new_project(workshop.api)
    bench = Bench(api, {".env": b"KEY=secret"}, project)

    def outcome(response):
        copy = ok(response, 201)
        return copy["project"], [warning["code"] for warning in copy["warnings"]]

    assert outcome(bench.session.post("/fork")) == (project, ["project_is_shared"])
    assert outcome(api.post(f"{bench.session.path}/fork?workspace=false")) == (None, ["project_left_out"])
    export = bench.session.get("/export")
    assert export["workspace"] == []
    assert outcome(api.post("/sessions/import", json=export)) == (None, ["project_left_out"])
    assert outcome(api.post("/sessions/import", json=export, params={"project": project})) == (project, [])
    problem(api.post("/sessions/import", json=export, params={"project": "missing"}), 404, "project_not_found")
    with_files = Bench(api, {"own": b""}).session.get("/export")
    problem(api.post("/sessions/import", json=with_files, params={"project": project}), 422, "invalid_request")


@pytest.mark.slow
def test_sub_agents_and_the_sessions_of_timers_work_in_the_project_under_its_rules(workshop):
    api, project = workshop.api, new_project(workshop.api)
    session = api.session(WORKSPACE, {"type": "builtin", "name": "subagents"}, session={"project": project})

    def writing(path):
        return script(
            calls("write_file", path=".env", content=""), calls("write_file", path=path, content=""), {"text": "Done."}
        )

    session.send(script(calls("spawn_agent", task=writing("child")), {"text": "Done."}))
    ok(session.post("/timers", input=writing("timer"), delay_seconds=0, new_session=True), 201)
    until(lambda: len(api.all(f"/projects/{project}/workspace")) >= 2)
    assert [file["path"] for file in api.all(f"/projects/{project}/workspace")] == ["child", "timer"]


def test_a_pattern_that_could_match_nothing_is_refused(workshop):
    for pattern in ("a\nb", "../secrets", ".", "x" * 201):
        problem(workshop.api.post("/projects", json={"name": "bad", "hidden": [pattern]}), 422, "invalid_request")
    project = new_project(workshop.api, hidden=["\ufeffdata/\r", "", "# A comment."], hide_secrets=False)
    shown = ok(workshop.api.get(f"/projects/{project}"))
    assert (shown["hidden"][0], shown["default_hidden"]) == ("data/", [])
    # No request can name a folder of the host.
    problem(workshop.api.post("/projects", json={"name": "bad", "folder": "/srv"}), 422, "invalid_request")
    problem(workshop.api.patch(f"/projects/{project}", json={"folder": "/srv"}), 422, "invalid_request")


def test_there_are_no_projects_while_workspaces_are_off(api):
    problem(api.post("/projects", json={"name": "shop"}), 404, "workspace_off")
    problem(api.post("/sessions", json={"project": "shop"}), 404, "workspace_off")
