"""Tests checkpoints, restores and patches on real files, with no service."""

import os
import shutil
import subprocess
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest

from everloop.domain.errors import Conflict, NotFound
from everloop.workspace.checkpoints import scan
from everloop.workspace.checkpoints.claims import new_claim_name, open_claim
from everloop.workspace.checkpoints.comparison import compare
from everloop.workspace.checkpoints.git_patch import file_patch
from everloop.workspace.checkpoints.history import claims_folder
from everloop.workspace.checkpoints.restore import listed
from everloop.workspace.commands.read_only import only_reads
from everloop.workspace.commands.script import read_script
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.journal import Journal
from tests.workspace.undo.trees import Desk, as_git_sees_it, change_at_random, tree

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 3))]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "workspace")


def random_send(desk, random):
    with desk.send() as root:
        for _ in range(random.randint(1, 12)):
            change_at_random(root, random)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_restore_after_random_sends_brings_back_every_byte(desk, seed):
    random = Random(seed)
    for _ in range(20):
        change_at_random(desk.root, random)
    states = [tree(desk.root)]
    for _ in range(12):
        random_send(desk, random)
        states.append(tree(desk.root))
        plan = desk.restore(index := random.randrange(len(states)))
        assert (tree(desk.root), plan.kept, plan.not_covered) == (states[index], [], {})
        if random.random() < 0.5:
            desk.restore(plan.before, "checkpoint")
            assert tree(desk.root) == states[-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_users_random_changes_are_kept_or_refused_and_force_can_be_taken_back(desk, seed):
    random = Random(seed)
    for _ in range(15):
        random_send(desk, random)
        wanted = tree(desk.root)
        random_send(desk, random)
        by_agent = tree(desk.root)
        for _ in range(2):
            change_at_random(desk.root, random)
        latest = tree(desk.root)
        by_user = {path for path in by_agent | latest if by_agent.get(path) != latest.get(path)}
        try:
            plan = desk.restore(desk.sends - 1)
        except Conflict as refusal:
            assert refusal.code == "workspace_changed" and tree(desk.root) == latest
            plan = desk.restore(desk.sends - 1, force=True)
            now = tree(desk.root)
            assert listed(plan.overwritten) == refusal.extra["paths"]
            assert all(now.get(path) == wanted.get(path) for path in plan.entries)
            assert all(now.get(path) == latest.get(path) for path in by_user - set(plan.overwritten))
            desk.restore(desk.sends - 1, force="all")
            assert tree(desk.root) == wanted
            desk.restore(plan.before, "checkpoint")
            assert tree(desk.root) == latest
        else:
            now = tree(desk.root)
            assert all(now.get(path) == latest.get(path) for path in by_user)
            differing = {path for path in wanted | now if wanted.get(path) != now.get(path)}
            assert all(any(f"{kept}/".startswith(f"{path}/") for kept in plan.kept) for path in differing)


@pytest.mark.parametrize("seed", SEEDS)
def test_git_applies_the_patch_of_random_changes(desk, tmp_path, seed):
    random, copy = Random(seed), tmp_path / "copy"
    subprocess.run(["git", "init", "-q", copy], check=True)
    for _ in range(15):
        with desk.history() as history:
            earlier = history.record()
        random_send(desk, random)
        with desk.history() as history:
            changed = compare(history, earlier, history.record()).covered
            patch = b"".join(file_patch(history.store, path, each.old, each.new) for path, each in changed.items())
        command = ["git", "apply", "--allow-empty", "--whitespace=nowarn"]
        subprocess.run(command, input=patch.decode().encode(), cwd=copy, check=True)
        assert as_git_sees_it(tree(copy)) == as_git_sees_it(tree(desk.root))


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(desk):
    (file := desk.root / "a").write_text("old")
    status = file.stat()
    with desk.send():
        file.write_text("new")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    desk.restore(0)
    assert file.read_text() == "old"


def test_an_edit_in_the_same_tick_of_a_coarse_clock_is_seen(desk, monkeypatch):
    (file := desk.root / "a").write_text("old")
    status, lstat = file.stat(), os.lstat
    monkeypatch.setattr("everloop.workspace.checkpoints.history._file_system_time", lambda _: status.st_ctime_ns)
    with monkeypatch.context() as stopped_clock:
        stopped_clock.setattr(os, "lstat", lambda name, **where: status if name == b"a" else lstat(name, **where))
        with desk.send():
            file.write_text("new")
    desk.restore(0)
    assert file.read_text() == "old"


def test_a_folder_that_is_swapped_for_a_link_during_a_scan_is_not_followed(desk, tmp_path, monkeypatch):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("secret")
    (desk.root / "folder").mkdir()
    enter = scan.Scan._enter

    def swap_and_enter(self, parent, name, *rest, **named):
        if name == b"folder":
            (desk.root / "folder").rmdir()
            (desk.root / "folder").symlink_to(outside)
        return enter(self, parent, name, *rest, **named)

    monkeypatch.setattr(scan.Scan, "_enter", swap_and_enter)
    with desk.history() as history:
        history.record()
        assert list(history.store.stamps()) == [b"folder"]


def test_what_is_not_covered_is_reported_and_survives_even_a_forced_restore(tmp_path):
    desk = Desk(tmp_path, file_bytes=10, dependency_paths=2)
    (desk.root / "grows").write_text("small")
    (desk.root / "shrinks").write_text("far too large")
    with desk.send() as root:
        (root / "grows").write_text("far too large")
        (root / "shrinks").write_text("small")
        for path in ("new/node_modules/a/b/c", "new/.git/objects"):
            (root / path).mkdir(parents=True)
        os.mkfifo(root / "pipe")
        left = tree(root)
        (root / "new/file").write_text("goes")
    plan = desk.restore(0, force="all")
    assert tree(desk.root) == left and (desk.root / "new/.git/objects").exists()
    assert plan.not_covered == {
        "grows": "too_large",
        "shrinks": "too_large",
        "new/.git": "git",
        "new/node_modules": "too_many_files",
        "pipe": "special",
    }


def test_a_path_that_is_hidden_now_or_was_then_is_neither_restored_nor_named(desk, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    for name in ("was_hidden", "is_hidden", "plain"):
        (folder / name).write_text("old")
    desk.bind(folder, hidden=["was_hidden"])
    with desk.send():
        for name in ("is_hidden", "plain"):
            (folder / name).write_text("new")
        (folder / "config").mkdir()
    (folder / "config/.env").write_text("secret")
    desk.bind(folder, hidden=["is_hidden"])
    expected = tree(folder) | {"plain": ((folder / "plain").stat().st_mode, b"old")}
    plan = desk.restore(0, force="all")
    assert (tree(folder), list(plan.entries), plan.not_covered) == (expected, ["plain"], {"config": "not_empty"})


def test_files_in_a_folder_that_was_not_covered_are_not_taken_for_new(tmp_path):
    desk = Desk(tmp_path, dependency_paths=2)
    (desk.root / "node_modules/a/b/c").mkdir(parents=True)
    with desk.send() as root:
        (root / "node_modules/a/b/c").rmdir()
    assert desk.restore(0).not_covered == {"node_modules": "too_many_files"}
    assert (desk.root / "node_modules/a/b").exists()


def test_what_is_past_the_limits_of_the_whole_workspace_is_not_covered(tmp_path):
    desk = Desk(tmp_path, total_bytes=10_000, paths=5)
    (desk.root / "first").write_bytes(bytes(6000))
    with desk.send() as root:
        (root / "second").write_bytes(bytes(6000))
        for name in "abcde":
            (root / "many" / name).mkdir(parents=True)
    assert desk.restore(0).not_covered == {"many": "too_many_files", "second": "too_large"}


def test_the_store_grows_with_the_changes_and_not_with_the_files(desk):
    for number in range(500):
        (desk.root / f"file-{number}").write_text(str(number))
    with desk.send():
        pass
    size = desk.stored_bytes
    for number in range(20):
        with desk.send() as root:
            (root / "file-0").write_text(f"version {number}")
    # One list of the files' hashes would take 16,000 bytes.
    assert desk.stored_bytes - size < 20 * 1500


def test_the_oldest_history_expires_and_its_space_is_freed(tmp_path):
    desk, random = Desk(tmp_path, total_bytes=500_000), Random(0)
    versions = [random.randbytes(100_000) for _ in range(20)]
    for version in versions:
        with desk.send() as root:
            (root / "file").write_bytes(version)
    assert desk.stored_bytes < 700_000
    with pytest.raises(NotFound, match="no longer reaches back"):
        desk.restore(0)
    desk.restore(17)
    assert (desk.root / "file").read_bytes() == versions[16]


def test_a_users_change_that_force_has_discarded_is_protected_again_once_it_is_back(desk):
    with desk.send() as root:
        (root / "a").write_text("agent")
    (desk.root / "a").write_text("user")
    forced = desk.restore(0, force=True)
    with desk.send() as root:
        (root / "a").write_text("agent again")
    desk.restore(0)
    desk.restore(forced.before, "checkpoint")
    with pytest.raises(Conflict):
        desk.restore(0)
    assert (desk.root / "a").read_text() == "user"


def test_force_overwrites_only_what_the_refusal_names(desk):
    (desk.root / "gone").mkdir()
    for name in ("gone/a", "gone/b", "was_file"):
        (desk.root / name).write_text("old")
    with desk.send() as root:
        for name in ("gone/a", "was_file"):
            (root / name).unlink()
        for name in ("was_file", "new"):
            (root / name).mkdir()
    shutil.rmtree(root / "gone")
    for name in ("was_file/user", "new/user", "notes"):
        (root / name).write_text("user")
    with pytest.raises(Conflict) as refusal:
        desk.restore(0)
    assert desk.restore(0, force=True).overwritten == refusal.value.extra["paths"] == ["gone", "was_file/user"]
    assert set(tree(root)) == {"gone", "gone/a", "was_file", "new", "new/user", "notes"}


@pytest.mark.parametrize(("paths", "kept", "named"), [(["new/A"], ["saved"], []), (None, [], ["new/a", "saved"])])
def test_a_file_that_is_saved_during_a_call_is_kept_or_else_named(desk, tmp_path, paths, kept, named):
    (folder := tmp_path / "repository").mkdir()
    desk.bind(folder)
    with desk.send():
        pass
    with open_claim(claim := claims_folder(desk.workspace) / new_claim_name(1), paths):
        # The claim holds however late its process is in touching it.
        os.utime(claim, (0, 0))
        (folder / "new").mkdir()
        for name in ("new/a", "saved"):
            (folder / name).write_text("text")
        with desk.history() as history:
            history.record()
    plan = desk.restore(0)
    assert (plan.kept, plan.during_commands, list(tree(folder))) == (kept, named, kept)


def test_only_a_command_that_plainly_reads_leaves_every_change_to_the_user():
    reading = ["cd src && grep -n a *.py | head", "git log --oneline -3 2>&1", "sleep 5"]
    writing = ["echo a > b", "cat $(touch a)", "ls; rm a", "git diff --output=a", "git diff *", "git stash", "A=b ls"]
    assert [text for text in reading + writing if only_reads(read_script(text))] == reading


def test_a_deleted_dependency_folder_comes_back_if_it_is_small_and_is_named_if_not(tmp_path):
    desk = Desk(tmp_path, dependency_paths=2)
    for path in ("web/node_modules/a/b/c", ".venv/bin"):
        (desk.root / path).mkdir(parents=True)
    with desk.send() as root:
        for name in ("web", ".venv"):
            shutil.rmtree(root / name)
    assert desk.restore(0).not_covered == {"web/node_modules": "too_many_files"}
    assert set(tree(root)) == {"web", ".venv", ".venv/bin"}
    with desk.history() as history:
        assert 'do not cover "web/node_modules"' in next(history.store.newest_first(1)).label.notice


def test_a_file_that_is_saved_while_a_restore_is_prepared_is_not_overwritten(desk, monkeypatch):
    with desk.send() as root:
        (root / "a").write_text("agent")
    prepare = Journal._prepare
    monkeypatch.setattr(Journal, "_prepare", lambda *given: (prepare(*given), (root / "a").write_text("user"))[0])
    with pytest.raises(Conflict):
        desk.restore(0)
    assert (desk.root / "a").read_text() == "user"


class Crash(BaseException):
    """Stands for the death of the process, since the code under test does not catch it."""


def test_a_restore_that_dies_at_any_step_is_whole_or_not_at_all(tmp_path, monkeypatch):
    outcomes = []
    for fatal_step in count():
        desk, steps = Desk(tmp_path / str(fatal_step)), count()
        for name in "ab":
            (desk.root / name).write_text("old")
        old = tree(desk.root)
        with desk.send() as root:
            (root / "a").write_text("new")
            (root / "b").unlink()
            (root / "b/c").mkdir(parents=True)
        new = tree(desk.root)

        def mortal(function, steps=steps, fatal_step=fatal_step):
            def call(*arguments):
                function(*arguments)
                if next(steps) == fatal_step:
                    raise Crash

            return call

        with monkeypatch.context() as patch:
            for owner, name in ((ConfinedFolder, "put"), (ConfinedFolder, "remove_one"), (Journal, "_close")):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            try:
                desk.restore(0)
                break
            except Crash:
                pass
        with desk.history() as history:
            history.finish_restore()
            outcomes.append(next(history.store.newest_first(1)).kind == "restore")
        assert tree(desk.root) == (old if outcomes[-1] else new)
        # The restore's changes are still the session's own, so they are no conflict.
        assert not desk.restore(1).kept and tree(desk.root) == new
    assert outcomes == [False] * 4 + [True]


def test_an_ordinary_user_restores_inside_read_only_folders():
    is_root = os.geteuid() == 0
    with TemporaryDirectory() as folder:
        try:
            if is_root:
                shutil.chown(folder, 65534)
                os.seteuid(65534)
            desk = Desk(Path(folder))
            (closed := desk.root / "closed").mkdir()
            (closed / "a").write_text("old")
            closed.chmod(0o555)
            old = tree(desk.root)
            with desk.send() as root:
                (closed / "a").write_text("new")
                (root / "cache/module").mkdir(parents=True)
                (root / "cache").chmod(0o555)
            new = tree(desk.root)
            desk.restore(0)
            assert tree(desk.root) == old
            desk.restore(1)
            assert tree(desk.root) == new
        finally:
            os.seteuid(os.getuid())
