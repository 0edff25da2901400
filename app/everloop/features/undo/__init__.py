"""Checkpoints of a session's workspace at each send, and restoring or comparing them."""

from typing import ClassVar

from everloop.domain.agent import AgentSpec
from everloop.features.base import Core, Feature
from everloop.features.undo import routes
from everloop.features.undo.hooks import CheckpointHooks
from everloop.features.undo.service import UndoService
from everloop.hooks.dispatch import Hooks


class UndoFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {
        404: ("checkpoint_expired", "checkpoint_not_found"),
        409: ("workspace_changed",),
    }

    def __init__(self, core: Core) -> None:
        self._is_enabled = core.workspaces.enabled
        self._hooks = CheckpointHooks(core.workspaces.checkpoints).all()
        self.services = [service := UndoService(core.writer, core.workspaces)]
        core.sends.add_check(service.check_send)

    def hooks(self, agent: AgentSpec) -> Hooks:
        return self._hooks if self._is_enabled and agent.has_tool_set("workspace") else Hooks()
