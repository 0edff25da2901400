"""Fixtures for tests that run Node or a browser. A folder's `conftest.py` imports those that it uses."""

import os
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.support.service import ROOT

TYPESCRIPT_CLIENT = ROOT / "clients/typescript"


def require(present, what):
    if not present:
        stop = pytest.fail if os.environ.get("TEST_EVERYTHING") == "1" else pytest.skip
        stop(f"needs {what}; `.ci/node` installs it")


@pytest.fixture(scope="session")
def node():
    """Runs a command in a folder of npm packages, with Node 22 on its path."""
    path = os.pathsep.join([str(ROOT / "tests/protocols/clients/.node/bin"), os.environ["PATH"]])
    program = shutil.which("node", path=path)
    version = subprocess.check_output([program, "--version"], text=True) if program else "v0"
    require(int(version[1:].partition(".")[0]) >= 22, "Node 22")

    def run(folder, *command, **variables):
        if folder.is_relative_to(ROOT):
            require((folder / "node_modules").is_dir(), f"the npm packages of {folder.name}")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("EVERLOOP_")}
        environment = inherited | variables | {"PATH": f"{folder / 'node_modules/.bin'}{os.pathsep}{path}"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def chromium():
    require(program := shutil.which("chromium"), "Chromium")
    return program


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder, and the URL at which it is served."""
    folder = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
