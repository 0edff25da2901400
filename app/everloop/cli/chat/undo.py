"""The commands `/diff`, `/undo` and `/redo`."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

from everloop.cli.chat.setup import ChatSetup
from everloop.cli.chat.slash import Command
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen, one_line
from everloop.cli.tool_calls import WIDTH, diff_lines
from everloop_client import ApiError, Everloop
from everloop_client.types import WorkspaceRestore

_UNDONE = "chat_undone"
_PATHS_SHOWN = 20
_SECTION = re.compile(r"^(?=diff --git )", re.MULTILINE)
_PATH = re.compile(r"diff --git a/(.+) b/\1\n")
_BINARY = re.compile(r"^GIT binary patch\n(?:(?!diff --git ).*\n)*", re.MULTILINE)


class _Undone(NamedTuple):
    """One `/undo`. They are kept in the session's metadata, so that a later chat goes on from the same place."""

    send: int
    checkpoint: int
    """The checkpoint that takes the undo back."""
    last_send: int


class Undo:
    """Shows and takes back what the agent did to the files, one message at a time."""

    def __init__(self, client: Everloop, setup: ChatSetup, out: Screen, confirm: Callable[[str], bool]) -> None:
        self._client = client
        self._id, self._mirror, self._ignored = setup.session_id, setup.mirror, setup.ignored
        self._out = out
        self._confirm = confirm

    def commands(self) -> list[Command]:
        return [
            Command("/diff", "Show the changes to files, or the last message's", self._diff, "[last|all]"),
            Command("/undo", "Take back the last message's changes to files. Repeat it to go further", self._undo),
            Command("/redo", "Take back the last /undo", self._redo),
        ]

    def _diff(self, which: str = "") -> None:
        if (which := which.lower()) not in ("", "last", "all"):
            raise CommandError("Write /diff, /diff last for the last change, or /diff all to include ignored files.")
        if which == "last":
            patch = next(filter(None, map(self._patch_of, self._sends(self._history()[0]))), b"")
        else:
            if self._history()[1]:
                self._mirror.push()
            patch = self._client.get_workspace_diff(self._id)
        if not patch:
            self._out.line("No file has changed.")
        sections = _SECTION.split(_BINARY.sub("Binary files differ\n", patch.decode(errors="replace")))[1:]
        paths = [found[1] if (found := _PATH.match(section)) else "" for section in sections]
        ignored = set() if which == "all" else self._ignored([path for path in paths if path])
        for path, section in zip(paths, sections, strict=True):
            for line in diff_lines(section) if path not in ignored else ():
                self._out.line(*line)
        self._list("Git ignores these changed files, which /diff all shows:", sorted(ignored))

    def _undo(self) -> None:
        undone, last_send = self._history()
        for index in filter(self._has_changed_files, self._sends(undone)):
            result = self._restore(before_send=index)
            undone.append(_Undone(index, result["before_checkpoint"], last_send))
            self._save(undone)
            # If nothing came back, the changes were the user's own, or are gone already.
            if result["restored_count"]:
                return self._report(f"Undid message {index}", result, is_undo=True)
        self._out.line("There is nothing to undo.")

    def _redo(self) -> None:
        undone, last_send = self._history()
        while undone and undone[-1].last_send == last_send:
            result = self._restore(checkpoint=undone[-1].checkpoint)
            index = undone.pop().send
            self._save(undone)
            if result["restored_count"]:
                return self._report(f"Redid message {index}", result)
        self._out.line("There is no /undo to take back since the last message.")

    def _history(self) -> tuple[list[_Undone], int]:
        """Return what has been undone, and the index of the last send."""
        session = self._client.get_session(self._id)
        last_send = session["last_send"]["index"] if session["last_send"] else 0
        return [_Undone(*each) for each in session["metadata"].get(_UNDONE, ())], last_send

    def _save(self, undone: list[_Undone]) -> None:
        self._client.update_session(self._id, metadata={_UNDONE: [list(each) for each in undone] or None})

    def _sends(self, undone: list[_Undone]) -> Iterator[int]:
        """Yield each send that may have changed files and has not been undone, newest first."""
        skipped = {each.send for each in undone}
        for checkpoint in self._client.list_checkpoints(self._id, order="desc"):
            if checkpoint["kind"] == "start" and checkpoint["send_index"] not in skipped:
                yield checkpoint["send_index"]

    def _patch_of(self, send: int) -> bytes:
        return self._client.get_workspace_diff(self._id, before_send=send, to_send=send)

    def _has_changed_files(self, send: int) -> bool:
        try:
            return bool(self._patch_of(send))
        except ApiError as error:
            # What is too large for a patch can still be restored.
            if error.code == "workspace_too_large":
                return True
            raise

    def _restore(self, **target: Any) -> WorkspaceRestore:
        """Restore the files. If that would lose the user's own edits, ask first."""
        self._mirror.push()
        try:
            return self._client.restore_workspace(self._id, **target)
        except ApiError as error:
            if error.code != "workspace_changed":
                raise
            problem = cast(dict[str, list[str]], error.problem)
        self._list("These files have your own edits as well as the agent's:", problem["paths"])
        if not self._confirm("Discard your edits? /redo can bring them back."):
            raise CommandError("Nothing was restored, so that your edits stay.")
        self._mirror.push()
        return self._client.restore_workspace(self._id, force=True, **target)

    def _report(self, action: str, result: WorkspaceRestore, is_undo: bool = False) -> None:
        restored = set(result["restored"])
        outermost = [path for path in result["restored"] if path.rpartition("/")[0] not in restored]
        self._list(f"{action}, which changed:", outermost, len(outermost) + result["restored_count"] - len(restored))
        if is_undo and (unsure := result["during_commands"]):
            heading = "These changed while a command ran. If you saved one just then, /redo has your version:"
            self._list(heading, sorted(set(unsure) - self._ignored(unsure)))
        self._list("Your own edits were kept:", result["kept"])
        left = [f"{each['path']} ({each['reason'].replace('_', ' ')})" for each in result["not_covered"]]
        self._list("Undo does not cover:", left)
        if not self._mirror.pull():
            raise CommandError("The files were restored on the service, but not in your folder.")

    def _list(self, heading: str, paths: list[str], count: int = 0) -> None:
        if paths:
            self._out.line(heading)
        for path in paths[:_PATHS_SHOWN]:
            self._out.line(f"  {one_line(path, WIDTH)}", "yellow")
        if (more := (count or len(paths)) - _PATHS_SHOWN) > 0:
            self._out.line(f"  and {more:,} more", "yellow")
