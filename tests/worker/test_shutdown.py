from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import ok, problem, replies, take_until
from tests.support.model import calls, script, unique, words
from tests.support.postgres import Connection
from tests.support.waiting import until


def test_sigterm_finishes_what_it_can_and_hands_over_the_rest_with_no_wait_for_a_lease(launch, model):
    leaving, gate, never = launch(lease_seconds=600, drain_seconds=2), unique(), unique()
    quick, stuck, unstarted = model.endpoint(hold=1, reply="kept"), model.endpoint(hold=1), model.endpoint("next")
    finishing, talking = leaving.api.session(), leaving.api.session()
    working, hanging = leaving.api.session(quick.tool(), unstarted.tool()), leaving.api.session(stuck.tool())
    working.start(script(calls("act", "next")))
    hanging.start(script(calls("act")))
    quick.wait_for_call()
    stuck.wait_for_call()
    with (
        finishing.streaming(script({"words": 5, "hold": [gate, 3]})) as finished,
        talking.streaming(script({"words": 5, "hold": [never, 3]})) as cut,
    ):
        take_until(finished, "text.delta")
        heard = take_until(cut, "text.delta")
        leaving.process.terminate()
        until(lambda: "handing over" in leaving.output)
        model.release(gate)
        quick.release()
        assert list(finished)[-1].type == "send.completed"
        heard += cut
    assert leaving.process.wait(30) == 0 and "Traceback" not in leaving.output
    assert unstarted.calls() == []

    model.release(never)
    leaving.start()
    assert replies(heard + talking.events("/sends/1/events", after=heard[-1].id, follow=True)) == [words(5)]
    assert working.wait()["status"] == hanging.wait()["status"] == "completed"
    assert working.texts("tool")[0] == "kept" and "unknown" in hanging.texts("tool")[0]
    assert [len(endpoint.calls()) for endpoint in (quick, stuck, unstarted)] == [1, 1, 1]


@pytest.mark.slow
def test_a_request_that_outlasts_a_stop_is_told_to_try_again(launch, database):
    service, key = launch(), {"Idempotency-Key": unique()}
    with Connection(database) as run, ThreadPoolExecutor() as pool:
        run("BEGIN")
        run("LOCK TABLE everloop.agent_versions")
        waiting = pool.submit(service.api.put, "/agents/late", json={}, headers=key)
        until(lambda: run("SELECT 1 FROM pg_locks WHERE NOT granted"))
        service.process.terminate()
        assert problem(response := waiting.result(), 503, "not_ready") and response.headers["Retry-After"]
    assert service.process.wait(30) == 0 and "Traceback" not in service.output
    service.start()
    assert ok(service.api.put("/agents/late", json={}, headers=key))["version"] == 1
