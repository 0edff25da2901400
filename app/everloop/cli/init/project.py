"""Writes the files of a new project, and says what to do next."""

import os
import re
import shlex
from importlib.resources import files
from pathlib import Path

from everloop.cli.errors import CommandError
from everloop.cli.init.wheel import pack_wheel, wheel_name

# These refer to each other, so a project that kept someone else's file in place of one would not work.
_ESSENTIAL = ("everloop.toml", "agent.py", "instructions.md", "test_agent.py")
# The first paragraph of each names the files that hold secrets.
_IGNORE_LISTS = (".gitignore", ".dockerignore")


def create_project(folder: Path) -> None:
    """Write a project in `folder`, which may exist. Nothing that is already there is lost."""
    if taken := [name for name in _ESSENTIAL if os.path.lexists(folder / name)]:
        raise CommandError(f"{folder} already has {', '.join(taken)}, so nothing was written. Name another folder.")
    contents = {**_render_template(_project_name(folder)), f"vendor/{wheel_name()}": pack_wheel()}
    try:
        (folder / "vendor").mkdir(parents=True, exist_ok=True)
        kept = [name for name, content in contents.items() if not _write_if_new(folder / name, content)]
        notes = [_keep(folder / name, contents[name]) for name in kept]
    except OSError as error:
        raise CommandError(f"{error.filename or folder} cannot be written: {error.strerror}.") from None
    for note in notes:
        print(note)
    enter = "" if folder.samefile(".") else f"  cd {shlex.quote(str(folder))}\n"
    print(
        f"Created a project in {folder.resolve()}. Its agent is in agent.py and instructions.md. Next:\n\n{enter}"
        "  pytest          # tests the agent, with a scripted model\n"
        "  everloop dev    # serves it at http://127.0.0.1:8000, and reloads it on every save"
    )


def _project_name(folder: Path) -> str:
    """Return a valid package name. Its ending keeps it from being that of a dependency, such as `mcp`."""
    words = re.findall(r"[a-z0-9]+", folder.resolve().name.lower()) or ["my"]
    return "-".join(words).removesuffix("-agent") + "-agent"


def _render_template(name: str) -> dict[str, bytes]:
    """Return each file's content by its name. The templates are named so that no tool takes them for its own config."""
    rendered = {}
    for template in (files(__package__) / "template").iterdir():
        text = template.read_text("utf-8").replace("{{name}}", name).replace("{{wheel}}", wheel_name())
        rendered[template.name.removesuffix(".tmpl").replace("dot-", ".")] = text.encode()
    return dict(sorted(rendered.items()))


def _keep(path: Path, ours: bytes) -> str:
    """Deal with a file that was there already, and return what to tell the user."""
    if path.name in _IGNORE_LISTS:
        with path.open("ab") as file:
            file.write(b"\n" + ours.partition(b"\n\n")[0] + b"\n")
        return f"Added the files that hold secrets to your {path.name}."
    if path.name == "pyproject.toml":
        return "Kept your pyproject.toml. Make it depend on the wheel in vendor/, since Everloop is not on PyPI."
    return f"Kept your {path.name}."


def _write_if_new(path: Path, content: bytes) -> bool:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True
