"""What a glob pattern means, and what happens to one that is written to be slow."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from everloop.domain.errors import Conflict
from everloop.settings import Settings
from everloop.tools.tool import Invocation
from everloop.tools.workspace import workspace_tools
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.globs import glob
from everloop.workspace.workspaces import Workspaces

FILES = ".env a.py b.md ^ x\\y {1..2} 1 $a .git/config node_modules/d.py src/.hidden/e.py src/[id]/[tab].py"
LONG_NAME = "a" * 250


def folder_with(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return ConfinedFolder(root)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*env", ".env"),
        ("**/*.py", "a.py src/.hidden/e.py src/[id]/[tab].py"),
        ("**/config", "Nothing matches."),
        ("*/d.py", "node_modules/d.py"),
        ("{.git/*,?.{md,txt}}", ".git/config b.md"),
        ("[!a].*", "b.md"),
        ("**/[id]/[tab].py", "src/[id]/[tab].py"),
        ("A.PY", "Nothing matches."),
        ("[^a]", "^"),
        ("x\\*", "x\\y"),
        ("{1..2}", "{1..2}"),
        ("${a,b}", "$a"),
    ],
)
def test_a_pattern_has_wildcards_sets_globstars_and_braces_and_no_other_syntax(tmp_path, pattern, expected):
    assert glob(folder_with(tmp_path, FILES.split()), pattern, "").split() == expected.split()


def test_a_link_to_a_folder_is_listed_and_not_entered(tmp_path):
    folder_with(tmp_path, ["outside/secret", "workspace/a"])
    (tmp_path / "workspace/link").symlink_to(tmp_path / "outside")
    assert glob(ConfinedFolder(tmp_path / "workspace"), "{**,link/*}", "").split() == ["a", "link"]


@pytest.mark.parametrize(
    "pattern", ["*a" * 8 + "*b", "*a" * 499 + "b", "**/*a*/" * 140 + "b", "+(a|aa)" * 100 + "b", "{1..999999999}"]
)
def test_a_pattern_that_would_backtrack_or_expand_for_ever_gets_an_answer(tmp_path, pattern):
    assert glob(folder_with(tmp_path, ["/".join([LONG_NAME] * 3)]), pattern, "") == "Nothing matches."


@pytest.mark.parametrize("pattern", ["{a,b}" * 7, "{a,b}" * 200, "{a," * 250 + "}" * 250, "{" * 998 + "a,"])
def test_too_many_braces_are_refused(tmp_path, pattern):
    with pytest.raises(Conflict, match="braces"):
        glob(ConfinedFolder(tmp_path), pattern, "")


def test_a_search_that_runs_out_of_time_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("everloop.workspace.globs._TIMEOUT_SECONDS", -1)
    assert "Give a narrower path" in glob(folder_with(tmp_path, ["a"]), "*", "")


def test_the_tool_matches_off_the_event_loop(tmp_path, monkeypatch):
    threads = []
    monkeypatch.setattr(
        "everloop.workspace.globs._expand_braces", lambda pattern: threads.append(threading.current_thread()) or []
    )
    tools = {tool.name: tool for tool in workspace_tools(Workspaces(Settings(workspace=True, data_dir=tmp_path)))}
    asyncio.run(
        tools["glob"].run(
            Invocation(SimpleNamespace(id=1, project_id=None, workspace_name="a"), 1, "call_1", {"pattern": "*"}, None)
        )
    )
    assert threads and threading.current_thread() not in threads
