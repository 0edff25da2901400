"""Which paths a project's patterns cover, and the list of them that a sandbox gets."""

import os
import subprocess
import time

import pytest

from everloop.domain.project import DEFAULT_HIDDEN
from everloop.workspace import restrictions
from everloop.workspace.patterns import Patterns, exactly
from everloop.workspace.restrictions import PathRules, Scanner

PATHS = ["a", "b.txt", "#c", "!d", "e f", "x/a", "x/b.txt", "x/y/a/z", "x/y/b.txt", "w/x/b.txt", "w/b.md", "[q]"]
PATTERNS = [
    *(["a"], ["a/"], ["/a"], ["x/a"], ["*.txt"], ["x/*.txt"], ["x/**/b.txt"], ["**/x/b.txt"], ["x/**"], ["x/*"]),
    *(["**"], ["*"], ["**/"], ["x/**/"], ["b.[!t]*"], ["?"], ["#c"], ["\\#c"], ["\\!d"], ["e f  "], ["\\[q]"]),
    *(["*.txt", "!x/b.txt"], ["x/", "!x/a"], ["x/*", "!x/y"], ["*", "!*/", "!*.txt"], ["b.txt", "!x/"], ["!a", "a"]),
]


def create(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)


def covered(patterns, paths):
    return {path for path in paths if Patterns(patterns).covers(tuple(path.split("/")), False)}


def test_patterns_cover_what_git_would_ignore(tmp_path):
    create(tmp_path, *PATHS)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    for patterns in PATTERNS:
        (tmp_path / ".git/list").write_text("\n".join(patterns))
        command = ["git", "ls-files", "-z", "--others", "--exclude-from=.git/list"]
        kept = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split("\0")
        assert covered(patterns, PATHS) == set(PATHS) - set(kept), patterns


def test_secrets_are_hidden_by_default_and_their_examples_are_not():
    hidden = {".env", "api/.ENV", ".env.local", ".env.production.local", "prod.env", ".envrc", "deploy/id_ed25519"}
    hidden |= {"tls/server.key", "key.PEM", ".netrc", ".npmrc", ".pypirc", ".aws/credentials", "a/.docker/config.json"}
    hidden |= {"service-account-7.json", "terraform.tfstate", ".env.example/.env", ".env.example.key"}
    shown = {".env.example", ".env.local.sample", ".env.template", "example.env", "id_ed25519.pub", "env.py", "keys.py"}
    shown |= {".venv/lib/site-packages/certifi/cacert.pem", "node_modules/a/.npmrc", ".git/refs/heads/fix.key"}
    assert covered(DEFAULT_HIDDEN, hidden | shown) == hidden


def test_any_spelling_matches_and_no_pattern_is_slow():
    assert covered(["Cafe\u0301/"], ["CAFÉ/a", "cafe/a"]) == {"CAFÉ/a"}
    assert covered([exactly(("[a] *", "b "))], ["[a] */b ", "a x/b"]) == {"[a] */b "}
    assert covered(["*a" * 90 + "b", "**/a/" * 30 + "b/a"], ["a" * 255, "/".join("a" * 60)]) == set()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def scanner(root, hidden=(".env", "vault/"), read_only=()):
    return Scanner(root, PathRules(hidden, read_only), root.parent / "links")


def test_the_list_has_every_name_of_a_hidden_file(root):
    create(root, "a/.env", "vault/deep/key", "real", "lib/code", "lib/.env", "plain")
    (root / "hard").hardlink_to(root / "vault/deep/key")
    (root / "twin").hardlink_to(root / "plain")
    (root / ".env").symlink_to("real")
    (root / "soft").symlink_to("a/.env")
    found = scanner(root, read_only=("lib", "code", "vault")).scan()
    assert (found.hidden, found.read_only) == (("a/.env", "hard", "lib/.env", "real", "vault"), ("lib",))

    (root / ".env").unlink()
    (root / "vault/deep/key").unlink()
    assert {"real", "hard"} < set(scanner(root).scan().hidden)
    assert "real" not in scanner(root, hidden=("vault/",)).scan().hidden


def test_only_a_folder_that_has_changed_is_listed_again(root, monkeypatch):
    create(root, "a/code", "b/code")
    monkeypatch.setattr(restrictions, "_COARSEST_SECONDS", -1)
    kept, listed, scandir = scanner(root), [], os.scandir
    assert kept.scan() == kept.scan()
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    create(root, "b/.env")
    os.utime(root / "b", (0, 0))
    assert (kept.scan().hidden, listed) == (("b/.env",), [f"{root}/b"])


def test_a_change_within_one_tick_of_the_disks_clock_is_noticed(root, monkeypatch):
    kept, status = scanner(root), root.stat()
    with monkeypatch.context() as frozen:
        frozen.setattr(os, "stat", lambda *_, **__: status)
        frozen.setattr(time, "monotonic", lambda: 0)
        assert kept.scan() == kept.scan()
        (root / ".env").touch()
        assert kept.scan().hidden == (".env",)


def test_a_folder_that_cannot_be_listed_is_hidden_whole(root, monkeypatch):
    create(root, "closed/.env")
    scandir = os.scandir

    def refusing(path):
        # Root, who runs the tests, may list any folder.
        if str(path).endswith("closed"):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert scanner(root).scan().hidden == ("closed",)
