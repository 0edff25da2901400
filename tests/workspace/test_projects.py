"""Projects through the API: who shares their files, and what removes them."""

from tests.support.client import ok, problem
from tests.workspace.bench import Bench, new_project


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
