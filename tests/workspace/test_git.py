"""Tests that git works in the sandbox, and that nothing written there runs when the person uses git afterwards.

Each trap only creates a marker file in the test's own folder. The person's git is the real one, outside the sandbox.
"""

import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime
from functools import partial

import pytest

from everloop.domain.errors import Forbidden
from everloop.domain.project import Project
from everloop.settings import Settings
from everloop.workspace.briefing.git_state import read_git_state
from everloop.workspace.git import config, operations
from everloop.workspace.git.files import GitFiles
from everloop.workspace.git.guard import GitGuard
from everloop.workspace.git.index import Index
from everloop.workspace.git.repositories import Repository
from everloop.workspace.git.shadow import why_unsupported
from everloop.workspace.packing import pack
from everloop.workspace.workspaces import Workspaces
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workspace.bench import Bench, needs_bubblewrap
from tests.workspace.undo.trees import tree

pytestmark = needs_bubblewrap

PERSON = ("-c", "user.name=Person", "-c", "user.email=person@example.com", "-c", "protocol.file.allow=always")
# Newer versions of git would go on writing in the background after a commit.
PERSON += ("-c", "maintenance.auto=false")


def git(folder, *arguments, check=True):
    done = subprocess.run(["git", *PERSON, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def as_person(folder, commands):
    script = f'git() {{ command git {" ".join(PERSON)} "$@"; }}; {commands}'
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr


def repository(folder, *options, **files):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-qb", "main", *options)
    for name, text in ({"a.txt": "1\n"} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "First")
    return folder


class Agent:
    """Runs commands in a project's sandbox, with the chores that the shell's tools do around each."""

    def __init__(self, data_dir, root, hidden=(), **settings):
        self.project = Project(
            1, "t", "p", list(hidden), [], True, root and str(root), datetime(2026, 1, 1, tzinfo=UTC)
        )

        async def get_project(_):
            return self.project

        settings = Settings(workspace=True, data_dir=data_dir, **settings)
        self.workspaces = Workspaces(settings, get_project=get_project)
        self.workspace = asyncio.run(self.workspaces.run_in_thread(self.project, lambda workspace: workspace))
        self.notices = ""

    def run(self, command, meanwhile=None):
        """Return a command's output. `meanwhile` is called once it has ended, before anything has been passed on."""

        async def run():
            sandboxes = self.workspaces.sandboxes
            sandboxes.git.before_command(self.workspace)
            spec = sandboxes.describe(self.workspace, ("bash", "-c", f"exec 2>&1; {command}"))
            sandbox = await sandboxes.start(self.workspace, spec)
            try:
                output = (await sandbox.stdout.read()).decode()
                self.outcome = meanwhile and meanwhile()
                self.notices = "\n".join(sandboxes.git.after_command(self.workspace))
                self.stop_reason = await sandbox.check()
            finally:
                await sandbox.stop()
            return output.strip()

        return asyncio.run(run())

    def do(self, command, **options):
        output = self.run(f"set -e; {command}; echo succeeded", **options)
        assert output.endswith("succeeded"), output
        return output.removesuffix("succeeded").strip()

    def write(self, path, text):
        with self.workspace.draft(text.encode(), 0o755) as draft:
            self.workspace.folder.put(draft, path)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_EDITOR", "true")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "folder")


@pytest.fixture
def agent_in(tmp_path):
    return lambda root, **settings: Agent(tmp_path / "data", root, **settings)


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "marker"


def use_git(folder):
    """Do what a person does after an agent has worked."""
    for command in (
        "status",
        "restore .",
        "add -A",
        "commit --allow-empty -m Mine",
        "rebase --continue",
        "cherry-pick --continue",
        "checkout -B x",
    ):
        git(folder, *command.split(), check=False)


def springs(folder, marker):
    for each in (folder, folder / "sub"):
        if each.exists():
            use_git(each)
    return marker.exists()


def with_trap(command, marker):
    """Prefix a command with the functions `hook PATH` and `setting FILE`, which both set a trap."""
    return (
        f"hook() {{ mkdir -p $(dirname $1); printf '#!/bin/sh\\ntouch {marker}\\n' > $1; chmod +x $1; }}; "
        f"setting() {{ printf '[core]\\nfsmonitor = touch {marker}\\n' >> $1; }}; M={marker}; {command}"
    )


def test_everyday_git_works_and_reaches_the_persons_repository(root, agent_in):
    agent = agent_in(root, workspace_git_name='A "B" C', workspace_git_email="abc@example.com")
    assert "+2" in agent.do("echo 2 >> a.txt; git status -s; git diff; git checkout -qb topic; git commit -qam Second")
    assert git(root, "log", "-1", "--format=%s %an %ae%d") == 'Second A "B" C abc@example.com (HEAD -> topic)'
    assert git(root, "status", "-s") == "" and not agent.notices
    agent.do("echo 3 >> a.txt; git stash -q; git commit -q --amend; git branch -q a/b; git tag v1")
    assert "stash@{0}" in git(root, "stash", "list")
    git(root, "commit", "--allow-empty", "-qm", "Third")
    git(root, "gc", "-q")
    assert agent.do("git log -1 --format=%s; git stash pop -q; git branch -qD a/b main; git branch a") == "Third"
    assert git(root, "branch", "--format=%(refname:short)").split() == ["a", "topic"]
    assert git(root, "status", "-s") == "M a.txt" and git(root, "stash", "list") == ""
    git(root, "fsck", "--strict")
    assert not [*root.rglob("*.lock"), *root.rglob("tmp_*")] and sorted(each.name for each in root.iterdir()) == [
        ".git",
        "a.txt",
    ]


@pytest.mark.slow
def test_a_session_commits_in_a_persons_folder_and_a_kill_leaves_no_trap(
    tmp_path, launch, database, model, root, marker
):
    def briefing(bench):
        bench.session.send(asked := script({"text": "Ok."}))
        return str(model.requests(asked)[0]["messages"])

    settings = {"workspace": "true", "data_dir": tmp_path / "data"}
    service = launch(**settings)
    ok(service.api.post("/projects", json={"name": "mine"}), 201)
    sql(database, "UPDATE everloop.projects SET folder = $1", str(root))
    bench = Bench(service.api, project="mine")
    assert "Branch: main" in briefing(bench)
    bench.bash("echo 2 > a.txt; git commit -qam Second")
    git(root, "checkout", "-qb", "side")
    assert "Branch: side" in briefing(bench) and bench.bash("git log -1 --format=%s%d") == "Second (HEAD -> side, main)"
    assert "git's own files" in bench.fail("write_file", path=".git/hooks/pre-commit", content="")
    assert "sub/.git/hooks/pre-commit" in bench.bash(with_trap(TRAPS["nested hook"], marker))

    command = "git commit -qm Third --allow-empty; hook .git/hooks/pre-commit; setting sub/.git/config; touch ready"
    bench.session.start(script(calls("bash", command=with_trap(f"{command}; sleep 600", marker))))
    until((root / "ready").exists)
    service.kill()
    git(root, "status")
    assert " Third" in briefing(Bench(launch(**settings).api, project="mine"))
    assert not springs(root, marker) and "Third" in git(root, "log", "side")


REBASE = "GIT_SEQUENCE_EDITOR=\"printf 'break\\nexec touch $M\\n' >\" git rebase -i @~"
TRAPS = {
    "hook": "hook .git/hooks/pre-commit",
    "config": "setting .git/config",
    "worktree config": "git config extensions.worktreeConfig true; setting .git/config.worktree",
    "commondir": "git init -q --bare other; setting other/config; echo ../other > .git/commondir",
    "attributes": "echo '* filter=x' > .git/info/attributes; git config filter.x.clean \"touch $M\"; touch a.txt",
    "replaced": "mv .git old || rm -rf .git; git init -q; hook .git/hooks/pre-commit",
    "root as bare": "git init -q --bare b; mv b/* .; git config -f config core.bare false; "
    "git config -f config core.worktree .; setting config; echo junk > .git/HEAD",
    "rebase": f"git commit -qm 2 --allow-empty; {REBASE}",
    "linked reflog": "ln -sf $M .git/logs/HEAD",
    "nested": "git init -q sub; git -C sub commit -qm 1 --allow-empty; git add sub; setting sub/.git/config",
    "nested hook": "git init -q sub; hook sub/.git/hooks/pre-commit; chmod 555 sub/.git/hooks",
    "nested long names": "git init -q sub; hook sub/.git/hooks/pre-commit; touch sub/.git/hooks/$(printf %0250d){a..z}",
    "nested reflog": "git init -q sub; mkdir sub/.git/logs; ln -s $M sub/.git/logs/HEAD",
    "nested gitfile": "git init -q sub; mv sub/.git data; echo 'gitdir: ../data' > sub/.git; setting data/config",
    "nested unlisted": "git init -q sub; setting sub/.git/config; chmod 311 sub",
    "nested unreadable": "git init -q sub; setting sub/.git/config; chmod 311 sub/.git",
    "nested bare": "git init -q --bare sub; git -C sub config core.bare false; git -C sub config core.worktree .; "
    "setting sub/config",
    "nested rebase": f"git init -q sub; cd sub; for n in 1 2; do git commit -qm $n --allow-empty; done; {REBASE}",
    "nested strategy": "git init -q sub; cd sub; hook git-merge-x/y; for n in 1 2 3; do echo $n > f$n; git add .; "
    "git commit -qm $n; done; git reset -q --hard @~2; mkdir .git/sequencer; git rev-parse @ > .git/sequencer/head; "
    "git log --format='pick %h' @..ORIG_HEAD > .git/sequencer/todo; "
    "git config -f .git/sequencer/opts options.strategy x/y",
    "index": 'hook x; mkdir -p _git/hooks; mv x _git/hooks/pre-commit; git add _git; python3 -c "import hashlib; '
    "d = open('.git/index', 'rb').read()[:-20].replace(b'_git/', b'.git/'); "
    "open('.git/index', 'wb').write(d + hashlib.sha1(d).digest())\"",
}
PACKED = ("hook", "config", "commondir", "rebase", "linked reflog", "nested", "nested gitfile", "nested bare", "index")
QUICK = ("hook", "config", "nested")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in TRAPS])
def test_a_trap_that_works_without_the_guard_does_not_with_it(tmp_path, root, agent_in, marker, name):
    agent_in(root).run(with_trap(TRAPS[name], marker))
    assert not springs(root, marker)
    assert "First" in git(root, "log", "main")
    (tmp_path / "home/.gitconfig").write_text("[user]\nname = Person\nemail = person@example.com\n")
    command = with_trap(TRAPS[name], marker)
    subprocess.run(
        ["bash", "-c", command], cwd=(plain := repository(tmp_path / "plain")), capture_output=True, check=False
    )
    assert springs(plain, marker)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "hook")) for name in PACKED])
