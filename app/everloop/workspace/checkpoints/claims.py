"""Records who is changing a workspace, by a tool call or by an upload, so that a scan can tell who made a change.

A claim is an empty file that its process keeps touching. If the process dies, the file's time says when, and so what a
user changes before the send is taken over is not put down to the agent. A session with background processes
also has a lasting claim, which gets the changes that no other claim does.
"""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from everloop.workspace.checkpoints.entry import UNSURE, USER
from everloop.workspace.checkpoints.scan import Found

RENEW_SECONDS = 0.2
_VALID_NANOSECONDS = 10**9
_LASTING = "-background-"


@dataclass(frozen=True, slots=True)
class Claim:
    path: Path
    session: int
    ends_at: int
    """The time after which a change is not the session's, in nanoseconds by the file system's clock."""

    @property
    def is_lasting(self) -> bool:
        return _LASTING in self.path.name


def new_claim_name(session: int) -> str:
    return f"{session}-{secrets.token_hex(8)}"


def lasting_claim_name(root: int, session: int) -> str:
    return f"{root}{_LASTING}{session}"


def read_claims(folder: Path) -> list[Claim]:
    claims = []
    for path in folder.glob("[0-9]*-*"):
        with suppress(FileNotFoundError):
            claims.append(Claim(path, int(path.name.partition("-")[0]), path.stat().st_mtime_ns + _VALID_NANOSECONDS))
    return claims


def author_of(found: Found, claims: list[Claim]) -> int:
    """Return who made a change, given the claims that have been open since the last scan."""
    sessions = {claim.session for claim in claims if not claim.is_lasting and found.changed_at <= claim.ends_at}
    sessions = sessions or {claim.session for claim in claims if claim.is_lasting}
    if USER in sessions:
        return USER
    if len(sessions) == 1:
        return sessions.pop()
    # A path that is gone may have gone long before its folder last changed.
    return UNSURE if sessions or (claims and not found.after) else USER
