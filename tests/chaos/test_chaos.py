"""The short form of the chaos run, and proof that its checker can fail."""

import os
import pickle
import socket
from dataclasses import replace

import pytest

from tests.chaos import network
from tests.chaos.checker import violations
from tests.chaos.faults import USUAL_FAULTS
from tests.chaos.plan import KINDS, MAY_REPEAT, NEVER_ANSWERS
from tests.chaos.run import Form, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def record():
    return run(Form(sends=60, clients=len(KINDS), calm_seconds=0.7))


def test_every_promise_holds_through_every_kind_of_fault(record):
    assert violations(record) == [], record.logs
    assert {*record.faults, "partition"} == set(USUAL_FAULTS)
    assert any(bout.overlaps() for bout in record.bouts)
    assert any(witness.was_parked for witness in record.witnesses)
    assert {stored.send["source"] for stored in record.stored} == {"user", "timer", "parent", "task", "event"}
    assert record.counts["trigger deliveries: duplicate"] and record.counts["sends deferred"]
    assert set(record.turns) == set(KINDS)
    assert all(record.figures()[name] for name in ("folds", "answers thrown away", "calls that the model repeated"))


def needs_namespaces():
    if reason := network.why_unavailable():
        stop = pytest.fail if os.environ.get("TEST_EVERYTHING") == "1" else pytest.skip
        stop(f"needs network namespaces, but {reason}")


def test_the_faults_include_a_partition(record):
    needs_namespaces()
    assert record.faults["partition"]


def test_a_cut_link_drops_packets_in_silence_and_other_links_still_work():
    needs_namespaces()
    interfaces = socket.if_nameindex()
    with network.private_network(2) as private:
        with private.database_side():
            servers = [socket.create_server((host, 0)) for host in private.database_hosts]
        with servers[0] as cut, servers[1] as whole, socket.create_connection(cut.getsockname()) as client:
            private.cut(0)
            client.send(b"late")
            with pytest.raises(TimeoutError):
                socket.create_connection(cut.getsockname(), timeout=0.5)
            socket.create_connection(whole.getsockname(), timeout=30).close()
            with cut.accept()[0] as peer:
                with pytest.raises(BlockingIOError):
                    peer.recv(4, socket.MSG_DONTWAIT)
                private.mend(0)
                peer.settimeout(30)
                assert peer.recv(4) == b"late"
    assert socket.if_nameindex() == interfaces


def test_the_checker_catches_the_writes_that_an_asynchronous_standby_loses():
    # A client whose send was lost may wait for it in vain, so its patience is short.
    form = Form(sends=1, clients=16, calm_seconds=1, overlap=1, lease_seconds=2, patience_seconds=10)
    record = run(replace(form, faults=("promote",), turns=("talk",), sabotage="async_standby"))
    assert "no acknowledged write is lost" in {violation.promise for violation in violations(record)}


def test_the_checker_catches_the_sends_that_an_outage_fails_when_none_is_parked():
    form = Form(sends=1, clients=4, calm_seconds=0.5, overlap=1)
    record = run(replace(form, faults=("provider-503",), turns=("talk",), sabotage="no_parking"))
    assert any("is failed" in detail for promise, detail in violations(record) if promise == "every send ends well")


def test_the_checker_catches_a_double_refund_when_answers_are_not_tied_to_their_call():
    # The tools are slow, so that a kill is likely to find refunds running. Kills go on until some have.
    form = Form(sends=1, late_answers=2, overlap=1, clients=24, tool_seconds=3, lease_seconds=2, max_seconds=240)
    record = run(replace(form, faults=("kill",), turns=("approval",), sabotage="loose_answers"))
    repeated = [detail for promise, detail in violations(record) if promise == "no effect repeats"]
    assert repeated and all(detail.startswith("refund") for detail in repeated)


def test_the_checker_catches_the_copies_of_a_delivery_when_no_receipt_is_kept():
    record = run(Form(sends=1, strikes=0, clients=2, turns=("trigger",), faults=("kill",), sabotage="no_receipts"))
    assert "every send is stored once" in {violation.promise for violation in violations(record)}


def a_call(record, wanted):
    calls = (call for witness in record.witnesses for call in witness.script.calls)
    return next(call for call in calls if wanted(call) and record.effects.get(call.tag))


def a_send(record):
    """Return a client's send that ran a tool. A `tool` node's send has no script, and is checked by its effects."""
    return next(each for each in record.stored if each.send["source"] == "user" and "done" in each.texts("tool"))


def lose_a_send(record):
    record.stored.remove(a_send(record))


def double_a_send(record):
    record.stored.append(a_send(record))


def leave_a_send_running(record):
    a_send(record).send["status"] = "running"


def invent_a_reply(record):
    a_send(record).messages[1]["text"] = "Something else."


