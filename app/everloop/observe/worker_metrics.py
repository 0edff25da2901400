"""Adds up the metrics of the processes of `serve --workers`, using prometheus_client's multiprocess mode.

Each worker writes its values to files in one folder, and the worker that is scraped reads them all. The counters of a
worker that has died stay in the sums, and its gauges do not.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, multiprocess

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_FOLDER_PREFIX = "everloop-metrics-"


@contextmanager
def sharing_metrics() -> Iterator[None]:
    """Make the processes that start inside the block share their metrics, through a new folder."""
    with TemporaryDirectory(prefix=_FOLDER_PREFIX) as folder:
        handle = os.open(folder, os.O_RDONLY)
        # systemd deletes old temporary files, unless their folder is locked.
        fcntl.flock(handle, fcntl.LOCK_SH)
        os.environ[_FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[_FOLDER_VARIABLE]
            os.close(handle)


def are_metrics_shared() -> bool:
    """Return whether this is a worker of `serve --workers`. An application that embeds us may have its own folder."""
    return Path(os.environ.get(_FOLDER_VARIABLE, "")).name.startswith(_FOLDER_PREFIX)


def forget_worker(pid: int) -> None:
    """Take the gauges of a worker that has ended out of the sums."""
    multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


class WorkerMetrics:
    """Collects from all the workers. Values that are read on demand, such as memory, count only once `sample`d."""

    def __init__(self, read_gauges: Callable[[], dict[str, tuple[str, float]]]) -> None:
        """`read_gauges` returns the description and the value of each gauge of this process, by name."""
        self.registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
        self._read_gauges = read_gauges
        self._process = ProcessCollector(registry=None)
        self._gauges: dict[str, Gauge] = {}
        self._cpu = Counter("process_cpu_seconds", "User and system CPU time of all the workers.", registry=None)
        self._cpu_seconds = 0.0

    def sample(self) -> None:
        """Write this process's current values to its files."""
        values = self._read_gauges()
        for family in self._process.collect():
            value = family.samples[0].value
            if family.name == "process_cpu_seconds":
                self._cpu.inc(max(0, value - self._cpu_seconds))
                self._cpu_seconds = value
            else:
                values[family.name] = family.documentation, value
        for name, (description, value) in values.items():
            if name not in self._gauges:
                is_time = name == "process_start_time_seconds"
                self._gauges[name] = Gauge(
                    name, description, registry=None, multiprocess_mode="livemax" if is_time else "livesum"
                )
            self._gauges[name].set(value)
