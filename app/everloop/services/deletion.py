"""What a deletion has to do outside the session's own rows, which the database deletes together with it."""

from everloop.bus.local import ALL_WORK
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.services.session_writer import SessionWriter
from everloop.services.worklist import Worklist
from everloop.store import erasure
from everloop.store.database import Database, Transaction
from everloop.workspace.workspaces import Workspaces


class DeletionCleanup:
    """Stops the work of deleted sessions, and removes their signals and workspaces."""

    def __init__(self, writer: SessionWriter, workspaces: Workspaces) -> None:
        self._db, self._bus = writer.db, writer.bus
        self._workspaces = workspaces

    async def prepare(self, tx: Transaction, session: Session) -> None:
        """Call this in the transaction that deletes the session, so that a crash cannot leave its files behind."""
        if not session.parent_id:
            await erasure.add_deleted_workspace(tx, session.workspace_name)

    async def finish(self, session: Session, descendants: list[Session]) -> None:
        """Call this once that transaction has committed. `descendants` are those that were unfinished."""
        self._bus.announce_feed(session)
        for gone in (session, *descendants):
            if gone.current_send:
                self._bus.announce_abort(gone.id, gone.current_send)
            # The hooks of an ended send, such as a memory provider's, are beyond the reach of an abort.
            if gone.loose_ends:
                self._bus.announce_abort(gone.id, ALL_WORK)
            self._bus.note_stored(gone.id, None)
        if session.has_children or session.parent_id:
            await erasure.delete_orphaned_signals(self._db)
        if session.parent_id:
            self._bus.announce_signals()
        elif await self._workspaces.remove(session.workspace_name):
            await erasure.forget_deleted_workspace(self._db, session.workspace_name)


class LeftoverWorkspaces:
    """Removes the workspaces that a deletion left behind, because its process died or the disk refused."""

    def __init__(self, db: Database, workspaces: Workspaces, worklist: Worklist) -> None:
        self._db, self._workspaces, self._worklist = db, workspaces, worklist

    async def remove_leftover_workspaces(self) -> bool:
        found = await erasure.leftover_workspaces(self._db, self._worklist.skip)
        return await self._worklist.work_through(found, self._remove) and len(found) == erasure.BATCH

    async def _remove(self, workspace: Item) -> None:
        await self._workspaces.delete(workspace.name)
        await erasure.forget_deleted_workspace(self._db, workspace.name)
