"""Parses a patch between `*** Begin Patch` and `*** End Patch`, which some models are trained to write."""

import re

from everloop.workspace.patches.file_patch import Action, FilePatch, bad_patch
from everloop.workspace.patches.hunks import HUNK_START, Hunk

_SECTION = re.compile(r"\*\*\* (Add|Update|Delete) File:(.+)", re.IGNORECASE)
_ACTIONS: dict[str, Action] = {"add": "add", "update": "update", "delete": "delete"}


def matches(lines: list[str]) -> bool:
    return any(map(_SECTION.match, lines))


def parse(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    in_section = False
    for line in lines:
        if section := _SECTION.match(line):
            files.append(FilePatch(_ACTIONS[section[1].lower()], section[2].strip(), hunks=[Hunk()]))
            in_section = True
        elif line.lower().startswith("*** end patch"):
            in_section = False
        elif not in_section:
            continue
        elif line.lower().startswith("*** move to:"):
            files[-1].move_to = line.partition(":")[2].strip()
        elif line.lower().startswith("*** end of file"):
            files[-1].hunks[-1].at_end = True
        elif line.startswith("@@"):
            if files[-1].hunks[-1].lines:
                files[-1].hunks.append(Hunk())
            if start := HUNK_START.match(line):
                files[-1].hunks[-1].start = int(start[1])
            elif anchor := line.strip().removeprefix("@@").removesuffix("@@").strip():
                files[-1].hunks[-1].anchors.append(anchor)
        else:
            files[-1].hunks[-1].add_line(line)
    if in_section and any(line.lower().startswith("*** begin patch") for line in lines):
        raise bad_patch("The patch has no `*** End Patch`, so it may be cut short. Send all of it.")
    return files
