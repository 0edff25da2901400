"""Inspecting a session's context: its projections and folds, the prompt of any round, and search of its messages."""

from dataclasses import dataclass

from pydantic import TypeAdapter
from pydantic_core import from_json

from everloop.context import layout, tokens
from everloop.domain.caller import Caller
from everloop.domain.context import ContextPolicy, Fold, Projection
from everloop.domain.errors import NotFound
from everloop.domain.instructions import Instructions
from everloop.domain.jsontext import Json, dump
from everloop.domain.page import Page, Paging
from everloop.domain.prompt import Injection, Prompt, ToolDefinition
from everloop.domain.response_size import PAGE_BYTES
from everloop.domain.search import Hit
from everloop.domain.send import Round
from everloop.domain.session import Session
from everloop.loop.prompt.media import with_media
from everloop.loop.prompt.tool_list import default_tool_definitions
from everloop.loop.run import Runtime
from everloop.providers.interface import ModelCall, request_hash
from everloop.services.session_writer import SessionWriter, require_send
from everloop.store import search, sessions, windows

SEARCHED_SESSIONS = 500
"""How many of a user's most recently active sessions one search covers."""

_parse_added_instructions = TypeAdapter[Instructions | None](Instructions | None).validate_python
_parse_injections = TypeAdapter(list[Injection]).validate_python
_parse_tool_definitions = TypeAdapter(list[ToolDefinition]).validate_python


@dataclass(frozen=True, slots=True)
class PromptBlock:
    """One part of a prompt. `content` is for comparing two rounds, and `text` is for people to read."""

    source: str
    send_index: int | None
    tokens: int
    content: str
    text: str


@dataclass(frozen=True, slots=True)
class PromptLimits:
    """What decided how far a round's prompt was shortened."""

    round: Round
    policy: ContextPolicy


@dataclass(frozen=True, slots=True)
class ExplainedPrompt:
    """A round's prompt, rebuilt. `exact` is True if it matches the hash of the request that was sent."""

    request: Json
    exact: bool
    blocks: list[PromptBlock]
    first_changed_block: int | None
    round: Round
    limits: PromptLimits


