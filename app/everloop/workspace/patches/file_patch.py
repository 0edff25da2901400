"""What a patch does to one file, whichever format it came in."""

from dataclasses import dataclass, field
from typing import Literal

from everloop.domain.errors import Conflict
from everloop.workspace.patches.hunks import Hunk

Action = Literal["add", "update", "delete", "copy"]


@dataclass(slots=True)
class FilePatch:
    action: Action
    path: str
    move_to: str | None = None
    """The file's new name, or the name of its copy."""
    executable: bool | None = None
    """Whether the file should be executable, or None to keep its mode."""
    hunks: list[Hunk] = field(default_factory=list)


def bad_patch(detail: str) -> Conflict:
    return Conflict("bad_patch", detail)
