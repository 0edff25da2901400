"""Properties of `next_step` and `SessionState` under any order of inputs, wake-ups, answers, aborts and crashes.

`Conversation` plays the parts around them: the owner that carries out each step, the store, the model and the people.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import fields, replace
from datetime import timedelta
from itertools import count
from random import Random

import pytest

from everloop.domain import step as steps
from everloop.domain.answers import apply_answers, expire_approvals
from everloop.domain.call import Answer, CallDecision, Result
from everloop.domain.clock import now
from everloop.domain.content import text_of, text_parts
from everloop.domain.context import ContextHorizon
from everloop.domain.deferral import take_over
from everloop.domain.errors import Conflict, Invalid
from everloop.domain.message import Message, ToolCall
from everloop.domain.permissions import Ask
from everloop.domain.send import InboxItem, Notice, Options, SendMarks
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.step import next_step
from everloop.domain.usage import Usage

NEEDS_APPROVAL = ("refund", "expired")
DECISIONS = {
    "read": CallDecision("{}", True, None),
    "write": CallDecision("{}", False, None),
    "refund": CallDecision("{}", False, "approval", Ask()),
    "expired": CallDecision("{}", False, "approval", Ask(expires_at=now() - timedelta(days=1))),
    "question": CallDecision("{}", True, "question"),
    "child": CallDecision("{}", False, None, delegate="agent"),
}


def new_session():
    blank = {each.name: each.type() if each.type in (int, bool, str) else None for each in fields(Session)}
    given = {"status": "idle", "usage": Usage(), "created_at": now(), "horizon": ContextHorizon()}
    return Session(**blank | given | {"loose_ends": [], "awaited_sends": []})


class Conversation:
    def __init__(self, dice):
        self.dice = dice
        self.state = SessionState(new_session())
        self.sends, self.log, self.events = {}, [], []
        self.inputs, self.answers, self.ids = [], [], count()
        self.runs, self.reruns, self.approved = Counter(), Counter(), set()
        self.running = ()
        self.tasks = []

    def commit(self):
        writes = self.state.take_writes()
        self.sends |= writes.sends
        self.log += writes.messages
        self.events += writes.events

    @property
    def queue(self):
        queued = [send for send in self.sends.values() if send.status == "queued"]
        return sorted(queued, key=lambda send: send.queue_position)

    def act(self):
        """Do one of the things that could happen now."""
        send, calls = self.state.send, self.state.calls.values()
        weights = {
            self.take_step: 20,
            self.send: 10 if not send or send.ending else 1,
            self.wake: 3 if not send else 0.5,
            self.work_on_a_task: any(task.state.send for task in self.tasks) * 20,
            self.abort: bool(send) * (3 if send and send.inbox and self.queue else 0.2),
            self.answer: self.is_waiting * 30,
            self.hear_from_a_child: any(call.state == "awaiting" for call in calls) * 10,
            self.crash: bool(self.running) * 20,
            self.fail: bool(send and send.status == "running" and not self.running) * 0.3,
        }
        self.dice.choices(list(weights), list(weights.values()))[0]()

    # People

    def send(self):
        steers = self.dice.random() < 0.6
        self.inputs.append(text := f"input {len(self.inputs)}")
        current = self.state.send
        if steers and current and current.status == "running" and not current.abort_reason and not self.queue:
            self.state.steer(InboxItem(text_parts(text), "user", steer=Options()))
        else:
            self.state.queue(self.state.accept(InboxItem(text_parts(text), "user"), "user", Options()))
        self.commit()

    def wake(self):
        self.state.queue(self.state.accept(InboxItem(text_parts("tick"), "timer"), "timer", Options()))
        self.commit()

    def abort(self):
        self.state.request_abort("asked")
        if self.dice.random() < 0.3:
            self.state.requeue_steers(self.state.current)
            self.commit()
            for send in self.queue:
                self.state.abort_queued(send, "asked")
        self.commit()

    def answer(self):
        call, agrees = self.dice.choice(self.state.pending), self.dice.random() < 0.8
        if call.name == "expired":
            return
        if call.kind == "question":
            given = {"output": "Yes."}
        elif call.kind == "interrupted":
            given = {"rerun": agrees, "interruption": call.interruption}
            self.reruns[call.tool_call_id] += agrees
        else:
            given = {"approve": agrees}
            self.approved |= {call.tool_call_id} if agrees else set()
        self.answers.append(answer := Answer(tool_call_id=call.tool_call_id, **given))
        apply_answers(self.state, [answer], "someone")
        self.commit()

    def hear_from_a_child(self):
        call = next(call for call in self.state.calls.values() if call.state == "awaiting")
        self.state.answer_call(call.id, Result("Reported."))
        if self.state.current.status == "waiting":
            self.state.resume(self.state.current)
        self.commit()

    @property
    def is_waiting(self):
        send = self.state.send
        return bool(send and send.status == "waiting" and not send.abort_reason)

    # The owner

    def crash(self):
        self.state.claim("another worker")
        self.running = ()
        self.commit()

    def fail(self):
        self.state.fail(Notice("connection", "The provider is down."))
        self.commit()

    def take_step(self):
        state = self.state
        if self.running and not state.current.abort_reason:
            (call_id, *rest) = self.running
            state.record_result(call_id, Result("Done."))
            self.running = tuple(rest)
        else:
            self.running = ()
            self.carry_out(next_step(state))
        self.commit()

    def carry_out(self, step):
        state = self.state
        match step:
            case steps.StartSend():
                state.start(self.queue[0], 1, [], SendMarks(follows_up=len(self.sends) % 2 == 0))
            case steps.DeliverInput():
                state.deliver_input(state.current.inbox[0].content)
            case steps.CallModel():
                assert not state.calls and not state.current.inbox
                names = self.dice.choices(list(DECISIONS), k=self.dice.randint(0, 4) if state.current.rounds < 2 else 0)
                calls = [ToolCall(name, "{}", id=f"{name}{next(self.ids)}") for name in names]
                state.record_reply(
                    Message("assistant", "model", "Hm.", tool_calls=calls), None, None if calls else "end_turn"
                )
            case steps.PrepareCall(call_id):
                self.prepare(state.calls[call_id])
            case steps.RunTools(call_ids):
                assert len(call_ids) == 1 or all(state.calls[id_].read_only for id_ in call_ids)
                self.start(call_ids)
                state.start_calls(call_ids)
                self.running = call_ids
            case steps.Delegate(call_ids):
                self.start(call_ids)
                for call_id in call_ids:
                    state.await_child(call_id)
            case steps.RecoverCall(call_id) if state.calls[call_id].read_only:
                self.reruns[call_id] += 1
                state.set_call_state(call_id, "ready")
            case steps.RecoverCall(call_id):
                state.interrupt_call(call_id)
            case steps.Wait():
                state.wait_for_answers()
            case steps.ExpireApprovals():
                expire_approvals(state)
            case steps.Defer():
                self.defer()
            case steps.Finish():
                assert not state.calls and not state.current.inbox
                state.complete()
            case steps.Abort():
                state.abort()
            case steps.RunEndHooks(index):
                assert self.sends[index].has_ended
                state.record_end_hooks_done(index)
            case _:
                assert step == steps.Release()

    def defer(self):
        """Move the open calls to a task, whose runs and approvals count with this conversation's."""
        state, task = self.state, Conversation(self.dice)
        task.runs, task.reruns, task.approved = self.runs, self.reruns, self.approved
        task.state.start(
            task.state.accept(InboxItem(text_parts("calls"), "parent"), "parent", Options()), 1, [], SendMarks()
        )
        task.state.deliver_input(text_parts("calls"))
        pending = state.pending
        take_over(task.state, state, self.log[state.current.output_seq - 1], list(state.calls.values()))
        assert task.state.pending == pending
        task.commit()
        self.tasks.append(task)
        for call_id in list(state.calls):
            state.record_result(call_id, Result("It waits."))
        state.stop("deferred")
        state.complete()

    def work_on_a_task(self):
        task = self.dice.choice([task for task in self.tasks if task.state.send])
        if task.running and self.dice.random() < 0.5:
            task.crash()
        else:
            task.go_on()

    def prepare(self, call):
        if call.answer:
            self.state.record_result(call.id, call.answer)
        elif call.approved_by:
            self.state.apply_call_decision(call.id, replace(DECISIONS["write"], approved_by=call.approved_by))
        else:
            self.state.apply_call_decision(call.id, DECISIONS[call.name])

    def start(self, call_ids):
        for call in (self.state.calls[id_] for id_ in call_ids):
            assert call.name not in NEEDS_APPROVAL or call.id in self.approved
            earlier = [other for other in self.state.calls.values() if other.position < call.position]
            assert all(other.read_only or (call.delegate and other.delegate) for other in earlier)
            self.runs[call.id] += 1

    def settle(self):
        """Work and answer, with no new input or trouble, for long enough that every send should have ended."""
        for _ in range(60 * (len(self.inputs) + len(self.sends) + 1)):
            self.go_on()

    def go_on(self):
        if self.running or next_step(self.state) != steps.Release():
            self.take_step()
        elif self.is_waiting:
            self.answer()
        elif self.state.send:
            self.hear_from_a_child()


