"""Runs a tool call in the background, as a child session that holds only that call.

Because the task is a session, approvals, aborts and crash recovery work for it as they do for any other.
"""

from dataclasses import replace

from everloop.domain.call import CallDecision, Result
from everloop.domain.call_outcome import TOLD_LATER
from everloop.domain.file import upload_id
from everloop.domain.jsontext import Json
from everloop.domain.lineage import ChildReport
from everloop.domain.message import Message, ToolCall
from everloop.domain.task_result import result_in
from everloop.domain.text import shorten
from everloop.loop.children.spawner import ChildSpawner, ChildSpec, DelegatedCall
from everloop.loop.profiles import PROFILES
from everloop.store import files, messages, sessions
from everloop.store.database import Transaction


async def start_task(spawner: ChildSpawner, delegated: DelegatedCall) -> Result:
    """Create the task with the call already in its log, and return a result that gives the model the task's id."""
    call = delegated.call
    title = f"{call.name} {shorten(call.arguments, 200)}"
    child_spec = ChildSpec(
        "task", call.id, delegated.binding, delegated.grant([call.name]), title, title, background=True
    )
    task = await spawner.spawn(delegated.tx, delegated.parent, child_spec)

    task_call = ToolCall(call.name, call.arguments, private=call.private, public=call.public)
    task.record_reply(Message("assistant", "model", "", tool_calls=[task_call]), None, ending="end_turn")
    ask = None if call.approved_by else call.ask
    read_only = delegated.tools[call.name].read_only
    decision = CallDecision(call.arguments, read_only, "approval" if ask else None, ask, call.approved_by)
    task.apply_call_decision(task_call.id, replace(decision, fingerprint=call.fingerprint, key=call.key))
    if ask:
        task.wait_for_answers()
    await spawner.committer.write(delegated.tx, task)

    status = "It was submitted for approval, and has not run" if ask else "It runs in the background"
    return receipt(task.session.public_id, status)


async def stored_result(tx: Transaction, report: ChildReport) -> Message | None:
    """Return the message that holds a finished task's result, or None if the child is of another kind or is gone."""
    if not PROFILES[report.lineage.kind].acts_for_parent or not (task := await sessions.get(tx, report.child_key)):
        return None
    return result_in(await messages.between(tx, task.id, 0, task.last_seq))


async def copy_images(tx: Transaction, result: Message, task_id: int, parent_id: int) -> list[Json]:
    """Copy the images of a task's result to its parent, and return the parts that name them."""
    images = [part for part in result.content if upload_id(part)]
    for image in images:
        if upload := await files.get(tx, task_id, upload_id(image) or ""):
            await files.add(tx, parent_id, upload)
    return images


def receipt(task_id: str, status: str) -> Result:
    """Return the result that tells the model the id of its background task. `status` is the note's first sentence."""
    return replace(Result.of({"task_id": task_id, "note": f"{status}. {TOLD_LATER}"}), outcome="waiting")
