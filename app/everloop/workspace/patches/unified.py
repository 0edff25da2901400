"""Parses unified diffs, with what git, Mercurial, Subversion and `diff -r` write around them."""

import re
from itertools import pairwise
from pathlib import PurePosixPath

from everloop.workspace.folder import MAX_DEPTH
from everloop.workspace.patches import names
from everloop.workspace.patches.file_patch import FilePatch, bad_patch
from everloop.workspace.patches.hunks import HUNK_START, Hunk
from everloop.workspace.patches.names import Exists

_GIT_HEADER_LINE = re.compile(r"((?:rename|copy) (?:from|to)|new file mode|deleted file mode|new mode) (.+)")
_COMMIT = re.compile(r"(?:From|commit) [0-9a-f]{7,64}\b|# HG changeset patch|changeset: +\d+:")
_ENDS_HUNK = ("```", "diff ", "Index: ", "Only in ", "Common subdirectories: ", "*** End Patch")
_BINARY = ("Binary files ", "Binary file ", "GIT binary patch", "Cannot display: file marked as a binary")


def parse(lines: list[str], exists: Exists) -> list[FilePatch]:
    """Return the files of each commit in turn."""
    commits: list[list[str]] = [[]]
    for line in lines:
        if _COMMIT.match(line):
            commits.append([])
        commits[-1].append(line)
    files: list[FilePatch] = []
    first_line = 1
    for commit in commits:
        files += _in_order(_parse_commit(commit, first_line, exists))
        first_line += len(commit)
    return files


def _in_order(files: list[FilePatch]) -> list[FilePatch]:
    """Put copies first, since they copy a file as it was. A file comes after the files or folders that it replaces."""
    gone = [PurePosixPath(file.path) for file in files if file.action == "delete" or file.move_to]
    gone_files, gone_folders = set(gone), {folder for path in gone for folder in path.parents[:MAX_DEPTH]}

    def replaces_another(file: FilePatch) -> bool:
        path = PurePosixPath(file.move_to or file.path)
        return path in gone_folders or not gone_files.isdisjoint(path.parents[:MAX_DEPTH])

    return sorted(files, key=lambda file: (file.action != "copy", replaces_another(file)))


def _drop_compared_folders(files: list[FilePatch], lines: list[str], exists: Exists) -> None:
    """`git diff --no-index old new` names a file that only one folder has with that folder, as if it were here."""
    for line, below in pairwise(lines):
        is_change = line.startswith("diff --git ") and below.startswith("index ")
        if is_change and (folders := names.compared_folders(line.removeprefix("diff --git "))):
            if not any(exists(folder) for folder in folders):
                for file in files:
                    file.path = file.path.removeprefix(folders[file.action == "add"])
                    file.move_to = file.move_to and file.move_to.removeprefix(folders[1])
            return


def _parse_commit(lines: list[str], first_line: int, exists: Exists) -> list[FilePatch]:
    files: list[FilePatch] = []
    hunk: Hunk | None = None
    in_git_header, in_prose = False, True
    is_mail = bool(lines) and lines[0].startswith("From ")
    rows = enumerate(lines)
    for index, line in rows:
        if line.startswith("diff --git "):
            files.append(FilePatch("update", names.from_git_line(line.removeprefix("diff --git "))))
            hunk, in_git_header, in_prose = None, True, False
        elif _is_file_header(header := lines[index : index + 3], in_hunk=hunk is not None):
            file = names.from_header(line[4:], next(rows)[1][4:], header[2], exists)
            files.append(_with_git_header(file, files.pop()) if in_git_header else file)
            hunk, in_git_header, in_prose = None, False, False
        elif line.startswith(_BINARY):
            raise bad_patch(f"Line {first_line + index}: a patch cannot change a binary file. Use `git apply` in bash.")
        elif in_prose:
            continue
        elif line.startswith("@@"):
            start = HUNK_START.match(line)
            files[-1].hunks.append(hunk := Hunk(start=int(start[1]) if start else None))
            in_git_header = False
        elif line.startswith("Property changes on: ") or _is_signature(lines[index : index + 2], is_mail):
            hunk, in_prose = None, True
        elif line.startswith(_ENDS_HUNK):
            hunk = None
        elif hunk is not None:
            hunk.add_line(line)
        elif in_git_header and (header_line := _GIT_HEADER_LINE.match(line)):
            _apply_git_header(files[-1], header_line[1], header_line[2])
        elif line.startswith(("+", "-")):
            raise bad_patch(f"Line {first_line + index} of the patch is in no hunk. Put an `@@` line before it.")
    if any(not file.path for file in files):
        raise bad_patch("A `diff --git` line has two names. Follow it with `rename from` and `rename to` lines.")
    _drop_compared_folders(files, lines, exists)
    return files


def _is_file_header(lines: list[str], in_hunk: bool) -> bool:
    """Return True if the lines start with a `---` and `+++` file header.

    Inside a hunk, those could also be a removed `-- comment` and an added `++ line`, so `@@` must follow them.
    """
    marks = ("--- ", "+++ ", "@@" if in_hunk else "")
    return len(lines) == len(marks) and all(map(str.startswith, lines, marks))


def _is_signature(lines: list[str], is_mail: bool) -> bool:
    """Return True at the `-- ` that ends a mail. It could also remove the line `- `, but then the diff would go on."""
    if len(lines) < 2 or lines[0].rstrip() != "--":
        return False
    return bool(re.match(r"(?!diff )\w" if is_mail else r"\d+\.\d+", lines[1]))


def _with_git_header(file: FilePatch, header: FilePatch) -> FilePatch:
    """Combine a file's `---` and `+++` lines with git's lines before them, which have its names without a prefix."""
    if header.path and not (file.move_to and not header.move_to):
        file.path, file.move_to = header.path, header.move_to
    file.executable = header.executable
    file.action = file.action if header.action == "update" else header.action
    return file


def _apply_git_header(file: FilePatch, keyword: str, value: str) -> None:
    """Apply one of git's extended header lines, such as `rename to` or `new mode`."""
    match keyword:
        case "rename from" | "copy from":
            file.path = names.unquote(value)
            file.action = "copy" if keyword == "copy from" else "update"
        case "rename to" | "copy to":
            file.move_to = names.unquote(value)
        case "deleted file mode":
            file.action = "delete"
        case _ if not value.startswith("100"):
            raise bad_patch(f"{file.path} would be a link or a submodule, which a patch cannot make. Use bash.")
        case _:
            file.action = "add" if keyword == "new file mode" else file.action
            file.executable = value.strip().endswith("755")
