"""Says which of a repository's own files are plain data, and so may leave a sandbox or a workspace."""

import re

TOP_FILES = (
    *("index", "packed-refs", "shallow", "ORIG_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG"),
    *("MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "HEAD"),
)
"""The data files at the top of a git directory."""
OBJECT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx|rev|promisor))")

REF_NAME = r"refs(?:/(?!\.)[^\x00-\x20\x7f/~^:?*\[\\]+(?<!\.lock))+"
_REF_OR_LOG = re.compile(rf"(logs/)?{REF_NAME}|logs/HEAD")
_ID = "(?:[0-9a-f]{64}|[0-9a-f]{40})"
_REF_CONTENT = re.compile(rf"({_ID}|ref: {REF_NAME})\n?".encode())
_LISTS = {
    "packed-refs": re.compile(rf"(?:# pack-refs with:.*\n)?(?:{_ID} {REF_NAME}\n(?:\^{_ID}\n)?)*+".encode()),
    "shallow": re.compile(rf"(?:{_ID}\n)*+".encode()),
}


def is_state(path: str) -> bool:
    """Return whether a path in a git directory is a ref, a reflog, the index or the like."""
    return path in TOP_FILES or bool(_REF_OR_LOG.fullmatch(path))


def is_well_formed(path: str, content: bytes) -> bool:
    """Return False for a file at which git would stop. With such a HEAD, it would look for another repository."""
    if path in ("HEAD", "MERGE_AUTOSTASH") or path.startswith("refs/"):
        return bool(_REF_CONTENT.fullmatch(content))
    return path not in _LISTS or bool(_LISTS[path].fullmatch(content))
