"""Between two batches of shortening a request only grows, which keeps the vendors' caches and Claude's reasoning."""

import json
from itertools import pairwise

import pytest

from tests.providers.vendors.agents import (
    ADD,
    HANDBOOK,
    MEMORY,
    MODELS,
    ONE_OF_EACH_FORMAT,
    SCHEMA,
    completed,
    fire_a_timer,
)
from tests.providers.vendors.stand_in import Reply, calls, is_summary_request, objects_in, unmarked

BOOK = {"type": "python", "name": "read_book"}


def a_timer(session, vendor):
    completed(fire_a_timer(session))


def a_timer_that_passes(session, vendor):
    """No later request has a silent wake-up, so the next one must grow from the one before it."""
    vendor.replies.append(calls("pass_turn"))
    assert completed(fire_a_timer(session))["silent"]
    assert vendor.refused == []
    vendor.requests.pop()


def a_schema(session, vendor):
    vendor.replies += [calls("add", a=1, b=2), Reply("Three."), Reply('{"total": 3}')]
    assert completed(session.send("Add.", output_schema=SCHEMA))["output"] == {"total": 3}


def a_memory_write(session, vendor):
    for body in ("Likes tea.", "Likes coffee."):
        vendor.replies.append(calls("memory_write", path="drink", body=body))
        completed(session.send("Remember that."))


def a_spill(session, vendor):
    vendor.replies.append(calls("read_book", per=100))
    completed(session.send("Read."))
    assert "word " * 100 in (sent := json.dumps(vendor.requests[-1].body)) and "word " * 400 not in sent


def the_closing_round(session, vendor):
    vendor.replies += [calls("add", a=n, b=1) for n in range(4)]
    assert completed(session.send("Keep adding."))["stop_reason"] == "max_rounds"
    assert vendor.requests[-1].body["tool_choice"] in ("none", {"type": "none"})
    vendor.replies.clear()


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH_FORMAT)
@pytest.mark.parametrize("event", [a_timer, a_timer_that_passes, a_schema, a_memory_write, a_spill, the_closing_round])
def test_a_request_only_grows_across(api, vendors, name, event):
    vendor, spec = vendors[name], {"limits": {"max_rounds": 4}, "context": {"spill_chars": 1000}}
    session = api.session(ADD, BOOK, MEMORY, model=MODELS[name], instructions="Be brief.", **spec)
    completed(session.send("Hello"))
    event(session, vendor)
    completed(session.send("Thanks."))
    assert vendor.refused == [] and not any(request.dropped for request in vendor.requests)
    for before, after in pairwise(request.body for request in vendor.requests):
        earlier, later = ([json.dumps(unmarked(block)) for block in vendor.blocks(body)] for body in (before, after))
        assert later[: len(earlier)] == earlier


@pytest.mark.slow
def test_claude_completes_after_a_hooks_inject(api, vendors):
    claude = vendors["anthropic"]
    claude.expect(calls("add", a=1, b=2), calls("add", a=3, b=4))
    session = api.session(ADD, model="anthropic/*", hooks=[{"name": "weather"}])
    for text in ("Add.", "Thanks."):
        completed(session.send(text))
    assert ["It rains" in json.dumps(request.body) for request in claude.accepted] == [True] * 4


def test_claude_completes_after_its_instructions_change_and_keeps_its_reasoning_from_then_on(api, vendors):
    claude, session = vendors["anthropic"], api.session(ADD, model="anthropic/*", instructions="Be brief.")
    completed(session.send("Hello"))
    api.patch(session.path, json={"instructions": "Speak French."}).raise_for_status()
    for text in ("Bonjour", "Merci"):
        completed(session.send(text))
    _, changed, last = claude.accepted
    assert "Speak French." in json.dumps(changed.body["system"]) and last.kept == [changed.issued]


@pytest.mark.slow
def test_claude_completes_a_long_tool_loop_of_large_results(api, vendors, model):
    claude, page = vendors["anthropic"], model.endpoint("page", reply="word " * 2200)
    claude.expect(*(calls("page", number=n) for n in range(14)))
    session = api.session(page.tool(), model="anthropic/*", limits={"max_repeats": None})
    assert completed(session.send("Read it all."))["rounds"] == 15
    # A running send may use half of the window, so no result has had to shrink.
    assert claude.requests[-1].kept == [request.issued for request in claude.requests[:-1]]


def is_batch(before, after):
    """Whether the history was shortened between two requests: its records changed, or a result shrank."""

    def records(body):
        return [node["text"] for node in objects_in(body["messages"]) if node.get("text", "").startswith("<record")]

    def results(body):
        return {node["tool_use_id"]: node["content"] for node in objects_in(unmarked(body)) if "tool_use_id" in node}

    earlier, later = results(before), results(after)
    return records(before) != records(after) or any(earlier[id_] != later[id_] for id_ in earlier.keys() & later)


@pytest.mark.slow
def test_a_hundred_sends_on_claude_never_fail_and_lose_reasoning_only_at_a_batch(api, vendors):
    claude, story = vendors["anthropic"], Reply("The order is on its way. " * 200)
    session = api.session(ADD, BOOK, MEMORY, model="anthropic/*", instructions=HANDBOOK)
    for n in range(100):
        match n % 5:
            case 0:
                claude.replies += [calls("read_book", per=n + 1), story]
                completed(session.send(f"Read chapter {n}."))
            case 1:
                claude.replies += [calls("memory_write", path=f"orders/{n % 3}", body=f"Order {n}."), Reply("Noted.")]
                completed(session.send(f"Remember order {n}."))
            case 2 if n % 2:
                a_timer_that_passes(session, claude)
            case 2:
                claude.replies += [Reply("It has not come yet.")]
                completed(fire_a_timer(session))
            case 3:
                claude.replies += [calls("add", a=n, b=1), Reply(json.dumps({"total": n + 1}))]
                assert completed(session.send(f"Add 1 to {n}.", output_schema=SCHEMA))["output"] == {"total": n + 1}
            case 4:
                claude.replies += [story]
                completed(session.send(f"Tell me about order {n}. " + "It was a gift for my aunt. " * 80))

    rounds = [request for request in claude.accepted if not is_summary_request(request.body)]
    steps = dict(enumerate(pairwise(rounds)))
    batches = {n for n, (before, after) in steps.items() if is_batch(before.body, after.body)}
    losses = {n for n, (before, after) in steps.items() if after.kept != [*before.kept, before.issued]}
    misses = {n for n, (before, after) in steps.items() if after.tokens.read < 0.9 * before.tokens.input}
    print(f"{len(rounds)} rounds, {len(claude.refused)} refused, batches at {sorted(batches)}")
    assert len(rounds) == 150 and all(request.issued for request in rounds)
    assert 3 <= len(batches) <= 20 and session.get("/folds")["data"]
    assert losses - batches == set()
    assert misses - batches == set()
    assert len(claude.refused) <= len(batches)
