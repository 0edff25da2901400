"""Background tasks are restarted, and `/readyz` says when a process cannot do its work."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from everloop.observe.health import Health
from everloop.observe.metrics import Metrics
from everloop.worker.jobs import Job
from everloop.worker.supervisor import Supervisor
from tests.observe.readings import Scrape
from tests.support.client import ok, problem
from tests.support.logs import capture_logs
from tests.support.model import calls, script
from tests.support.postgres import sql
from tests.support.service import EVERLOOP, Service
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def readiness(service):
    return service.api.get(f"{service.url}/readyz")


def why_not_ready(service):
    until(lambda: readiness(service).status_code == 503)
    return problem(readiness(service), 503, "not_ready")["detail"]


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def test_a_job_that_keeps_failing_makes_the_process_unready_until_it_works_again(launch, database):
    service = launch()
    sql(database, "ALTER TABLE everloop.timers RENAME held_until TO gone")
    assert "fire_timers: it keeps failing with UndefinedColumnError" in why_not_ready(service)
    sql(database, "ALTER TABLE everloop.timers RENAME gone TO held_until")
    until(lambda: readiness(service).status_code == 200)
    assert Scrape(service)("task_failures_total", task="fire_timers") >= 3
    session = service.api.session()
    ok(session.post("/timers", input="Tick.", delay_seconds=0.1), 201)
    assert session.woken(1)["status"] == "completed"


def test_a_chore_that_keeps_failing_is_only_a_warning(launch, database):
    service = launch()
    sql(database, "ALTER TABLE everloop.inline_agent_uses RENAME state TO gone")
    assert "drop_replaced: it keeps failing" in until(lambda: ok(readiness(service)).get("warning"))


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError, None])
def test_a_task_that_ends_in_any_way_is_restarted_and_reported(error):
    starts = []

    async def bus():
        starts.append(1)
        if error:
            raise error

    async def scenario():
        supervisor = Supervisor(health := Health(), Metrics().task_failures)
        supervisor.keep_running("bus", bus)
        await eventually(lambda: len(starts) == 4)
        await supervisor.close()
        return health.faults(essential=True)

    with capture_logs() as logs:
        assert asyncio.run(scenario()) == [f"bus: it keeps failing with {(error or RuntimeError).__name__}"]
    assert [line["in_a_row"] for line in logs] == [1, 2, 4]


def test_a_job_that_stops_turning_is_reported_and_restarted():
    turns = []

    async def work():
        turns.append(1)
        if len(turns) == 1:
            await asyncio.Event().wait()

    async def scenario():
        supervisor = Supervisor(health := Health(), Metrics().task_failures, stall_seconds=0.2)
        supervisor.repeat(Job(work, every_seconds=0.01))
        await eventually(lambda: health.faults(essential=True) == ["work: it has stopped turning"])
        await eventually(lambda: len(turns) > 2 and not health.faults(essential=True))
        await supervisor.close()

    with capture_logs():
        asyncio.run(scenario())


def test_a_process_that_drains_is_not_ready(launch, model):
    service, hold = launch(), model.endpoint(hold=1)
    service.api.session(hold.tool()).start(script(calls("act")))
    hold.wait_for_call()
    service.process.terminate()
    assert "shutting down" in why_not_ready(service)
    hold.release()


def test_a_full_data_folder_makes_the_process_unready_until_there_is_room(tmp_path):
    # The service gets a small disk in a mount namespace of its own. Postgres refuses to run as that namespace's root.
    mount = 'mount -t tmpfs -o size=120m none "$0" && exec unshare --map-user=1000 --map-group=1000 "$@"'
    program = ["unshare", "-rm", "sh", "-c", mount, tmp_path]
    if subprocess.run([*program, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    with Service(program=[*program, EVERLOOP], data_dir=tmp_path / "data") as service:
        assert ok(readiness(service)) == {"status": "ok"}
        filler = Path(f"/proc/{service.process.pid}/root{tmp_path}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(120 * 2**20))
        until(lambda: "the data folder: the disk is full" in readiness(service).text)
        filler.unlink()
        until(lambda: readiness(service).status_code == 200)
        service.api.session().send("Hello")


def test_a_log_that_cannot_be_written_stops_no_job(launch, database):
    service = launch(program=["sh", "-c", 'exec "$@" 2>/dev/full', "sh", EVERLOOP])
    sql(database, "ALTER TABLE everloop.timers RENAME held_until TO gone")
    assert "keeps failing" in why_not_ready(service)
    sql(database, "ALTER TABLE everloop.timers RENAME gone TO held_until")
    until(lambda: readiness(service).status_code == 200)
