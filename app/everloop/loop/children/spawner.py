"""Creates child sessions.

A child is created in the transaction that marks its call as delegated, so each call creates its child exactly once.
"""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from everloop.domain.agent import ChildLimits
from everloop.domain.call import Call, Result
from everloop.domain.content import text_parts
from everloop.domain.errors import Invalid
from everloop.domain.instructions import Instructions, added_by, joined, layer
from everloop.domain.lineage import SHARED_BUDGETS, ChildKind, Grant, Lifecycle, Lineage
from everloop.domain.permissions import strictest
from everloop.domain.priority import Lane, lane_of_child, set_lane
from everloop.domain.send import InboxItem, Options
from everloop.domain.state import SessionState
from everloop.domain.step import Delegate, next_step
from everloop.loop import lifecycle
from everloop.loop.agent import Agent
from everloop.loop.agent_catalog import AgentCatalog
from everloop.loop.committer import Committer
from everloop.loop.policies import limits, session_limits
from everloop.loop.profiles import PROFILES, profile_of
from everloop.loop.reply_limits import limits_of
from everloop.loop.run import Run
from everloop.store import children, sessions
from everloop.store.agents import AgentBinding
from everloop.store.database import Transaction
from everloop.tools.tool import Tool

MAX_IN_BACKGROUND = 32
"""The most children that one session may have running in the background."""
MAX_AT_ONCE = 100
"""The most children that one send may be waiting for."""


class DelegationRefused(Exception):
    """A child cannot be created. The message becomes the call's result, and tells the model what to fix."""


@dataclass(frozen=True, slots=True)
class DelegatedCall:
    """A tool call whose work a child will do, with the locked parent session that made it."""

    tx: Transaction
    parent: SessionState
    agent: Agent
    tools: dict[str, Tool]
    """The tools that the parent's model was offered in this round."""
    call: Call

    @property
    def binding(self) -> AgentBinding:
        """The parent's own agent version, for a child that names no other agent."""
        return AgentBinding(self.agent.id, self.parent.current.agent, self.agent.version)

    def is_own_agent(self, name: str | None) -> bool:
        """Return whether a child that names this agent, or none, runs the parent's own."""
        return not name or name == self.parent.current.agent

    def child_instructions(self, agent_name: str | None, from_model: str | None) -> Instructions | None:
        """Return what a child adds to its agent's instructions. What the model wrote comes last, and replaces nothing.

        A child that runs the parent's own agent is also bound by the instructions of the parent's session and send.
        """
        inherited = added_by(self.parent.session, self.parent.current) if self.is_own_agent(agent_name) else None
        return joined(inherited, layer(from_model))

    @property
    def may_run_in_background(self) -> bool:
        """Whether the child may run in the background, which requires that its end can wake the parent."""
        return profile_of(self.parent.session).can_be_woken

    def grant(self, tools: list[str] | None = None) -> Grant:
        """Return what the child may use: the parent's permission mode and limits, and the named tools or sets.

        With `tools=None` the child gets all of the parent's tools. Raise `DelegationRefused` for an unknown name.
        """
        send, spec, lineage = self.parent.current, self.agent.spec, self.parent.session.lineage
        known = {name for tool in self.tools.values() for name in (tool.name, tool.group)}
        if unknown := [name for name in tools or () if name not in known]:
            raise DelegationRefused(f"You have no tool {unknown[0]!r} to give. You have: {', '.join(self.tools)}.")
        return Grant(
            [*(lineage.grant.agents if lineage else ()), (self.agent.id, self.agent.version)],
            [name for name, tool in self.tools.items() if tools is None or name in tools or tool.group in tools],
            strictest(spec.permissions, send.options.permissions),
            reply_limits=limits_of(self.parent.session, send).passed_on,
        )

    def with_budget(self, grant: Grant, background: bool, *caps: ChildLimits) -> Grant:
        """Add a share of the send's remaining budget to the grant.

        The children of one round get equal shares. If this child runs in the background, the parent keeps a share too.
        `caps` can only lower what the child gets.
        """
        own, send = self.agent.spec.limits, self.parent.current
        left = limits.remaining_budgets(own, send)
        for name, rest in session_limits.left_for_children(own, self.parent.session).items():
            left[name] = min(rest - send.marks.lent.get(name, 0), left.get(name, rest))
        if any(remaining <= 0 for remaining in left.values()):
            raise DelegationRefused("The budget is spent, so no more work can be started.")
        unstarted = (call for call in self.parent.calls.values() if call.state == "ready")
        share_count = sum(PROFILES[call.delegate].shares_budget for call in unstarted if call.delegate) + background
        shares = {name: remaining / share_count for name, remaining in left.items() if name in SHARED_BUDGETS}
        granted = left | shares | {"max_rounds": own.max_rounds}
        for cap in caps:
            granted = cap.applied_to(granted)
        return replace(grant, limits=granted, borrowed={name: granted[name] for name in shares})


