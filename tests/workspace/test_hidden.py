"""A project's hidden and read-only paths hold wherever a model could see or change a file."""

import pytest

from tests.support.client import ok
from tests.support.model import calls, script
from tests.workspace.bench import WORKSPACE, Bench, needs_bubblewrap, new_project

SECRET = "s3cr3t-value"
FILES = {".env": SECRET, "conf/prod/db.yml": SECRET, "real": SECRET, "docs/a.md": "old\n", "code.py": "value\n"}
NAMES = (".env", "soft", "hard", "real", "conf/prod/db.yml", "shortcut/db.yml", "docs/../.env", "/workspace/.env")


@pytest.fixture
def bench(workshop):
    project = new_project(workshop.api, hidden=["/conf/prod/db.yml"], read_only=["docs/"])
    return Bench(workshop.api, FILES, project)


@pytest.fixture
def root(bench, root_of):
    """The project's folder, in which a person has made other names for the secrets."""
    root = root_of(bench)
    (root / "soft").symlink_to(".env")
    (root / "hard").hardlink_to(root / ".env")
    (root / "shortcut").symlink_to("conf/prod")
    (root / ".env.local").symlink_to("real")
    return root


def test_the_file_tools_neither_show_nor_change_a_hidden_file_by_any_name(bench, root):
    steps = [calls("read_file", path=name) for name in (*NAMES, ".ENV")]
    steps += [calls("write_file", path=name, content="x") for name in ("hard", "new/.Env")]
    steps += [calls("edit_file", path="soft", old_string="s3", new_string="x"), calls("grep", pattern=".", path="hard")]
    steps += [calls("apply_patch", patch="*** Begin Patch\n*** Delete File: .env\n*** End Patch")]
    for step in steps:
        bench.session.send(script(step, {"text": "Done."}))
    results = bench.session.texts("tool")
    assert len(results) == len(steps) and all("is hidden in this project" in text for text in results), results

    assert bench.do("grep", pattern="value") == "code.py:1:value"
    assert bench.do("glob", pattern="**") == "code.py\nconf/\nconf/prod/\ndocs/\ndocs/a.md\nshortcut\nsoft"
    assert "db.yml" not in bench.fail("read_file", path="conf/prod/db.yaml").replace("db.yaml", "")
    assert (root / ".env").read_text() == SECRET and not (root / "new").exists()


def test_the_file_tools_read_a_read_only_file_and_do_not_change_it(bench, root):
    (root / "note").symlink_to("docs/a.md")
    assert "old" in bench.do("read_file", path="docs/a.md")
    assert "read-only" in bench.fail("edit_file", path="note", old_string="old", new_string="new")
    patch = "*** Begin Patch\n*** Add File: free\n+x\n*** Add File: DOCS/b.md\n+x\n*** End Patch"
    assert "read-only" in bench.fail("apply_patch", patch=patch)
    assert not (root / "free").exists()
    assert bench.put("docs/a.md", b"by the operator").status_code == 200


@pytest.mark.slow
def test_a_file_that_becomes_hidden_is_not_attached_or_kept_in_the_prompt(workshop, model):
    api, project = workshop.api, new_project(workshop.api)
    ok(api.put(f"/projects/{project}/workspace/notes", content=SECRET), 201)
    tools = WORKSPACE, {"type": "builtin", "name": "attach_file"}
    session = api.session(*tools, session={"project": project}, context={"mode": "slice"})

    def last_prompt():
        send = session.send(script({"text": "Done."}))
        return str(session.get(f"/sends/{send['index']}/rounds/1/prompt"))

    session.send(script(calls("read_file", path="notes"), {"text": "Done."}))
    assert "==> notes <==" in last_prompt()
    ok(api.patch(f"/projects/{project}", json={"hidden": ["notes"]}))
    assert "==> notes <==" not in last_prompt()
    send = session.send(script(calls("attach_file", path="notes"), {"text": "Done."}))
    assert send["files"] == [] and "is hidden" in session.texts("tool")[-1]


@needs_bubblewrap
def test_a_command_neither_sees_nor_changes_a_protected_file(bench, root):
    attempts = [
        f"cat {' '.join(NAMES)}; grep -r s3cr3t .; cp .env copy; ln .env link",
        "mv conf moved; mv conf/prod conf/moved; mv .env plain; rm -f .env .env.local hard",
        "echo x > .env; echo x > real; echo x > docs/a.md; touch docs/new; mv docs other",
        # A new command gets a new list of paths, which the moves above must not have shortened.
        "grep -r s3cr3t .; cat real; echo x > code.py; exit",
        "grep -r s3cr3t .; cat real docs/a.md",
    ]
    output = "".join(bench.call("bash", command=command)["text"] for command in attempts)
    assert SECRET not in output and "old" in output
    assert {path: (root / path).read_text() for path in FILES} == FILES | {"code.py": "x\n"}
    assert not (root / "docs/new").exists()


@needs_bubblewrap
@pytest.mark.slow
def test_the_next_command_does_not_see_a_secret_that_a_person_adds_or_replaces(bench):
    bench.bash("true")
    for path in ("api/.env", ".env", "api/.env"):
        bench.put(path, SECRET)
        assert bench.bash(f"cat {path} 2> /dev/null; echo end").endswith("end")
    assert SECRET not in "".join(bench.session.texts("tool"))