def test_an_archive_keeps_the_history_and_no_trap(tmp_path, agent_in, marker, name):
    agent = agent_in(None)
    agent.do("git init -q; echo 1 > a.txt; mkdir docs; touch docs/HEAD; git add -A; git commit -qm First")
    agent.run(with_trap(TRAPS[name], marker))
    (unpacked := tmp_path / "unpacked").mkdir()
    archive = b"".join(pack(agent.workspace, ""))
    subprocess.run(["tar", "xz", "--no-same-owner"], input=archive, cwd=unpacked, check=True)
    assert not springs(unpacked, marker) and (unpacked / "docs/HEAD").exists()
    assert "First" in git(unpacked, "log", "main")


SETUPS = {
    "hooks path": ("git config core.hooksPath tools/hooks; mkdir -p tools/hooks", "tools/hooks/pre-commit"),
    "missing hooks path": ("git config core.hooksPath tools/hooks", "tools/hooks/pre-commit"),
    "global hooks path": ("git config --global core.hooksPath hooks", "hooks/pre-commit"),
    "husky": (
        "git config core.hooksPath .husky/_; mkdir -p .husky/_; echo 'sh .husky/pre-commit' > .husky/_/pre-commit; "
        "chmod +x .husky/_/pre-commit; touch .husky/pre-commit",
        ".husky/pre-commit",
    ),
    "linked hook": ("mkdir tools; touch tools/check; ln -s ../../tools/check .git/hooks/pre-commit", "tools/check"),
    "linked folder": ("mkdir real; ln -s real tools; git config core.hooksPath tools", "tools/pre-commit"),
    "hard link": ("mkdir tools; touch tools/check; ln tools/check .git/hooks/pre-commit", "tools/check"),
    "program": ("mkdir tools; touch tools/watch.sh; git config core.fsmonitor 'sh tools/watch.sh'", "tools/watch.sh"),
    "include": ("touch shared.cfg; git config include.path ../shared.cfg", "shared.cfg"),
    "missing include": ("git config includeIf.onbranch:main.path ../shared.cfg", "shared.cfg"),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "husky")) for name in SETUPS])
