"""Chooses which of a generator's yields become `tool.progress` events, so that few are stored however many come."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from everloop.domain import jsontext
from everloop.domain.call import Result
from everloop.domain.jsontext import Json

MAX_CHARS = 2000
BURST = 20
"""How many of a call's first yields are all sent. After them, a yield replaces any that is still waiting."""
_TICK_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class ProgressListener:
    """Where the progress of one call goes."""

    report: Callable[[Json], None]
    """Takes the `text` and `data` of an event. It is called on the event loop."""
    screens_result: bool = False
    """Whether a hook may rewrite the result. A yield is then sent only when it is sure not to be the result."""


class Progress:
    """The yields of one call that have yet to be sent. Only `add` may be called from another thread."""

    def __init__(self, listener: ProgressListener) -> None:
        self._listener = listener
        self._lock = threading.Lock()
        self._ready: list[tuple[str, bool]] = []
        self._latest: tuple[str, bool] | None = None
        """The last yield, which is held back for a moment, because it is the result if the generator now ends."""
        self._started_at = self._latest_at = self._next_at = time.monotonic()
        self._burst_left = BURST

    def add(self, yielded: Result, is_json: bool) -> None:
        with self._lock:
            self._release_latest()
            self._latest, self._latest_at = (yielded.text, is_json), time.monotonic()

    async def keep_sending(self) -> None:
        """Send what is ready: at most once a second after the burst, and ever less often after the first minute."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            with self._lock:
                if now - self._latest_at >= _TICK_SECONDS and not self._listener.screens_result:
                    self._release_latest()
                if self._ready and (self._burst_left > 0 or now >= self._next_at):
                    self._next_at = now + max(1, (now - self._started_at) / 60)
                    self._send()

    def end(self, last_is_result: bool) -> None:
        with self._lock:
            if not last_is_result:
                self._release_latest()
            self._send()

    def _release_latest(self) -> None:
        if self._latest:
            self._ready[max(0, self._burst_left) :] = [self._latest]
            self._latest = None

    def _send(self) -> None:
        for text, is_json in self._ready:
            data = None
            if len(text) > MAX_CHARS:
                text = text[: MAX_CHARS - 1] + "…"
            elif is_json:
                # The text of an image is its label.
                with suppress(ValueError):
                    data = jsontext.parse(text)
            self._listener.report({"text": text, "data": data})
        self._burst_left -= len(self._ready)
        self._ready = []
