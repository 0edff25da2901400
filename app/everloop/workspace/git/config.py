"""Reads and writes git's config files, and says which settings are plain data that cannot name a program."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 2**20

_TOKEN = re.compile(
    r"""[#;].*
    | \[ (?P<section>[A-Za-z0-9.-]+) (?: [ \t]+ "(?P<subsection>(?:[^"\\\n]|\\.)*+)" )? \]
    | (?P<name>[A-Za-z][A-Za-z0-9-]*) [ \t]*
      (?: = (?P<value> (?: "(?:[^"\\\n]|\\[\s\S])*+" | \\[\s\S] | [^"\\\n#;] )*+ ) )?""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\([\s\S])|"')
_ESCAPED = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}
_DATA_KEYS = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks
        |autocrlf|eol|safecrlf|sparsecheckout|sparsecheckoutcone)
    | extensions\.(objectformat|refstorage|partialclone) | index\.sparse | user\.(name|email) | init\.defaultbranch
    | pull\.(rebase|ff) | push\.default | branch\..+\.(merge|rebase|vscode-merge-base) | submodule\..+\.active
    | remote\..+\.(fetch|promisor|partialclonefilter|tagopt|gh-resolved) | lfs\.repositoryformatversion""",
    re.VERBOSE,
)
_REMOTE_KEYS = re.compile(r"(remote|submodule)\..+\.(url|pushurl)|branch\..+\.remote")
# A path would lead to another repository's hooks, and `name::address` to a helper program.
_REMOTE = re.compile(r"\.|\w[\w-]*|(https?|ssh|git)://\w[\w.@:/~+%-]*|\w[\w.-]*@\w[\w.-]*:[\w/~][\w./~+-]*")
_NEEDS_NO_QUOTES = re.compile(r"[\w./:@*+-]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Setting(NamedTuple):
    """One line of a config file. The section and the name are in lower case, since git ignores their case."""

    section: str
    subsection: str | None
    name: str
    value: str

    @property
    def key(self) -> str:
        return ".".join(part for part in self[:3] if part is not None)

    @property
    def is_data(self) -> bool:
        """Whether the setting is known to be harmless. Git has too many that run programs to list those instead."""
        if _CONTROL.search(self.key + self.value):
            return False
        return bool(
            _DATA_KEYS.fullmatch(self.key) or (_REMOTE_KEYS.fullmatch(self.key) and _REMOTE.fullmatch(self.value))
        )


def parse(text: str) -> Iterator[Setting]:
    """Yield the settings in a config file's text, without following its includes."""
    section, subsection = "", None
    for token in _TOKEN.finditer(text.replace("\r\n", "\n")):
        if token["section"]:
            section = token["section"].lower()
            subsection = token["subsection"] and re.sub(r"\\(.)", r"\1", token["subsection"])
        elif token["name"]:
            value = "true" if token["value"] is None else token["value"].strip(" \t")
            value = _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1] or ""), value)
            yield Setting(section, subsection, token["name"].lower(), value)


def render(settings: Iterable[Setting]) -> bytes:
    """Return a config file that holds these settings."""
    lines, last_heading = [], ""
    for section, subsection, name, value in settings:
        heading = f"[{section}]" if subsection is None else f"[{section} {_quoted(subsection)}]"
        lines += [heading] * (heading != last_heading)
        lines.append(f"\t{name} = {value if _NEEDS_NO_QUOTES.fullmatch(value) else _quoted(value)}")
        last_heading = heading
    return os.fsencode("".join(f"{line}\n" for line in lines))


def data_only(config: bytes) -> bytes:
    """Return a config file with only its harmless settings. It is written afresh, so git reads just what we read."""
    return render(setting for setting in parse(os.fsdecode(config[:MAX_BYTES])) if setting.is_data)


def hash_bytes(settings: Iterable[Setting]) -> int:
    """Return the length of an object's id in a repository with these settings."""
    values = {setting.key: setting.value for setting in settings if setting.is_data}
    return 32 if values.get("extensions.objectformat") == "sha256" else 20


def load(files: Iterable[Path]) -> dict[Path, list[Setting]]:
    """Return the settings in these files and in all that they include, whatever the includes' conditions.

    A file that is missing is listed too, because git would read it if it appeared.
    """
    loaded: dict[Path, list[Setting]] = {}

    def visit(file: Path, depth: int) -> None:
        # Git gives up at this depth too.
        if file not in loaded and depth <= 10:
            loaded[file] = list(parse(read_text(file)))
            for setting in loaded[file]:
                if setting.section in ("include", "includeif") and setting.name == "path":
                    visit(file.parent / os.path.expanduser(setting.value), depth + 1)

    for file in files:
        visit(file, 0)
    return loaded


def user_folder() -> Path:
    """Return the folder of git's files for the user who runs the service."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")


def user_files() -> list[Path]:
    """Return the config files that apply to all of that user's repositories."""
    named = [Path(os.environ[name]) for name in ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL") if os.environ.get(name)]
    return [Path("/etc/gitconfig"), user_folder() / "config", Path(os.path.expanduser("~/.gitconfig")), *named]


def read_text(path: Path) -> str:
    """Return the start of a regular file, or nothing if there is none to read."""
    with suppress(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return os.fsdecode(os.read(descriptor, MAX_BYTES))
        finally:
            os.close(descriptor)
    return ""


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
