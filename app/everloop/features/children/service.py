"""Listing a session's children, and reading and aborting its tasks, which are the children in the background."""

from dataclasses import replace

from everloop.domain.call_outcome import Outcome
from everloop.domain.caller import Caller
from everloop.domain.errors import NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.task import Task
from everloop.services.aborts import AbortService
from everloop.services.session_writer import SessionWriter, require_send
from everloop.services.sessions import SessionOverview, SessionService
from everloop.store import children, messages, sends, sessions
from everloop.tools.tasks import result_of

_OUTCOMES: dict[str, Outcome] = {"completed": "done", "failed": "failed", "aborted": "cancelled"}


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
        # An end user can open no child session. That this one is theirs has just been checked.
        await self._aborts.abort_current(replace(caller, user=None), task_id, "cancelled by request", drop_queue=False)
        return await self.task(caller, public_id, task_id)

    async def _as_tasks(self, found: list[Session], last: dict[int, Send]) -> list[Task]:
        """A call's own outcome comes before its task's status, since a stopped call may still have taken effect."""
        outcomes = {task.id: _OUTCOMES.get(last[task.id].status) for task in found}
        of_tools = [task.id for task in found if task.lineage and task.lineage.kind == "task"]
        calls = await messages.calls_of_tasks(self._writer.db, of_tools)
        results = await messages.results_of_tasks(self._writer.db, [id_ for id_ in of_tools if outcomes[id_]])
        outcomes |= {id_: result.outcome for id_, result in results.items()}
        return [
            Task(
                task,
                last[task.id],
                outcomes[task.id],
                result_of(task, last[task.id]),
                calls.get(task.id),
                results.get(task.id),
            )
            for task in found
        ]
