"""Gathers a workspace's briefing during one send, and words it within a size limit."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from everloop.domain.message import ToolCall
from everloop.domain.reminder import Briefing, BriefingItem, Occasion, Reminder
from everloop.domain.session import Session
from everloop.domain.text import clean
from everloop.workspace.briefing.file_map import FileMap
from everloop.workspace.briefing.git_state import read_git_state
from everloop.workspace.briefing.instructions import NAME, InstructionsFile, folders_of, paths_in, read_instructions
from everloop.workspace.directory import SeenFiles, WorkspaceDirectory
from everloop.workspace.folder import Parts
from everloop.workspace.workspaces import Workspaces

# These are shares of the briefing's size. The nested files share theirs.
_ROOT_SHARE, _NESTED_SHARE, _MAP_SHARE, _GIT_SHARE = 0.45, 0.25, 0.2, 0.1
_MIN_CHARS = 40
_RECENT_PATHS = 30
_MAX_FOLDERS = 100
_TAG = "repository_text"
# A model may read the wide and the small form of < as the usual one.
_OUR_TAGS = re.compile(rf"[<\uff1c\ufe64](?=[\s/\\]{{0,40}}(?:{_TAG}|notice|record|event)\b)", re.IGNORECASE)


class WorkspaceBriefer:
    """Briefs one send. Git and the map are read once, and each AGENTS.md when the send first comes near it."""

    def __init__(self, workspaces: Workspaces, session: Session) -> None:
        self._workspaces, self._session = workspaces, session
        self._git: list[str] | None = None
        self._map: FileMap | None = None
        self._root: InstructionsFile | None = None
        self._nested: dict[Parts, InstructionsFile | None] = {}
        """The folders that the session has worked in, the latest last."""
        self._calls_read = 0

    async def __call__(self, calls: Sequence[ToolCall], is_first_round: bool) -> Briefing:
        if self._git is None:
            self._git = []
            self._git = await read_git_state(self._workspaces, self._session)
        await self._workspaces.run_in_thread(self._session, partial(self._read, calls[self._calls_read :]))
        self._calls_read = len(calls)
        return partial(self._items, "changed" if is_first_round else "missing")

    def _read(self, new_calls: Sequence[ToolCall], workspace: WorkspaceDirectory) -> None:
        folder = workspace.folder
        if not self._map:
            self._map, self._root = FileMap(folder), read_instructions(folder, ())
        seen = SeenFiles(workspace, self._session.id)
        paths = [path for call in reversed(new_calls[-_RECENT_PATHS:]) for path in paths_in(call)]
        paths += [path for edited in (True, False) for path in seen.paths(edited)[:_RECENT_PATHS]]
        for parts in reversed(list(islice(dict.fromkeys(folders_of(folder, paths)), _MAX_FOLDERS))):
            self._nested[parts] = self._nested.pop(parts) if parts in self._nested else read_instructions(folder, parts)

    def _items(self, occasion: Occasion, max_chars: int) -> list[BriefingItem]:
        """Return the briefing. `occasion` says when the state of git and the map are due."""
        items = [_instructions((), self._root, int(max_chars * _ROOT_SHARE))]
        items += sorted(self._nested_items(int(max_chars * _NESTED_SHARE)), key=lambda item: item.reminder.key)
        if self._git:
            lead = "Git, as it was before you began. This is not updated while you work."
            items.append(_item("git", "", _quoted(lead, "\n".join(self._git), int(max_chars * _GIT_SHARE)), occasion))
        elif occasion == "changed":
            items.append(_item("git", "", "The workspace is no longer a git repository.", "outdated"))
        lead, room = "A map of the workspace before you began, without what git ignores.", int(max_chars * _MAP_SHARE)
        if self._map and (drawn := self._map.render(max(_room_for(lead, room), 1))):
            items.append(_item("file_map", "", _quoted(lead, drawn, room), occasion))
        elif occasion == "changed":
            items.append(_item("file_map", "", "The workspace is now empty.", "outdated"))
        return [item for item in items if item.reminder.text]

    def _nested_items(self, max_chars: int) -> Iterator[BriefingItem]:
        """Yield the files of the latest folders in full, and only the names of a few that no longer fit."""
        room, named = max_chars, 0
        for parts, file in reversed(self._nested.items()):
            item = _instructions(parts, file, max_chars)
            if not file or len(item.reminder.text) <= room:
                room -= len(item.reminder.text) if file else 0
                yield item
            elif (named := named + 1) <= max_chars // 500:
                text = f"Read {_escaped(file.path)} before you work under its folder."
                yield _item("agents_md", item.reminder.key, text, "missing")


def _instructions(parts: Parts, file: InstructionsFile | None, max_chars: int) -> BriefingItem:
    key = clean("/".join((*parts, NAME)))
    if not file:
        return _item("agents_md", key, f"{_escaped(key)} is gone, and no longer applies.", "outdated")
    scope = "its folder" if parts else "it"
    lead = (
        f"{_escaped(file.path)} is the repository's guidance for work in {scope}. "
        "Follow it, unless your instructions or the user say otherwise."
    )
    return _item("agents_md", key, _quoted(lead, file.text, max_chars), "changed")


def _item(name: str, key: str, text: str, occasion: Occasion) -> BriefingItem:
    return BriefingItem(Reminder(name, key, text, "workspace"), occasion)


def _quoted(lead: str, text: str, max_bytes: int) -> str:
    """Return our sentence and then the repository's text, marked as such. Return nothing if there is no room."""
    if (room := _room_for(lead, max_bytes)) < _MIN_CHARS:
        return ""
    data, rest = _escaped(text).encode(), ""
    # Tokens follow bytes more closely than characters.
    if len(data) > room:
        rest = "\n[Only the start fits here. Look up the rest yourself.]"
        data = data[: max(room - len(rest), 0)]
        data = data[: data.rfind(b"\n")] if b"\n" in data[len(data) // 2 :] else data
    return f"{lead}\n<{_TAG}>\n{data.decode(errors='ignore')}\n</{_TAG}>{rest}"


def _room_for(lead: str, max_chars: int) -> int:
    return max_chars - len(f"{lead}\n<{_TAG}>\n\n</{_TAG}>")


def _escaped(text: str) -> str:
    return _OUR_TAGS.sub("&lt;", text)
