"""Listing a session's checkpoints, restoring one, and comparing two."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from functools import partial

from everloop.domain.caller import Caller
from everloop.domain.errors import BadRequest, Conflict, Invalid, session_deleted
from everloop.domain.page import Page, Paging
from everloop.domain.send import Options
from everloop.domain.session import Session
from everloop.features.undo.hooks import end_label
from everloop.services.session_writer import SessionWriter, require_send
from everloop.services.workspace_access import require_workspace
from everloop.store import children, sends, sessions
from everloop.workspace.checkpoints.comparison import compare
from everloop.workspace.checkpoints.entry import Reason
from everloop.workspace.checkpoints.git_patch import file_patch
from everloop.workspace.checkpoints.history import History
from everloop.workspace.checkpoints.restore import Force, Plan, plan_restore, restore
from everloop.workspace.checkpoints.store import Checkpoint, Label
from everloop.workspace.checkpoints.targets import Target, resolve
from everloop.workspace.workspaces import Workspaces

_MAX_DIFF_BYTES = 256 * 2**20


@dataclass(frozen=True, slots=True)
class Diff:
    patch: bytes
    not_covered: dict[str, Reason]


class UndoService:
    """Gives the API access to the checkpoints of a root session's workspace."""

    def __init__(self, writer: SessionWriter, workspaces: Workspaces) -> None:
        self._writer = writer
        self._workspaces = workspaces
        self._checkpoints = workspaces.checkpoints

    async def page(self, caller: Caller, public_id: str, paging: Paging) -> Page[Checkpoint]:
        """List the checkpoints that have not expired."""
        session = await self._session(caller, public_id)
        after = _decode_cursor(paging.cursor)
        found = await self._checkpoints.read(session, lambda history: list(history.store.newest_first(session.id)))
        direction = -1 if paging.order == "desc" else 1
        found = [each for each in found[::-direction] if not each.is_expired]
        found = [each for each in found if after is None or (each.id - after) * direction > 0]
        has_more, found = len(found) > paging.limit, found[: paging.limit]
        return Page(found, urlsafe_b64encode(b"%d" % found[-1].id).decode() if has_more else None)

    async def restore(self, caller: Caller, public_id: str, target: Target, force: Force) -> Plan:
        """Put the files back as they were at the target. Raise `Conflict` while the session has work to do."""
        session, loop = await self._session(caller, public_id), asyncio.get_running_loop()
        await self._require_idle(session)
        await self._take_late_checkpoints(session)
        target = await self._checked(session, target)

        def work(history: History) -> Plan:
            # A send that starts after this second check waits for the workspace's lock.
            idle = asyncio.run_coroutine_threadsafe(self._require_idle(session), loop).result()
            return restore(history, Label(session.id, "restore", idle.last_started), target, force)

        return await self._checkpoints.run(session, work)

    async def diff(self, caller: Caller, public_id: str, start: Target, end: Target | None) -> Diff:
        """Return the changes from one checkpoint to another, or to the files as they are now."""
        session = await self._session(caller, public_id)
        await self._take_late_checkpoints(session)
        start, end = await self._checked(session, start), end and await self._checked(session, end)
        return await self._checkpoints.run(session, partial(_diff, session.id, start, end))

    async def check_send(self, caller: Caller, public_id: str, options: Options) -> None:
        """Refuse an edit whose restore cannot be made, before it replaces anything."""
        if not options.restore_files or options.after_send is None:
            return
        caller.require_operator("restore the workspace's files")
        session, target = await self._session(caller, public_id), Target("after_send", options.after_send)
        if not (await self._writer.agents.for_next_send(self._writer.db, session)).spec.has_tool_set("workspace"):
            raise Invalid(("restore_files", "the session's agent does not have the workspace tools"))
        first_replaced = await sends.get(self._writer.db, session.id, options.after_send + 1)
        await self._take_late_checkpoints(await self._writer.get_session(caller, public_id))

        def rehearse(history: History) -> None:
            # The sends that a copy or an earlier release stored have no checkpoints.
            if first_replaced and first_replaced.has_ended and first_replaced.first_seq:
                resolve(history, session.id, Target("before_send", first_replaced.index))
            plan_restore(history, session.id, target, options.force_restore)

        await self._checkpoints.run(session, rehearse)

    async def _session(self, caller: Caller, public_id: str) -> Session:
        session = await self._writer.get_session(caller, public_id)
        await require_workspace(self._workspaces, self._writer.tenants, caller)
        if session.parent_id and session.lineage:
            detail = f"A child's changes are in the checkpoints of its root session, {session.lineage.ancestors[0]}."
            raise Conflict("child_session", detail)
        return session

    async def _require_idle(self, session: Session) -> Session:
        """Return the session as it is now. Raise `Conflict` if it or a descendant has a send that has not ended."""
        if not (fresh := await sessions.get(self._writer.db, session.id)):
            raise session_deleted()
        if fresh.status != "idle" or await children.unfinished_descendants(self._writer.db, fresh):
            detail = "A send or a background task of the session has not ended. Wait for it, or abort it."
            raise Conflict("session_busy", detail)
        return fresh

    async def _checked(self, session: Session, target: Target) -> Target:
        """Check that the target's send exists. One that was dropped from the queue stands for the send before it."""
        while target.by != "checkpoint" and target.number:
            send = await require_send(self._writer.db, session, target.number)
            if send.first_seq is not None or not send.has_ended:
                break
            target = Target("send_index", target.number - 1)
        return target

    async def _take_late_checkpoints(self, session: Session) -> None:
        """Take the checkpoints of ended sends that a worker has yet to."""
        for index in session.loose_ends:
            label = end_label(session, await require_send(self._writer.db, session, index))
            await self._checkpoints.run(session, partial(History.end_send_unless_done, label=label))


def _diff(session: int, start: Target, end: Target | None, history: History) -> Diff:
    latest = history.record()
    earlier, later = resolve(history, session, start), resolve(history, session, end) if end else latest
    comparison = compare(history, *sorted((earlier, later)))
    sides = {path: (d.old, d.new) if earlier <= later else (d.new, d.old) for path, d in comparison.covered.items()}
    if sum(entry.size for both in sides.values() for entry in both if entry) > _MAX_DIFF_BYTES:
        detail = f"A diff may span {_MAX_DIFF_BYTES // 2**20} MB of changed files. Ask for fewer sends at a time."
        raise Conflict("workspace_too_large", detail)
    patch = b"".join(file_patch(history.store, path, *both) for path, both in sides.items())
    return Diff(patch, comparison.not_covered)


def _decode_cursor(cursor: str | None) -> int | None:
    try:
        return int(urlsafe_b64decode(cursor)) if cursor else None
    except ValueError:
        detail = "The cursor is not a next_cursor of this list. Start without one."
        raise BadRequest("invalid_cursor", detail) from None
