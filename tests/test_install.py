"""Installed outside the checkout, with nothing of it on the path."""

import shutil
import subprocess
import sys

import pytest

from tests.support.service import ROOT, Service, environment

UV = shutil.which("uv")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def wheel(folder):
    # By way of the source distribution, as a release would be.
    run(UV, "build", "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "tests")
    shutil.copytree(ROOT, repository := folder / "repository", ignore=left_out)
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_migrates_and_serves_a_send(source, tmp_path, database):
    assert UV, "run the tests with `uv run pytest`"
    run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", pins := tmp_path / "pins.txt", cwd=ROOT)
    run(UV, "venv", "--python", sys.executable, cwd=tmp_path)
    run(UV, "pip", "install", "--constraint", pins, source(tmp_path), cwd=tmp_path)
    with Service(program=[tmp_path / ".venv/bin/everloop"], cwd=tmp_path, database_url=database) as service:
        session = service.api.session()
        assert session.send("What time is it?")["status"] == "completed"
        assert len(session.messages("tool")) == 1
