"""Starting, reading, resuming and aborting workflow runs. The engine that advances them is `everloop.workflows`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from everloop.domain import offload
from everloop.domain.call import Answer
from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.lineage import Grant, Lineage
from everloop.domain.page import Page, Paging
from everloop.domain.send import Options, Send
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.text import shorten
from everloop.domain.workflow import AgentNode, NodeRun, ToolNode, WaitNode, Workflow
from everloop.features.workflows import queries
from everloop.features.workflows.leaf_agents import InlineAgent, LeafAgents
from everloop.features.workflows.queries import RunOrigin
from everloop.features.workflows.stored import find_version
from everloop.loop.children.spawner import new_id
from everloop.services.aborts import AbortService
from everloop.services.agents import AgentService
from everloop.services.resumes import ResumeService
from everloop.services.session_writer import SessionWriter, require_send
from everloop.services.signals import SignalService
from everloop.store import children, idempotency, sends, sessions, workflows
from everloop.store.agents import AgentBinding
from everloop.store.database import Transaction
from everloop.workflows.engine import RUN_INPUT, WorkflowEngine
from everloop.workflows.program import Program
from everloop.workflows.validation import validate_spec

NODES_SHOWN = 1000
_TITLE_CHARS = 60


@dataclass(frozen=True, slots=True)
class WorkflowRun:
    """A workflow run, which is stored as a session with one send."""

    session: Session
    send: Send
    origin: RunOrigin | None
    nodes: Page[NodeRun] | None = None


@dataclass(frozen=True, slots=True)
class LeafSummary:
    title: str
    agent: str | None

    @classmethod
    def of(cls, leaf: AgentNode | ToolNode | WaitNode, agents: dict[str, AgentBinding]) -> "LeafSummary":
        if isinstance(leaf, WaitNode):
            return cls(shorten(leaf.question or "wait", _TITLE_CHARS), None)
        title = leaf.tool if isinstance(leaf, ToolNode) else shorten(leaf.input, _TITLE_CHARS)
        return cls(title, agents[str(leaf.agent or "")].name)


@dataclass(frozen=True, slots=True)
class RunDefinition:
    """What a run was started with. An inline agent's place in the spec holds only a name, and so no secret."""

    spec: Json
    input: Any
    budget_tokens: int | None
    leaves: dict[str, LeafSummary]


