"""Takes a workspace's checkpoints. Everything here blocks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from everloop.workspace.checkpoints.claims import attributed, read_claims
from everloop.workspace.checkpoints.entry import Change
from everloop.workspace.checkpoints.scan import Found, Limits, Scan
from everloop.workspace.checkpoints.store import Checkpoint, CheckpointKind, Label, Store
from everloop.workspace.directory import WorkspaceDirectory

_CHEAP_READ_BYTES = 2**18


def claims_folder(workspace: WorkspaceDirectory) -> Path:
    return workspace.path / "checkpoints" / "claims"


def has_history(workspace: WorkspaceDirectory) -> bool:
    return claims_folder(workspace).exists()


class History:
    """The checkpoints of one workspace, while it is locked."""

    def __init__(self, workspace: WorkspaceDirectory, store: Store, limits: Limits) -> None:
        self.workspace = workspace
        self.store = store
        self._limits = limits

    @classmethod
    @contextmanager
    def locked(cls, workspace: WorkspaceDirectory, limits: Limits) -> Iterator["History"]:
        with workspace.locked():
            # The parents are made one by one, so that a workspace that has just been deleted is not brought back.
            for folder in (claims_folder(workspace).parent, claims_folder(workspace)):
                folder.mkdir(exist_ok=True)
            with Store.opened(workspace.path / "checkpoints" / "store.sqlite") as store:
                yield cls(workspace, store, limits)

    def is_protected(self, path: str, is_folder: bool) -> bool:
        """Return whether the path is hidden or read-only, so that it is neither stored, shown nor restored."""
        folder, parts = self.workspace.folder, tuple(path.split("/"))
        return folder.is_hidden(parts, is_folder) or folder.is_read_only(parts, is_folder)

    def record(self, label: Label | None = None) -> int:
        """Store all that has changed since the last scan, and return the id of the checkpoint that has it."""
        store, folder = self.store, claims_folder(self.workspace)
        started_at = _file_system_time(folder)
        scan = Scan(store, self._limits, self.is_protected, started_at)
        found = scan.run(self.workspace.folder.root)
        # The claims are read last, so that a live one covers what changed while the scan ran.
        claims = read_claims(folder)
        # A flush costs more than reading a few fresh files again, so their stamps wait for a later one.
        is_worth_a_flush = store.has_intent or scan.bytes_read > _CHEAP_READ_BYTES
        changes = [attributed(each, claims, self.workspace.is_bound) for each in self._record_restore(found)]
        if label or changes or not store.last_id:
            store.add(label, changes)
            store.expire(self._limits.total_bytes)
            is_worth_a_flush = True
        if is_worth_a_flush:
            store.commit()
        for claim in claims:
            if claim.ends_at < started_at and not claim.is_lasting:
                claim.path.unlink(missing_ok=True)
        return store.last_id

    def finish_restore(self) -> None:
        """Add the checkpoint of a restore whose process died before it could."""
        if self.store.has_intent:
            self.record()

    def _record_restore(self, found: list[Found]) -> list[Found]:
        """If a restore was made since the last scan, add its checkpoint. Return the changes that are not its own."""
        if not (intent := self.store.take_intent()):
            return found
        restored = {each.path: each for each in found if intent.entries.get(each.path, ...) == each.after}
        if restored or not intent.entries:
            session = intent.label.session
            changes = [Change(os.fsdecode(f.path), f.before, f.after, session, True) for f in restored.values()]
            self.store.add(intent.label, changes)
        return [each for each in found if each.path not in restored]

    def find(self, session: int, kind: CheckpointKind, send_index: int) -> Checkpoint | None:
        """Return the session's newest checkpoint of this kind for a send."""
        for checkpoint in self.store.newest_first(session):
            if (checkpoint.kind, checkpoint.send_index) == (kind, send_index):
                return checkpoint
        return None

    def start_send(self, session: int, send_index: int) -> None:
        """Take a checkpoint, which is the send's first unless it has one."""
        self.record(None if self.find(session, "start", send_index) else Label(session, "start", send_index))

    def end_send(self, label: Label) -> None:
        """Take a send's last checkpoint. It replaces an earlier one, since a send may go on or be resumed."""
        if earlier := self.find(label.session, "end", label.send_index):
            self.store.remove_label(earlier.id)
        self.record(label)

    def end_send_unless_done(self, label: Label) -> None:
        earlier = self.find(label.session, "end", label.send_index)
        if not earlier or earlier.label.rounds != label.rounds:
            self.end_send(label)


def _file_system_time(folder: Path) -> int:
    os.utime(folder)
    return folder.stat().st_mtime_ns
