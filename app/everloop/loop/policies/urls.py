"""The hook that asks for an approval before a tool requests a URL which the model may have put private data in."""

import asyncio
from functools import cached_property, partial

from everloop.context import urls
from everloop.context.urls import UrlTools
from everloop.domain.agent import AgentSpec
from everloop.domain.entry import BY_MODEL, BY_SERVICE, BY_TOOL
from everloop.domain.jsontext import dump
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import SendContext, ToolBeforePoint
from everloop.store import agents, memory_identities, sends, sessions, workflows
from everloop.store.agent_entries import AgentEntries
from everloop.store.database import Database, retry_on_outage
from everloop.store.urls import was_supplied
from everloop.tools.toolbox import Toolbox


class UrlPolicy:
    """Checks every call of a tool that has a `url_argument`."""

    def __init__(self, db: Database, toolbox: Toolbox) -> None:
        self._db = db
        self._toolbox = toolbox

    def hooks(self, agent: AgentSpec) -> Hooks:
        return Hooks().plus(ToolBeforePoint, self._ask_unless_supplied, brief=True)

    @cached_property
    def _tools(self) -> UrlTools:
        """This is worked out at the first check, because features add their sets after the policy is built."""
        built_in = [(each, tool) for each in self._toolbox.built_in_sets for tool in each.tools(AgentSpec())]
        return UrlTools(
            {tool.name: tool.url_argument for _, tool in built_in if tool.url_argument},
            {tool.name for tool_set, tool in built_in if not tool_set.supplies_urls},
            {tool.name for _, tool in built_in if tool.waits_as == "question"},
        )

    async def _ask_unless_supplied(self, point: ToolBeforePoint) -> None:
        tool = point.tool
        # The tool itself refuses anything that is not a web URL.
        url = urls.normalise(point.arguments[tool.url_argument]) if tool.url_argument else None
        if url and not urls.is_on_host(url, tool.trusted_hosts):
            point.ask_approval |= not await retry_on_outage(partial(self._is_supplied, point.context, url))

    async def _is_supplied(self, context: SendContext, url: str) -> bool:
        if await was_supplied(self._db, context.session.root_id or context.session.id, url, self._tools):
            return True
        text = "\n".join(filter(None, [*await self._instructions(context), *await self._operators_entries(context)]))
        return url in await asyncio.to_thread(urls.find_from_person, text)

    async def _instructions(self, context: SendContext) -> list[str | None]:
        """Return what operators told this agent and those above it. A child's own instructions may be a model's."""
        db, session = self._db, context.session
        above = [await agents.get(db, *key) for key in session.lineage.grant.agents] if session.lineage else []
        texts = [context.agent.instructions, *(agent.spec.instructions for agent in above if agent)]
        root = await sessions.get(db, session.root_id) if session.root_id else session
        if root and not root.lineage:
            send = await sends.get(db, root.id, root.last_started)
            texts += [root.instructions, send.options.instructions if send else None]
        elif root and root.lineage and not root.lineage.ancestors:
            spec, input_, _ = await workflows.definition(db, root.id)
            texts.append(dump([spec, input_]))
        return texts

    async def _operators_entries(self, context: SendContext) -> list[str]:
        if not context.session.may_have_entries:
            return []
        identity = await memory_identities.of_version(self._db, context.send.agent_id, context.send.agent_version)
        found = await AgentEntries(self._db, context.session, identity).all()
        # A user who corrects an entry sends back what the model wrote in the rest of it.
        return [e.body for e in found if e.author not in (BY_MODEL, BY_SERVICE, BY_TOOL) and not e.is_by_user]
