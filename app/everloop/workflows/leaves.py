"""Runs the leaves of a workflow as child sessions of the run."""

import random
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

from everloop.domain.agent import Limits
from everloop.domain.instructions import layer
from everloop.domain.lineage import HALT_REASON, SHARED_BUDGETS, ChildSendState, Grant, Signal
from everloop.domain.priority import lane_of, set_lane
from everloop.domain.send import Notice, Options, Send
from everloop.domain.state import SessionState
from everloop.domain.text import shorten
from everloop.domain.workflow import MODELS_TOOL_STEPS, AgentNode, LeafNode, NodeRun, RunCounts, ToolNode, WaitNode
from everloop.loop.children import single_call
from everloop.loop.children.spawner import ChildSpawner, ChildSpec
from everloop.loop.policies import limits
from everloop.loop.reply_limits import limits_of
from everloop.store import sends, sessions
from everloop.store import state as stored
from everloop.store.database import Transaction
from everloop.workflows import leaf_outputs
from everloop.workflows.failures import NodeFailed
from everloop.workflows.program import Program
from everloop.workflows.waits import PendingWait

Claim = Callable[[SessionState], object]
"""Claims a new child for this process if it can, so that the child need not wait in the queue."""

_LONGEST_RETRY_SECONDS = 60


class ChildLeaves:
    """The implementation of `flow.Leaves` for one run, within one transaction."""

    def __init__(
        self,
        spawner: ChildSpawner,
        tx: Transaction,
        run: SessionState,
        program: Program,
        counts: RunCounts,
        claim: Claim | None,
        retry_seconds: float,
    ) -> None:
        self._spawner = spawner
        self._tx = tx
        self._run = run
        self._program = program
        self._counts = counts
        self._claim = claim
        self._retry_seconds = retry_seconds

    async def start(self, node: NodeRun, filled: LeafNode, last_error: Notice | None, share_count: int) -> None:
        child = await stored.lock(self._tx, node.child_key) if node.child_key else None
        last = await sends.get(self._tx, child.session.id, child.session.last_started) if child else None
        match filled:
            case AgentNode():
                child = await self._start_agent(node, filled, child, last, last_error, share_count)
            case ToolNode() if last and last.output and "value" in last.output:
                # A hook stopped the run after the call had worked, so the call must not run again.
                return node.complete(last.output["value"])
            case ToolNode():
                child = await self._start_tool(node, filled, child)
            case WaitNode():
                spec = self._program.at(node.path)
                assert isinstance(spec, WaitNode)
                wait = PendingWait(spec, filled)
                child_spec = self._child_spec(node, filled, self._grant([]), wait.title, shorten(wait.title, 200))
                wait.begin(child := await self._send(node, child, child_spec))
        if self._claim and not (child.pending or child.writes.delay_seconds):
            self._claim(child)
        await self._spawner.committer.write(self._tx, child)

    async def output(self, node: NodeRun, spec: LeafNode, ended: ChildSendState) -> Any:
        if isinstance(spec, AgentNode):
            return leaf_outputs.of_agent(spec, ended)
        if isinstance(spec, WaitNode):
            return leaf_outputs.of_wait(spec, ended)
        assert node.child_key
        did_not_run = ended.output and "error" in ended.output and not ended.output["has_run"]
        send = (await sends.last_of(self._tx, [node.child_key])).get(node.child_key) if did_not_run else None
        return leaf_outputs.of_tool(spec.tool, ended, send.warnings if send else [])

    def abort(self, node: NodeRun) -> None:
        assert node.child_key
        self._run.writes.signals.append(Signal(node.child_key, abort_reason=HALT_REASON))

    async def _start_agent(
        self,
        node: NodeRun,
        spec: AgentNode,
        child: SessionState | None,
        last: Send | None,
        last_error: Notice | None,
        share_count: int,
    ) -> SessionState:
        """Start an agent. A retry is in the same session, so that the model sees what its tools have done."""
        grant, text = self._with_budget(self._grant(spec.tools), share_count), spec.input
        text = text if text.strip() else "(empty)"
        if child and last and last.error and last.error.code != "invalid_output":
            await self._reuse(child, grant)
            child.resume(last)
            set_lane(child.session, last, lane_of(self._run.session))
            return child
        if child:
            why = f" ({last_error.message})" if last_error else ""
            text = f"{text}\n\nYour last attempt at this did not finish{why}. Carry on from what is done."
        child_spec = replace(
            self._child_spec(node, spec, grant, text, title=None),
            instructions=layer(spec.instructions, spec.replace_instructions),
            options=Options(output_schema=spec.output_schema),
        )
        return await self._send(node, child, child_spec)

    async def _start_tool(self, node: NodeRun, spec: ToolNode, child: SessionState | None) -> SessionState:
        """Start a tool's call. A retry becomes due only after a wait, for which it holds no worker."""
        grant, started = self._grant([spec.tool]), self._run.current.marks.tool_steps
        # Only a run that a model wrote has a limit on rounds. Its calls use no tokens, so no budget would end them.
        if (rounds := grant.limits.get("max_rounds")) and started >= (limit := max(int(rounds), MODELS_TOOL_STEPS)):
            raise NodeFailed("budget", f"a run may make at most {limit} tool calls, and this one has made them")
        self._run.update_marks(tool_steps=started + 1)
        text = single_call.input_for(spec.tool, spec.arguments)
        child = await self._send(node, child, self._child_spec(node, spec, grant, text, title=spec.tool))
        if node.attempts:
            delay = self._retry_seconds * 2 ** (node.attempts - 1) * random.uniform(1, 1.5)
            child.writes.delay_seconds = min(delay, _LONGEST_RETRY_SECONDS)
        return child

    def _child_spec(self, node: NodeRun, spec: LeafNode, grant: Grant, text: str, title: str | None) -> ChildSpec:
        agent = self._program.agents["" if isinstance(spec, WaitNode) else str(spec.agent or "")]
        return ChildSpec(spec.type, next(iter(self._run.calls)), agent, grant, text, title, node=node.path)

    async def _send(self, node: NodeRun, child: SessionState | None, child_spec: ChildSpec) -> SessionState:
        """Start a send in the session of an earlier attempt, or else in a new one. Return that session."""
        if child:
            await self._reuse(child, child_spec.grant)
            options = child_spec.options.under(self._run.current.options)
            await self._spawner.start_send(self._tx, child, child_spec.input, options, lane_of(self._run.session))
        else:
            child = await self._spawner.spawn(self._tx, self._run, child_spec)
            node.child_key, node.child_id = child.session.id, child.session.public_id
        return child

    async def _reuse(self, child: SessionState, grant: Grant) -> None:
        """Make the session of an earlier attempt one that the run waits for again."""
        session = child.session
        assert session.lineage
        lineage = session.lineage = replace(session.lineage, grant=grant, call_id=next(iter(self._run.calls)))
        self._run.reserve_budget(self._run.current, grant.borrowed)
        await sessions.edit(self._tx, session)
        details = {"child_id": session.public_id, "kind": lineage.kind, "node": lineage.node, "title": session.title}
        self._run.emit_event("child.started", details | {"background": False, "tool_call_id": lineage.call_id})

    def _grant(self, tools: list[str] | None) -> Grant:
        """Return the run's grant, narrowed to these tools. Raise `NodeFailed` if the run has no time left."""
        assert self._run.session.lineage
        grant = self._run.session.lineage.grant
        if self._run.current.running_seconds() >= grant.limits.get("max_seconds", inf):
            raise NodeFailed("budget", "the run has used up its seconds")
        if tools is not None:
            grant = replace(grant, tools=[name for name in tools if grant.tools is None or name in grant.tools])
        return replace(grant, borrowed={}, reply_limits=limits_of(self._run.session, self._run.current))

    def _with_budget(self, grant: Grant, share_count: int) -> Grant:
        """Add the budget that an agent gets. Raise `NodeFailed` if the run has none left.

        A budget that comes from the run's parent is split into `share_count` shares. The run's own budget caps each
        leaf, and is not split.
        """
        send = self._run.current
        left = limits.remaining_budgets(Limits().model_copy(update=grant.limits), send)
        shares = {
            n: remaining / max(1, share_count - send.marks.borrowers)
            for n, remaining in left.items()
            if n in SHARED_BUDGETS
        }
        caps = left | shares
        if budget := self._counts.budget_tokens:
            caps["max_total_tokens"] = min(budget - send.usage.total_tokens, caps.get("max_total_tokens", budget))
        if used_up := [name for name, remaining in caps.items() if remaining <= 0]:
            raise NodeFailed("budget", f"the run has used up its {used_up[0].removeprefix('max_').replace('_', ' ')}")
        return replace(grant, limits=grant.limits | caps, borrowed=shares)
