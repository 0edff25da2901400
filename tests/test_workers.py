import psutil
import pytest

from tests.support.client import Api
from tests.support.model import script, unique
from tests.support.service import everloop
from tests.support.waiting import until


def workers(service):
    return [child for child in psutil.Process(service.process.pid).children() if child.status() != "zombie"]


def test_a_worker_that_dies_is_replaced_and_its_send_goes_on(launch, model):
    service, gate = launch("serve", "--workers", "2"), unique()
    assert service.output.count(" is ready") == 1 and len(workers(service)) == 2
    session = service.api.session()
    owner = int(session.start(script({"text": "Done.", "hold": [gate, 0]}))["worker"].split("-")[-2])
    next(child for child in workers(service) if child.pid == owner).kill()
    model.release(gate)
    session.api = Api(service.url)
    assert session.wait()["output_text"] == "Done."
    until(lambda: len(workers(service)) == 2)


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_the_workers_end_with_their_parent(launch, how):
    service = launch("serve", "--workers", "2")
    children = workers(service)
    assert getattr(service, how)() in (0, None)
    until(lambda: all(not child.is_running() or child.status() == "zombie" for child in children))


def test_a_fault_at_start_is_told_once(database):
    failed = everloop("serve", "--port", "0", "--workers", "3", database_url=database, plugins="absent")
    assert failed.returncode == 1 and failed.stderr.count("absent could not be loaded") == 1
