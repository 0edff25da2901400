import re
import shutil
import subprocess

import pytest

from tests.support.service import ROOT
from tests.workspace.bench import needs_bubblewrap


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("page", ["coding", "shell", "undo", "workspace"])
def test_a_guides_example_prints_what_it_shows(workshop, tmp_path, page):
    guide = (ROOT / f"docs/guides/{page}.md").read_text()
    example, shown = re.search(r"```sh\n(curl.*?)```.*?```text\n(.*?)```", guide, re.DOTALL).groups()
    folder = shutil.copytree(ROOT / "examples/coding/project", tmp_path / "project", ignore=lambda *_: ["__pycache__"])
    commands = example.replace("localhost:8000", workshop.url.removeprefix("http://"))
    done = subprocess.run(["bash", "-ec", commands], cwd=folder, capture_output=True, text=True)
    assert done.stdout == shown, done.stderr
