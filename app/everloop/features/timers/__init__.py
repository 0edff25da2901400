"""Timers, which wake a session with a new send at a set time or on a schedule."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.timers import routes
from everloop.features.timers.scheduler import TimerScheduler
from everloop.features.timers.service import TimerService, follow_timezone
from everloop.features.timers.tools import TimerToolSet
from everloop.worker.jobs import Job


class TimersFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {404: ("timer_not_found",), 409: ("held_by_hook", "timer_ambiguous", "too_many_timers")}

    def __init__(self, core: Core) -> None:
        scheduler = TimerScheduler(core.writer, core.set_aside)
        self.services = [TimerService(core.writer, core.sends)]
        self.tool_sets = [TimerToolSet(core.writer)]
        core.sessions.on_timezone_change.append(follow_timezone)
        self.jobs = [Job(scheduler.fire_timers, every_seconds=0.25, wake=scheduler.worklist.wake)]