class WorkflowService:
    """Manages workflow runs for the API."""

    def __init__(
        self,
        writer: SessionWriter,
        engine: WorkflowEngine,
        agents: AgentService,
        leaf_agents: LeafAgents,
        resumes: ResumeService,
        aborts: AbortService,
        signals: SignalService,
    ) -> None:
        self._writer, self._db = writer, writer.db
        self._engine = engine
        self._agents = agents
        self._leaf_agents = leaf_agents
        self._resumes = resumes
        self._aborts = aborts
        self._signals = signals

    async def start(
        self,
        caller: Caller,
        spec: Any,
        input_: Any,
        user: str | None,
        metadata: Json,
        options: Options,
        key: IdempotencyKey | None,
    ) -> WorkflowRun:
        """Check a spec and start a run of it. Raise `Invalid` with every problem that the spec has."""
        validation = await offload.run(validate_spec, spec, "spec")
        await self._leaf_agents.read_documents(caller, validation)

        async def begin(tx: Transaction) -> SessionState:
            agents = await self._leaf_agents.pin(tx, caller, validation, partial(self._store_inline, tx, caller))
            return await self._begin(tx, caller, spec, agents, input_, user, metadata, options)

        return await self._start_once(caller, key, begin)

    async def start_stored(
        self,
        caller: Caller,
        choice: str,
        input_: Any,
        user: str | None,
        metadata: Json,
        options: Options,
        key: IdempotencyKey | None,
    ) -> WorkflowRun:
        """Start a run of `name` or `name@version`. It is checked again, since the agents that it names can change."""

        async def begin(tx: Transaction) -> SessionState:
            stored = await find_version(tx, caller, choice)

            async def pinned(inline: InlineAgent) -> AgentBinding:
                return stored.agents[inline.name]

            validation = await offload.run(validate_spec, stored.spec, "workflow")
            agents = await self._leaf_agents.pin(tx, caller, validation, pinned)
            run = await self._begin(tx, caller, stored.spec, agents, input_, user, metadata, options)
            await queries.set_origin(tx, run.session.id, stored)
            return run

        return await self._start_once(caller, key, begin)

    async def _start_once(
        self, caller: Caller, key: IdempotencyKey | None, begin: Callable[[Transaction], Awaitable[SessionState]]
    ) -> WorkflowRun:
        """Start a run within the tenant's limits, unless an earlier request with the key has done so."""
        with self._writer.quotas.ticket(caller, (await self._writer.tenants.spec(caller.tenant_id)).limits) as ticket:
            async with self._db.transaction() as tx:
                if not (public_id := await idempotency.reserve_or_get_outcome(tx, key)):
                    await ticket.take(tx)
                    run = await begin(tx)
                    await self._writer.require_budget(tx, run.session)
                    await self._writer.committer.write(tx, run)
                    await idempotency.record(tx, key, run.session.id, public_id := run.session.public_id)
        return await self.get(caller, public_id)

    async def get(self, caller: Caller, run_id: str) -> WorkflowRun:
        async with self._db.transaction(snapshot=True) as tx:
            session = _as_run(await sessions.find(tx, caller.tenant_id, run_id), run_id)
            nodes = await workflows.node_page(tx, session.id, Paging(limit=NODES_SHOWN))
            origin = (await queries.origins(tx, [session.id])).get(session.id)
            return WorkflowRun(session, await require_send(tx, session, 1), origin, nodes)

    async def page(self, caller: Caller, paging: Paging) -> Page[WorkflowRun]:
        page = await children.page_of_kind(self._db, caller.tenant_id, "workflow", paging)
        ids = [run.id for run in page.data]
        last, origins = await sends.last_of(self._db, ids), await queries.origins(self._db, ids)
        runs = [WorkflowRun(run, last[run.id], origins.get(run.id)) for run in page.data if run.id in last]
        return Page(runs, page.next_cursor)

    async def definition(self, caller: Caller, run_id: str) -> RunDefinition:
        async with self._db.transaction(snapshot=True) as tx:
            session = _as_run(await sessions.find(tx, caller.tenant_id, run_id), run_id)
            spec, input_, agents = await workflows.definition(tx, session.id)
            budget = (await workflows.RunJournal.open(tx, session.id)).counts.budget_tokens
        leaves = Program(await offload.run(Workflow.model_validate, spec), input_, agents).leaves()
        return RunDefinition(
            spec, input_, budget, {path: LeafSummary.of(leaf, agents) for path, leaf in leaves.items()}
        )

    async def nodes(self, caller: Caller, run_id: str, paging: Paging) -> Page[NodeRun]:
        return await workflows.node_page(self._db, (await self.find(caller, run_id)).id, paging)

    async def find(self, caller: Caller, run_id: str) -> Session:
        """Return a run's session, or raise `NotFound`."""
        return _as_run(await sessions.find(self._db, caller.tenant_id, run_id), run_id)

    async def resume(
        self,
        caller: Caller,
        run_id: str,
        answers: Sequence[Answer],
        budget_tokens: int | None,
        key: IdempotencyKey | None,
    ) -> WorkflowRun:
        """Answer the pending calls of a run's leaves. With no answers, continue a failed or aborted run."""
        await self._signals.deliver_to((await self.find(caller, run_id)).id)
        async with self._writer.lock(caller, run_id) as locked:
            send, lineage = await require_send(locked.tx, locked.session, 1), locked.session.lineage
            is_repeat = bool(await idempotency.reserve_or_get_outcome(locked.tx, key))
            if is_retry := send.status in ("failed", "aborted") and not answers and not is_repeat:
                if locked.session.parent_id and lineage and not lineage.background:
                    raise Conflict("child_session", "The send that started this run has already continued without it.")
                if not await self._engine.resume(locked.tx, locked.state, send, budget_tokens):
                    raise Conflict("session_busy", "Some of its leaves are still stopping. Try again in a moment.")
                await idempotency.record(locked.tx, key, locked.session.id, True)
        if not (is_retry or is_repeat):
            if budget_tokens:
                raise Invalid(("budget_tokens", "it can be raised only when a failed or aborted run is resumed"))
            await self._resumes.resume(caller, run_id, answers, None, key=key)
        return await self.get(caller, run_id)

    async def abort(self, caller: Caller, run_id: str, reason: str | None) -> WorkflowRun:
        """Abort a run, and return it once its leaves have stopped."""
        await self.find(caller, run_id)
        await self._aborts.abort_current(caller, run_id, reason, drop_queue=False)
        return await self.get(caller, run_id)

    async def _begin(
        self,
        tx: Transaction,
        caller: Caller,
        spec: Json,
        agents: dict[str, AgentBinding],
        input_: Any,
        user: str | None,
        metadata: Json,
        options: Options,
    ) -> SessionState:
        run = SessionState(await _create(tx, caller, agents[""], user, metadata))
        await self._engine.spawner.start_send(tx, run, RUN_INPUT, options, "background")
        await self._engine.begin(tx, run, Workflow.model_validate(spec), input_, agents)
        return run

    async def _store_inline(self, tx: Transaction, caller: Caller, inline: InlineAgent) -> AgentBinding:
        return await self._agents.pin(tx, caller, inline.spec, f"{inline.path}.agent.")


async def _create(tx: Transaction, caller: Caller, agent: AgentBinding, user: str | None, metadata: Json) -> Session:
    public_id = new_id("workflow")
    session = await sessions.create(
        tx,
        tenant_id=caller.tenant_id,
        public_id=public_id,
        agent_id=agent.agent_id,
        agent=agent.name,
        pinned_version=agent.pinned_version,
        instructions=None,
        user_id=user,
        metadata=metadata,
        title=None,
        lineage=Lineage("workflow", "linked", [], public_id, 0, 0, "", Grant()),
    )
    assert session
    return session


def _as_run(session: Session | None, run_id: str) -> Session:
    if session and session.lineage and session.lineage.kind == "workflow":
        return session
    raise NotFound("run_not_found", f"There is no workflow run {run_id[:64]!r}.")
