"""`everloop chat --dir` against a running service."""

import re
import shutil
from pathlib import Path

import pytest

from tests.cli.folders.conftest import TOO_LARGE_FOR_A_PATCH, contents, git, plant_git_programs, write
from tests.support.model import calls, script, unique
from tests.support.service import Service

PROMPT = "\r\n> "


@pytest.fixture(scope="module")
def remote(postgres, usual_settings, tmp_path_factory):
    settings = {"workspace": "true", "data_dir": tmp_path_factory.mktemp("remote")}
    with Service(database_url=postgres.migrated_database(), **usual_settings, **settings) as running:
        yield running


def uploaded(remote, output):
    session = re.search(r"Session (chat-\w+)", output)[1]
    return {each["path"] for each in remote.api.all(f"/sessions/{session}/workspace")}


def bash(command, *more):
    return script(calls("bash", command=command), *more or [{"text": "Done."}])


def test_edits_travel_both_ways_and_secrets_and_ignored_files_stay(user, folder, remote, tmp_path):
    write(folder, {"tracked.log": "kept\n", "debug.log": "", "local.txt": "", ".env": "KEY=1\n", "sub/id_rsa": "key"})
    write(folder, {".git/info/exclude": "local.txt\n", "crlf é.txt": b"a\r\n\xff\r\n"})
    git(folder, "add", "-f", "tracked.log", ".env")
    plant_git_programs(folder, tmp_path / "ran")
    (folder / "app.py").chmod(0o600)
    before = contents(folder)

    terminal = user.chat("--url", remote.url, "--permissions", "auto")
    terminal.wait_for(PROMPT)
    change = r"echo 'tax = 2' >> app.py; rm notes.txt; echo b >> crlf*; mkdir d; printf '\0' > d/x; echo x > debug.log"
    terminal.enter(bash(change), "[Applied 4 changed files")
    names = {".gitattributes", ".gitignore", "app.py", "crlf é.txt", "tracked.log", "d/x", "debug.log"}
    assert uploaded(remote, terminal.output) == names
    changed = {"app.py": b"price = 1\ntax = 2\n", "crlf é.txt": b"a\r\n\xff\r\nb\n", "d/x": b"\0"}
    assert contents(folder) == {path: data for path, data in before.items() if path != "notes.txt"} | changed
    assert (folder / "app.py").stat().st_mode & 0o777 == 0o600

    write(folder, {"mine.txt": "typed meanwhile\n"})
    terminal.enter(bash("cat mine.txt"), "│ typed meanwhile")
    terminal.wait_for("Done." + PROMPT)
    terminal.enter("/undo", "[Applied 4 changed files")
    assert contents(folder) == before | {"mine.txt": b"typed meanwhile\n"}
    assert not (tmp_path / "ran").exists() and not (folder / "d").exists()


@pytest.mark.slow
def test_a_patch_that_meets_the_users_edit_is_saved_and_none_of_it_is_applied(user, folder, remote, model):
    terminal = user.chat("--url", remote.url, "--permissions", "auto")
    terminal.wait_for(PROMPT)
    terminal.enter(
        bash("echo 'price = 2' > app.py; echo two > notes.txt", {"words": 5, "hold": [gate := unique(), 3]}), "w1 "
    )
    write(folder, {"notes.txt": "mine\n"})
    before = contents(folder)
    model.release(gate)
    terminal.wait_for(".patch" + PROMPT)
    assert contents(folder) == before
    assert "+price = 2" in Path(re.search(r"--reject (\S+)", terminal.output)[1]).read_text()
    terminal.enter(bash("cat app.py notes.txt"), "│ price = 1\r\n  │ mine")
    assert model.requests("could not be applied to my folder")


@pytest.mark.slow
def test_the_chat_goes_on_after_a_change_that_is_too_large_for_a_patch(user, folder, remote):
    messages = bash(f"echo two > notes.txt; {TOO_LARGE_FOR_A_PATCH}"), bash("echo three >> notes.txt")
    (lines := user.home / "lines").write_text("\n".join(messages))
    with lines.open() as stdin:
        done = user.run("--permissions", "auto", stdin=stdin, url=remote.url)
    assert done.returncode == 1 and "too large for a patch" in done.stderr
    assert (folder / "notes.txt").read_text() == "one\nthree\n"


@pytest.mark.slow
def test_a_folder_that_its_repository_ignores_is_refused_and_not_taken_for_empty(user, folder, remote):
    write(folder, {".gitignore": "scratch/\n", "scratch/app.py": ""})
    done = user.run("Hello.", "--dir", "scratch", url=remote.url)
    assert done.returncode == 1 and f"{folder} ignores {folder}/scratch" in done.stderr


@pytest.mark.slow
def test_changes_that_a_killed_chat_missed_arrive_when_it_is_continued_also_outside_git(user, folder, remote, model):
    shutil.rmtree(folder / ".git")
    write(folder, {".env": "KEY=1\n", "debug.log": ""})
    terminal = user.chat("--permissions", "auto", url=remote.url)
    terminal.wait_for(PROMPT)
    terminal.enter(bash("echo two > notes.txt", {"words": 5, "hold": [gate := unique(), 3]}), "w1 ")
    assert uploaded(remote, terminal.output) == {".gitignore", "app.py", "notes.txt"}
    terminal.process.kill()
    terminal.process.wait()
    model.release(gate)
    done = user.run("--continue", url=remote.url)
    assert done.returncode == 0, done.stderr
    assert (folder / "notes.txt").read_text() == "two\n"
