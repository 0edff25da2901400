"""The guide's examples, run with a client that is installed without the server, and checked by mypy."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.service import ROOT, environment

pytestmark = pytest.mark.slow

MISTAKES = """
client.create_session(titel="Hello")  # type: ignore[call-arg]
client.send(session, "Hello", on_busy="wait")  # type: ignore[arg-type]
send["outptu_text"]  # type: ignore[typeddict-item]
client.list_sessions().all()[0]["index"]  # type: ignore[typeddict-item]
"""


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with the guide's program, and an environment that has only the client, from a git URL."""
    folder, uv = tmp_path_factory.mktemp("project"), shutil.which("uv")
    shutil.copytree(ROOT / "clients/python", (repository := folder / "repository") / "clients/python")
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=repository)
    run(uv, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", folder / "pins.txt", cwd=ROOT)
    run(uv, "venv", "--python", sys.executable, cwd=folder)
    run(uv, "pip", "install", "-c", "pins.txt", f"git+{repository.as_uri()}#subdirectory=clients/python", cwd=folder)
    guide = (ROOT / "docs/guides/python-client.md").read_text("utf-8")
    (folder / "guide.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), "utf-8")
    return folder


def test_the_guide_runs_where_the_server_is_not_installed(project, launch):
    installed = {path.name.partition("-")[0] for path in project.glob(".venv/lib/*/site-packages/*.dist-info")}
    assert "everloop_client" in installed and not installed & {"everloop", "fastapi", "pydantic"}
    service = launch(model="demo")
    done = run(project / ".venv/bin/python", "guide.py", cwd=project, EVERLOOP_URL=service.url)
    for shown in ("Calling current_time", "completed", "Ann is in Oslo", "b'Green, black", "session_not_found"):
        assert shown in done.stdout
    assert not done.stderr


def test_the_guide_passes_strict_mypy_and_mistakes_do_not(project):
    # In strict mode an unused `ignore` is an error, so each mistake must be found.
    (project / "checked.py").write_text((project / "guide.py").read_text("utf-8") + MISTAKES, "utf-8")
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", ".venv/bin/python", "checked.py", cwd=project)