def a_call_runs_once_unless_it_was_told_to_run_again(talk):
    assert all(runs <= 1 + talk.reruns[call_id] for call_id, runs in talk.runs.items())


def an_answer_is_never_taken_a_second_time(talk):
    for answer in talk.answers[-3:] if talk.is_waiting else ():
        with pytest.raises((Conflict, Invalid)):
            apply_answers(deepcopy(talk.state), [answer], "someone")


def the_next_step_depends_only_on_what_is_stored_and_changes_nothing(talk):
    stored = SessionState(*deepcopy((talk.state.session, talk.state.send, talk.state.calls)))
    step = next_step(talk.state)
    assert step == next_step(stored)
    assert (talk.state.session, talk.state.send, talk.state.calls) == (stored.session, stored.send, stored.calls)
    assert (step == steps.Abort()) == bool(stored.send and stored.send.abort_reason)


def the_counters_match_the_rows(talk):
    session = talk.state.session
    assert [message.seq for message in talk.log] == list(range(1, session.last_seq + 1))
    assert [event.number for event in talk.events] == list(range(1, session.last_event + 1))
    assert session.queued == len(talk.queue)
    under_way = [send.index for send in talk.sends.values() if send.status in ("running", "waiting")]
    assert under_way == ([session.current_send] if session.current_send else [])
    assert (session.status == "idle") == all(send.has_ended for send in talk.sends.values())


