"""The `skills` tool set, with which the model loads the instructions for a kind of task when it needs them."""

import asyncio
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from everloop.config import SkillsConfig
from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.errors import SetupError
from everloop.domain.log import log
from everloop.domain.tenant import Grants
from everloop.domain.text import shorten
from everloop.tools.builtin import object_schema
from everloop.tools.paging import OFFSET_SCHEMA, page_of_text
from everloop.tools.skill_file import BadSkill, Skill, read_file_in_folder, read_skill
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet

_FILES_LISTED = 100
_GUIDANCE = (
    "Skills hold instructions for certain tasks. When a task fits one below, call load_skill with its name "
    "before you start, and again if its text is no longer in view."
)


class SkillToolSet(ToolSet):
    """Offers `load_skill`, and lists the skills in the agent's instructions. The folders are read once, at start-up."""

    name = "skills"
    supplies_urls = True

    def __init__(self, config: SkillsConfig) -> None:
        self._skills = _read_skills(config.folders)
        if not config.folders:
            self.unavailable = "everloop.toml names no folders under [skills]"
        elif not self._skills:
            self.unavailable = (
                "the folders under [skills] in everloop.toml hold no valid NAME/SKILL.md; the service's log has more"
            )

    def missing_grant(self, grants: Grants) -> str | None:
        return None if grants.skills else "skills"

    def tools(self, agent: AgentSpec) -> list[Tool]:
        listed = [f"- {skill.name}: {skill.description}" for skill in self._skills.values()]
        about_file = "A path inside the skill, for one of its other files."
        file = {"type": "string", "maxLength": 1000, "description": about_file}
        return [
            Tool(
                "load_skill",
                "Read a skill's instructions, or one of its other files.",
                object_schema("name", name={"type": "string"}, file=file, offset=OFFSET_SCHEMA),
                self._load,
                read_only=True,
                ignores_blanks=True,
                guidance="\n".join([_GUIDANCE, *listed]),
            )
        ]

    async def _load(self, call: Invocation) -> Result:
        if not (skill := self._skills.get(call.arguments["name"].strip().lower())):
            return Result.error(f"There is no such skill. There are: {', '.join(self._skills)}.")
        file = call.arguments.get("file", "")
        try:
            text = await asyncio.to_thread(_skill_text, skill, file)
        except BadSkill as fault:
            return Result.error(f"{shorten(file, 200)} was not loaded: {fault}.")
        return page_of_text(text, int(call.arguments.get("offset", 0)))


def _read_skills(folders: list[Path]) -> dict[str, Skill]:
    """Read the skills in these folders, sorted by name. An invalid or duplicate skill is logged and left out."""
    skills: dict[str, Skill] = {}
    for file in (file for folder in folders for file in _skill_files(folder)):
        try:
            skill = read_skill(file)
            if (first := skills.setdefault(skill.name, skill)) is not skill:
                raise BadSkill(f"{first.folder} already has the name {skill.name}")
        except BadSkill as fault:
            log.warning("skill left out", file=str(file), cause=str(fault))
    return dict(sorted(skills.items()))


def _skill_files(folder: Path) -> list[Path]:
    """Return the SKILL.md of the folder itself and of each folder directly inside it."""
    try:
        directories = [folder, *sorted(path for path in folder.iterdir() if not path.name.startswith("."))]
    except OSError as error:
        raise SetupError(f"EVERLOOP_CONFIG: skills.folders: {folder} cannot be read: {error.strerror}") from None
    found = []
    for directory in directories:
        try:
            found += sorted(path for path in directory.iterdir() if path.name.lower() == "skill.md")[:1]
        except NotADirectoryError:
            continue
        except OSError as error:
            log.warning("skill left out", file=str(directory), cause=error.strerror)
    return found


def _skill_text(skill: Skill, file: str) -> str:
    """Return one of the skill's files. With no file, return its instructions and a list of its other files."""
    if not file:
        others = "".join(f"\n- {name}" for name in islice(_other_files(skill.folder), _FILES_LISTED))
        return skill.body + (f"\n\nThis skill's other files, which load_skill gives by `file`:{others}" * bool(others))
    if any(part.startswith(".") and part != ".." for part in Path(file).parts):
        raise BadSkill("it is hidden")
    return read_file_in_folder(skill.folder, file)


def _other_files(folder: Path) -> Iterator[str]:
    for directory, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            relative = str(Path(directory, name).relative_to(folder))
            if not name.startswith(".") and relative.lower() != "skill.md":
                yield relative
