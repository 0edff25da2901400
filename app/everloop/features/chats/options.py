"""Checking the options of a chat request, and giving them to a send that it continues."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from everloop.domain import offload
from everloop.domain.agent import AgentSpec
from everloop.domain.caller import Caller
from everloop.domain.errors import Invalid
from everloop.domain.jsontext import Json, dump
from everloop.domain.prompt import ToolDefinition
from everloop.domain.reply_limits import ReplyLimits
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.features.chats.request import ChatRequest
from everloop.loop.committer import NoSession
from everloop.providers.model_settings import adapt_settings
from everloop.services.agents import AgentService
from everloop.services.sends import check_output_schema, require_client_tools
from everloop.services.session_writer import SessionWriter
from everloop.store import children
from everloop.store import state as stored
from everloop.store.search import RECALL_TOOLS
from everloop.tools.arguments import parameters_fault
from everloop.tools.builtin import PASS_TURN
from everloop.tools.schema_limits import MAX_SCHEMA_CHARS

# Many clients always send these. They are what a model does anyway, so they are no reason to refuse a request.
_USUAL_SETTINGS: Json = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}}


class ChatOptionService:
    """Sees to it that each option of a chat request is either followed or refused."""

    def __init__(self, writer: SessionWriter, agents: AgentService) -> None:
        self._writer = writer
        self._agents = agents

    async def checked(self, caller: Caller, chat: ChatRequest, session: Session | None) -> ChatRequest:
        """Raise if an option cannot be followed. Permission comes first, since a schema is costly to check."""
        if chat.output_schema is not None:
            await check_output_schema(caller, chat.output_schema)
        if chat.model_settings or chat.limits.stop or (chat.tools and caller.user):
            spec = await self._spec_of(caller, chat, session)
            if chat.tools:
                require_client_tools(caller, spec)
            chat = replace(chat, model_settings=self._checked_settings(caller, chat, spec))
        await offload.run(_check_tools, chat.tools)
        if (forced := chat.forced_call) and not any(forced.name in (None, tool.name) for tool in chat.tools):
            raise Invalid(("tool_choice", "only a call to a tool that the request declares can be forced"))
        return chat

    async def apply(self, caller: Caller, chat: ChatRequest, send: Send) -> None:
        """Give a request's options to the send that it is about to continue. No limit that it has is lifted."""
        has_new_limits = send.options.limits & chat.limits != send.options.limits
        if not has_new_limits and chat.options_to_continue(send, not caller.user) == send.options:
            return
        async with self._writer.lock(caller, send.public_session_id) as locked:
            if current := await locked.get_send(send.index):
                locked.state.set_options(current, chat.options_to_continue(current, not caller.user))
                locked.state.add_limits(current, chat.limits)
        if has_new_limits and locked.session.has_children:
            await self._limit_children(locked.session, send.index, chat.limits.passed_on)

    async def _spec_of(self, caller: Caller, chat: ChatRequest, session: Session | None) -> AgentSpec:
        if session:
            return (await self._writer.agents.for_next_send(self._writer.db, session)).spec
        name, _, version = chat.agent.partition("@")
        latest = await self._agents.get(caller, name)
        pinned = await self._writer.agents.stored(self._writer.db, latest.id, int(version)) if version else None
        return (pinned or latest).spec

    def _checked_settings(self, caller: Caller, chat: ChatRequest, spec: AgentSpec) -> Json:
        """Return the model settings to apply. Raise if one of the agent's models would not be given one of them."""
        given, models = chat.model_settings, self._writer.models
        unusual = {name: value for name, value in given.items() if value != _USUAL_SETTINGS.get(name)}
        if unusual:
            caller.require_operator(f"set {', '.join(unusual)}")
        needed = unusual | ({"stop": chat.limits.stop} if chat.limits.stop else {})
        for model in (chat.model or spec.model or models.default, *spec.fallback_models):
            _, dropped = adapt_settings(spec.model_settings | needed, models.describe(model), has_tools=False)
            if refused := [name for name in dropped if name in needed]:
                raise Invalid(
                    *((name, "one of this agent's models does not take this; leave it out") for name in refused)
                )
        overriding = {name: value for name, value in given.items() if name in spec.model_settings}
        return {} if caller.user else overriding | unusual

    async def _limit_children(self, parent: Session, send_index: int, limits: ReplyLimits) -> None:
        """Add limits to the unfinished descendants of one send. Those that start later inherit them."""
        reached: set[int] = set()
        # A child may start one of its own before it is reached, so the search goes on until it finds nothing new.
        while found := [
            child.id
            for child in await children.unfinished_descendants(self._writer.db, parent)
            if child.id not in reached and child.lineage
            if child.parent_id in reached or (child.parent_id, child.lineage.send_index) == (parent.id, send_index)
        ]:
            reached.update(found)
            for child_id in found:
                with suppress(NoSession):
                    async with self._writer.lock_by(partial(stored.lock, session_id=child_id)) as locked:
                        for send in filter(None, [locked.state.send, *await locked.queued_sends()]):
                            locked.state.add_limits(send, limits)


def _check_tools(tools: Sequence[ToolDefinition]) -> None:
    if len(dump([tool.parameters for tool in tools])) > MAX_SCHEMA_CHARS:
        raise Invalid(("tools", f"the schemas of a request's tools may have {MAX_SCHEMA_CHARS:,} characters in all"))
    taken = {PASS_TURN.name, *RECALL_TOOLS}
    for position, tool in enumerate(tools):
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise Invalid((f"tools.{position}.name", "a name is 1 to 64 letters, digits, _ and -"))
        if tool.name in taken:
            raise Invalid((f"tools.{position}.name", f"the name {tool.name} is taken; give each tool its own"))
        if fault := parameters_fault(tool.parameters):
            raise Invalid((f"tools.{position}.parameters", fault))
        taken.add(tool.name)
