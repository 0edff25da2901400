"""Prometheus metrics of what this process has done since it started."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from everloop.domain.event import STREAM_ENDING_EVENTS
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.writes import PendingWrites
from everloop.observe.observer import ModelRequestRecord, Observer, ended_calls

M = TypeVar("M", Counter, Histogram)

MAX_NAMES = 100

_NAME_CHARS = 100
_BUCKET_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 1800)


class LabelLimiter:
    """Limits how many values a label can have.

    Users choose the names of models and tools, and each value is a time series that never goes away.
    """

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def label(self, name: str) -> str:
        """Return the label for a name: the name itself if it is among the first `MAX_NAMES` seen, or else `other`."""
        if len(self._seen) < MAX_NAMES:
            self._seen.add(name[:_NAME_CHARS])
        return name[:_NAME_CHARS] if name[:_NAME_CHARS] in self._seen else "other"


class Metrics(Observer):
    """Counts sends, model calls and tool calls in a Prometheus registry of its own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._models, self._tools = LabelLimiter(), LabelLimiter()
        counter, seconds = self._counter, self._histogram
        self._sends = _cached_labels(
            counter("sends", "Sends that ended or began to wait.", "status", "source", "reason")
        )
        self._send_seconds = seconds("send", "Running time of sends that ended.")
        self._queue_seconds = seconds("queue_wait", "From a send's acceptance to its start.")
        self._model_calls = _cached_labels(counter("model_calls", "Requests to models.", "model", "outcome"))
        self._model_seconds = _cached_labels(seconds("model_call", "Length of requests that got a reply.", "model"))
        self._first_token = _cached_labels(
            seconds("first_token", "From a request to its first text or reasoning.", "model")
        )
        self._tokens = _cached_labels(
            counter("tokens", "Input includes cached, and output includes reasoning.", "model", "type")
        )
        self._cost = _cached_labels(counter("cost_dollars", "Spent on models that have a price.", "model"))
        self._tool_calls = _cached_labels(counter("tool_calls", "Tool calls that got a result.", "tool", "outcome"))
        self._parkings = counter("parkings", "Times that a send was parked because its model failed.", "reason")
        self._takeovers = counter("takeovers", "Sessions taken from a process whose lease ran out.")
        self._timer_lag = seconds("timer_lag", "From a timer's slot to its firing.")
        self.sink_events = counter("sink_events", "Events meant for a sink.", "sink", "outcome")
        self.item_failures = counter("item_failures", "Times that a job set an item aside.", "job_name")
        self.task_failures = counter("task_failures", "Times that a background task was restarted.", "task")
        self.webhook_attempts = counter("webhook_attempts", "Requests to webhooks.", "outcome")

    def committed(self, session: Session, writes: PendingWrites) -> None:
        for event in writes.events:
            if send := event.send:
                self._count_send(event.type, send)
        if writes.calls:
            for call, event in ended_calls(writes):
                # A tool name that the model invented must not use up a label.
                tool = self._tools.label(call.name) if call.attempts else "other"
                self._tool_calls(tool, "error" if event.message and event.message.is_error else "ok").inc()
        if writes.took_over:
            self._takeovers.inc()
        if writes.timer_lag is not None:
            self._timer_lag.observe(writes.timer_lag)

    def model_request_ended(self, session: Session, request: ModelRequestRecord) -> None:
        model = self._models.label(request.model.name)
        self._model_calls(model, request.error or "ok").inc()
        if request.first_token_seconds is not None:
            self._first_token(model).observe(request.first_token_seconds)
        if request.reply:
            self._model_seconds(model).observe(request.seconds)
        if not (usage := request.usage):
            return
        for type_, count in (
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cached", usage.cached_tokens),
            ("reasoning", usage.reasoning_tokens),
        ):
            if count > 0:
                self._tokens(model, type_).inc(count)
        if usage.cost:
            self._cost(model).inc(usage.cost)

    def _count_send(self, event: str, send: Send) -> None:
        if event == "send.started" and send.started_at:
            self._queue_seconds.observe(max(0, (send.started_at - send.created_at).total_seconds()))
        elif event == "send.parked" and send.parked and not send.parked.child_id:
            self._parkings.labels(send.parked.error.code).inc()
        elif event in STREAM_ENDING_EVENTS:
            self._sends(send.status, send.source, reason_of(send) or "").inc()
            if send.has_ended and send.started_at:
                self._send_seconds.observe(send.earlier_seconds)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"everloop_{name}", description, labels, registry=self.registry)

    def _histogram(self, name: str, description: str, *labels: str) -> Histogram:
        return Histogram(
            f"everloop_{name}_seconds", description, labels, registry=self.registry, buckets=_BUCKET_SECONDS
        )


def _cached_labels(metric: M) -> Callable[..., M]:
    """Return a cached `metric.labels`. The library's own method validates and takes a lock on every call."""
    return cache(metric.labels)


def reason_of(send: Send) -> str | None:
    """Return a send's error code or stop reason. These have few values, unlike an abort's free-text reason."""
    return send.error.code if send.error else send.stop_reason