def every_call_has_one_result_before_the_conversation_goes_on(talk):
    unanswered = set()
    for message in talk.log:
        if message.role == "tool":
            unanswered.remove(message.tool_call_id)
        else:
            assert not unanswered
            unanswered = {call.id for call in message.tool_calls or ()}
    assert unanswered == set(talk.state.calls) and (talk.state.send or not unanswered)


def a_wake_up_that_waits_is_in_nobodys_way(talk):
    send = talk.state.send
    if talk.is_waiting and send.is_wake_up and (talk.queue or any(item.steer for item in send.inbox)):
        assert next_step(talk.state) != steps.Release()


def no_input_is_lost_doubled_or_overtaken(talk):
    delivered = [message.text for message in talk.log if message.source == "user"]
    kept = [text_of(item.content) for send in talk.sends.values() for item in send.inbox if item.source == "user"]
    assert sorted(delivered + kept) == sorted(talk.inputs)
    assert delivered == [text for text in talk.inputs if text in delivered]


def conversations(seeds):
    """Yield the conversation after each action, for this many seeds."""
    for seed in range(seeds):
        talk = Conversation(Random(seed))
        for _ in range(80):
            talk.act()
            yield talk


@pytest.mark.parametrize(
    "holds",
    [
        a_call_runs_once_unless_it_was_told_to_run_again,
        an_answer_is_never_taken_a_second_time,
        the_next_step_depends_only_on_what_is_stored_and_changes_nothing,
        the_counters_match_the_rows,
        every_call_has_one_result_before_the_conversation_goes_on,
        a_wake_up_that_waits_is_in_nobodys_way,
        no_input_is_lost_doubled_or_overtaken,
    ],
)
def test_after_every_action(holds):
    for talk in conversations(40):
        holds(talk)


def test_from_any_state_every_send_ends_once_and_the_session_becomes_idle():
    deferrals = 0
    for seed in range(100):
        talk = Conversation(Random(seed))
        for _ in range(seed):
            talk.act()
        talk.settle()
        for task in talk.tasks:
            task.settle()
        for each in (talk, *talk.tasks):
            assert each.state.session.status == "idle" and not each.state.session.loose_ends
            endings = Counter(event.send_index for event in each.events if event.send and event.send.has_ended)
            assert endings == dict.fromkeys(each.sends, 1)
            every_call_has_one_result_before_the_conversation_goes_on(each)
        a_call_runs_once_unless_it_was_told_to_run_again(talk)
        deferrals += len(talk.tasks)
    assert deferrals >= 20
