"""Listing a session's children, and reading and aborting its tasks, which are the children in the background."""

from dataclasses import dataclass

from everloop.domain.call import Result
from everloop.domain.call_outcome import Outcome
from everloop.domain.caller import Caller
from everloop.domain.errors import NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.services.aborts import AbortService
from everloop.services.session_writer import SessionWriter, require_send
from everloop.services.sessions import SessionOverview, SessionService
from everloop.store import children, messages, sends, sessions
from everloop.tools.tasks import result_of

_OUTCOMES: dict[str, Outcome] = {"completed": "done", "failed": "failed", "aborted": "cancelled"}


@dataclass(frozen=True, slots=True)
class Task:
    """A background child session, with its last send."""

    session: Session
    send: Send
    outcome: Outcome | None
    """How the work ended, or None if it has not."""

    @property
    def result(self) -> Result | None:
        return result_of(self.session, self.send)


class ChildService:
    """Reads a session's direct children, and aborts those that are tasks."""

    def __init__(self, writer: SessionWriter, sessions: SessionService, aborts: AbortService) -> None:
        self._writer = writer
        self._sessions = sessions
        self._aborts = aborts

    async def page(self, caller: Caller, public_id: str, paging: Paging) -> Page[SessionOverview]:
        parent = await self._writer.get_session(caller, public_id)
        page = await children.page(self._writer.db, parent.id, None, paging)
        return Page(await self._sessions.overviews(caller, page.data), page.next_cursor)

    async def tasks(self, caller: Caller, public_id: str, paging: Paging) -> Page[Task]:
        parent = await self._writer.get_session(caller, public_id)
        page = await children.page(self._writer.db, parent.id, True, paging)
        last = await sends.last_of(self._writer.db, [task.id for task in page.data])
        return Page(await self._as_tasks([task for task in page.data if task.id in last], last), page.next_cursor)

    async def task(self, caller: Caller, public_id: str, task_id: str) -> Task:
        parent = await self._writer.get_session(caller, public_id)
        task = await sessions.find(self._writer.db, caller.tenant_id, task_id)
        if not (task and task.parent_id == parent.id and task.lineage and task.lineage.background):
            raise NotFound("task_not_found", f"The session has no task {task_id[:64]!r}.")
        send = await require_send(self._writer.db, task, task.last_send)
        return (await self._as_tasks([task], {task.id: send}))[0]

    async def cancel(self, caller: Caller, public_id: str, task_id: str) -> Task:
        """Abort a task, and return it once it has ended."""
        await self.task(caller, public_id, task_id)
        await self._aborts.abort_current(caller, task_id, "cancelled by request", drop_queue=False)
        return await self.task(caller, public_id, task_id)

    async def _as_tasks(self, found: list[Session], last: dict[int, Send]) -> list[Task]:
        """A call's own outcome comes before its task's status, since a stopped call may still have taken effect."""
        outcomes = {task.id: _OUTCOMES.get(last[task.id].status) for task in found}
        calls = [task.id for task in found if outcomes[task.id] and task.lineage and task.lineage.kind == "task"]
        results = await messages.results_of_tasks(self._writer.db, calls)
        outcomes |= {id_: result.outcome for id_, result in results.items()}
        return [Task(task, last[task.id], outcomes[task.id]) for task in found]
