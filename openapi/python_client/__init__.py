"""Writes `everloop_client/generated/`: the types and operations of the OpenAPI document, and the sync client."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from .operations import operations_module
from .schemas import types_module
from .sync import without_async

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "clients/python/src/everloop_client"
_NOTICE = "# Written by openapi/generate.py from {}. Do not edit.\n"


def write(document: dict[str, Any], folder: Path = PACKAGE / "generated") -> None:
    """Replace the folder with the generated modules."""
    operations = operations_module(document)
    from_document = {
        "__init__.py": "",
        "types.py": types_module(document),
        "operations.py": operations,
        "sync/__init__.py": "",
        "sync/operations.py": without_async(operations),
    }
    modules = {name: _NOTICE.format("openapi.json") + text for name, text in from_document.items()}
    for source in (PACKAGE / "aio").glob("[!_]*.py"):
        modules[f"sync/{source.name}"] = _NOTICE.format(f"aio/{source.name}") + without_async(source.read_text("utf-8"))
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sync").mkdir(parents=True)
    for name, text in modules.items():
        (folder / name).write_text(text, encoding="utf-8")
    for command in (["format"], ["check", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--no-cache", "--config", "pyproject.toml"]
        subprocess.run([*ruff, folder], cwd=ROOT, check=True)
