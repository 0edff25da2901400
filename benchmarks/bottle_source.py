"""The real project that the coding benchmarks work on: Bottle, by Marcel Hellkamp and others, under the MIT licence."""

import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.client import ok
from tests.support.model import calls

RELEASE = "bottle==0.13.4"
WORKSPACE = {"type": "builtin", "name": "workspace"}
RUN_TESTS = "python3 -m unittest discover -t . -s test"
AGENTS_MD = f"Bottle is one file, and has no dependencies. Run `{RUN_TESTS}` before you commit.\n"


def download():
    """Return the files of the source distribution from PyPI, by path, with an AGENTS.md."""
    with TemporaryDirectory() as folder:
        pip = ["uv", "tool", "run", "--python", sys.executable, "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--no-binary", "bottle", "--dest", folder, RELEASE], check=True)
        with tarfile.open(*Path(folder).glob("*.tar.gz")) as archive:
            files = {item.name.partition("/")[2]: archive.extractfile(item).read() for item in archive if item.isfile()}
    return files | {"AGENTS.md": AGENTS_MD.encode()}


def new_project(api, name, files):
    """Create a project with these files in a git repository."""
    ok(api.post("/projects", json={"name": name}), 201)
    steps = [calls("bash", command="git init -q && git add -A && git commit -qm Import"), {"text": "Done."}]
    session = api.session(WORKSPACE, model="demo", model_settings={"script": steps}, session={"project": name})
    for path, data in files.items():
        ok(api.put(f"{session.path}/workspace/{path}", content=data), 201)
    session.send("Make it a repository.")
    (result,) = session.messages("tool")
    assert not result["is_error"], result["text"]
