"""Carry out one round of a chaos run: start a cluster, let the storm blow, and collect what happened."""

import asyncio
import math
import time
import traceback
from dataclasses import dataclass

from tests.chaos import network, plan
from tests.chaos.client import AGENT
from tests.chaos.cluster import running_cluster
from tests.chaos.faults import FLEET_FAULTS, USUAL_FAULTS
from tests.chaos.record import Record, note_firings
from tests.chaos.storm import Storm
from tests.features.triggers.senders import SECRET
from tests.support.client import ok

SABOTAGES = {
    "unfenced": {"plugins": "tests.chaos.unfenced"},
    "loose_answers": {"plugins": "tests.chaos.loose_answers"},
    "no_receipts": {"plugins": "tests.chaos.no_receipts"},
    "no_parking": {"outage_wait_seconds": 0},
    "async_standby": {},
}
"""The ways to take a protection out, each with the settings that it gives the replicas."""

_SETTINGS = {
    # The quick retries run out well within a provider's outage.
    "model_retry_seconds": 0.1,
    # An outage lasts seconds here, so the waits of parked sends are cut to match.
    "outage_retry_seconds": 0.5,
    "webhook_timeout_seconds": 2,
    "webhook_retry_seconds": ",".join(["1"] * 20),
}
# This budget is so small that many conversations are folded.
_CONTEXT = {"budget_tokens": 2200, "keep_unfolded_sends": 1}
_TRIGGER = {
    "scheme": "standard",
    "secret": SECRET,
    "agent": AGENT,
    "session": "inbound-{{ payload.to }}",
    "input": "{{ payload.text }}",
}
_UNFINISHED = """SELECT 1 FROM everloop.sessions WHERE due_at IS NOT NULL
                 UNION ALL SELECT 1 FROM everloop.webhook_deliveries WHERE due_at IS NOT NULL LIMIT 1"""


@dataclass(frozen=True)
class Form:
    seed: str = "1"
    sends: int = 2000
    """The least number of sends that clients follow. Child sessions and repeating timers add more."""
    strikes: int = 1
    """The least number of times that each kind of fault is injected."""
    late_answers: int = 0
    """The least number of answers that clients repeat late, as they do when a fault interrupts an approved call."""
    overlap: int = 3
    """The most faults that are injected together."""
    clients: int = 100
    calm_seconds: float = 2
    """The usual time from a recovery to the next fault."""
    lease_seconds: float = 3
    fleet: bool = False
    faults: tuple[str, ...] = ()
    """The names of the faults to inject. If it is empty, all that this machine allows are injected."""
    turns: tuple[str, ...] = ()
    """The kinds of turn that clients take. If it is empty, they take all."""
    tool_seconds: float = 0.2
    sabotage: str | None = None
    """One of the `SABOTAGES`, with which the run should fail."""
    max_seconds: float = math.inf
    """After this long nothing new begins, even if the least numbers above are not reached."""
    patience_seconds: float = 240
    """After this long, a turn counts as stuck."""

    def fault_names(self):
        names = [name for name in USUAL_FAULTS if name != "partition" or not network.why_unavailable()]
        return self.faults or (*names, *(FLEET_FAULTS if self.fleet else ()))


def run(form):
    record, faults = Record(), form.fault_names()
    with running_cluster(
        _SETTINGS | {"lease_seconds": form.lease_seconds} | SABOTAGES.get(form.sabotage, {}),
        has_namespaces="partition" in faults,
        is_fleet=form.fleet,
        is_synchronous=form.sabotage != "async_standby",
    ) as cluster:
        try:
            _exercise(form, faults, cluster, record)
        except Exception:  # noqa: BLE001
            # The logs, and the rounds that follow, are still worth having.
            record.crash = traceback.format_exc()
        record.logs = "\n".join(replica.output for replica in cluster.replicas)
    return record


def _exercise(form, faults, cluster, record):
    api, model = cluster.replicas[0].api, cluster.model
    tools = [_tool_endpoint(model, name, form.tool_seconds) for name in plan.TOOLS]
    hook, webhook = model.endpoint("hook"), model.endpoint("webhook")
    ok(api.put(f"/agents/{AGENT}", json=_agent(tools, hook)))
    ok(api.post("/webhooks", json={"url": webhook.url, "events": ["send.completed", "send.aborted"]}), 201)
    record.trigger_path = ok(api.put("/triggers/inbound", json=_TRIGGER))["path"]
    note_firings(cluster)
    asyncio.run(Storm(form, faults, cluster, record).blow())
    _wind_down(form, cluster, record)
    record.collect(cluster, tools, hook, webhook)


def _tool_endpoint(model, name, seconds):
    return model.endpoint(name, sleep=seconds, **{"drop": 1} if name == plan.NEVER_ANSWERS else {"reply": "done"})


def _agent(tools, hook):
    return {
        "tools": [*(tool.tool(**plan.TOOLS[tool.name]) for tool in tools), {"type": "builtin", "name": "subagents"}],
        "hooks": [
            hook.hook("tool.before", tools=[plan.GUARDED], timeout_seconds=600),
            hook.hook("send.end", timeout_seconds=600),
        ],
        "context": _CONTEXT,
    }


def _wind_down(form, cluster, record):
    """Stop the repeating timers, and wait until every send has ended and its hooks and webhooks have been told."""
    for session, timer in record.repeating.items():
        ok(cluster.replicas[0].api.delete(f"/sessions/{session}/timers/{timer['id']}"), 204)
    deadline = time.monotonic() + form.patience_seconds
    while time.monotonic() < deadline and cluster.sql(_UNFINISHED):
        time.sleep(0.2)
