"""What this machine remembers of the chats on a folder. It is kept in the data folder, apart from their files."""

import json
import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from everloop.cli.chat import trust
from everloop.cli.errors import CommandError


@dataclass(frozen=True, slots=True)
class Record:
    """One session's record."""

    session_id: str
    agent: str | None
    """The name of the agent that was asked for, or None for the built-in one."""
    path: Path
    """A folder for the session's other files."""


class Records:
    """The sessions of one folder on one service. `url` is None for the private service."""

    def __init__(self, folder: Path, url: str | None) -> None:
        self._folder, self.url = folder, url
        self._where = f" and {url}" if url else ""
        self.path = trust.data_folder() / "folders" / _digest(f"{folder}\0{url or ''}")
        try:
            for each in (*self.path.parents[2::-1], self.path):
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CommandError(f"EVERLOOP_DATA_DIR: cannot make {error.filename}: {error.strerror}.") from None

    def add(self, session_id: str, agent: str | None) -> Record:
        (path := self.path / _digest(session_id)).mkdir()
        write_json(path / "session.json", {"agent": agent})
        return Record(session_id, agent, path)

    def get(self, session_id: str) -> Record:
        path = self.path / _digest(session_id)
        if (stored := read_json(path / "session.json")) is None:
            raise CommandError(f"Session {session_id} was not started with --dir {self._folder}{self._where}.")
        return Record(session_id, stored["agent"], path)

    def last(self) -> Record:
        if (session_id := read_json(self.path / "last.json")) is None:
            raise CommandError(f"There is no conversation to continue for {self._folder}{self._where}.")
        return self.get(session_id)

    def mark_last(self, session_id: str) -> None:
        write_json(self.path / "last.json", session_id)


def read_json(path: Path) -> Any:
    """Return a file's value, or None if there is no file."""
    return json.loads(path.read_bytes()) if path.exists() else None


def write_json(path: Path, value: Any) -> None:
    """Replace a file, whole or not at all."""
    draft = path.with_suffix(f".{os.getpid()}")
    with draft.open("w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _digest(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:16]
