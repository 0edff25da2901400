"""Tests previews, concurrent edits and the files in use, mostly by calling the workspace's tools directly."""

import asyncio
from types import SimpleNamespace

import pytest

from everloop.settings import Settings
from everloop.tools.tool import Invocation
from everloop.tools.workspace import workspace_tools
from everloop.workspace.workspaces import Workspaces
from tests.support.service import Service
from tests.workspace.bench import Bench

PARENT, CHILD = (SimpleNamespace(id=n, project_id=None, workspace_name="shared") for n in (1, 2))


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(Settings(workspace=True, data_dir=tmp_path))


@pytest.fixture
def root(workspaces):
    return asyncio.run(workspaces.folder(PARENT)).root


@pytest.fixture
def call(workspaces):
    tools = {tool.name: tool for tool in workspace_tools(workspaces)}
    return lambda name, session=PARENT, how="run", **arguments: getattr(tools[name], how)(
        Invocation(session, 1, "call_1", arguments, None)
    )


def test_a_preview_gives_the_diff_or_the_failure_and_changes_nothing(call, root):
    asyncio.run(call("write_file", path="a", content="one\n"))
    preview = asyncio.run(call("edit_file", how="preview", path="a", old_string="one", new_string="two"))
    assert preview == "--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-one\n+two"
    assert asyncio.run(call("edit_file", how="preview", path="a", old_string="two", new_string="x")).is_error
    assert asyncio.run(call("write_file", how="preview", path="new/b", content="x\n")).endswith("+x")
    assert {path.name: path.read_text() for path in root.iterdir()} == {"a": "one\n"}


def test_of_sessions_that_edit_one_file_at_once_only_one_succeeds(call, root):
    sessions = [SimpleNamespace(id=n, project_id=None, workspace_name="shared") for n in range(8)]
    (root / "a").write_text("".join(f"<{n}>\n" for n in range(8)))

    async def race():
        await asyncio.gather(*(call("read_file", session, path="a") for session in sessions))
        edits = (call("edit_file", s, path="a", old_string=f"<{s.id}>", new_string="won") for s in sessions)
        return await asyncio.gather(*edits)

    assert sum("has changed since" in result.text for result in asyncio.run(race())) == 7
    assert (root / "a").read_text().count("won") == 1


def test_files_in_use_are_the_edited_and_the_last_four_read_as_they_are_now(workspaces, call, root):
    def in_use(session=PARENT, max_chars=3000):
        return asyncio.run(workspaces.files_in_use(session, max_chars))

    assert in_use() == ""
    asyncio.run(call("write_file", path="edited", content="first\n"))
    for name in "abcde":
        (root / name).write_text(name.upper())
        asyncio.run(call("read_file", path=name))
    (root / "edited").write_text("fresh\n")
    (root / "c").unlink()
    assert in_use() == "==> edited (edited) <==\nfresh\n==> e <==\nE\n==> d <==\nD\n==> b <==\nB"
    assert in_use(CHILD) == ""
    (root / "e").write_text("long\n" * 5000)
    assert 2900 < len(text := in_use()) <= 3000 and text.endswith("the rest]\n==> d <==\nD\n==> b <==\nB")


@pytest.mark.slow
def test_an_ephemeral_service_leaves_no_workspace(usual_settings, tmp_path):
    settings = usual_settings | {"workspace": "true", "data_dir": tmp_path / "data"}
    with Service("serve", "--ephemeral", workspace_sandbox="off", **settings) as service:
        root = Bench(service.api, {"a": b""}).bash("ls $PWD/a")
    assert root.endswith("/files/a") and not (tmp_path / root).exists() and not (tmp_path / "data").exists()


def test_new_text_past_the_limit_is_refused(call, root):
    lines = "+\n" * 200_001
    for name, arguments in {
        "write_file": {"path": "a", "content": lines},
        "edit_file": {"path": "a", "old_string": "x", "new_string": lines},
        "apply_patch": {"patch": f"*** Add File: a\n{lines}"},
    }.items():
        assert "200000 lines" in asyncio.run(call(name, **arguments)).text
    assert list(root.iterdir()) == []
