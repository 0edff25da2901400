"""Creates the observers that a process's settings and plugins ask for."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from everloop.domain.errors import SetupError
from everloop.domain.log import log
from everloop.observe.health import Health
from everloop.observe.jsonl import JsonlFile
from everloop.observe.logs import SendLog
from everloop.observe.masking import Masker
from everloop.observe.metrics import Metrics
from everloop.observe.observer import EventSerializer, Observer, ObserverGroup
from everloop.observe.sinks import Sink, Write
from everloop.settings import Settings

if TYPE_CHECKING:
    from everloop.observe.spans import Spans


@asynccontextmanager
async def observing(
    settings: Settings, metrics: Metrics, health: Health, plugin_sinks: Mapping[str, Write], serialize: EventSerializer
) -> AsyncIterator[Observer]:
    """Yield one observer that forwards to the metrics, the log, the sinks and the tracer. Close them on exit."""
    writers = dict(plugin_sinks)
    if settings.events_file:
        # No function can have this name, so it cannot clash with a plugin's sink.
        writers["events-file"] = JsonlFile(
            settings.events_file, int(settings.events_file_mb * 1e6), settings.events_file_keep
        )
    observers: list[Observer] = [metrics, SendLog()] if settings.logs_traffic else [metrics]
    mask = Masker(settings.mask_keys)
    async with AsyncExitStack() as stack:
        for name, write in writers.items():
            observers.append(sink := Sink(name, write, serialize, mask, settings.sink_queue, metrics.sink_events))
            stack.push_async_callback(sink.close)
            health.watch(f"the sink {name}", sink.fault, essential=False)
        if spans := _spans(os.environ, mask):
            observers.append(spans)
            stack.push_async_callback(spans.close)
        yield ObserverGroup(observers)


def _spans(variables: Mapping[str, str], mask: Masker) -> "Spans | None":
    """Return a tracer if the `OTEL_` variables ask for one.

    Platforms set these variables for every program, so an unsupported exporter only causes a warning.
    """

    def first_set(*names: str) -> str:
        return next(filter(None, (variables.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")

    endpoint = first_set("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    exporters = first_set("TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    if exporters == "none" or first_set("SDK_DISABLED") == "true":
        return None
    protocol = first_set("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if "otlp" not in exporters.replace(",", " ").split() or protocol != "http/protobuf":
        log.warning("traces are off: they go only by otlp over http/protobuf", exporter=exporters, protocol=protocol)
        return None
    try:
        from everloop.observe.spans import Spans

        return Spans(mask)
    except ModuleNotFoundError:
        log.warning("traces are off: install everloop[otel]")
        return None
    except ValueError as error:
        raise SetupError(f"An OTEL_ variable cannot be used: {error}") from None