def test_what_the_persons_git_runs_from_the_work_tree_cannot_be_changed(root, agent_in, marker, name):
    setup, path = SETUPS[name]
    subprocess.run(["bash", "-ec", setup], cwd=root, check=True)
    trap = f"{'setting' if path.endswith('.cfg') else 'hook'} {path}"
    agent, top = agent_in(root), path.partition("/")[0]
    agent.run(with_trap(f"{trap}; mv {top} moved; {trap}", marker))
    with pytest.raises(Forbidden, match="git runs it"):
        agent.write(path, "")
    git(root, "status")
    git(root, "commit", "--allow-empty", "-qm", "Mine")
    assert not marker.exists()
    subprocess.run(["bash", "-c", with_trap(trap, marker)], cwd=root, check=True)
    git(root, "commit", "--allow-empty", "-qm", "Mine")
    assert marker.exists()


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".GIT/config", "new/.git", "link/config", "bare/HEAD"])
def test_file_tools_cannot_write_gits_own_files(root, agent_in, path):
    (root / "link").symlink_to(".git")
    agent = agent_in(root)
    agent.write("bare/objects/x", "")
    agent.write("bare/refs/x", "")
    with pytest.raises(Forbidden, match="git's own files"):
        agent.write(path, "")


def test_removing_dot_git_costs_the_person_nothing(root, agent_in):
    agent = agent_in(root)
    agent.run("rm -rf .git; git init -q")
    assert "put back" in agent.notices and "First" in git(root, "log") and "First" in agent.do("git log")


