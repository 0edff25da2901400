"""Check the record of a chaos run against each promise that the service makes."""

import json
import traceback
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from tests.chaos.plan import GUARDED, ITERATIONS, MAY_REPEAT
from tests.chaos.record import Stored
from tests.support.client import replies

_SCRIPTED_SOURCES = ("user", "timer", "event", "parent")


class Violation(NamedTuple):
    promise: str
    detail: str


def violations(record):
    if record.crash:
        return [Violation("the run reaches its end", detail) for detail in (record.crash, *record.mishaps)]
    by_name = _exchanges(record)
    found = {
        "no acknowledged write is lost": _lost_writes(record),
        "a failover is not taken for a restore": record.restores,
        "every send is stored once": _lost_or_doubled(record, by_name),
        "every send ends well": _stuck_or_failed(record),
        "inputs keep their order": _out_of_order(record, by_name),
        "an event is never the user's": _wrong_sources(record, by_name),
        "the log is what happened": (
            fault
            for script in record.scripts
            for stored in by_name[script.name]
            for fault in _wrong_log(script, stored, record)
        ),
        "no effect repeats": _repeated_effects(record, by_name),
        "nothing runs unapproved": _unapproved_effects(record),
        "no slot fires twice": _doubled_slots(record),
        "the text is exact": _wrong_streams(record),
        "sessions are as clients left them": _wrong_sessions(record, by_name),
        "a workflow returns its leaves' answers": _wrong_workflows(record, by_name),
        "hooks and webhooks hear of everything": _missed_deliveries(record),
        "a fold is stored once": _doubled_folds(record),
        "nothing else goes wrong": [*record.mishaps, *_errors(record.logs)],
    }
    return [Violation(promise, detail) for promise, details in found.items() for detail in _run_check(details)]


def _run_check(details):
    """A record can be too damaged for a check to read. That breaks its promise, and the other checks still run."""
    try:
        yield from details
    except (LookupError, TypeError, ValueError):
        yield traceback.format_exc()


def _exchanges(record):
    """Return each input with the messages that follow it in its send, by the name of the input's script."""
    by_name = defaultdict(list)
    for stored in record.stored:
        starts = [n for n, message in enumerate(stored.messages) if message["source"] in _SCRIPTED_SOURCES]
        for start, end in pairwise([*starts, None]):
            by_name[stored.messages[start]["text"].rpartition(" ")[2]].append(
                Stored(stored.send, stored.messages[start:end])
            )
    return by_name


def _lost_writes(record):
    """Whatever a client was told of must be stored, even if the client never heard the end of that send."""
    yield from (f"the session {session} is missing" for session in record.sessions - record.listed)
    by_place = {stored.place: stored for stored in record.stored}
    for witness in (witness for witness in record.witnesses if witness.index):
        if not (stored := by_place.get((witness.session, witness.index))):
            yield f"the send of {witness.script.name} is missing"
            continue
        kept = {(message["seq"], message["created_at"]) for message in stored.messages}
        for message in witness.messages:
            if (message["seq"], message["created_at"]) not in kept:
                yield f"message {message['seq']} of {witness.session} is missing, or was written again"


def _lost_or_doubled(record, by_name):
    for script in record.scripts:
        if (count := len(by_name[script.name])) != 1:
            yield f"{script.name} is in the log {count} times"
    followed = {(witness.session, witness.index) for witness in record.witnesses}
    conversations = record.sessions - set(record.repeating)
    for stored in record.stored:
        is_asked_for = stored.place in followed or stored.send["source"] == "task"
        if stored.send["session_id"] in conversations and not is_asked_for:
            yield f"nobody asked for {stored.place}"
    woken = Counter(stored.send["session_id"] for stored in record.stored if stored.send["source"] == "task")
    for session in woken | record.tasks:
        if woken[session] != record.tasks[session]:
            yield f"the {record.tasks[session]} tasks of {session} woke it {woken[session]} times"


def _out_of_order(record, by_name):
    last_seq = Counter()
    for witness in record.witnesses:
        for stored in by_name[witness.script.name][:1]:
            if stored.messages[0]["seq"] < last_seq[witness.session]:
                yield f"{witness.script.name} overtook an earlier input"
            last_seq[witness.session] = stored.messages[0]["seq"]