@dataclass(frozen=True, slots=True)
class ChildSpec:
    """Everything that is needed to create a child session and to start its first send."""

    kind: ChildKind
    call_id: str
    agent: AgentBinding
    grant: Grant
    input: str
    title: str | None = None
    instructions: Instructions | None = None
    options: Options = field(default_factory=Options)
    lifecycle: Lifecycle = "linked"
    background: bool = False
    node: str | None = None
    """The path of the child's node, if it is a step of a workflow."""
    deferred: bool = False


Delegation = Callable[[DelegatedCall], Awaitable[Result | None]]
"""Creates the child for one call. It returns the call's result, or None if the call has to wait for the child."""


class ChildSpawner:
    """Creates child sessions of any kind, inside the transaction that holds the parent's lock."""

    def __init__(self, committer: Committer, agents: AgentCatalog) -> None:
        self.committer = committer
        self._agents = agents

    async def spawn(self, tx: Transaction, parent: SessionState, child_spec: ChildSpec) -> SessionState:
        """Create a child session and start its first send. The caller must then pass it to `Committer.write`."""
        parent_session = parent.session
        if not (child_spec.node or child_spec.deferred):
            await _check_child_limit(tx, parent, child_spec.background)
        lineage = Lineage(
            child_spec.kind,
            child_spec.lifecycle,
            [*(parent_session.lineage.ancestors if parent_session.lineage else ()), parent_session.public_id],
            parent_session.workspace_name,
            (parent_session.lineage.depth if parent_session.lineage else 0) + PROFILES[child_spec.kind].added_depth,
            parent.current.index,
            child_spec.call_id,
            child_spec.grant,
            child_spec.background,
            child_spec.node,
            child_spec.deferred,
        )
        session = await sessions.create(
            tx,
            tenant_id=parent_session.tenant_id,
            public_id=new_id(child_spec.kind),
            agent_id=child_spec.agent.agent_id,
            agent=child_spec.agent.name,
            pinned_version=child_spec.agent.pinned_version,
            instructions=added.text if (added := child_spec.instructions) else None,
            replace_instructions=bool(added and added.replaces),
            user_id=parent_session.user_id,
            metadata=parent_session.metadata,
            title=child_spec.title,
            timezone=parent_session.timezone,
            project_id=parent_session.project_id,
            project=parent_session.project,
            parent_id=parent_session.id,
            root_id=parent_session.root_id or parent_session.id,
            lineage=lineage,
        )
        assert session
        lane = lane_of_child(parent_session, child_spec.background)
        options = child_spec.options.under(parent.current.options)
        await self.start_send(tx, child := SessionState(session), child_spec.input, options, lane)
        parent_session.has_children = True
        parent.reserve_budget(parent.current, child_spec.grant.borrowed)
        details = {
            "child_id": session.public_id,
            "kind": child_spec.kind,
            "node": child_spec.node,
            "title": session.title,
        }
        parent.emit_event(
            "child.started", details | {"tool_call_id": child_spec.call_id, "background": child_spec.background}
        )
        return child

    async def start_send(self, tx: Transaction, child: SessionState, text: str, options: Options, lane: Lane) -> None:
        """Start a send in an idle child, for any worker to claim. If its agent is paused, queue the send instead."""
        send = child.accept(InboxItem(text_parts(text), "parent"), "parent", options)
        set_lane(child.session, send, lane)
        if profile_of(child.session).runs_agent:
            agent = await self._agents.for_next_send_unless_paused(tx, child)
        else:
            agent = await self._agents.for_next_send(tx, child.session)
        if agent:
            await lifecycle.start(tx, child, send, agent)
        else:
            child.session.pool = (await self._agents.for_next_send(tx, child.session)).pool
            child.queue(send)


def new_id(kind: ChildKind) -> str:
    """Return a new public id for a child session of this kind."""
    return f"{PROFILES[kind].id_prefix}_{secrets.token_hex(12)}"


async def delegate(
    delegations: dict[str, Delegation], run: Run, call_ids: tuple[str, ...], tx: Transaction, state: SessionState
) -> None:
    """Create a child for each of these calls, unless a change to the session has made that no longer the next step."""
    if next_step(state) != Delegate(call_ids):
        return
    for call in [state.calls[call_id] for call_id in call_ids]:
        try:
            result = await delegations[call.delegate or ""](
                DelegatedCall(tx, state, run.agent, run.offered_tools, call)
            )
        except (DelegationRefused, Invalid) as refusal:
            result = Result.error(str(refusal))
        if result:
            state.answer_call(call.id, result)
        else:
            state.await_child(call.id)


async def _check_child_limit(tx: Transaction, parent: SessionState, background: bool) -> None:
    """Refuse another child if the parent already has as many as it may."""
    if background and await children.count_in_background(tx, parent.session) >= MAX_IN_BACKGROUND:
        raise DelegationRefused(
            f"{MAX_IN_BACKGROUND} tasks are under way, which is the limit. Wait for one, or cancel one."
        )
    if not background and sum(call.state == "awaiting" for call in parent.calls.values()) >= MAX_AT_ONCE:
        raise DelegationRefused(
            f"{MAX_AT_ONCE} children are at work, which is the limit. Start this one when they are done."
        )
