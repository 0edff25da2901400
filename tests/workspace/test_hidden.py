"""A project's hidden and read-only paths hold wherever a model could see or change a file."""

import os
import subprocess
import sys

import pytest

from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.service import ROOT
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
    for tool, arguments in {"read_file": {}, "grep": {"pattern": "."}, "glob": {"pattern": "*"}}.items():
        assert bench.fail(tool, path="conf/prod/db.yaml", **arguments).endswith("has no conf/prod/db.yaml.")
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


@needs_bubblewrap
@pytest.mark.slow
def test_no_prompt_or_diff_has_a_secret(bench, root):
    (root / "AGENTS.md").symlink_to(".env")
    bench.bash("git init -q && git add code.py && git commit -qm First")
    bench.put(".env", f"{SECRET} again")
    bench.bash("git add -A && git commit -qm Second && git status --short && git log -p")
    prompt = bench.session.get("/sends/2/rounds/1/prompt")
    diff = bench.api.get(f"{bench.session.path}/diff")
    assert diff.status_code == 200 and SECRET not in f"{prompt} {diff.text} {bench.session.texts('tool')}"


@needs_bubblewrap
def test_git_does_not_show_a_secret_that_has_been_committed(workshop):
    api, project = workshop.api, new_project(workshop.api, hide_secrets=False)
    secrets = (".env", "api/Gone.ENV", 'my "data"/deep/a.csv', "conf/db.yml")
    bench = Bench(api, dict.fromkeys(secrets, SECRET) | {".env.example": "sample\n", "db.yml": "public\n"}, project)
    bench.bash("git init -q && git add -A && git commit -qm First && git rm -qr api my* && git commit -qm Second")
    ok(api.patch(f"/projects/{project}", json={"hide_secrets": True, "hidden": ['my "data"/', "./conf/db.yml"]}))

    shown = bench.bash("git log -p --text; git diff HEAD~; git show; git grep s3 HEAD~; git blame HEAD -- .env")
    assert SECRET not in shown and "+sample" in shown and "+public" in shown and "is hidden" in shown
    for command in ("git show HEAD:.env | cat", "cd conf && git cat-file -p HEAD~:./db.yml"):
        assert "so is its history" in bench.fail("bash", command=command)
    assert bench.bash("git show HEAD:db.yml") == "public"

    # Only hiding the repository stops a command that goes for the objects themselves.
    ok(api.patch(f"/projects/{project}", json={"hidden": [".git/"]}))
    assert SECRET not in bench.fail("bash", command="git archive HEAD")


@pytest.mark.slow
def test_with_the_sandbox_off_only_the_file_tools_follow_the_rules(launch, tmp_path):
    api = launch(workspace="true", workspace_sandbox="off", data_dir=tmp_path).api
    bench = Bench(api, {".env": SECRET}, new_project(api))
    assert "is hidden" in bench.fail("read_file", path=".env")
    assert bench.bash("cat .env") == SECRET


AS_A_USER = """
import asyncio, datetime, os, pathlib, tempfile, types
import wcmatch.fnmatch
from everloop.domain.project import Project
from everloop.settings import Settings
from everloop.workspace.shells import connection
from everloop.workspace.workspaces import Workspaces

async def main(home):
    async def get_project(_):
        return Project(1, "default", "shop", [], [], True, str(home / "shop"), datetime.datetime(2030, 1, 1))

    (home / "shop/conf").mkdir(parents=True)
    (home / "shop/conf/.env").write_text("secret")
    shells = Workspaces(settings.model_copy(update={"data_dir": home / "data"}), get_project=get_project).shells
    session = types.SimpleNamespace(id=1, root_id=None, workspace_name="one", project_id=1)
    for command in ("cat conf/.env; chmod 100 conf", "chmod 700 conf; cat conf/.env"):
        print((await shells.run_alone(session, f"({command}) 2> /dev/null; id -u", 30)).text)

settings = Settings(workspace=True)
connection._source_line()
os.setgroups([]), os.setgid(4321), os.setuid(4321)
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    os.chdir(folder)
    os.environ["HOME"] = folder
    asyncio.run(main(pathlib.Path(folder)))
"""


@needs_bubblewrap
@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
def test_a_command_cannot_uncover_a_secret_by_closing_its_folder_to_a_service_that_is_not_root():
    run = subprocess.run([sys.executable, "-c", AS_A_USER], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.split() == ["4321", "4321"], run.stderr
