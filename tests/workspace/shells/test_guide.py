import re
import shutil
import subprocess

import pytest

from tests.support.service import ROOT
from tests.workspace.bench import needs_bubblewrap


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_guides_example_prints_what_it_shows(workshop):
    example, shown = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/guides/shell.md").read_text(), re.DOTALL)[:2]
    commands = example.replace("localhost:8000", workshop.url.removeprefix("http://"))
    assert subprocess.run(["bash", "-ec", commands], capture_output=True, text=True).stdout == shown
