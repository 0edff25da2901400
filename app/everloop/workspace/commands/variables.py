"""Finds the variables that an earlier call left in the shell, and that make an allowed command do something else."""

import posixpath
import re

from everloop.workspace.commands.script import Script
from everloop.workspace.commands.words import UNKNOWN

_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_LOADS_CODE = re.compile(r"(DY)?LD_.*|GCONV_PATH")
# Each of these can name a program for git to run, a file for it to write, or a config that names either.
_STEERS_GIT = re.compile(r"GIT_(?!AUTHOR_|COMMITTER_|PAGER$|TERMINAL_PROMPT$).*|HOME|XDG_CONFIG_HOME")


def changes_meaning(script: Script) -> bool:
    """Return whether a variable with which the script starts may make one of its commands run other code."""
    runs_git = any("git" in command.words for command in script.commands)
    for name, value in script.variables.items():
        if name in _SEARCH_PATHS:
            if not all(_is_usual(entry, script) for entry in value.split(":")):
                return True
        elif _LOADS_CODE.fullmatch(name) or (runs_git and _STEERS_GIT.fullmatch(name)):
            return True
    return False


def _is_usual(entry: str, script: Script) -> bool:
    """Return whether a search path's entry is one that commands cannot write to, or holds the project's own tools."""
    if not entry.startswith("/") or UNKNOWN in entry:
        return False
    folder = "/" + posixpath.normpath(entry).lstrip("/")
    if folder.endswith(("/.venv/bin", "/venv/bin", "/node_modules/.bin")):
        return True
    if "VIRTUAL_ENV" in script.variables and folder == f"{script.variables['VIRTUAL_ENV']}/bin":
        return True
    return not f"{folder}/".startswith((f"{script.root}/", "/tmp/"))
