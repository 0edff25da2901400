"""Permission modes and approvals, which determine whether a tool call may run without asking anyone."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from pydantic import Field, model_validator

from everloop.domain.clock import now
from everloop.domain.fields import StrictModel

# The modes are ordered from the loosest to the strictest.
Permissions = Literal["auto", "edit", "ask", "read_only"]
Approver = Literal["operator", "user"]
Remember = bool | Literal["arguments"]
"""Which later calls an approval also covers: none, those with the same arguments, or all calls of the tool."""

CANNOT_UNDO = "Undo cannot repair this:"
"""Starts the preview of a call that asks for that reason. The rest of the line says what the call does."""

_strictness = get_args(Permissions).index


def strictest(*modes: Permissions | None) -> Permissions:
    """Return the strictest of the modes, ignoring any that are None."""
    return max(filter(None, modes), key=_strictness, default="auto")


class Approval(StrictModel):
    """Settings for approvals: who may give one, and how long a call waits for it."""

    by: Approver = "operator"
    edit_by: Approver = Field("operator", description="Who may change the call's arguments when they approve it.")
    expires_seconds: float | None = Field(
        None, gt=0, le=365 * 86400, description="After this many seconds with no answer, the call counts as refused."
    )
    background: bool = Field(
        False, description="The conversation continues while the call waits, and the decision wakes the session."
    )
    remember: Remember | None = Field(
        None,
        description="The most that an answer may remember: `true` for every call of the tool, `arguments` for calls "
        "with the same arguments, or `false`. By default, only the workspace's tools allow any.",
    )

    @model_validator(mode="after")
    def _require_editor_to_approve(self) -> "Approval":
        if self.edit_by == "user" and self.by != "user":
            raise ValueError('only an approver can edit a call, so edit_by: "user" needs by: "user"')
        return self

    def expiry(self) -> datetime | None:
        """Return when an approval that is asked for now expires."""
        return now() + timedelta(seconds=self.expires_seconds) if self.expires_seconds else None


@dataclass(frozen=True, slots=True)
class Ask:
    """What one call asks of a person: an approval, or a decision about an interruption."""

    by: Approver = "operator"
    preview: str | None = None
    expires_at: datetime | None = None
    remember: Remember = False
    """The most that the answer may remember."""
    interruption: int | None = None
    """For an interrupted call, how many times it has waited as one. An answer names it, so that it works only once."""
    repeats: str | None = None
    """The idempotency key of the same call, made earlier, whose outcome is unknown."""
    edit_by: Approver = "operator"


ApprovalScope = Literal["tool", "arguments"]


@dataclass(frozen=True, slots=True)
class RememberedApproval:
    """An approval that was given with `remember`."""

    id: str
    tool: str
    scope: ApprovalScope
    granted_by: str