def forget_the_effects(record):
    record.effects.clear()


def charge_twice(record):
    record.effects[a_call(record, lambda call: call.tool == "charge" and not call.is_repeated).tag] *= 2


def retry_with_another_key(record):
    record.effects[a_call(record, lambda call: call.tool in MAY_REPEAT).tag].append({"idempotency-key": "other"})


def run_what_was_refused(record):
    a_call(record, lambda call: call.tool == "refund").refused = True


def fire_twice(record):
    record.firings *= 2


def drop_a_delta(record):
    frames = record.witnesses[0].frames
    frames.remove([frame for frame in frames if frame.type == "text.delta"][-1])


def repeat_under_a_new_key(record):
    record.effects[a_call(record, lambda call: call.tool == NEVER_ANSWERS).tag].append({"idempotency-key": "other"})


def swap_two_inputs(record):
    record.witnesses.reverse()


def wake_twice(record):
    record.stored.append(next(stored for stored in record.stored if stored.send["source"] == "task"))


def an_event(record):
    return next(stored for stored in record.stored if stored.send["session_id"].startswith("inbound-"))


def lose_a_delivery(record):
    record.stored.remove(an_event(record))


def store_an_event_as_the_users(record):
    an_event(record).messages[0]["source"] = "user"


def lose_the_deferred_calls(record):
    record.stored = [stored for stored in record.stored if not stored.send["session_id"].startswith("task_")]


def fork_twice(record):
    record.listed.add("another fork")


def leave_a_message_out_of_a_fork(record):
    del next(copy for copy in record.copies if not copy.send["superseded"]).messages[0]


def repeat_a_delete(record):
    record.listed.remove(record.deleted[0].name)


def ignore_an_edit(record):
    next(stored for stored in record.stored if stored.send["superseded"]).send["superseded"] = False


def swap_two_leaves(record):
    output = record.workflows[0][2]["output"]
    output[:2] = output[1], output[0]


def skip_a_step(record):
    del record.effects[record.workflows[0][1].calls[0].tag]


def run_a_step_under_a_new_key(record):
    record.effects[record.workflows[0][1].calls[0].tag].append({"idempotency-key": "other"})


def skip_the_guard(record):
    record.hook_events = [event for event in record.hook_events if event["point"] != "tool.before"]


def lose_the_webhooks(record):
    record.webhook_events.clear()


def fold_twice(record):
    record.folds = {session: folds * 2 for session, folds in record.folds.items()}


def write_a_message_again(record):
    place = record.witnesses[0].session, record.witnesses[0].index
    next(stored for stored in record.stored if stored.place == place).messages[0]["created_at"] = "later"


def hold_after_a_failover(record):
    record.restores.append("its server was started from a base backup")


def log_an_error(record):
    record.logs += "\n[error    ] the loop failed"


@pytest.mark.parametrize(
    ("spoil", "promise"),
    [
        (lose_a_send, "every send is stored once"),
        (double_a_send, "every send is stored once"),
        (leave_a_send_running, "every send ends well"),
        (invent_a_reply, "the log is what happened"),
        (forget_the_effects, "the log is what happened"),
        (charge_twice, "no effect repeats"),
        (retry_with_another_key, "no effect repeats"),
        (run_what_was_refused, "nothing runs unapproved"),
        (fire_twice, "no slot fires twice"),
        (drop_a_delta, "the text is exact"),
        (repeat_under_a_new_key, "no effect repeats"),
        (swap_two_inputs, "inputs keep their order"),
        (wake_twice, "every send is stored once"),
        (lose_a_delivery, "no acknowledged write is lost"),
        (store_an_event_as_the_users, "an event is never the user's"),
        (lose_the_deferred_calls, "the log is what happened"),
        (fork_twice, "sessions are as clients left them"),
        (leave_a_message_out_of_a_fork, "sessions are as clients left them"),
        (repeat_a_delete, "no acknowledged write is lost"),
        (ignore_an_edit, "sessions are as clients left them"),
        (swap_two_leaves, "a workflow returns its leaves' answers"),
        (skip_a_step, "a workflow returns its leaves' answers"),
        (run_a_step_under_a_new_key, "no effect repeats"),
        (skip_the_guard, "nothing runs unapproved"),
        (lose_the_webhooks, "hooks and webhooks hear of everything"),
        (fold_twice, "a fold is stored once"),
        (write_a_message_again, "no acknowledged write is lost"),
        (hold_after_a_failover, "a failover is not taken for a restore"),
        (log_an_error, "nothing else goes wrong"),
    ],
)
def test_the_checker_notices_a_broken_promise(record, spoil, promise):
    # This copies several times as fast as `deepcopy`.
    spoil(spoilt := pickle.loads(pickle.dumps(record)))
    assert promise in {violation.promise for violation in violations(spoilt)}
