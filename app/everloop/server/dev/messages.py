"""What a child process tells the reloader."""

from dataclasses import dataclass
from pathlib import Path

from everloop.server.dev.sources import Stamp


@dataclass(frozen=True, slots=True)
class Storage:
    """The service has read its settings, and keeps its data in these places."""

    data_dir: Path
    workspace_dir: Path | None
    is_embedded: bool
    postgres_bin: Path | None


@dataclass(frozen=True, slots=True)
class Reading:
    """The project is loading, and is about to read this file, which may not exist."""

    path: Path
    stamp: Stamp


@dataclass(frozen=True, slots=True)
class Writing:
    """The project is loading, and is about to write this file."""

    path: Path


@dataclass(frozen=True, slots=True)
class Ready:
    """The service has started."""

    banner: str


@dataclass(frozen=True, slots=True)
class MayAccept:
    """A client is waiting. The reloader answers True if the sender is to serve it."""
