"""The record of a chaos run: what clients asked for and received, what is stored, and what the endpoints were sent."""

import json
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import combinations, cycle
from typing import NamedTuple

from tests.chaos.plan import Script
from tests.support.client import Frame, Session

_ENDS = ("send.completed", "send.failed", "send.aborted")
# The time of the transaction is the one by which a timer was found due, so it names the slot exactly.
_NOTE_FIRINGS = (
    "CREATE TABLE public.firings (session_id bigint, fired_at timestamptz)",
    """CREATE FUNCTION public.note_firing() RETURNS trigger LANGUAGE plpgsql
       AS 'BEGIN INSERT INTO public.firings VALUES (NEW.session_id, now()); RETURN NULL; END'""",
    """CREATE TRIGGER note_firing AFTER INSERT ON everloop.sends
       FOR EACH ROW WHEN (NEW.source = 'timer') EXECUTE FUNCTION public.note_firing()""",
)
_FIRINGS = "SELECT public_id, fired_at FROM public.firings JOIN everloop.sessions ON id = session_id"
_FOLDED = "SELECT public_id FROM everloop.folds JOIN everloop.sessions ON id = session_id"
_RESTORES = "SELECT evidence FROM everloop.restore_marker WHERE restored_at IS NOT NULL"
_COLLECTORS = 6


class Strike(NamedTuple):
    """One injection of a fault."""

    fault: str
    began: float
    ended: float


@dataclass
class Bout:
    """Faults that were injected together, and how many seconds after the last one's end the service had healed."""

    strikes: list[Strike] = field(default_factory=list)
    serving_after: float | None = None
    """Every replica had completed a new send."""
    drained_after: float | None = None
    """Every client had finished the turn that it was in."""

    def overlaps(self):
        """Return each pair of strikes that were in force at the same moment."""
        return [(a, b) for a, b in combinations(sorted(self.strikes), 2) if a.began < b.ended and b.began < a.ended]


@dataclass
class Witness:
    """A record of what a client saw of one send."""

    session: str
    script: Script
    index: int | None = None
    frames: list[Frame] = field(default_factory=list)
    answers: list[tuple[str, dict]] = field(default_factory=list)
    """The key and the body of each `resume` that was accepted."""
    longest_silence: float = 0
    heard_at: float = field(default_factory=time.monotonic)

    @property
    def is_over(self):
        return bool(self.frames) and self.frames[-1].type in _ENDS

    @property
    def messages(self):
        return [frame.data["message"] for frame in self.frames if frame.type == "message.created"]

    @property
    def was_parked(self):
        return any(frame.type == "send.parked" for frame in self.frames)

    def hear(self, frame):
        now = time.monotonic()
        self.longest_silence, self.heard_at = max(self.longest_silence, now - self.heard_at), now
        self.index = self.index or frame.data["send_index"]
        self.frames.append(frame)


@dataclass
class Stored:
    """One send and its messages, as the API returns them."""

    send: dict
    messages: list[dict]

    @property
    def place(self):
        return self.send["session_id"], self.send["index"]

    def texts(self, role):
        return [message["text"] for message in self.messages if message["role"] == role]


