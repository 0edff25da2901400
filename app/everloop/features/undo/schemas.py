"""The requests and responses of the routes for checkpoints."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, model_validator

from everloop.api.schemas.views import View, one_of
from everloop.domain.fields import MAX_INDEX, StrictModel
from everloop.workspace.checkpoints.entry import Reason
from everloop.workspace.checkpoints.restore import Force, Plan, listed
from everloop.workspace.checkpoints.store import CheckpointKind
from everloop.workspace.checkpoints.targets import Target

_Number = Annotated[int, Field(ge=1, le=MAX_INDEX)]
_SendOrZero = Annotated[int, Field(ge=0, le=MAX_INDEX)]


class WorkspaceRestore(StrictModel):
    """Give one of `send_index`, `before_send` and `checkpoint`."""

    send_index: _SendOrZero | None = Field(
        None, description="Restores the files as they were when this send ended. 0 is before the first send."
    )
    before_send: _Number | None = Field(
        None, description="Restores the files as they were just before this send first changed any."
    )
    checkpoint: _Number | None = Field(None, description="Restores the checkpoint with this id.")
    force: Force = Field(
        False,
        description="If true, the paths that `workspace_changed` would name are overwritten. "
        "`all` also discards what somebody else has changed in any other path.",
    )

    @property
    def targets(self) -> list[Target]:
        return _targets(self.send_index, self.before_send, self.checkpoint)

    @model_validator(mode="after")
    def _require_one_target(self) -> "WorkspaceRestore":
        if len(self.targets) != 1:
            raise ValueError("give one of send_index, before_send and checkpoint")
        return self


class DiffQuery(StrictModel):
    from_send: _SendOrZero | None = Field(
        None, description="Starts at the end of this send. The default is 0, which is before the first send."
    )
    before_send: _Number | None = Field(None, description="Starts just before this send first changed a file.")
    from_checkpoint: _Number | None = Field(None, description="Starts at the checkpoint with this id.")
    to_send: _SendOrZero | None = Field(None, description="Stops at the end of this send. The default is now.")
    to_checkpoint: _Number | None = Field(None, description="Stops at the checkpoint with this id.")

    @property
    def starts(self) -> list[Target]:
        return _targets(self.from_send, self.before_send, self.from_checkpoint) or [Target("send_index", 0)]

    @property
    def ends(self) -> list[Target]:
        return _targets(self.to_send, None, self.to_checkpoint)

    @model_validator(mode="after")
    def _refuse_two_starts_or_ends(self) -> "DiffQuery":
        if len(self.starts) > 1:
            raise ValueError("give at most one of from_send, before_send and from_checkpoint")
        if len(self.ends) > 1:
            raise ValueError("give at most one of to_send and to_checkpoint")
        return self


class CheckpointView(View):
    id: int
    kind: str = one_of(CheckpointKind)
    send_index: int = Field(description="For a restore, the last send that had started.")
    created_at: datetime


class NotCoveredView(View):
    path: str
    reason: str = one_of(Reason)


class WorkspaceRestoreView(View):
    """What a restore did. Each list is sorted, and stops at 1,000 paths."""

    restored: list[str] = Field(description="The files, links and folders that were put back or removed.")
    restored_count: int
    kept: list[str] = Field(description="The paths that only somebody else had changed, which were left as they are.")
    overwritten: list[str] = Field(description="The restored paths where `force` discarded somebody else's change.")
    during_commands: list[str] = Field(
        description="The restored files of a folder on the host that were written while a command ran. "
        "If somebody saved one just then, their version is in `before_checkpoint`."
    )
    not_covered: list[NotCoveredView] = Field(description="What checkpoints do not cover, and was left as it is.")
    before_checkpoint: int = Field(description="Restore this checkpoint to take the restore back.")

    @classmethod
    def of(cls, plan: Plan) -> "WorkspaceRestoreView":
        assert plan.before
        not_covered = zip(listed(list(plan.not_covered)), plan.not_covered.values(), strict=False)
        return cls(
            restored=listed(list(plan.entries)),
            restored_count=len(plan.entries),
            kept=listed(plan.kept),
            overwritten=listed(plan.overwritten),
            during_commands=listed(plan.during_commands),
            not_covered=[NotCoveredView(path=path, reason=reason) for path, reason in not_covered],
            before_checkpoint=plan.before,
        )


def _targets(send_index: int | None, before_send: int | None, checkpoint: int | None) -> list[Target]:
    return [
        *([] if send_index is None else [Target("send_index", send_index)]),
        *([Target("before_send", before_send)] if before_send else []),
        *([Target("checkpoint", checkpoint)] if checkpoint else []),
    ]