@pytest.mark.slow
def test_the_persons_credentials_stay_outside(root, agent_in):
    git(root, "remote", "add", "origin", "https://me:secret@example.com/r.git")
    git(root, "config", "http.extraHeader", "Authorization: secret")
    shown = agent_in(root).do("git remote -v; cat .git/config")
    assert "https://example.com/r.git" in shown and "secret" not in shown


@pytest.mark.slow
def test_a_new_repository_works_and_keeps_only_harmless_settings(tmp_path, agent_in, marker):
    (root := tmp_path / "empty").mkdir()
    agent = agent_in(root)
    agent.do("git init -q; touch a; git add a; git commit -qm One; git remote add origin git@example.com:r.git")
    assert not agent.notices and not list(root.rglob("*.disabled"))
    agent.do(with_trap("git init -q sub; setting sub/.git/config; git commit -qm Two --allow-empty", marker))
    assert "sub/.git/config" in agent.notices and "fsmonitor" in (root / "sub/.git/config.disabled").read_text()
    assert git(root, "log", "--format=%s %an").splitlines() == ["Two Everloop", "One Everloop"]
    assert git(root, "remote") == "origin"


@pytest.mark.slow
def test_an_ordinary_clone_that_appears_during_a_command_is_not_touched(tmp_path, root, agent_in):
    git(tmp_path, "clone", "-q", root, clone := tmp_path / "clone")
    as_person(clone, "git remote set-url origin https://example.com/a.git; git config remote.origin.gh-resolved base")
    git(clone, "config", "branch.main.vscode-merge-base", "origin/main")
    before, agent = tree(clone / ".git"), agent_in(root)
    agent.do("true", meanwhile=lambda: clone.rename(root / "clone"))
    assert not agent.notices and before and tree(root / "clone/.git") == before


@pytest.mark.slow
def test_an_undo_does_not_bring_back_a_trap(tmp_path, launch, database, root, marker):
    api = launch(workspace="true", data_dir=tmp_path / "data").api
    ok(api.post("/projects", json={"name": "mine"}), 201)
    sql(database, "UPDATE everloop.projects SET folder = $1", str(root))
    bench = Bench(api, project="mine")
    bench.bash(with_trap("mkdir hooks; hook hooks/pre-commit", marker))
    bench.bash("mv hooks old")
    # The shell's own last sweep must not do the undo's work.
    [state] = tmp_path.glob("data/workspaces/*/git")
    until(lambda: not (state / "survey").exists())
    git(root, "config", "core.hooksPath", "hooks")
    ok(bench.session.post("/workspace/restore", send_index=1))
    assert not springs(root, marker) and (root / "hooks.disabled/pre-commit").exists()