@dataclass
class Record:
    witnesses: list[Witness] = field(default_factory=list)
    sessions: set[str] = field(default_factory=set)
    """The conversations that clients made and did not delete."""
    repeating: dict[str, dict] = field(default_factory=dict)
    """The repeating timers, by session."""
    edited: set[tuple[str, int]] = field(default_factory=set)
    """The sends that an edit replaced."""
    forks: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The original of each fork, and the last send that was copied."""
    deleted: list[Script] = field(default_factory=list)
    """The scripts whose sessions were deleted."""
    reruns: Counter = field(default_factory=Counter)
    """How often a person let a repeated call run, by its tag."""
    tasks: Counter = field(default_factory=Counter)
    """How many background tasks each session started."""
    workflows: list[tuple[tuple[Script, ...], Script, dict]] = field(default_factory=list)
    """The agents of each workflow, the calls of its `tool` nodes, and its run as the client last read it."""
    trigger_path: str = ""
    events: set[str] = field(default_factory=set)
    """The names of the scripts that were sent as events, directly or through the trigger."""
    mishaps: list[str] = field(default_factory=list)
    """The errors that stopped a client or a fault."""
    crash: str | None = None
    """The traceback of an error that ended the run before everything was collected."""
    turns: Counter = field(default_factory=Counter)
    bouts: list[Bout] = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    seconds: float = 0

    listed: set[str] = field(default_factory=set)
    """The conversations that the service lists."""
    stored: list[Stored] = field(default_factory=list)
    copies: list[Stored] = field(default_factory=list)
    """The sends that a fork copied, which are not in `stored`."""
    folds: dict[str, list[dict]] = field(default_factory=dict)
    effects: dict[str, list[dict]] = field(default_factory=lambda: defaultdict(list))
    """The headers of each request that a tool got, by its tag."""
    hook_events: list[dict] = field(default_factory=list)
    webhook_events: list[dict] = field(default_factory=list)
    firings: list[tuple[str, datetime]] = field(default_factory=list)
    restores: list[str] = field(default_factory=list)
    """The service's evidence, if it took the database for a restored one."""
    logs: str = ""

    @property
    def faults(self):
        return Counter(strike.fault for bout in self.bouts for strike in bout.strikes)

    @property
    def scripts(self):
        """Every script that should be in the log."""
        followed = (script for witness in self.witnesses for script in witness.script.family())
        return [*followed, *(leaf for leaves, _, _ in self.workflows for leaf in leaves)]

    @property
    def callers(self):
        """Every script whose calls may have run."""
        return [*self.scripts, *self.deleted, *(steps for _, steps, _ in self.workflows)]

    def collect(self, cluster, tools, hook, webhook):
        api = cluster.replicas[0].api
        self.listed = {session["id"] for session in api.all("/sessions", limit=1000)}
        ids = {send["session_id"] for send in api.all("/sends", limit=1000)}
        folded = {id_ for (id_,) in cluster.sql(_FOLDED)}
        sessions = map(Session, cycle(replica.api for replica in cluster.replicas), ids)
        with ThreadPoolExecutor(_COLLECTORS) as threads:
            for session, *lists in threads.map(partial(_read_session, folded), sessions):
                self._add_session(session, *lists)
        for call in (call for tool in tools for call in tool.calls()):
            self.effects[json.loads(call["body"])["tag"]].append(call["headers"])
        self.hook_events, self.webhook_events = hook.bodies(), webhook.bodies()
        self.firings = cluster.sql(_FIRINGS)
        self.restores = [evidence for (evidence,) in cluster.sql(_RESTORES)]
        self.counts["model calls answered 503, 429 or cut"] = cluster.provider.failed.total()

    def _add_session(self, session, all_messages, sends, folds):
        messages, last_copied = defaultdict(list), self.forks.get(session, (None, 0))[1]
        for message in all_messages:
            messages[message["send_index"]].append(message)
        for send in sorted(sends, key=lambda send: send["index"]):
            (self.copies if send["index"] <= last_copied else self.stored).append(Stored(send, messages[send["index"]]))
        self.folds[session] = folds

    def figures(self):
        """Return counts by name, which can be added to those of other rounds."""
        sends = [stored.send for stored in self.stored]
        frames = Counter(frame.type for witness in self.witnesses for frame in witness.frames)
        results = [text for stored in self.stored for text in stored.texts("tool")]
        repeated = {call.tag for script in self.scripts for call in script.calls if call.is_repeated}
        ran_again = {tag for tag, requests in self.effects.items() if len(requests) > 1}
        return {
            "seconds of storm": round(self.seconds),
            "sends that a client followed": len(self.witnesses),
            "sends stored": len(sends),
            **Counter(sorted(f"  source {send['source']}" for send in sends)),
            **Counter(sorted(f"  {send['status']}" for send in sends)),
            "followed sends that were parked": sum(witness.was_parked for witness in self.witnesses),
            "takeovers": self.logs.count("taking over"),
            "drafts reset": frames["draft.reset"],
            "waits for a person": frames["send.waiting"],
            "tool calls that ran": len(self.effects),
            "tool calls that ran again": len(ran_again - repeated),
            "calls that the model repeated": len(repeated),
            "tool calls of unknown outcome": sum("unknown" in text and "<aborted" not in text for text in results),
            "folds": sum(map(len, self.folds.values())),
            "hook deliveries": len(self.hook_events),
            "webhook deliveries": len(self.webhook_events),
            **self.counts,
        }


def note_firings(cluster):
    for statement in _NOTE_FIRINGS:
        cluster.sql(statement)


def _read_session(folded, session):
    messages = session.messages(limit=1000, include_superseded=True)
    sends = session.api.all(f"{session.path}/sends", limit=1000, include_superseded=True)
    folds = session.api.all(f"{session.path}/folds", limit=1000) if session.id in folded else []
    return session.id, messages, sends, folds
