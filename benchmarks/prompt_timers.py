"""A plugin that makes the service look for due timers on `SIGUSR2`, and read the database's clock before it fires one.

The service does both by itself, but it waits up to a quarter of a second for the one and longer for the other. A
year has too many hours to wait for each. Only those waits are cut short.
"""

import asyncio
import signal
import time

from sqlalchemy import func, select

from everloop.domain.clock import follow_database
from everloop.features.timers.scheduler import TimerScheduler
from everloop.store.query import Query

_TIME = Query(select(func.clock_timestamp()))
_fire_timers, _fire = TimerScheduler.fire_timers, TimerScheduler._fire


async def _listen_and_fire_timers(self):
    if not hasattr(self, "hears_signal"):
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, self.worklist.wake.set)
        self.hears_signal = True
    return await _fire_timers(self)


async def _follow_clock_and_fire(self, due):
    asked_at = time.monotonic()
    follow_database((await self._writer.db.first(_TIME))[0], asked_at, time.monotonic())
    await _fire(self, due)


TimerScheduler.fire_timers, TimerScheduler._fire = _listen_and_fire_timers, _follow_clock_and_fire