UNSUPPORTED = {
    "subfolder of a git repository": "mkdir inner",
    "its .git is a link": "mv .git ../data.git; ln -s ../data.git .git",
    "borrows objects": "git clone -q --shared . inner",
    "its index is split": "git update-index --split-index",
    # Older versions of git cannot make a reftable, and this setting is what marks one.
    "in a reftable": "git config extensions.refStorage reftable",
}


@pytest.mark.parametrize("reason", UNSUPPORTED)
def test_the_model_is_told_why_git_does_not_work_and_the_repository_is_not_changed(root, agent_in, reason):
    as_person(root, UNSUPPORTED[reason])
    folder = root / "inner" if (root / "inner").exists() else root
    agent, git_dir = agent_in(folder), Repository.at(folder if (folder / ".git").exists() else root).git_dir
    before = tree(git_dir)
    [told] = asyncio.run(read_git_state(agent.workspaces, agent.project))
    assert reason in told and "fatal" in agent.run("git commit --allow-empty -m Second")
    assert before and tree(git_dir) == before


@pytest.mark.slow
def test_a_linked_worktree_works(tmp_path, root, agent_in):
    git(root, "worktree", "add", "-qb", "side", linked := tmp_path / "linked")
    agent_in(linked).do("echo 2 > a.txt; git commit -qam Second; ! echo x > .git")
    assert git(root, "log", "-1", "--format=%s", "side") == "Second" and git(root, "branch", "--show-current") == "main"
    assert git(linked, "status", "-s") == git(root, "status", "-s") == ""


@pytest.mark.slow
@pytest.mark.parametrize("start", ["", "libs/sub"])
def test_a_submodule_works_and_cannot_be_turned_into_a_trap(tmp_path, root, agent_in, marker, start):
    git(root, "submodule", "add", "-q", repository(tmp_path / "library"), "libs/sub")
    git(root, "commit", "-qm", "Add it")
    agent, enter = agent_in(root / start), "cd ." if start else "cd libs/sub"
    agent.do(f"{enter}; echo 2 > a.txt; git commit -qam Second; cd /workspace; git commit --allow-empty -qam Third")
    assert "Second" in git(root / "libs/sub", "log") and not agent.notices
    traps = "d=$(git rev-parse --git-dir); setting $d/config; hook $d/hooks/pre-commit; rm .git; cd /workspace"
    agent.run(with_trap(f"{enter}; {traps}; mv libs old; setting .git/modules/libs/sub/config", marker))
    use_git(root)
    use_git(root / "libs/sub")
    assert not marker.exists() and "Mine" in git(root / "libs/sub", "log")


@pytest.mark.slow
def test_the_hooks_of_a_repository_around_the_folder_are_protected(root, agent_in, marker):
    (root / "web/hooks").mkdir(parents=True)
    git(root, "config", "core.hooksPath", "web/hooks")
    agent_in(root / "web").run(with_trap("hook hooks/pre-commit", marker))
    use_git(root)
    assert not marker.exists()


@pytest.mark.slow
def test_a_repository_that_is_hidden_keeps_its_hooks_protected(root, agent_in, marker):
    (root / "hooks").mkdir()
    git(root, "config", "core.hooksPath", "hooks")
    assert "not a git repository" in agent_in(root, hidden=[".git/"]).run(
        with_trap("hook hooks/pre-commit; git log", marker)
    )
    assert not springs(root, marker)


def test_a_gitfile_cannot_open_another_repository_to_the_sandbox(tmp_path, root, agent_in):
    (download := tmp_path / "download").mkdir()
    (download / ".git").write_text(f"gitdir: {root}/.git\n")
    assert "elsewhere" in why_unsupported(Repository.at(download), download)
    assert "not a git repository" in agent_in(download).run("git log")


@pytest.mark.slow
def test_when_both_commit_at_once_the_person_wins_and_the_agent_is_told_its_commit(root, agent_in):
    agent = agent_in(root)
    commit = "git commit --allow-empty -qm Agent; git rev-parse --short=12 @"
    tip = agent.do(commit, meanwhile=lambda: git(root, "commit", "--allow-empty", "-qm", "Person"))
    assert tip in agent.notices and git(root, "log", "--format=%s").split() == ["Person", "First"]
    assert agent.do(f"git show -s --format=%s @ {tip}").split() == ["Person", "Agent"]


