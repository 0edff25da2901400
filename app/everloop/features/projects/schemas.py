"""The requests and responses of the project routes."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from everloop.api.schemas.views import View
from everloop.domain.fields import Name, StrictModel


def _validate_pattern(pattern: str) -> str:
    """Refuse a pattern that could match nothing, since its author would take the path for protected."""
    pattern = pattern.lstrip("\ufeff").strip("\r\n")
    names = pattern.removeprefix("!").strip().split("/")
    if re.search(r"[\x00-\x1f]", pattern):
        raise ValueError("give each pattern as an item of its own, with no line break or control character")
    if pattern.strip() and not pattern.startswith("#") and (".." in names or set(names) <= {"", "."}):
        raise ValueError("give a path below the project's root, with no `..`, or `*` for everything")
    return pattern


PatternList = Annotated[
    list[Annotated[str, Field(max_length=200), AfterValidator(_validate_pattern)]], Field(max_length=100)
]


class ProjectRules(StrictModel):
    hidden: PatternList = Field(
        [],
        description="Patterns, as in `.gitignore`, of the paths that a model can neither see nor change. They come "
        "after the default ones, so `!.npmrc` shows a file that those hide.",
    )
    read_only: PatternList = Field([], description="Patterns of the paths that a model cannot change.")
    hide_secrets: bool = Field(True, description="Whether `.env`, private keys and credential files are hidden too.")


class NewProject(ProjectRules):
    name: Name


class ProjectView(View):
    """A named workspace that several sessions share."""

    name: str
    hidden: list[str]
    read_only: list[str]
    hide_secrets: bool
    default_hidden: list[str] = Field(description="The patterns that `hide_secrets` puts before `hidden`.")
    folder: str | None = Field(description="The host's folder that the project works on in place, or null.")
    created_at: datetime
