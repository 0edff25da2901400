"""Making folds. One needs no claim on its session: it commits only if no other fold and no edit came first."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import structlog

from app.context.folds import Material
from app.context.planner import fold_point
from app.context.repair import valid_history
from app.domain.call import Result
from app.domain.context import Fold
from app.domain.errors import DatabaseUnavailable, SendFailed
from app.domain.message import Message, ToolCall
from app.domain.session import Session
from app.domain.state import Change
from app.domain.usage import Usage
from app.hooks.points import Action, FoldAfter, FoldBefore, Point, Scene
from app.loop.agents import Agent
from app.loop.ledger import Ledger, NoSession
from app.loop.sight import plan_at
from app.loop.timing import timed
from app.providers.models import Models
from app.providers.provider import ModelCall, ignore
from app.settings import DEMO_MODEL
from app.store import sessions, windows
from app.store import state as stored
from app.tools.arguments import BadArguments
from app.tools.tool import Invocation, Tool

log = structlog.get_logger()

_SUMMARY_SECONDS = 90
_AGENTIC_ROUNDS = 4
_RETRY_SECONDS = 0.5


@dataclass(slots=True)
class _Spent:
    usage: Usage = Usage()


class Folder:
    def __init__(self, ledger: Ledger, models: Models, write_entry: Tool) -> None:
        self._ledger = ledger
        self._models = models
        self._write_entry = write_entry
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def soon(self, session_id: int, agent: Agent, budget: int) -> None:
        """Off the reply's path. If it is lost, a later send finds the fold still due."""
        if session_id not in self._tasks:
            task = self._tasks[session_id] = asyncio.create_task(self._in_background(session_id, agent, budget))
            task.add_done_callback(lambda _: self._tasks.pop(session_id))

    async def now(self, session_id: int, agent: Agent, budget: int, last_seq: int) -> None:
        """For a prompt that cannot fit without one. The caller looks again afterwards, whatever happened."""
        try:
            if task := self._tasks.get(session_id):
                await asyncio.wait([task])
            else:
                await self._fold(session_id, agent, budget, last_seq)
        except (DatabaseUnavailable, NoSession):
            await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _in_background(self, session_id: int, agent: Agent, budget: int) -> None:
        try:
            await self._fold(session_id, agent, budget, None)
        except (DatabaseUnavailable, NoSession, SendFailed):
            pass
        except Exception:
            log.exception("a fold failed")

    async def _fold(self, session_id: int, agent: Agent, budget: int, last_seq: int | None) -> None:
        db, policy, is_awaited = self._ledger.db, agent.spec.context, last_seq is not None
        if (session := await sessions.get(db, session_id)) is None:
            return
        # The last send counts as running, since it may yet be resumed. It is one of those that a fold leaves.
        window = (
            await windows.load(db, session_id, session.last_started, plan_at(session, agent), agent.projector)
        ).window
        last_seq = last_seq or fold_point(window, max(0, policy.keep_unfolded_sends - 1), budget)
        if not last_seq or (window.fold and window.fold.last_seq >= last_seq):
            return
        material, spent = await asyncio.to_thread(Material.of, window, last_seq, budget), _Spent()
        skip = await self._tell(session, agent, FoldBefore, material.last_send, is_awaited)
        if skip and not is_awaited:
            return

        model = policy.fold_model or agent.spec.model or self._models.default
        written = ""
        if not skip and policy.fold_strategy != "extractive" and self._models.describe(model).provider != DEMO_MODEL:
            tools = [self._write_entry] if policy.fold_strategy == "agentic" else []
            written = await self._summarise(session, model, material, tools, spent)
        fold = Fold(
            number=session.horizon.last_fold + 1,
            last_send=material.last_send,
            last_seq=material.last_seq,
            strategy=policy.fold_strategy if written else "extractive",
            text=await asyncio.to_thread(partial(material.summary, written) if written else material.extract),
            model=model if written else None,
            usage=spent.usage,
        )
        async with self._ledger.locked(partial(stored.lock, session_id=session_id)) as (_, state):
            state.spend(fold.usage, by_send=is_awaited)
            if is_first := state.session.horizon.last_fold == session.horizon.last_fold:
                state.record_fold(fold)
        if is_first:
            await self._tell(session, agent, FoldAfter, fold)

    async def _tell(self, session: Session, agent: Agent, point: Callable[..., Point], *about: object) -> Action | None:
        changes: list[Change] = []
        try:
            return await agent.hooks.fire(point(Scene(session, agent.spec, changes.append), *about))
        finally:
            if changes:
                async with self._ledger.locked(partial(stored.lock, session_id=session.id)) as (_, state):
                    for change in changes:
                        change(state)

    async def _summarise(
        self, session: Session, model: str, material: Material, tools: list[Tool], spent: _Spent
    ) -> str:
        """Nothing, if the model fails."""
        prompt = await asyncio.to_thread(material.prompt, [tool.offer for tool in tools])
        try:
            async with asyncio.timeout(_SUMMARY_SECONDS):
                resolved = await self._models.resolve(model)
                for round_ in range(1, _AGENTIC_ROUNDS + 1):
                    asked = replace(prompt, tools=[]) if round_ == _AGENTIC_ROUNDS else prompt
                    request = ModelCall(resolved, {}, asked, 0, round_)
                    reply = await timed(self._models, self._ledger.observer, session, None, request, ignore)
                    spent.usage += reply.usage
                    if not (asked.tools and reply.calls):
                        return reply.text.strip()
                    said = [
                        Message(
                            "assistant", "model", reply.text, None, reply.calls, None, reply.reasoning, reply.origin
                        )
                    ]
                    for call in reply.calls:
                        said.append(
                            Message("tool", "tool", (await self._write(session, call)).text, tool_call_id=call.id)
                        )
                    prompt.messages.extend(valid_history(said))
        except (SendFailed, TimeoutError) as failure:
            cause = failure.message if isinstance(failure, SendFailed) else "it took too long"
            log.warning("the summariser failed; folding without it", session=session.public_id, cause=cause)
        return ""

    async def _write(self, session: Session, call: ToolCall) -> Result:
        tool = self._write_entry
        assert tool.run
        try:
            if call.name != tool.name:
                raise BadArguments(f"The only tool here is {tool.name}.")
            return await tool.run(Invocation(session, session.last_started, call.id, tool.check(call.arguments), None))
        except BadArguments as fault:
            return Result.error(str(fault))
