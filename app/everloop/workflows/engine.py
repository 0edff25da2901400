"""Starts, resumes and advances workflow runs.

In this package a *run* is one execution of a workflow, and not the loop's `Run`. It is a session with one send, whose
single call waits for the leaves. No worker claims it: it is advanced by whichever transaction holds its lock.
"""

from operator import itemgetter
from typing import Any

from cachetools import LRUCache

from everloop.domain.call import Result
from everloop.domain.jsontext import dump
from everloop.domain.lineage import ChildReport
from everloop.domain.message import Message, ToolCall
from everloop.domain.send import Send
from everloop.domain.state import SessionState
from everloop.domain.workflow import NodeRun, Workflow
from everloop.loop.children.spawner import ChildSpawner
from everloop.store import workflows
from everloop.store.agents import AgentBinding
from everloop.store.database import Transaction
from everloop.store.workflows import RunJournal
from everloop.workflows.flow import Flow
from everloop.workflows.leaves import ChildLeaves, Claim
from everloop.workflows.program import ROOT, Program

RUN_INPUT = "Run the workflow."
"""The input of every run's send."""

# A program holds its input, so the cache is limited by size. A small program counts as `_LEAST_CHARS`.
_CACHED_CHARS, _LEAST_CHARS = 24 * 2**20, 2**18


class WorkflowEngine:
    """Advances workflow runs. Each method takes a run whose session is locked in the given transaction."""

    def __init__(self, spawner: ChildSpawner, tool_retry_seconds: float) -> None:
        self.spawner = spawner
        self._tool_retry_seconds = tool_retry_seconds
        self._programs = LRUCache[int, tuple[Program, int]](_CACHED_CHARS, getsizeof=itemgetter(1))

    async def begin(
        self, tx: Transaction, run: SessionState, workflow: Workflow, input_: Any, agents: dict[str, AgentBinding]
    ) -> None:
        """Store the workflow and start its first leaves, in a session whose send has just started."""
        spec = workflow.model_dump(mode="json", by_alias=True, exclude_unset=True)
        await workflows.create(tx, run.session.id, spec, input_, agents)
        await self._start_root(tx, run, await RunJournal.open(tx, run.session.id))

    async def resume(self, tx: Transaction, run: SessionState, send: Send, budget_tokens: int | None) -> bool:
        """Start the unfinished nodes of a failed or aborted run. Return False if its leaves are still stopping."""
        journal = await RunJournal.open(tx, run.session.id)
        if (await journal.get(ROOT)).status == "running":
            return False
        journal.counts.budget_tokens = budget_tokens or journal.counts.budget_tokens
        send.abort_reason = None
        run.resume(send)
        await self._start_root(tx, run, journal)
        return True

    async def handle_reports(
        self, tx: Transaction, run: SessionState, reports: list[ChildReport], claim: Claim | None
    ) -> None:
        """Advance the run past each leaf that these reports show to have ended."""
        endings = [(r.lineage.node, r.news) for r in reports if r.lineage.node and r.news and r.news.has_ended]
        if endings:
            journal = await RunJournal.open(tx, run.session.id)
            root = await (await self._flow(tx, run, journal, claim)).leaves_ended(endings)
            await _save_and_finish(run, journal, root)

    async def _start_root(self, tx: Transaction, run: SessionState, journal: RunJournal) -> None:
        """Record the call that waits for the leaves, and start the root node."""
        call = ToolCall("workflow", "{}")
        run.record_reply(Message("assistant", "model", "", tool_calls=[call]), None, ending="end_turn")
        run.await_child(call.id)
        await _save_and_finish(run, journal, await (await self._flow(tx, run, journal, None)).start())

    async def _flow(self, tx: Transaction, run: SessionState, journal: RunJournal, claim: Claim | None) -> Flow:
        program, _ = self._programs.get(run.session.id, (None, 0))
        if program is None:
            spec, input_, agents = await workflows.definition(tx, run.session.id)
            program = Program(Workflow.model_validate(spec), input_, agents)
            self._programs[run.session.id] = program, min(max(len(dump([spec, input_])), _LEAST_CHARS), _CACHED_CHARS)
        leaves = ChildLeaves(self.spawner, tx, run, program, journal.counts, claim, self._tool_retry_seconds)
        return Flow(program, journal, leaves, is_over=run.send is None or bool(run.send.abort_reason))


async def _save_and_finish(run: SessionState, journal: RunJournal, root: NodeRun) -> None:
    """Save the journal. If the root node has ended, complete or fail the run's send."""
    await journal.save()
    if root.status == "running" or run.send is None or run.send.abort_reason:
        return
    run.record_result(next(iter(run.calls)), Result.error(root.error.message) if root.error else Result("Done."))
    if root.error:
        run.fail(root.error)
    else:
        run.complete(root.output)
