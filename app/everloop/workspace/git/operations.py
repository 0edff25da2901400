"""Says which parts of an unfinished rebase, cherry-pick or `git am` may pass between a sandbox and a person.

Both sides must see the same one. Otherwise, aborting it later would reset a branch that the other has moved on. Its
files can also name programs, so the person's git gets only the lines that are known to be harmless.
"""

import re

from everloop.workspace.git.data import REF_NAME

FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
"""Git takes an operation to be under way for as long as its folder exists."""

_FILE = re.compile(rf"({'|'.join(FOLDERS)})/[\w-]+(\.backup)?", re.ASCII)
_IDS_AND_FLAGS = r"[0-9a-ft ]*"
_STEPS = "p|pick|revert|r|reword|e|edit|s|squash|f|fixup|d|drop|b|break|l|label|t|reset|m|merge|u|update-ref|noop"
_HARMLESS_LINES = {
    r"git-rebase-todo(\.backup)?|todo|done": rf"({_STEPS})( .*)?|#.*",
    r"message(-squash|-fixup)?|current-fixups|author-script|patch|msg|info|final-commit|\d+": r".*",
    r"head-name|update-refs|refs-to-delete": rf"{REF_NAME}|detached HEAD|[0-9a-f]{{40,64}}",
    r"strategy": r"ort|recursive|resolve|octopus|ours|subtree",
    r"strategy_opts|signoff|allow_rerere_autoupdate|quoted-cr": r"""[\w '"=-]*""",
    r"apply-opt": r"( '(--whitespace=[\w-]+|--ignore-[\w-]+|-[Cp]\d+)')*",
    r"opts": r"\[options\]|\t(?!strategy |gpg-sign )[a-z-]+ = [\w-]+",
}


def is_operation_file(path: str) -> bool:
    return bool(_FILE.fullmatch(path))


def for_person(path: str, content: bytes, theirs: bytes) -> bytes:
    """Return a file without lines such as `exec`, apart from those that are in the person's own version of it."""
    name, known = path.partition("/")[2], {b"", *theirs.split(b"\n")}
    pattern = next((lines for names, lines in _HARMLESS_LINES.items() if re.fullmatch(names, name)), _IDS_AND_FLAGS)
    harmless = re.compile(pattern.encode())
    return b"\n".join(line for line in content.split(b"\n") if line in known or harmless.fullmatch(line))


def for_sandbox(path: str, content: bytes) -> bytes:
    """Return a file as the sandbox needs it. Without the person's key, a rebase that signs could not go on."""
    if path == "sequencer/opts":
        return re.sub(rb"(?m)^\tgpg-sign\b.*\n", b"", content)
    return b"" if path == "rebase-merge/gpg_sign_opt" else content
