"""A chat client's answers to calls that it was shown before their send was deferred."""

from collections.abc import Sequence
from dataclasses import replace

from everloop.domain.call import Answer
from everloop.domain.caller import Caller
from everloop.domain.session import Session
from everloop.features.chats.logs import ChatLogs, ChatReply
from everloop.features.chats.request import still_pending
from everloop.services.resumes import ResumeService
from everloop.services.session_writer import require_send
from everloop.store import children, deferrals
from everloop.store.database import Database


class DeferredCalls:
    """Passes answers on to the task that now has the calls, and finds the reply that follows from them."""

    def __init__(self, db: Database, logs: ChatLogs, resumes: ResumeService) -> None:
        self._db = db
        self._logs = logs
        self._resumes = resumes

    async def answer(self, caller: Caller, session: Session, answers: Sequence[Answer]) -> Session | None:
        """Give the answers whose calls still wait in such a task. Return that task, or None if they are for none."""
        if not (answers and (task := await deferrals.task_with_call(self._db, session, answers[-1].tool_call_id))):
            return None
        pending = (await children.pending_calls_of_descendants(self._db, [session]))[session.id]
        if wanted := still_pending(answers, pending):
            await self._resumes.resume(caller, session.public_id, wanted, None)
        return task

    async def reply_to(self, caller: Caller, session: Session, answers: Sequence[Answer]) -> ChatReply | None:
        """Give the answers, and return the reply in which the model goes on. Return None if they are for no such task.

        While the task waits for further answers, the reply is the end of the deferred send.
        """
        if not ((task := await self.answer(caller, session, answers)) and task.lineage):
            return None
        deferred = await require_send(self._db, session, task.lineage.send_index)
        end = await self._logs.after_call(session, deferred, task.lineage.call_id)
        if not (end and end.answered_message and (report := await self._resumes.report_of(task))):
            return end
        # The results are in the task's log. A client gets a stand-in for each answered call that is not in the message.
        before = replace(end.answered_message, seq=0, round=0, tool_calls=[])
        return ChatReply(report.send, report.stream, before)