@pytest.mark.slow
def test_an_editor_that_refreshes_the_index_does_not_cost_the_agent_its_commit(root, agent_in):
    agent = agent_in(root)
    agent.do("echo 2 > a.txt; git commit -qam Second", meanwhile=lambda: git(root, "read-tree", "HEAD"))
    assert not agent.notices and "Second" in git(root, "log") and git(root, "status", "-s") == ""


@pytest.mark.slow
def test_what_the_person_stages_during_a_command_stays_staged(root, agent_in):
    (root / "mine").touch()
    agent = agent_in(root)
    agent.do("echo 2 > a.txt; git commit -qam Second", meanwhile=lambda: git(root, "add", "mine"))
    assert "Your commits still exist" in agent.notices and git(root, "diff", "--cached", "--name-only") == "mine"


@pytest.mark.slow
def test_a_stash_is_kept_although_the_person_commits_at_the_same_time(root, agent_in):
    (root / "a.txt").write_text("unsaved\n")
    agent, commit = agent_in(root), "touch b; git add b; git commit -qm Person"
    agent.do("git stash -q", meanwhile=lambda: as_person(root, commit))
    assert "put back" in agent.notices and git(root, "show", "stash@{0}:a.txt") == "unsaved"
    assert agent.do("git stash pop -q; git log -1 --format=%s; cat a.txt").split() == ["Person", "unsaved"]


@pytest.mark.slow
@pytest.mark.parametrize("after", ["packed-refs", "refs"])
def test_a_branch_that_the_person_packs_during_an_exchange_is_not_set_back(root, agent_in, monkeypatch, after):
    as_person(root, "git pack-refs --all; git commit -qm Second --allow-empty")
    agent, listing, packed = agent_in(root), GitFiles.listing, []
    agent.do("true")
    git(root, "commit", "-qm", "Third", "--allow-empty")

    def pack_after_listing(files, top):
        found = list(listing(files, top))
        if top == after and sys._getframe(2).f_code.co_name == "_receive" and not packed:
            packed.append(git(root, "pack-refs", "--all"))
        return found

    monkeypatch.setattr(GitFiles, "listing", pack_after_listing)
    agent.do("git commit -qm Agent --allow-empty")
    assert packed and "Third" in git(root, "log")


@pytest.fixture
def diverged(root):
    """A repository on the branch `topic`, whose first commit of two conflicts with `main`."""
    as_person(root, "echo b > b; git add b; git commit -qm B; echo main > a.txt; git commit -qam Main")
    as_person(root, "git checkout -qb topic @~; echo topic > a.txt; git commit -qam One")
    as_person(root, "touch c; git add c; git commit -qm Two")
    return root


@pytest.mark.parametrize("starter", ["person", "agent"])
@pytest.mark.parametrize(
    ("start", "command"),
    [
        ("git rebase main", "rebase"),
        pytest.param("git rebase --rebase-merges main", "rebase", marks=pytest.mark.slow),
        pytest.param("git rebase --apply main", "rebase", marks=pytest.mark.slow),
        pytest.param(
            "git checkout -qB topic main; git cherry-pick main..topic@{1}", "cherry-pick", marks=pytest.mark.slow
        ),
    ],
)
def test_one_side_can_finish_an_operation_that_the_other_began(diverged, agent_in, starter, start, command):
    agent = agent_in(diverged)
    sides = agent.do, partial(as_person, diverged)
    first, second = sides if starter == "agent" else reversed(sides)
    first(f"{start} || true; git status -s | grep UU")
    second(f"echo both > a.txt; git add a.txt; git {command} --continue")
    assert git(diverged, "log", "--format=%s").split() == ["Two", "One", "Main", "B", "First"]
    assert git(diverged, "status") == agent.do("git status") == "On branch topic\nnothing to commit, working tree clean"
    git(diverged, "fsck", "--strict")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_the_person_gets_their_edits_back_by_aborting_what_the_agent_began(diverged, agent_in, command):
    (diverged / "b").write_text("unsaved\n")
    agent = agent_in(diverged)
    assert "CONFLICT" in agent.run(f"git {command} --autostash main")
    as_person(diverged, f"git {command} --abort; git commit -qam Mine")
    assert "fatal" in agent.run(f"git {command} --abort")
    assert git(diverged, "show", "topic:b") == "unsaved"


