"""Turn the examples of a guide into files."""

import re
from pathlib import Path

from tests.support.service import ROOT

_NAMED_BLOCK = re.compile(r"^```python\n# (\w+\.py)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def write_examples(guide, folder: Path):
    """Write each Python block that opens with a file's name as a comment. Blocks with the same name are joined."""
    folder.mkdir(exist_ok=True)
    for name, code in _NAMED_BLOCK.findall((ROOT / "docs/guides" / guide).read_text()):
        with (folder / name).open("a") as file:
            file.write(f"{code}\n\n")
    if (folder / "agent.py").exists():
        (folder / "everloop.toml").write_text('plugins = ["agent.py"]\n')