def _wrong_sources(record, by_name):
    for script in record.scripts:
        for stored in by_name[script.name]:
            sources = stored.send["source"], stored.messages[0]["source"]
            if sources.count("event") != 2 * (script.name in record.events):
                yield f"the send and the input of {script.name} have the sources {sources}"


def _stuck_or_failed(record):
    abortable = {(witness.session, witness.index) for witness in record.witnesses if witness.script.may_abort}
    deferrable = {(witness.session, witness.index) for witness in record.witnesses if witness.script.may_be_deferred}
    for send, place in ((stored.send, stored.place) for stored in record.stored):
        was_aborted = send["status"] == "aborted" and place in abortable
        endings = ("end_turn", "deferred") if place in deferrable else ("end_turn",)
        if not ((send["status"] == "completed" and send["stop_reason"] in endings) or was_aborted):
            yield f"{send['session_id']}/{send['index']} is {send['status']}: {send['error'] or send['stop_reason']}"
    for witness in record.witnesses:
        if not witness.is_over:
            last = [frame.type for frame in witness.frames[-3:]]
            yield f"the client of {witness.script.name} never heard the end of {witness.session}, only {last}"


def _wrong_log(script, stored, record):
    said = [message for message in stored.messages if message["role"] == "assistant"]
    was_deferred = stored.send["stop_reason"] == "deferred"
    must_finish = stored.send["status"] == "completed" and not (script.may_be_steered or was_deferred)
    if len(said) > len(script.steps) or (must_finish and len(said) < len(script.steps)):
        yield f"{script.name} has {len(said)} replies for {len(script.steps)} rounds"
    for message, wordings in zip(said, script.wordings, strict=False):
        if message["text"] not in [text[: len(message["text"])] if message["partial"] else text for text in wordings]:
            yield f"{script.name} holds {message['text']!r}, which the model never said"
    for call in (call for message in said for call in message["tool_calls"] or ()):
        results = _results(call, [stored])
        if was_deferred and len(results) == 1 and "task_id" in results[0]:
            task = json.loads(results[0])["task_id"]
            results = _results(call, [other for other in record.stored if other.send["session_id"] == task])
        arguments = json.loads(call["arguments"])
        if len(results) != 1:
            yield f"a call of {script.name} has {len(results)} results"
        elif child := next((child for child in script.children if child.input == arguments.get("task")), None):
            if not any(text in results[0] for text in child.wordings[-1]):
                yield f"{script.name} got {results[0]!r} from its child"
        elif results == ["done"]:
            if not record.effects.get(arguments["tag"]):
                yield f"{arguments['tag']} has a result, but never ran"
        elif not script.may_abort and not _is_excused(script, arguments["tag"], results[0]):
            yield f"{arguments['tag']} ended as {results[0]!r}"


def _results(call, sends):
    return [message["text"] for stored in sends for message in stored.messages if message["tool_call_id"] == call["id"]]


def _is_excused(script, tag, result):
    (call,) = (call for call in script.calls if call.tag == tag)
    if call.tool == "mail":
        return "task_id" in result
    return (call.refused and "denied" in result) or (call.tool not in MAY_REPEAT and "unknown" in result)


def _repeated_effects(record, by_name):
    for script in record.callers:
        results = [text for stored in by_name[script.name] for text in stored.texts("tool")]
        for call in script.calls:
            keys = [headers["idempotency-key"] for headers in record.effects.get(call.tag, ())]
            if call.is_repeated and results[:1] == ["done"]:
                # The model knew that the first call had worked, so it meant the second as another.
                is_right = len(keys) == len(set(keys)) <= 2
            else:
                is_right = len(set(keys)) <= 1 and (call.tool in MAY_REPEAT or len(keys) <= 1 + record.reruns[call.tag])
            if not is_right:
                yield f"{call.tool} {call.tag} ran {len(keys)} times, under {len(set(keys))} keys"


def _unapproved_effects(record):
    guarded = {event["arguments"]["tag"] for event in record.hook_events if event["point"] == "tool.before"}
    for call in (call for script in record.callers for call in script.calls):
        for headers in record.effects.get(call.tag, ()):
            if call.tool == "refund" and (call.refused or "everloop-approved-by" not in headers):
                yield f"{call.tag} ran without approval"
            if call.tool == GUARDED and call.tag not in guarded:
                yield f"{call.tag} ran without its guard"


