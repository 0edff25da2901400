import pytest

from tests.support.engines import Temporal, Valkey


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server
