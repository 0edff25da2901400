import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.client import ok
from tests.support.model import unique

CLIENTS = Path(__file__).with_name("clients")


def require(present, what):
    if not present:
        stop = pytest.fail if os.environ.get("TEST_EVERYTHING") == "1" else pytest.skip
        stop(f"needs {what}; `.ci/node` installs it")


@pytest.fixture(scope="session")
def node():
    """Runs a command in a folder of npm packages, with Node 22 on its path."""
    path = os.pathsep.join([str(CLIENTS / ".node/bin"), os.environ["PATH"]])
    program = shutil.which("node", path=path)
    version = subprocess.check_output([program, "--version"], text=True) if program else "v0"
    require(int(version[1:].partition(".")[0]) >= 22, "Node 22")

    def run(folder, *command, **variables):
        require((folder / "node_modules").is_dir(), f"the npm packages of {folder.name}")
        environment = os.environ | variables | {"PATH": f"{folder / 'node_modules/.bin'}{os.pathsep}{path}"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def agent(api):
    name = unique("agent")
    tools = [
        {"type": "python", "name": "add"},
        {"type": "python", "name": "guarded"},
        {"type": "builtin", "name": "ask_user"},
        {"type": "builtin", "name": "subagents"},
        {"type": "builtin", "name": "workflows"},
    ]
    ok(api.put(f"/agents/{name}", json={"instructions": "Be brief.", "tools": tools}))
    return name
