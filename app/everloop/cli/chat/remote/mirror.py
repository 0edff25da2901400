"""Takes the user's edits to the session's workspace before each message, and brings the agent's back after it."""

import fcntl
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from everloop.cli.chat.git import BlankGit, blank_git
from everloop.cli.chat.records import Record, read_json, write_json
from everloop.cli.chat.remote import upload
from everloop.cli.chat.remote.files import Content, Secrets
from everloop.cli.chat.remote.patching import Change, Patch, Patcher, Refused
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen, one_line
from everloop.domain.errors import Conflict, Problem
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.journal import File, Journal, Link
from everloop_client import ApiError, Everloop

_UNKNOWN = ""
_NAMES_SHOWN = 5
_NO_PATCH = {
    "workspace_too_large": "they are too large for a patch, counting the files that git ignores",
    "checkpoint_expired": "the service's history no longer has them",
}
_NOT_APPLIED = (
    "[Your last changes to files could not be applied to my folder. The workspace now has my files, so read a file "
    "again before you rely on it.]"
)


@dataclass(slots=True)
class _State:
    shared: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each file that the workspace has a copy of, or `_UNKNOWN` if the copy may differ."""
    checkpoint: int = 0
    """The last checkpoint whose changes have been dealt with."""
    is_model_behind: bool = False
    """Whether the model has yet to hear that its changes were not applied."""


@contextmanager
def open_mirror(client: Everloop, folder: Path, record: Record, notes: Screen) -> Iterator["RemoteMirror"]:
    """Yield the session's mirror, after undoing any half of a patch that a chat left when it died."""
    with (record.path / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(f"Session {record.session_id} is open in another chat. Leave that one first.") from None
        shutil.rmtree(scratch := record.path / "scratch", ignore_errors=True)
        scratch.mkdir()
        files = ConfinedFolder(folder, record.path / "stray")
        files.remove_stray()
        if (journal := Journal(record.path / "journal", files)).is_open:
            journal.roll_back()
        yield RemoteMirror(client, files, journal, record, notes)


class RemoteMirror:
    """The folder is what counts: where it does not take a change, the workspace is made to follow it."""

    def __init__(
        self, client: Everloop, files: ConfinedFolder, journal: Journal, record: Record, notes: Screen
    ) -> None:
        self._client = client
        self._files = files
        self._journal = journal
        self._id, self._path = record.session_id, record.path
        self._notes = notes
        self._state = _State(**read_json(record.path / "mirror.json") or {})
        self._mentioned: set[str] = set()

    def push(self) -> None:
        with self._git() as git:
            ready = upload.prepare(self._files.root, git.unignored(), self._state.shared, self._secrets())
        self._mention("Not uploaded", ready.withheld)
        if not (ready.packed or ready.gone):
            return
        shared = self._state.shared
        shared |= dict.fromkeys([*ready.packed, *ready.gone], _UNKNOWN)
        self._save()
        # A file may have taken the place of a folder, which deleting the folder's files would leave behind.
        replaced = {str(parent) for path in ready.gone for parent in PurePosixPath(path).parents} & ready.packed.keys()
        for path in (*ready.gone, *replaced):
            self._delete(path)
        for path in ready.gone:
            del shared[path]
        if ready.packed:
            unpacked = self._client.upload_workspace_archive(self._id, ready.archive, outside_links="skip")
            self._mention("Not uploaded", dict.fromkeys(unpacked["skipped"], "a link that leads outside"))
        shared |= ready.packed
        self._save()
        self._notes.line(f"[Uploaded {_count(len(ready.packed) + len(ready.gone))}]", "dim")

    def pull(self) -> bool:
        spans, checkpoint = self._new_spans()
        if checkpoint == self._state.checkpoint:
            return True
        try:
            texts = [self._client.get_workspace_diff(self._id, **span) for span in spans]
        except ApiError as error:
            if error.code not in _NO_PATCH:
                raise
            # Asking again would fail in the same way, and so would every later message.
            self._refuse(_NO_PATCH[error.code], list(self._state.shared))
            is_applied = False
        else:
            is_applied = self._apply_or_save([text for text in texts if text], checkpoint)
        self._state.checkpoint = checkpoint
        self._save()
        return is_applied

    def explain(self, message: str) -> str:
        if not self._state.is_model_behind:
            return message
        self._state.is_model_behind = False
        self._save()
        return f"{message}\n\n{_NOT_APPLIED}"

    def _new_spans(self) -> tuple[list[dict[str, Any]], int]:
        """Return the ends of each send and restore since the last pull, and the checkpoint that they reach."""
        spans: list[dict[str, Any]] = []
        newer, reached, before_restore = [], self._state.checkpoint, None
        for each in self._client.list_checkpoints(self._id, order="desc"):
            if each["id"] <= reached:
                break
            newer.append(each)
        for each in reversed(newer):
            if each["kind"] == "start":
                if not self._client.get_send(self._id, index := each["send_index"])["ended_at"]:
                    break
                spans.append({"before_send": index, "to_send": index})
            elif each["kind"] == "before_restore":
                before_restore = each["id"]
                continue
            elif each["kind"] == "restore" and before_restore:
                spans.append({"from_checkpoint": before_restore, "to_checkpoint": each["id"]})
            reached = each["id"]
        return spans, reached

    def _apply_or_save(self, texts: list[bytes], number: int) -> bool:
        if not texts:
            return True
        patches: list[Patch] = []
        try:
            with self._git() as git, TemporaryDirectory(dir=self._path / "scratch") as stage:
                patcher = Patcher(self._files.root, git, Path(stage), self._state.shared, self._secrets())
                patches += map(patcher.parse, texts)
                self._write(changes := patcher.changes(patches), patcher)
        except (Refused, Problem, OSError) as error:
            reason = error.detail if isinstance(error, Problem) else str(error)
            self._refuse(reason, [path for patch in patches for path in patch.paths])
            self._keep(b"".join(texts), number)
            return False
        self._mention("Left on the service", {path: "git ignores it" for patch in patches for path in patch.ignored})
        if changes:
            self._notes.line(f"[Applied {_count(len(changes))} to {self._files.root}]", "green")
        return True

    def _write(self, changes: dict[str, Change], patcher: Patcher) -> None:
        def check() -> None:
            if path := patcher.overtaken(changes):
                raise Conflict("workspace_changed", f"{path} was saved while the patch was being applied")

        self._journal.apply({path: _as_entry(change.after) for path, change in changes.items()}, check)
        shared = self._state.shared
        for path, change in changes.items():
            was_alike = shared.pop(path, None) == (change.before and change.before.fingerprint)
            if change.after:
                shared[path] = change.after.fingerprint if was_alike else _UNKNOWN
                continue
            # Git removes the folders that a patch empties, too.
            with suppress(OSError):
                for parent in PurePosixPath(path).parents[:-1]:
                    (self._files.root / parent).rmdir()

    def _refuse(self, reason: str, paths: list[str]) -> None:
        """Tell the user, and have the next message upload `paths` again and tell the model."""
        self._notes.line(f"[The agent's changes were not applied: {one_line(reason.rstrip('.'), 400)}]", "red")
        self._state.shared |= dict.fromkeys(paths, _UNKNOWN)
        self._state.is_model_behind = True

    def _keep(self, patch: bytes, number: int) -> None:
        (saved := self._path / f"changes-{number}.patch").write_bytes(patch)
        self._notes.line("Your files are as you left them. The patch is saved. Read it before you apply it with:")
        self._notes.line(f"  git apply --reject {shlex.quote(str(saved))}")

    def _delete(self, path: str) -> None:
        try:
            self._client.delete_workspace_file(self._id, path)
        except ApiError as error:
            if error.code not in ("file_not_found", "bad_path"):
                raise

    def _mention(self, heading: str, reasons: Mapping[str, str]) -> None:
        """Name the paths that have not been named in this chat."""
        if new := [f"{one_line(path, 200)} ({why})" for path, why in reasons.items() if path not in self._mentioned]:
            more = f", and {len(new) - _NAMES_SHOWN:,} more" if len(new) > _NAMES_SHOWN else ""
            self._notes.line(f"[{heading}: {', '.join(new[:_NAMES_SHOWN])}{more}]", "dim")
        self._mentioned |= reasons.keys()

    @contextmanager
    def _git(self) -> Iterator[BlankGit]:
        with blank_git(self._files.root, self._path / "scratch") as git:
            yield git

    def _secrets(self) -> Secrets:
        return Secrets(self._files.root, self._path / "links")

    def _save(self) -> None:
        write_json(self._path / "mirror.json", asdict(self._state))


def _as_entry(content: Content | None) -> File | Link | None:
    if content and content.is_link:
        return Link(os.fsdecode(content.data))
    return File(content.data, content.mode) if content else None


def _count(files: int) -> str:
    return f"{files:,} changed file{'s' * (files != 1)}"
