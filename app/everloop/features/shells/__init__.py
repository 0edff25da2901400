"""What sessions' shells need beside their tools: telling the model about them, and closing them."""

import time
from functools import partial

from everloop.domain.agent import AgentSpec
from everloop.features.base import Core, Feature
from everloop.features.shells import queries
from everloop.features.shells.reminders import remind_of_shell
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import ModelBeforePoint
from everloop.worker.jobs import Job


class ShellsFeature(Feature):
    def __init__(self, core: Core) -> None:
        self._db, self._toolbox, self._shells = core.db, core.runtime.toolbox, core.workspaces.shells
        self._scripts = core.workspaces.scripts
        self._is_enabled = core.workspaces.enabled
        if self._is_enabled:
            # The first job needs no database, so idle processes also end during an outage.
            works = self._shells.close_expired, self.close_unneeded_shells, self._shells.close_in_changed_projects
            self.jobs = [Job(work, every_seconds=1, is_chore=True) for work in works]

    def hooks(self, agent: AgentSpec) -> Hooks:
        if not (self._is_enabled and any(tool_set.command_tool for tool_set in self._toolbox.sets_of(agent))):
            return Hooks()
        return Hooks().plus(ModelBeforePoint, partial(remind_of_shell, self._db, self._shells), brief=True)

    async def close_unneeded_shells(self) -> None:
        """Close the shells of sessions that any process has deleted, and those that idle sessions do not need."""
        if hosted := self._shells.hosted_sessions:
            asked_at = time.monotonic()
            has_send = await queries.has_send(self._db, list(hosted))
            idle = {session_id for session_id, is_busy in has_send.items() if not is_busy}
            await self._shells.close_unneeded(hosted - has_send.keys(), idle, asked_at)

    async def close(self) -> None:
        await self._shells.close()
        await self._scripts.close()