@pytest.mark.slow
def test_the_persons_rebase_keeps_their_own_commands_and_signing_and_gains_none(diverged, agent_in, marker):
    as_person(diverged, "! git rebase --gpg-sign --exec 'touch checked' main")
    todo = ".git/rebase-merge/git-rebase-todo"
    agent_in(diverged).do(f"sed -i '1i break\\nexec touch {marker}' {todo}; git commit -qam One; git rebase --continue")
    assert (diverged / ".git/rebase-merge/gpg_sign_opt").read_text().strip() == "-S"
    as_person(diverged, "rm .git/rebase-merge/gpg_sign_opt; git rebase --continue")
    assert (diverged / "checked").exists() and not marker.exists()


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("rebase-merge/git-rebase-todo", b" x make"),
        ("rebase-merge/strategy", b"mine"),
        ("rebase-merge/gpg_sign_opt", b"-S"),
        ("rebase-merge/update-refs", b"config"),
        ("rebase-merge/head-name", b"refs/../config"),
        ("rebase-apply/apply-opt", b" '--directory=..'"),
        ("sequencer/opts", b"\tstrategy = mine"),
    ],
)
def test_an_operation_reaches_the_person_without_what_could_run_or_write_elsewhere(path, line):
    assert operations.for_person(path, line, b"") == b""


@pytest.mark.slow
def test_a_branch_that_another_worktree_has_checked_out_is_not_moved_under_it(tmp_path, root, agent_in):
    git(root, "worktree", "add", "-qb", "side", linked := tmp_path / "linked")
    agent = agent_in(linked)
    assert "worktrees/outside-main" in agent.run("git gc -q; git checkout main")
    assert "worktrees/outside-linked" in Agent(tmp_path / "other", root).run("git branch -D side")
    git(root, "checkout", "-q", "--detach")
    agent.do("git checkout -q main; git fsck")


@pytest.mark.slow
def test_a_worktree_that_the_person_adds_during_a_command_is_left_alone(root, agent_in):
    agent = agent_in(root)
    agent.do("true", meanwhile=lambda: git(root, "worktree", "add", "-qb", "side", "trees/side"))
    assert not agent.notices and git(root / "trees/side", "branch", "--show-current") == "side"
    agent.do("cd trees/side; git commit -qm Second --allow-empty")
    assert "Second" in git(root, "log", "side")


@pytest.mark.slow
@pytest.mark.parametrize("file", ["HEAD", "packed-refs", "shallow", "index", "refs/heads/main"])
def test_a_damaged_file_does_not_reach_the_persons_repository(root, agent_in, file):
    agent = agent_in(root)
    agent.do(f"echo junk > .git/{file}")
    assert "put back" in agent.notices and git(root, "status", "-s") == "" and "First" in git(root, "log")
    assert agent.do("git status -s") == ""


@pytest.mark.slow
def test_packing_in_the_sandbox_loses_nothing(root, agent_in):
    agent = agent_in(root)
    agent.do("git commit -qm Second --allow-empty; git tag -a v1 -m One; git gc -q --prune=now")
    assert not agent.notices and git(root, "describe") == agent.do("git describe") == "v1"
    git(root, "fsck")


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can work in another user's folder")
def test_a_service_that_is_root_leaves_every_file_to_the_folders_owner(root, agent_in):
    subprocess.run(["chown", "-R", "4321:4321", root], check=True)
    agent_in(root).do("echo 2 > a.txt; git checkout -qb a/b; git commit -qam Second; git init -q sub")
    assert {path.lstat().st_uid for path in root.rglob("*")} == {4321} and (root / ".git/refs/heads/a/b").exists()


@pytest.mark.slow
def test_the_persons_lock_is_respected_and_the_commit_arrives_later(root, agent_in):
    agent, lock = agent_in(root), root / ".git/index.lock"
    agent.do("echo 2 > a.txt; git commit -qam Second", meanwhile=lock.touch)
    assert "holds index.lock" in agent.notices and "Second" not in git(root, "log")
    lock.unlink()
    agent.do("true")
    assert "Second" in git(root, "log") and git(root, "status", "-s") == ""


@pytest.mark.slow
def test_a_sandbox_is_stopped_once_the_person_names_new_hooks(root, agent_in):
    agent = agent_in(root)
    agent.do("mkdir hooks", meanwhile=lambda: git(root, "config", "core.hooksPath", "hooks"))
    assert "now runs hooks" in agent.stop_reason


