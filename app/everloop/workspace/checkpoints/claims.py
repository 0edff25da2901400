"""Records who is changing a workspace, by a tool call or by an upload, so that a scan can tell who made a change.

A claim is a file that its process keeps locked, and keeps touching. If the process dies, the file's time says when, and
so what a user changes before the send is taken over is not put down to the agent. The file lists the paths that the
call can change, or is empty if it can change any. A session with background processes also has a lasting claim, which
gets the changes that no other claim does.
"""

import fcntl
import os
import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from everloop.workspace.checkpoints.entry import UNSURE, USER, Change, parents
from everloop.workspace.checkpoints.scan import Found
from everloop.workspace.patterns import folded

RENEW_SECONDS = 0.2
_VALID_NANOSECONDS = 10**9
_LASTING = "-background-"


@dataclass(frozen=True, slots=True)
class Claim:
    path: Path
    session: int
    ends_at: int
    """The time after which a change is not the session's, in nanoseconds by the file system's clock."""
    paths: frozenset[str] | None
    """The only paths that it is for, folded, since a file system may spell a name in its own way."""

    @property
    def is_lasting(self) -> bool:
        return _LASTING in self.path.name


def new_claim_name(session: int) -> str:
    return f"{session}-{secrets.token_hex(8)}"


def lasting_claim_name(root: int, session: int) -> str:
    return f"{root}{_LASTING}{session}"


def open_claim(claim: Path, paths: Iterable[str] | None) -> BinaryIO:
    """Claim these paths and the folders above them, or else every path. The claim is live until its file is closed."""
    names = [] if paths is None else ["", *(each for path in paths for each in (path, *parents(path)))]
    claim.write_bytes(b"".join(os.fsencode(folded(name)) + b"\0" for name in names))
    fcntl.flock(file := claim.open("r+b"), fcntl.LOCK_EX)
    return file


def read_claims(folder: Path) -> list[Claim]:
    claims = []
    for path in folder.glob("[0-9]*-*"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            paths = frozenset(os.fsdecode(listing).split("\0")) if (listing := file.read()) else None
            claims.append(Claim(path, int(path.name.partition("-")[0]), _end_of(file), paths))
    return claims


def _end_of(claim: BinaryIO) -> int:
    try:
        fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        # A busy process may be late in touching its claim.
        return sys.maxsize
    return os.fstat(claim.fileno()).st_mtime_ns + _VALID_NANOSECONDS


def attributed(found: Found, claims: list[Claim], is_bound: bool) -> Change:
    """Return a change with its author, given the claims that have been open since the last scan."""
    path = os.fsdecode(found.path)
    claims = [claim for claim in claims if claim.paths is None or folded(path) in claim.paths]
    author = _author_of(found, claims)
    could_be_saved = is_bound and found.after is not None and found.after.kind == "file"
    is_guess = could_be_saved and author not in (USER, UNSURE) and all(claim.paths is None for claim in claims)
    return Change(path, found.before, found.after, author, is_guess=is_guess)


def _author_of(found: Found, claims: list[Claim]) -> int:
    sessions = {claim.session for claim in claims if not claim.is_lasting and found.changed_at <= claim.ends_at}
    sessions = sessions or {claim.session for claim in claims if claim.is_lasting}
    if USER in sessions:
        return USER
    if len(sessions) == 1:
        return sessions.pop()
    # A path that is gone may have gone long before its folder last changed.
    return UNSURE if sessions or (claims and not found.after) else USER
