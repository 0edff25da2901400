"""Finds the files that a script has git print from the history, as in `git show HEAD:.env`."""

import posixpath

from everloop.workspace.commands.script import Script, resolve
from everloop.workspace.commands.words import UNKNOWN, program, split_options
from everloop.workspace.commands.wrappers import GIT_OPTIONS_WITH_VALUE, skip_options
from everloop.workspace.folder import MAX_DEPTH, Parts


def shown_files(script: Script) -> list[Parts]:
    """Return the paths that the script names, taking the repository's top to be the workspace's."""
    paths = []
    for command in (each for each in script.commands if program(each.words[0]) == "git"):
        rest = skip_options(command.words[1:], GIT_OPTIONS_WITH_VALUE)
        if rest[:1] not in (["show"], ["cat-file"]):
            continue
        for operand in split_options(rest[1:], ())[1]:
            _, colon, path = operand.rpartition(":")
            if colon and path and UNKNOWN not in path:
                start = command.folder if path.startswith(("./", "../")) else script.root
                paths.append(tuple(posixpath.relpath(resolve(start, path), script.root).split("/")))
    return [parts for parts in paths if parts[0] not in (".", "..") and len(parts) < MAX_DEPTH]
