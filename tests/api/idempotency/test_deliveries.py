"""A trigger's URL takes no `Idempotency-Key`. The sender's id for a delivery has the same effect."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.features.triggers.senders import Sender
from tests.support.client import ok
from tests.support.service import Service


def test_copies_that_arrive_together_at_two_replicas_make_one_event_each(world, replicas):
    sender = Sender(world)
    copies = [(id_, service) for id_ in ("msg_1", "msg_2") for service in replicas * 3]
    with ThreadPoolExecutor(len(copies)) as pool:
        answers = list(pool.map(lambda copy: ok(sender.post({"order": 1}, copy[0], service=copy[1])), copies))
    assert sorted(answer["status"] for answer in answers) == ["accepted"] * 2 + ["duplicate"] * 10
    assert world.sends("order-1") == ["completed"] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "repeat"), [("before", "accepted"), ("after", "duplicate")])
def test_a_delivery_whose_process_is_killed_at_its_commit_makes_one_event(world, replicas, moment, repeat):
    sender = Sender(world)
    settings = replicas[0].settings | {"plugins": "tests.api.idempotency.crash_delivery"}
    with Service("serve", "--no-worker", **settings) as doomed, pytest.raises(httpx.TransportError):
        sender.post({"order": 1}, moment, service=doomed)
    assert ok(sender.post({"order": 1}, moment))["status"] == repeat
    assert world.sends("order-1") == ["completed"]
