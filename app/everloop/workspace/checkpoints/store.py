"""The SQLite file that holds a workspace's checkpoints. Hold the workspace's lock while it is open."""

import os
import sqlite3
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec

from everloop.domain.clock import now
from everloop.workspace.checkpoints.entry import Change, Entry, unpack

CheckpointKind = Literal["start", "end", "before_restore", "restore"]

# A write-ahead log would need shared memory, which a network file system does not have.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE files (path BLOB PRIMARY KEY, stamp INTEGER, size INTEGER NOT NULL, entry BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE chunks (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT, created_at REAL NOT NULL, added_bytes INTEGER NOT NULL,
    is_expired INTEGER NOT NULL DEFAULT 0, session INTEGER, label BLOB
);
CREATE INDEX checkpoints_by_session ON checkpoints (session);
CREATE TABLE changes (
    checkpoint INTEGER NOT NULL, path BLOB NOT NULL, old BLOB, new BLOB, author INTEGER NOT NULL,
    is_restore INTEGER NOT NULL, is_guess INTEGER NOT NULL, PRIMARY KEY (checkpoint, path)
) WITHOUT ROWID;
CREATE TABLE intent (body BLOB NOT NULL);
PRAGMA user_version = 1;
COMMIT;
"""
_BYTES_PER_CHANGE = 200


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a checkpoint means to the session that took it."""

    session: int
    kind: CheckpointKind
    send_index: int
    """The send that started or ended. For a restore, the last send that had started."""
    rounds: int = 0
    """At the end of a send, how many rounds it had run."""
    is_wake_up: bool = False
    is_for_send: bool = False
    """Whether the send itself asked for this restore."""
    notice: str = ""
    """For a restore, what the model is told."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    id: int
    created_at: datetime
    is_expired: bool
    label: Label

    @property
    def kind(self) -> CheckpointKind:
        return self.label.kind

    @property
    def send_index(self) -> int:
        return self.label.send_index


class Intent(msgspec.Struct, frozen=True):
    """A restore that is about to be made. It lets the next scan tell the restore's changes from a user's."""

    label: Label
    entries: dict[bytes, Entry | None]


class Store:
    """The contents of files, the state of each path at the last scan, and the history of changes."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._added_bytes = 0

    @classmethod
    @contextmanager
    def opened(cls, path: Path) -> Iterator["Store"]:
        """Open the store, creating it if needed. Whatever has not been committed by the end is dropped."""
        try:
            with closing(sqlite3.connect(path)) as db:
                if not db.execute("PRAGMA user_version").fetchone()[0]:
                    db.executescript(_SCHEMA)
                db.execute("PRAGMA secure_delete = ON")
                yield cls(db)
        except sqlite3.DatabaseError as error:
            raise OSError(None, f"the checkpoints cannot be used ({error})") from error

    def commit(self) -> None:
        self._db.commit()

    # Contents

    def put_chunk(self, data: bytes) -> bytes:
        """Store a piece of content unless it is there already, and return its hash."""
        digest = sha256(data).digest()
        if not self._db.execute("SELECT 1 FROM chunks WHERE hash = ?", (digest,)).fetchone():
            self._db.execute("INSERT INTO chunks VALUES (?, ?)", (digest, packed := zlib.compress(data, 1)))
            self._added_bytes += len(packed)
        return digest

    def content(self, entry: Entry) -> Iterator[bytes]:
        """Yield the pieces of a file's content, or of a link's target."""
        for digest in entry.chunks:
            yield zlib.decompress(self._db.execute("SELECT data FROM chunks WHERE hash = ?", (digest,)).fetchone()[0])

    # The last scan

    def stamps(self) -> dict[bytes, int | None]:
        """Return every known path, with the stamp that shows it to be unchanged if it has one."""
        return dict(self._db.execute("SELECT path, stamp FROM files"))

    def covered_bytes(self) -> int:
        return int(self._db.execute("SELECT total(size) FROM files").fetchone()[0])

    def entry(self, path: bytes) -> Entry | None:
        row = self._db.execute("SELECT entry FROM files WHERE path = ?", (path,)).fetchone()
        return unpack(row[0]) if row else None

    def set_entry(self, path: bytes, entry: Entry | None, stamp: int | None = None) -> None:
        if entry:
            self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", (path, stamp, entry.size, entry.pack()))
        else:
            self._db.execute("DELETE FROM files WHERE path = ?", (path,))

    def uncovered(self) -> dict[str, Entry]:
        """Return what the last scan found and did not cover."""
        rows = self._db.execute("SELECT path, entry FROM files WHERE stamp IS NULL AND size = 0")
        return {os.fsdecode(path): entry for path, packed in rows if (entry := unpack(packed)) and entry.reason}

    # The history

    @property
    def last_id(self) -> int:
        """The id of the newest checkpoint, or 0 if there is none."""
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM checkpoints").fetchone()[0])

    def add(self, label: Label | None, changes: list[Change]) -> int:
        """Add a checkpoint after these changes, and return its id. The first has nothing before it to change from."""
        changes = changes if self.last_id else []
        added_bytes, self._added_bytes = self._added_bytes + _BYTES_PER_CHANGE * len(changes) if changes else 0, 0
        self._db.execute(
            "INSERT INTO checkpoints (created_at, added_bytes, session, label) VALUES (?, ?, ?, ?)",
            (now().timestamp(), added_bytes, label and label.session, label and msgspec.msgpack.encode(label)),
        )
        id_ = self.last_id
        self._db.executemany(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (id_, os.fsencode(c.path), _pack(c.before), _pack(c.after), c.author, c.is_restore, c.is_guess)
                for c in changes
            ),
        )
        return id_

    def remove_label(self, id_: int) -> None:
        self._db.execute("UPDATE checkpoints SET session = NULL, label = NULL WHERE id = ?", (id_,))

    def newest_first(self, session: int) -> Iterator[Checkpoint]:
        """Yield a session's checkpoints, including those that have expired."""
        query = "SELECT id, created_at, is_expired, label FROM checkpoints WHERE session = ? ORDER BY id DESC"
        for id_, created_at, is_expired, label in self._db.execute(query, (session,)):
            time = datetime.fromtimestamp(created_at, UTC)
            yield Checkpoint(id_, time, bool(is_expired), msgspec.msgpack.decode(label, type=Label))

    def changes(self, after: int, through: int) -> Iterator[Change]:
        """Yield the changes between two checkpoints, oldest first."""
        query = "SELECT * FROM changes WHERE checkpoint > ? AND checkpoint <= ? ORDER BY checkpoint"
        for _, path, before, new, author, is_restore, is_guess in self._db.execute(query, (after, through)):
            yield Change(os.fsdecode(path), unpack(before), unpack(new), author, bool(is_restore), bool(is_guess))

    def intend(self, intent: Intent) -> None:
        self._db.execute("INSERT INTO intent VALUES (?)", (msgspec.msgpack.encode(intent),))

    @property
    def has_intent(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM intent").fetchone())

    def take_intent(self) -> Intent | None:
        if row := self._db.execute("SELECT body FROM intent").fetchone():
            self._db.execute("DELETE FROM intent")
        return msgspec.msgpack.decode(row[0], type=Intent) if row else None

    def expire(self, max_bytes: int) -> None:
        """If the history has outgrown this size, drop its oldest part. The newest changes can always be undone."""
        if self._db.execute("SELECT total(added_bytes) FROM checkpoints").fetchone()[0] <= max_bytes:
            return
        rows = self._db.execute("SELECT id, added_bytes FROM checkpoints WHERE NOT is_expired ORDER BY id DESC")
        # A quarter is freed, so that the search for unused content is rare.
        oldest, kept = 0, 0
        for id_, added_bytes in rows.fetchall():
            oldest = id_
            if kept and added_bytes and kept + added_bytes > max_bytes * 3 / 4:
                break
            kept += added_bytes
        self._db.execute("DELETE FROM changes WHERE checkpoint <= ?", (oldest,))
        self._db.execute("DELETE FROM checkpoints WHERE id < ? AND label IS NULL", (oldest,))
        self._db.execute("UPDATE checkpoints SET added_bytes = 0, is_expired = id < ?1 WHERE id <= ?1", (oldest,))
        self._delete_unused_chunks()

    def forget(self, session: int) -> None:
        """Drop a session's checkpoints, with the contents that neither the files nor another checkpoint have."""
        self._db.execute("UPDATE checkpoints SET session = NULL, label = NULL WHERE session = ?", (session,))
        rows = self._db.execute("SELECT id FROM checkpoints WHERE label IS NOT NULL AND NOT is_expired ORDER BY id")
        kept = [id_ for (id_,) in rows]
        oldest = kept[0] if kept else self.last_id
        self._db.execute("DELETE FROM changes WHERE checkpoint <= ?", (oldest,))
        self._db.execute("DELETE FROM checkpoints WHERE id < ? AND label IS NULL", (oldest,))
        self._db.execute("UPDATE checkpoints SET added_bytes = 0 WHERE id <= ?", (oldest,))
        # A state lasted from the path's previous change until the one that started from it.
        states = self._db.execute(
            "SELECT old, lag(checkpoint, 1, 0) OVER (PARTITION BY path ORDER BY checkpoint), checkpoint FROM changes"
        )
        held = [(old,) for old, since, until in states if bisect_left(kept, since) < bisect_left(kept, until)]
        self._keep_only_chunks_of([*self._db.execute("SELECT entry FROM files"), *held])

    def _delete_unused_chunks(self) -> None:
        # Each state that a change led to is either current, or is what a later change started from.
        self._keep_only_chunks_of(self._db.execute("SELECT entry FROM files UNION ALL SELECT old FROM changes"))

    def _keep_only_chunks_of(self, rows: Iterable[tuple[bytes | None]]) -> None:
        used = {digest for (packed,) in rows if (entry := unpack(packed)) for digest in entry.chunks}
        unused = [row for row in self._db.execute("SELECT hash FROM chunks") if row[0] not in used]
        self._db.executemany("DELETE FROM chunks WHERE hash = ?", unused)


def _pack(entry: Entry | None) -> bytes | None:
    return entry.pack() if entry else None