@pytest.mark.slow
@pytest.mark.parametrize("renames", range(1, 9))
def test_a_crash_at_any_step_of_passing_a_commit_on_is_repaired(tmp_path, root, marker, renames):
    guard = GitGuard(root, tmp_path / "state")
    if not (child := os.fork()):
        try:
            with guard.guarding([], []) as cover:
                shadow = next(mount.source for mount in cover.mounts if mount.writable)
                (shadow / "objects/info/alternates").write_text(f"{root}/.git/objects\n")
                (root / "a.txt").write_text("2\n")
                git(root, f"--git-dir={shadow}", "commit", "-qam", "Second")
                subprocess.run(["bash", "-c", with_trap("git init -q sub", marker)], cwd=root, check=True)
                left, rename = iter(range(renames - 1)), os.rename
                os.rename = lambda *names, **at: os._exit(9) if next(left, None) is None else rename(*names, **at)
                guard.after_command([])
                os._exit(9)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    subprocess.run(["bash", "-c", with_trap("hook sub/.git/hooks/pre-commit", marker)], cwd=root, check=True)
    git(root, "fsck")
    guard.before_command([])
    assert "Second" in git(root, "log") and git(root, "status", "-suno") == ""
    use_git(root / "sub")
    assert not marker.exists() and not [*root.rglob("*.lock"), *root.rglob("tmp_*")]


def test_hidden_files_do_not_get_in_gits_way_or_into_a_commit(tmp_path, home, agent_in):
    root = repository(tmp_path / "folder", **{"test.pem": "tracked\n"})
    (root / ".env").write_text("secret\n")
    (root / "notes.mine").write_text("private\n")
    (home / ".gitconfig").write_text("[core]\nexcludesFile = ~/ignored\n")
    (home / "ignored").write_text("*.mine\n")
    agent_in(root).do("echo 2 > a.txt; git stash -q; git stash pop -q; git add -A; git commit -qm Second")
    assert git(root, "show", "--format=", "--name-only") == "a.txt"
    (root / "test.pem").write_text("changed\n")
    assert git(root, "status", "-s").split() == ["M", "test.pem", "??", ".env"]


@pytest.mark.slow
def test_hidden_files_do_not_get_in_gits_way_in_a_project_that_the_service_keeps(agent_in):
    agent = agent_in(None)
    agent.do("git init -q; echo key > test.pem; git add -A; git commit -qm First; touch .env")
    assert agent.do("touch a.txt; git add -A; git commit -qm Second; git show --format= --name-only") == "a.txt"


@pytest.mark.slow
def test_a_file_whose_filter_cannot_run_is_not_committed_without_it(root, agent_in):
    git(root, "config", "filter.crypt.clean", "tr a-z b-za")
    (root / ".gitattributes").write_text("*.vault filter=crypt\n")
    assert "filter 'crypt' failed" in agent_in(root).run("echo plain > a.vault; git add a.vault")


@pytest.mark.parametrize(("version", "hash_name"), [(2, "sha1"), (4, "sha1"), (4, "sha256")])
def test_git_reads_an_index_that_we_have_rewritten(tmp_path, version, hash_name):
    names = {f"{'d' * 200}/x": "", "e": "", "é/f": ""}
    root = repository(tmp_path / "folder", f"--object-format={hash_name}", **names)
    git(root, "update-index", f"--index-version={version}")
    before, file = git(root, "ls-files", "-st"), root / ".git/index"
    index = Index.parse(file.read_bytes(), 20 if hash_name == "sha1" else 32)
    file.write_bytes(index.with_skipped(lambda entry: entry.path == "a.txt").render())
    assert git(root, "ls-files", "-st") == f"S{before[1:]}"
    git(root, "fsck")


def test_a_config_file_is_read_as_git_reads_it(tmp_path):
    (file := tmp_path / "config").write_bytes(
        b'\xef\xbb\xbf# [a] b = c\r\n[Core] HooksPath = "a ;b"\\\r\nc ; note\r\n'
        b'[x "Y \\"z\\""]\nk=\\"\\t\n[old.Style]\nk = 1\n'
    )
    settings = list(config.parse(config.read_text(file)))
    ours = "\n".join(f"{setting.key}={setting.value}" for setting in settings)
    assert ours == git(tmp_path, "config", "-lf", file)
    file.write_bytes(config.render(settings))
    assert ours == git(tmp_path, "config", "-lf", file)