class ContextService:
    """Shows an operator what a session's prompts are made of, and searches messages. It changes nothing."""

    def __init__(self, writer: SessionWriter, runtime: Runtime) -> None:
        self._writer = writer
        self._db = writer.db
        self._runtime = runtime

    async def projections(self, caller: Caller, public_id: str, paging: Paging) -> Page[Projection]:
        """List the short forms of a session's finished sends. There are none in `verbatim` mode."""
        session = await self._writer.get_session(caller, public_id)
        agent = await self._writer.agents.for_next_send(self._db, session)
        if agent.spec.context.mode == "verbatim":
            return Page([], None)
        return await windows.projection_page(self._db, session.id, agent.projector, paging)

    async def folds(self, caller: Caller, public_id: str, paging: Paging) -> Page[Fold]:
        return await windows.fold_page(self._db, (await self._writer.get_session(caller, public_id)).id, paging)

    async def search(self, caller: Caller, public_id: str, query: str, limit: int) -> list[Hit]:
        """Return the session's messages that best match a query, as many as fit in a page."""
        session = await self._writer.get_session(caller, public_id)
        return await self._search(caller, [session], query, limit, only_dialogue=caller.user is not None)

    async def search_user(self, caller: Caller, user: str, query: str, limit: int) -> list[Hit]:
        """Return the inputs and replies in a user's sessions that best match a query, as many as fit in a page."""
        caller.require_self(user)
        found = await sessions.conversations_of(self._db, caller, user, SEARCHED_SESSIONS)
        return await self._search(caller, found, query, limit, only_dialogue=True)

    async def _search(
        self, caller: Caller, found: list[Session], query: str, limit: int, only_dialogue: bool
    ) -> list[Hit]:
        await self._writer.limit_rate(caller, "searches")
        return [hit async for hit in search.search(self._db, found, query, limit, PAGE_BYTES, only_dialogue)]

    async def explain(self, caller: Caller, public_id: str, index: int, number: int) -> ExplainedPrompt:
        """Rebuild the request of one round, and find where it first differs from the round before."""
        session = await self._writer.get_session(caller, public_id)
        send = await require_send(self._db, session, index)
        if not (record := await windows.get_round(self._db, session.id, index, number)):
            raise NotFound("round_not_found", f"Send {index} has no record of a round {number}. It has {send.rounds}.")
        request, parts, limits = await self._rebuild(session, record)
        changed = None
        if previous := await windows.round_before(self._db, session.id, record):
            changed = _first_change(parts, (await self._rebuild(session, previous))[1])
        is_exact = request_hash(request) == record.request_hash
        return ExplainedPrompt(from_json(request), is_exact, parts, changed, record, limits)

    async def _rebuild(self, session: Session, record: Round) -> tuple[bytes, list[PromptBlock], PromptLimits]:
        """Rebuild a round's request from its stored plan. Return the body, its blocks and the limits that shaped it."""
        db, plan = self._db, record.plan
        send = await require_send(db, session, record.send_index)
        # An export holds only the version that a send ended with, though it may have begun with another.
        stored_agent = await self._writer.agents.stored(db, send.agent_id, record.agent_version)
        version = record.agent_version if stored_agent else send.agent_version or 0
        agent = await self._writer.agents.version(db, session, send.agent_id, version)
        window = (await windows.load(db, session.id, send.index, plan, agent.projector, past=True)).window
        stored = await windows.texts(db, session.id, list(plan.texts.values()))
        stored_parts = {source: from_json(stored[hash_]) for source, hash_ in plan.texts.items() if hash_ in stored}

        blocks = [*layout.history_blocks(window, plan), *layout.running_blocks(window, plan)]
        blocks += layout.notice_blocks(_parse_injections(stored_parts.get("reminders", [])), "reminder")
        blocks += layout.notice_blocks(_parse_injections(stored_parts.get("tail", [])))
        added = _parse_added_instructions(stored_parts.get("added_instructions"))
        values = stored_parts.get("session_values", {})
        instructions = stored_parts.get("instructions", agent.instructions_for(send, added, values))
        usual_tools = default_tool_definitions(
            agent.tools_for(send), self._runtime.toolbox.standing_tools(session), blocks
        )
        tools = _parse_tool_definitions(stored_parts["tools"]) if "tools" in stored_parts else usual_tools
        model = self._runtime.models.describe(record.model).adjusted(record.adjustments or {})
        prompt = Prompt(instructions, layout.messages(blocks), tools, stored_parts.get("output_schema"))
        settings = stored_parts.get("settings", agent.spec.model_settings)
        async with with_media(db, session, prompt, model, -1, self._runtime.media_budget) as prompt:
            call = ModelCall(model, settings, prompt, send.index, record.round)

        parts = [PromptBlock("tools", None, tokens.of_tools(tools), dump(tools), dump(tools))] if tools else []
        if instructions:
            parts.append(PromptBlock("instructions", None, tokens.of_text(instructions), instructions, instructions))
        for block in (block for block in blocks if block.messages):
            content = "".join(f"{m.role}{m.text}{m.tool_calls or ''}" for m in block.messages)
            parts.append(PromptBlock(block.source, block.send_index, block.tokens, content, _readable(block)))
        return (await self._runtime.models.request(call)).body, parts, PromptLimits(record, agent.spec.context)


def _readable(block: layout.Block) -> str:
    return "\n\n".join(
        "\n".join(filter(None, [f"[{m.role}]", m.text, *(f"{c.name} {c.arguments}" for c in m.tool_calls or ())]))
        for m in block.messages
    )


def _first_change(parts: list[PromptBlock], earlier: list[PromptBlock]) -> int:
    """Return the position of the first block that differs between two prompts."""
    pairs = enumerate(zip(parts, earlier, strict=False))
    return next((n for n, (new, old) in pairs if new.content != old.content), min(len(parts), len(earlier)))
