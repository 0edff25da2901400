"""Entries, recalled memories and lessons, as hooks."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import TypeVar

from app.context import entries, ranking
from app.context.digest import head_and_tail
from app.context.lessons import lessons
from app.context.tokens import CHARS_PER_TOKEN
from app.domain.agent import AgentSpec
from app.domain.context import ContextPolicy
from app.domain.entry import NewEntry, Scope
from app.domain.errors import describe
from app.domain.jsontext import Json
from app.domain.message import Message
from app.domain.prompt import MEMORIES, USER_ENTRIES, Injection
from app.domain.text import clean, shorten
from app.hooks.dispatch import Hooks
from app.hooks.points import ModelBefore, SendEnd, SendFinishing, Turn
from app.store import messages
from app.store.database import Database, patiently
from app.store.entries import Shelf
from app.tools.plugins import MemoryContext, NamedMemory

T = TypeVar("T")

_PROVIDER_SECONDS = 10
_RECALLED = 3
_QUERY_CHARS = 2000


class Memory:
    def __init__(self, db: Database, providers: dict[str, NamedMemory]) -> None:
        self._db = db
        self._providers = providers

    def plug_into(self, hooks: Hooks, agent: AgentSpec) -> Hooks:
        hooks = hooks.plus(ModelBefore, self._show_entries)
        has_memory_set = any(tool.type == "builtin" and tool.name == "memory" for tool in agent.tools)
        if agent.memory_provider or has_memory_set:
            hooks = hooks.plus(ModelBefore, self._show_recalled)
        if agent.memory_provider:
            hooks = hooks.plus(SendEnd, self._remember)
        if has_memory_set or agent.context.mode == "slice":
            hooks = hooks.plus(SendFinishing, self._leave_lessons)
        return hooks

    async def _show_entries(self, point: ModelBefore) -> None:
        session, policy = point.turn.session, point.turn.agent.context
        shelf = Shelf.of(self._db, session)
        if (session.has_entries or session.user_id) and (kept := await patiently(shelf.shown)):
            regions, room = entries.SLICE_REGIONS if policy.mode == "slice" else {}, _entries_budget(point.turn)
            users, own = ([entry for entry in kept if (entry.scope == "user") == shared] for shared in (True, False))
            share = room // 2 if users and own else room
            text, demoted = entries.show(own, share, regions)
            shown = [Injection("entries", text, kept=True)] if own else []
            if users:
                shown.insert(0, Injection(USER_ENTRIES, entries.show(users, share, regions)[0], kept=True))
                # Other sessions share these, so a small budget in this one demotes none of them for good.
                demoted |= entries.show(users, max(room, ContextPolicy().entries_tokens), {})[1]
            await patiently(partial(shelf.demote, demoted))
            point.inject[:0] = shown

    async def _show_recalled(self, point: ModelBefore) -> None:
        turn = point.turn
        if "recalled" not in turn.scratch:
            turn.scratch["recalled"] = await _or_report(turn, "recall", self._recall(turn)) or ""
        if text := turn.scratch["recalled"]:
            point.inject.append(Injection(MEMORIES, text, kept=not turn.agent.memory_provider))

    async def _recall(self, turn: Turn) -> str:
        query = next((message.text for message in await self._log(turn) if message.role == "user"), "")
        found: Sequence[str]
        if name := turn.agent.memory_provider:
            found = await self._providers[name].provider.recall(_context(turn), query)
        else:
            kept = await Shelf.of(self._db, turn.session).all() if turn.session.user_id else []
            unseen = [entry for entry in kept if entry.scope == "user" and entry.fidelity != "full"]
            rank = partial(ranking.best, query[:_QUERY_CHARS], unseen, lambda e: f"{e.path} {e.body}", _RECALLED)
            found = (
                [f"{entries.label(entry)}: {entry.body}" for entry in await asyncio.to_thread(rank)] if unseen else []
            )
        share = _entries_budget(turn) * CHARS_PER_TOKEN // 2 // max(len(found), 1)
        return "\n".join(f"- {head_and_tail(clean(item), share, '…')}" for item in found)

    async def _remember(self, point: SendEnd) -> None:
        async def remember() -> None:
            said: list[Json] = [{"role": message.role, "text": message.text} for message in await self._log(point.turn)]
            await self._providers[point.turn.agent.memory_provider or ""].provider.remember(_context(point.turn), said)

        await _or_report(point.turn, "remember", remember())

    async def _leave_lessons(self, point: SendFinishing) -> None:
        async def leave() -> None:
            scope: Scope = "user" if point.turn.session.user_id else "session"
            for tool, text in lessons(await self._log(point.turn)).items():
                lesson = NewEntry(path=f"lessons/{shorten(tool, 64)}", body=text, kind="lesson", scope=scope)
                await Shelf.of(self._db, point.turn.session).put(lesson, "service")

        # It takes a failed call, a call that works, and a reply.
        if point.turn.send.rounds > 1:
            await _or_report(point.turn, "remember", leave())

    async def _log(self, turn: Turn) -> list[Message]:
        return await messages.between(
            self._db, turn.session.id, (turn.send.first_seq or 1) - 1, turn.send.last_seq or 0
        )


async def _or_report(turn: Turn, operation: str, work: Awaitable[T]) -> T | None:
    """A memory that fails never fails a send."""
    try:
        async with asyncio.timeout(_PROVIDER_SECONDS):
            return await work
    except Exception as error:  # noqa: BLE001
        turn.report("memory.failed", {"operation": operation, "reason": shorten(clean(describe(error)), 300)})
        return None


def _entries_budget(turn: Turn) -> int:
    policy, windows = turn.agent.context, turn.session.horizon.windows.values()
    return min(policy.entries_tokens, policy.budget_tokens // 4, *(window // 8 for window in windows))


def _context(turn: Turn) -> MemoryContext:
    return MemoryContext(turn.session.public_id, turn.session.user_id, turn.session.metadata, turn.send.index)