def _doubled_slots(record):
    """A timer that fires once is a send like any other, which must be stored once."""
    for session, timer in record.repeating.items():
        first, interval = datetime.fromisoformat(timer["next_at"]), timedelta(seconds=timer["every_seconds"])
        slots = Counter((time - first) // interval for fired, time in record.firings if fired == session)
        if not slots:
            yield f"{session} never fired"
        yield from (f"slot {slot} of {session} fired {n} times" for slot, n in slots.items() if n > 1 or slot < 0)


def _wrong_streams(record):
    by_index = {stored.place: stored for stored in record.stored}
    for witness in record.witnesses:
        if witness.is_over and (stored := by_index.get((witness.session, witness.index))):
            if (heard := replies(witness.frames)) != stored.texts("assistant"):
                yield f"the client of {witness.script.name} holds {heard}, and the log {stored.texts('assistant')}"
            # An edit may have marked the messages since.
            if witness.messages != [message | {"superseded": False} for message in stored.messages]:
                yield f"the client of {witness.script.name} was told of other messages than the log has"
            if witness.frames[-1].type != f"send.{stored.send['status']}":
                yield f"the client of {witness.script.name} heard {witness.frames[-1].type} of {stored.send['status']}"


def _wrong_sessions(record, by_name):
    yield from (f"nobody asked for {session}" for session in record.listed - record.sessions)
    yield from (f"{script.name} outlived its session" for script in record.deleted if by_name[script.name])
    superseded = {stored.place for stored in record.stored if stored.send["superseded"]}
    yield from (f"{place} is not as its edit left it" for place in superseded ^ record.edited)
    conversations = defaultdict(list)
    for stored in (*record.copies, *record.stored):
        if not stored.send["superseded"]:
            conversations[stored.send["session_id"]] += stored.messages

    def texts(session, last_index):
        return [message["text"] for message in conversations[session] if message["send_index"] <= last_index]

    for fork, (original, last_index) in record.forks.items():
        if texts(fork, last_index) != texts(original, last_index):
            yield f"{fork} is not a copy of {original}"


def _wrong_workflows(record, by_name):
    for leaves, steps, run in record.workflows:
        answers = [text for leaf in leaves for stored in by_name[leaf.name] for text in stored.texts("assistant")[-1:]]
        *outputs, looped = run.get("output") or [None]
        is_whole = looped == ITERATIONS and len(outputs) == len(answers) == len(leaves)
        if not (is_whole and all(map(str.endswith, outputs, answers))):
            yield f"the workflow of {leaves[0].name} is {run.get('status')} with {run.get('output')}"
            continue
        for call, node in zip(steps.calls, (node for node in run["nodes"] if node["type"] == "tool"), strict=True):
            result = node["error"]["message"] if node["error"] else node["output"]
            if not (record.effects.get(call.tag) if result == "done" else _is_excused(steps, call.tag, result)):
                yield f"the node of {call.tag} ended as {result!r}, after {len(record.effects.get(call.tag, ()))} calls"


def _missed_deliveries(record):
    """A delivery may come again after a crash, but it must then have the same id."""
    ended = [stored.place for stored in record.stored if stored.send["session_id"] in record.sessions]
    end_hooks = [event for event in record.hook_events if event["point"] == "send.end"]
    for name, events, id_ in (("hook", end_hooks, "delivery_id"), ("webhook", record.webhook_events, "id")):
        ids = defaultdict(set)
        for event in events:
            ids[event["session_id"], event["send_index"]].add(event[id_])
        yield from (f"the {name} got {place} under {len(ids[place])} ids" for place in ended if len(ids[place]) != 1)


def _doubled_folds(record):
    for session, folds in record.folds.items():
        reached = [fold["through_send"] for fold in folds if not fold["discarded"]]
        if len(reached) != len(set(reached)):
            yield f"{session} has folds through the sends {reached}"


def _errors(logs):
    return [line for line in logs.splitlines() if "[error" in line.lower()]
