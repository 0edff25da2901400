"""What a conversation is given, by each of the ways to open one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from everloop_client import Everloop
from everloop_client.types import SendFields


class Mirror(Protocol):
    """Keeps the user's folder and the session's workspace alike."""

    def push(self) -> None:
        """Take the user's edits to the workspace."""

    def pull(self) -> bool:
        """Bring the workspace's changes to the folder. Return False if they had to be saved instead."""

    def explain(self, message: str) -> str:
        """Add to a message what the model must know about changes that the folder did not take."""


class InPlace:
    """The mirror of a chat that has no folder, or whose workspace is the folder itself."""

    def push(self) -> None:
        pass

    def pull(self) -> bool:
        return True

    def explain(self, message: str) -> str:
        return message


@dataclass(frozen=True, slots=True)
class ChatSetup:
    client: Everloop
    session_id: str
    come_back: str
    """The command line that continues the conversation."""
    send_fields: SendFields
    """The fields that go with each send."""
    has_folder: bool = False
    is_private: bool = False
    """Whether the service is the chat's own, which no other command can reach."""
    mirror: Mirror = field(default_factory=InPlace)
    ignored: Callable[[list[str]], set[str]] = lambda _: set()
    """Returns those of the folder's paths that git ignores."""
    on_send: Callable[[], None] = lambda: None
    check_service: Callable[[], None] = lambda: None
    """Is called when the connection drops, and raises an error if waiting for the service is pointless."""
