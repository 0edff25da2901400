"""Runs an application that embeds Everloop, as its owner would."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from tests.support.client import ok
from tests.support.service import ROOT, environment


@contextmanager
def under_uvicorn(app, prefix, folder, **settings):
    """Serve an application that has Everloop mounted at `prefix`."""
    log = folder / "log"
    env = environment(**settings)
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        command = [sys.executable, "-m", "uvicorn", app, "--fd", str(listener.fileno())]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen(
            command, cwd=ROOT, env=env, stdout=output, stderr=output, pass_fds=[listener.fileno()]
        )
    try:
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
            ok(http.get(f"{prefix}/readyz"))
            yield SimpleNamespace(http=http, process=process, log=log.read_text, url=url)
    finally:
        print(log.read_text())
        process.kill()
        process.wait()
