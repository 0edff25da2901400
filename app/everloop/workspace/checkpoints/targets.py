"""Finds the checkpoint that a request names."""

from dataclasses import dataclass
from typing import Literal

from everloop.domain.errors import NotFound
from everloop.workspace.checkpoints.history import History


@dataclass(frozen=True, slots=True)
class Target:
    """A moment in a session: the end of a send, the time just before one changed anything, or a listed checkpoint."""

    by: Literal["send_index", "before_send", "checkpoint", "after_send"]
    """`after_send` is the time just before the sends that an edit replaces."""
    number: int

    def __str__(self) -> str:
        match self.by:
            case "send_index":
                return f"the end of send {self.number}" if self.number else "the time before the first send"
            case "before_send":
                return f"the time before send {self.number}"
            case "after_send":
                return "the time before the messages that the latest one replaces"
        return f"checkpoint {self.number}"


def resolve(history: History, session: int, target: Target) -> int:
    """Return the id of the target's checkpoint. Raise `NotFound` if it has none, or it has expired."""
    checkpoints = list(history.store.newest_first(session))[::-1]
    of_sends = [each for each in checkpoints if each.kind in ("start", "end")]
    match target.by, target.number:
        case "send_index", 0:
            if not checkpoints:
                return history.store.last_id
            found = checkpoints
        case "send_index", index:
            found = [each for each in of_sends if (each.kind, each.send_index) == ("end", index)]
        case "before_send", index:
            found = [each for each in of_sends if each.send_index == index]
        case "after_send", index:
            if not (found := [each for each in of_sends if each.send_index > index]):
                return history.store.last_id
        case _:
            found = [each for each in checkpoints if each.id == target.number]
    if not found:
        raise no_checkpoint(target)
    if found[0].is_expired:
        raise NotFound("checkpoint_expired", f"The workspace's history no longer reaches back to {target}.")
    return found[0].id


def no_checkpoint(target: Target) -> NotFound:
    detail = f"The session has no checkpoint for {target}. GET /v1/sessions/{{id}}/checkpoints lists those that it has."
    return NotFound("checkpoint_not_found", detail)
