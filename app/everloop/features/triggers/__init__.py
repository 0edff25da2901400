"""Triggers: public URLs that turn a signed webhook's deliveries into events."""

from typing import ClassVar

from everloop.domain.caller import Caller
from everloop.features.base import Core, Feature
from everloop.features.triggers import routes
from everloop.features.triggers.receiver import TriggerReceiver
from everloop.features.triggers.service import TriggerService
from everloop.worker.jobs import Job


class TriggersFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {
        401: ("invalid_signature", "stale_delivery"),
        404: ("trigger_not_found",),
        409: ("too_many_triggers", "session_mismatch"),
    }

    def __init__(self, core: Core) -> None:
        self._triggers = TriggerService(core.db, core.agents)
        self.services = [self._triggers, TriggerReceiver(core.writer, core.agents, core.sends)]
        self.jobs = [Job(self._triggers.prune_inbound_deliveries, every_seconds=600, is_chore=True)]

    async def lock_out_user(self, caller: Caller, user: str) -> None:
        await self._triggers.delete_of_user(caller, user)
