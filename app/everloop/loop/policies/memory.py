"""Hooks that add entries, recalled memories and the files in use to a prompt, and save what a send has learned."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from cachetools import LRUCache

from everloop.context import entries
from everloop.context.digest import head_and_tail
from everloop.context.lessons import extract_lessons
from everloop.context.tokens import CHARS_PER_TOKEN
from everloop.domain.agent import AgentSpec
from everloop.domain.context import ContextPolicy
from everloop.domain.entry import BY_SERVICE, NewEntry, Scope
from everloop.domain.errors import describe_error
from everloop.domain.jsontext import Json
from everloop.domain.memory import MemoryIdentity
from everloop.domain.prompt import MEMORIES, USER_ENTRIES, Injection
from everloop.domain.reminder import Quote, Reminder
from everloop.domain.session import Session
from everloop.domain.text import clean, shorten
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import MemoryRecalledPoint, ModelBeforePoint, SendContext, SendEndPoint, SendFinishingPoint
from everloop.store import memory_identities
from everloop.store.agent_entries import AgentEntries
from everloop.store.database import Database, retry_on_outage
from everloop.tools.plugin_types import MemoryContext
from everloop.tools.plugins import PluginMemory
from everloop.tools.tool_set import ToolSet

T = TypeVar("T")

_OPERATION_TIMEOUT_SECONDS = 10
_MAX_RECALLED = 3
_QUERY_CHARS = 2000
_CACHED_IDENTITIES = 1024


class MemoryPolicy:
    """Provides the memory hooks of each agent. `providers` are the memory providers that plugins define."""

    def __init__(self, db: Database, providers: dict[str, PluginMemory]) -> None:
        self._db = db
        self._providers = providers
        self._identities = LRUCache[tuple[int, int | None], MemoryIdentity](_CACHED_IDENTITIES)

    def hooks(self, agent: AgentSpec, tool_sets: list[ToolSet], custom_hooks: Hooks) -> Hooks:
        """Return the memory hooks for an agent that has these tool sets. `custom_hooks` may edit what is recalled."""
        keeps_entries, is_sliced = any(each.keeps_entries for each in tool_sets), agent.context.mode == "slice"
        hooks = Hooks().plus(ModelBeforePoint, self._show_entries)
        if agent.memory_provider or keeps_entries:
            hooks = hooks.plus(ModelBeforePoint, partial(self._show_recalled, custom_hooks))
        for tool_set in tool_sets:
            if is_sliced and tool_set.files_in_use:
                hooks = hooks.plus(ModelBeforePoint, partial(_show_files, tool_set.files_in_use))
        if agent.memory_provider:
            hooks = hooks.plus(SendEndPoint, self._remember)
        if keeps_entries or is_sliced:
            hooks = hooks.plus(SendFinishingPoint, self._save_lessons)
        return hooks

    async def _identity(self, context: SendContext) -> MemoryIdentity:
        key = context.send.agent_id, context.send.agent_version
        if (identity := self._identities.get(key)) is None:
            # A child's `context.agent` is a restricted copy of the spec, so the stored one is read.
            read = partial(memory_identities.of_version, self._db, *key)
            identity = self._identities[key] = await retry_on_outage(read)
        return identity

    async def _entries(self, context: SendContext) -> AgentEntries:
        return AgentEntries(self._db, context.session, await self._identity(context))

    async def _provider_context(self, context: SendContext) -> MemoryContext:
        session, identity = context.session, await self._identity(context)
        place = session.public_id, session.user_id, session.metadata, context.send.index, session.tenant_id
        return MemoryContext(*place, identity.agent, identity.shares)

    async def _show_entries(self, point: ModelBeforePoint) -> None:
        """Add the session's and the user's entries to the prompt, at a lower fidelity if they exceed their budget."""
        session, policy = point.context.session, point.context.agent.context
        if not session.may_have_entries:
            return
        agent_entries = await self._entries(point.context)
        if stored := await retry_on_outage(agent_entries.for_prompt):
            regions, room = entries.SLICE_ENTRY_LIMITS if policy.mode == "slice" else {}, _entries_budget(point)
            user_entries = [entry for entry in stored if entry.scope == "user"]
            session_entries = [entry for entry in stored if entry.scope != "user"]
            user_share, session_share = entries.budgets([user_entries, session_entries], room)
            of_user = entries.fit(user_entries, user_share, regions)
            of_session = entries.fit(session_entries, session_share, regions)
            # Other sessions share the user's entries, so a small budget here must not demote them permanently.
            [usual_share] = entries.budgets([user_entries], max(room, ContextPolicy().entries_tokens))
            permanent = entries.fit(user_entries, usual_share, {})
            # A model with a small window may serve only this send, so its demotions are not stored either.
            permanent += of_session if room == policy.entries_budget else []
            as_of = max(entry.updated_at for entry in stored)
            await retry_on_outage(partial(agent_entries.demote, entries.demotions(stored, permanent), as_of))
            point.entries |= {entry.id: entry for entry in of_user + of_session}
            point.reminders[:0] = [
                *entries.as_reminders(USER_ENTRIES, of_user, user_share),
                *entries.as_reminders("entries", of_session, session_share),
            ]

    async def _show_recalled(self, custom_hooks: Hooks, point: ModelBeforePoint) -> None:
        """Add the memories that match the send's input to the prompt. They are looked up once for each send."""
        context = point.context
        if "recalled" not in context.scratch:
            found = await _try_or_report(context, "recall", self._recall(context))
            recalled = MemoryRecalledPoint(context, found or [])
            items = [] if await custom_hooks.fire(recalled) else recalled.items
            share = _entries_budget(point) * CHARS_PER_TOKEN // 2 // max(len(items), 1)
            context.scratch["recalled"] = "\n".join(f"- {head_and_tail(item, share, '…')}" for item in items)
        # Earlier reminders may quote archived entries. Listing them here keeps those reminders in the prompt.
        point.entries = {entry.id: entry for entry in context.scratch.get("archived", ())} | point.entries
        if not (text := context.scratch["recalled"]):
            return
        if context.agent.memory_provider:
            # A provider may delete its memories, so they are added to one request at a time and never to the log.
            point.inject.append(Injection(MEMORIES, text, context.agent.hook_audit == "full", "memory"))
        else:
            quotes: tuple[Quote, ...] = context.scratch.get("quotes", ())
            # A recalled entry may have been deleted or edited since the send began.
            if all((entry := point.entries.get(q.entry_id)) and not q.differs_from(entry) for q in quotes):
                current = tuple(Quote.of_recalled(point.entries[quote.entry_id]) for quote in quotes)
                point.reminders.append(Reminder(MEMORIES, "", text, "memory", current))

    async def _recall(self, context: SendContext) -> list[str]:
        """Return matching memories from the agent's provider, or else from the user's shortened or hidden entries."""
        query = next((message.text for message in await context.log() if message.role == "user"), "")
        if name := context.agent.memory_provider:
            provider = self._providers[name].provider
            return [clean(item) for item in await provider.recall(await self._provider_context(context), query)]
        if not context.session.user_id:
            return []
        found, unseen = await (await self._entries(context)).search_unseen(query[:_QUERY_CHARS], _MAX_RECALLED)
        context.scratch["archived"] = [entry for entry in unseen if entry.fidelity == "archive"]
        context.scratch["quotes"] = tuple(map(Quote.of_recalled, found))
        return [clean(f"{entries.label(entry)}: {entries.as_data(entry, entry.body)}") for entry in found]

    async def _remember(self, point: SendEndPoint) -> None:
        """Give the messages of an ended send to the agent's memory provider."""

        async def remember() -> None:
            # The log is empty if the session has just been deleted.
            if not (log := await point.context.log()):
                return
            # A provider would take an event for the user's own words.
            messages: list[Json] = [{"role": each.role, "text": each.text} for each in log if each.source != "event"]
            provider = self._providers[point.context.agent.memory_provider or ""].provider
            await provider.remember(await self._provider_context(point.context), messages)

        if not point.context.send.silent:
            await _try_or_report(point.context, "remember", remember())

    async def _save_lessons(self, point: SendFinishingPoint) -> None:
        """Save an entry for each tool that failed and then worked in this send."""

        async def save() -> None:
            scope: Scope = "user" if point.context.session.user_id else "session"
            for tool, text in extract_lessons(await point.context.log()).items():
                lesson = NewEntry(path=f"lessons/{shorten(tool, 64)}", body=text, kind="lesson", scope=scope)
                await (await self._entries(point.context)).put(lesson, BY_SERVICE)

        # A lesson needs a failed call and then a call that works, which takes more than one round. A quiet send must
        # leave nothing that a later prompt would show.
        if point.context.send.rounds > 1 and not point.context.send.quiet:
            await _try_or_report(point.context, "remember", save())


async def _show_files(files_in_use: Callable[[Session, int], Awaitable[str]], point: ModelBeforePoint) -> None:
    max_chars = _entries_budget(point) * CHARS_PER_TOKEN
    if text := await _try_or_report(point.context, "files", files_in_use(point.context.session, max_chars)):
        point.inject.append(Injection("slice.files", text, True, "memory"))


async def _try_or_report(context: SendContext, operation: str, work: Awaitable[T]) -> T | None:
    """Await a memory operation. If it fails or times out, emit `memory.failed` and return None: the send goes on."""
    try:
        async with asyncio.timeout(_OPERATION_TIMEOUT_SECONDS):
            return await work
    except Exception as error:  # noqa: BLE001
        context.report("memory.failed", {"operation": operation, "reason": shorten(clean(describe_error(error)), 300)})
        return None


def _entries_budget(point: ModelBeforePoint) -> int:
    """Return the tokens for entries in this prompt, which is fewer if a model's window is known to be small."""
    agent, learned = point.context.agent, point.context.session.horizon.windows
    windows = [learned[name] for name in (point.model, *agent.fallback_models) if name in learned]
    return min([agent.context.entries_budget, *(window // 8 for window in windows)])
