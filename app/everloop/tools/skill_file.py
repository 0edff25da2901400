"""Parses a `SKILL.md` in the Agent Skills format, and reads the other files in a skill's folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everloop.domain.text import clean, shorten

MAX_FILE_BYTES = 2**20

_MAX_FRONT_MATTER_CHARS = 20_000
_MAX_DESCRIPTION_CHARS = 1024
_NAME = re.compile(r"\w[\w .-]{0,63}")
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_UNQUOTED_FIELD = re.compile(r"""^([\w-]+):[ \t]+(?![\s"'|>\[{#])""", re.MULTILINE)


class BadSkill(Exception):
    """A skill's file is unreadable or invalid. The message is a clause that gives the reason."""


@dataclass(frozen=True, slots=True)
class Skill:
    """A parsed `SKILL.md`."""

    name: str
    description: str
    body: str
    """The instructions that follow the front matter."""
    folder: Path


def read_file_in_folder(folder: Path, relative: str) -> str:
    """Read a text file, refusing any path that leads outside `folder`. `folder` must already be a resolved path."""
    try:
        path = (folder / relative).resolve()
        if not path.is_relative_to(folder):
            raise BadSkill("it is outside the skill's folder")
        if not path.is_file():
            raise BadSkill("there is no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadSkill(f"it is over {MAX_FILE_BYTES} bytes")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadSkill("it is not UTF-8 text") from None
    except (OSError, RuntimeError) as error:
        raise BadSkill(f"it cannot be read: {getattr(error, 'strerror', 'its links form a loop')}") from None
    if "\x00" in text:
        raise BadSkill("it is not UTF-8 text")
    return text


def read_skill(file: Path) -> Skill:
    """Parse a `SKILL.md`, or raise BadSkill. A skill without a name takes the name of its folder."""
    folder = file.parent.resolve()
    before, *rest = _FENCE.split(read_file_in_folder(folder, file.name).lstrip(), maxsplit=2)
    if before or len(rest) < 2:
        raise BadSkill("it must begin with YAML front matter, between two lines of ---")
    fields = _parse_front_matter(rest[0])
    name, description = fields.get("name") or file.parent.name, fields.get("description")
    if not isinstance(name, str) or not _NAME.fullmatch(name := name.strip().lower()):
        raise BadSkill("its name must be 1 to 64 letters, digits and hyphens")
    if not isinstance(description, str) or not description.strip():
        raise BadSkill("its front matter needs a description, as text")
    # Only a person may start such a skill, so a value that is not clearly false keeps it from the model.
    if str(fields.get("disable-model-invocation", "")).strip().lower() not in ("", "false", "no", "off", "0"):
        raise BadSkill("its front matter sets disable-model-invocation")
    return Skill(name, clean(shorten(description, _MAX_DESCRIPTION_CHARS)), rest[1].strip(), folder)


def _parse_front_matter(front_matter: str) -> dict[str, Any]:
    import yaml

    if len(front_matter) > _MAX_FRONT_MATTER_CHARS:
        raise BadSkill(f"its front matter is over {_MAX_FRONT_MATTER_CHARS} characters")
    # BaseLoader keeps every value as text, where others would read `name: 404` as a number.
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        try:
            # "description: Use when: …" is invalid YAML but common, so try again with such values as folded blocks.
            fields = yaml.load(_UNQUOTED_FIELD.sub(r"\1: >-\n ", front_matter), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            raise BadSkill(f"its front matter is not YAML: {shorten(str(error), 300)}") from None
    if not isinstance(fields, dict):
        raise BadSkill("its front matter must have the fields name and description")
    return {key.lower().replace("_", "-"): value for key, value in fields.items()}
