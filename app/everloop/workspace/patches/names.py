"""Works out which file a diff's header means. Each tool puts its own prefix before a name, and its own note after."""

import codecs
import re
from collections.abc import Callable

from everloop.workspace.patches.file_patch import FilePatch, bad_patch

Exists = Callable[[str], bool]
"""Says whether the workspace has a file or folder at a path."""

_NO_FILE = "/dev/null"
_SUBVERSION_NOTE = re.compile(r"\((?:revision \d+|working copy|nonexistent)\)")
# A note follows a tab. If copying turned the tab into spaces, it is known by its form.
_NOTE = re.compile(rf"\t| (?=\d{{4}}-\d\d-\d\d \d\d:|{_SUBVERSION_NOTE.pattern})")
_ABSENT = re.compile(r"\b(?:1970|1969)\b|\(nonexistent\)")
_BACKUP = re.compile(r"(?:[.-](?:orig|old|bak)|~)(?=/|$)")
_TWO_FOLDERS = re.compile(r"a/([^/]+/)(\S+) b/([^/]+/)\2")
_EDITED_COPY = re.compile(r"\.(?:new|modified|patched)$")


def from_git_line(names: str) -> str:
    """Return the file of a `diff --git` line, or "" if its two names differ. Names may hold spaces."""
    for space in re.finditer(" ", names[:8200]):
        old, new = names[: space.start()], names[space.end() :].strip()
        if old == new or _below_top(old) == _below_top(new) != "":
            return unquote(new) if old == new else _below_top(unquote(new))
    return ""


def compared_folders(names: str) -> tuple[str, ...]:
    """Return the two folders if `git diff --no-index` wrote this `diff --git` line for a file that both have."""
    found = _TWO_FOLDERS.fullmatch(names[:8200])
    return (found[1], found[3]) if found and found[1] != found[3] else ()


def from_header(old_line: str, new_line: str, hunk_header: str, exists: Exists) -> FilePatch:
    """Infer from the `---` and `+++` lines whether a file is added, deleted, changed or moved."""
    (old, _), (new, new_note) = _name_and_note(old_line), _name_and_note(new_line)
    # Subversion puts no prefix before a name, unless it imitates git.
    is_bare = old == new and bool(_SUBVERSION_NOTE.match(new_note))
    if old == _NO_FILE:
        return FilePatch("add", new.removeprefix("b/"))
    if new == _NO_FILE:
        return FilePatch("delete", old.removeprefix("a/"))
    if not is_bare and (old != new or not exists(old)):
        old, new = _without_prefixes(old, new)
    # `diff` notes the files' times, and never means a move. A model that writes two names does.
    is_copy = _BACKUP.sub("", old) == new or _EDITED_COPY.sub("", new) == old
    if old != new and not new_note and not is_copy and exists(old):
        return FilePatch("update", old, move_to=new)
    path = _choose(old, new, exists)
    if hunk_header.startswith("@@ -0,0 ") and not exists(path):
        return FilePatch("add", path)
    return FilePatch("delete" if " +0,0 @@" in hunk_header and _ABSENT.search(new_note) else "update", path)


def unquote(text: str) -> str:
    """Return a name without the quotes and octal escapes that git and diff add."""
    name = text.strip()
    if not (name.startswith('"') and name.endswith('"')):
        return name
    try:
        escaped = codecs.decode(name[1:-1].encode(), "unicode_escape")
        return escaped.encode("latin-1").decode().replace("\0", "\ufffd")
    except UnicodeError:
        raise bad_patch(f"The name {name[:200]} is not quoted as git quotes names. Write it plainly.") from None


def _name_and_note(line: str) -> tuple[str, str]:
    name, *note = _NOTE.split(line, maxsplit=1)
    return unquote(name), "".join(note).strip()


def _without_prefixes(old: str, new: str) -> tuple[str, str]:
    if old == new:
        return (re.sub("^[ab]/", "", old),) * 2
    return old.removeprefix("a/"), new.removeprefix("b/")


def _choose(old: str, new: str, exists: Exists) -> str:
    """Return the one file that two names stand for, such as `x` for `before/x` and `after/x`."""
    candidates = [new, old] if _BACKUP.search(old) else [old, new]
    if old != new and (shared := _below_top(old)) and shared == _below_top(new):
        # The folder that was compared is either the workspace itself or one in it.
        return next((name for name in candidates if exists(name.partition("/")[0] or name)), shared)
    return next(filter(exists, candidates), new)


def _below_top(name: str) -> str:
    return name.partition("/")[2]
