"""One conversation with an agent."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from app.domain.context import Horizon
from app.domain.fields import Shape
from app.domain.jsontext import Json
from app.domain.usage import Usage

SessionStatus = Literal["idle", "running", "waiting"]


@dataclass(slots=True)
class Session:
    id: int
    tenant_id: str
    public_id: str
    agent_id: int
    agent: str | None
    """None for an inline spec."""
    pinned_version: int | None
    instructions: str | None
    user_id: str | None
    metadata: Json
    title: str | None
    preview: str | None
    status: SessionStatus
    usage: Usage
    created_at: datetime
    active_at: datetime

    revision: int
    """Raised by every write. An owner that knows the revision knows the whole state."""
    epoch: int
    """Raised by every claim."""
    worker: str | None
    owner_commits: int
    """Tells an owner that lost its connection whether its last commit arrived."""
    takeovers: int
    """Since the last new message."""

    last_send: int
    last_started: int
    current_send: int | None
    queued: int
    last_seq: int
    last_event: int
    attempt: int
    """Numbers the drafts: raised by each event that ends one."""
    horizon: Horizon
    has_entries: bool

    @property
    def home(self) -> str:
        """Names its workspace. The time tells it from the same id in another database on this machine."""
        return f"{self.id}-{self.created_at:%Y%m%d%H%M%S%f}"


class SessionFilter(Shape):
    status: SessionStatus | None = None
    user: str | None = None
    agent: str | None = None
