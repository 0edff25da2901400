"""The hooks that mark where each send starts and ends, restore the files for an edit, and tell the model of restores.

Only a root session has checkpoints. What its descendants change counts as its own.
"""

from collections.abc import Callable
from functools import partial

from everloop.domain.errors import Problem, SendFailed
from everloop.domain.log import log
from everloop.domain.reminder import Reminder
from everloop.domain.send import Notice, Send
from everloop.domain.session import Session
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import (
    ModelBeforePoint,
    SendContext,
    SendEndPoint,
    SendFinishingPoint,
    SendStoppingPoint,
    ToolBeforePoint,
)
from everloop.workspace.checkpoints.checkpoints import Checkpoints
from everloop.workspace.checkpoints.history import History
from everloop.workspace.checkpoints.restore import Plan, named, restore
from everloop.workspace.checkpoints.store import Label
from everloop.workspace.checkpoints.targets import Target

_STOP_SECONDS = 5
_MAX_NOTICES = 5
_NOTICES = "restore notices"


def end_label(session: Session, send: Send) -> Label:
    return Label(session.id, "end", send.index, send.rounds, send.is_wake_up)


class CheckpointHooks:
    """The workspace's own tools take a checkpoint around each call, so these hooks only add the rest."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints

    def all(self) -> Hooks:
        return (
            Hooks()
            .plus(ModelBeforePoint, self._restore_and_tell)
            .plus(ToolBeforePoint, self._start_before_child, brief=True)
            .plus(SendFinishingPoint, self._end)
            .plus(SendStoppingPoint, self._end_once_stopped)
            .plus(SendEndPoint, self._end_unless_done)
        )

    async def _restore_and_tell(self, point: ModelBeforePoint) -> None:
        """No restore is made during a send but its own, so the history is read once."""
        context = point.context
        if context.session.parent_id:
            return
        if _NOTICES not in context.scratch:
            if context.send.options.restore_files:
                await self._restore_for_edit(context)
            try:
                context.scratch[_NOTICES] = await self._checkpoints.read(context.session, partial(_notices, context))
            except Problem as problem:
                return _log_failure(context, problem)
        point.reminders += context.scratch[_NOTICES]

    async def _restore_for_edit(self, context: SendContext) -> None:
        try:
            plan = await self._checkpoints.run(context.session, partial(_restore_once, context))
        except Problem as problem:
            raise SendFailed("hook_failed", f"The files could not be restored. {problem.detail}") from None
        if plan and plan.kept:
            _warn(context, Notice("changes_kept", f"The restore kept others' changes to {named(plan.kept)}."))
        if plan and plan.during_commands:
            text = f"The restore undid changes to {named(plan.during_commands)} that were made while a command ran."
            advice = f"If you saved one of them just then, checkpoint {plan.before} has your version."
            _warn(context, Notice("changes_undone", f"{text} {advice}"))
        if plan and plan.not_covered:
            paths = named(list(plan.not_covered))
            _warn(context, Notice("not_restored", f"Checkpoints do not cover {paths}, so the restore left them."))

    async def _start_before_child(self, point: ToolBeforePoint) -> None:
        if point.tool.delegate:
            session, send = point.context.session, point.context.send
            await self._record(point.context, lambda history: history.start_send(session.id, send.index))

    async def _end(self, point: SendFinishingPoint | SendStoppingPoint) -> None:
        """This comes before clients see the end, so that what a user then changes is never in the checkpoint."""
        label = end_label(point.context.session, point.context.send)
        if problem := await self._record(point.context, lambda history: history.end_send(label)):
            _warn(point.context, Notice("checkpoint_failed", f"The files were not checkpointed. {problem.detail}"))

    async def _end_once_stopped(self, point: SendStoppingPoint) -> None:
        await self._checkpoints.wait_for_calls(point.context.session.id, _STOP_SECONDS)
        await self._end(point)

    async def _end_unless_done(self, point: SendEndPoint) -> None:
        """A request ends a send by itself if the send is waiting, or if its process has died."""
        label = end_label(point.context.session, point.context.send)
        await self._record(point.context, lambda history: history.end_send_unless_done(label))

    async def _record(self, context: SendContext, work: Callable[[History], None]) -> Problem | None:
        """Take a root session's checkpoint. A failure is returned, since it must not fail the send."""
        try:
            if not context.session.parent_id:
                await self._checkpoints.run(context.session, work)
        except Problem as problem:
            _log_failure(context, problem)
            return problem
        return None


def _restore_once(context: SendContext, history: History) -> Plan | None:
    """Restore the files for an edit, unless a run that has since stopped did so."""
    session, send = context.session, context.send
    label = Label(session.id, "restore", send.index, is_for_send=True)
    history.finish_restore()
    labels = (checkpoint.label for checkpoint in history.store.newest_first(session.id))
    if send.options.after_send is None or any(each.is_for_send and each.send_index == send.index for each in labels):
        return None
    return restore(history, label, Target("after_send", send.options.after_send), send.options.force_restore)


def _notices(context: SendContext, history: History) -> list[Reminder]:
    """Return a reminder of each restore since the last reply that is sure to be in the conversation."""
    send, reminders = context.send, []
    history.finish_restore()
    last_kept = send.index - 1 if send.options.after_send is None else send.options.after_send
    for checkpoint in history.store.newest_first(context.session.id):
        label = checkpoint.label
        if label.kind == "end" and label.rounds and not label.is_wake_up and label.send_index <= last_kept:
            break
        if label.notice:
            reminders.append(Reminder("workspace", f"restore {checkpoint.id}", label.notice))
    return reminders[:_MAX_NOTICES][::-1]


def _warn(context: SendContext, warning: Notice) -> None:
    context.stage(lambda state: state.warn(warning) if state.send else None)


def _log_failure(context: SendContext, problem: Problem) -> None:
    log.warning("a checkpoint failed", session=context.session.public_id, cause=problem.detail)
