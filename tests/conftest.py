"""The fixtures that all tests share, and the hooks that choose and order the tests."""

import gc
import signal
import sys
from contextlib import ExitStack

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from tests.support.forks import Forks, running_fork_servers
from tests.support.model import Model
from tests.support.postgres import running_postgres, sql
from tests.support.service import Service, environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_LONGEST_FIRST = tuple(f"tests/{name}/" for name in ("worker", "providers", "tools", "workspace", "context", "api"))
_QUICK_RUN = "not slow"
_FORK_SERVERS = pytest.StashKey[list[str]]()

# Without cached bytecode, every xdist worker would rewrite the assertions of every test module in every run.
sys.dont_write_bytecode = False


def pytest_configure(config):
    # A shell starts a background job with SIGINT ignored, and the programs that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # xdist would begin with the files that have the most tests, and so end on the few that take longest.
    config.option.loadscopereorder = False
    chose_tests = config.args_source == pytest.Config.ArgsSource.ARGS or config.option.keyword or config.option.markexpr
    if not chose_tests:
        config.option.markexpr = _QUICK_RUN

    # The main process runs the fork servers, and the xdist workers share them.
    if hasattr(config, "workerinput"):
        config.stash[_FORK_SERVERS] = config.workerinput["fork_servers"]
    else:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[_FORK_SERVERS] = stack.enter_context(running_fork_servers(environment()))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["fork_servers"] = node.config.stash[_FORK_SERVERS]


class _FolderScheduling(LoadFileScheduling):
    """Give all the tests of a folder to one worker, so that the folder's shared services start only once."""

    def _split_scope(self, nodeid):
        return super()._split_scope(nodeid).rpartition("/")[0]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    # With the slow tests, some folders take too long for one worker, so those runs are shared out by file.
    if config.option.markexpr == _QUICK_RUN:
        return _FolderScheduling(config, log)


def pytest_report_header(config):
    if config.option.markexpr == _QUICK_RUN:
        return "The slow tests are left out. Run them with `pytest -m slow`."


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Pause the garbage collector while test modules are imported, which nearly halves the cost of collection."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(prefix) for prefix in _LONGEST_FIRST])


@pytest.fixture(scope="session", autouse=True)
def forks(pytestconfig):
    Service.forks = Forks(pytestconfig.stash[_FORK_SERVERS], environment())


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as server:
        # fsync guards only against a crash of the whole machine, which no test causes.
        sql(server.url, "ALTER SYSTEM SET fsync = off")
        sql(server.url, "SELECT pg_reload_conf()")
        yield server


@pytest.fixture(scope="session")
def model():
    with Model() as server:
        yield server


@pytest.fixture(scope="session")
def usual_settings(model):
    """The settings that connect a service to the scripted model and load the tests' plugin."""
    return {
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "model": "scripted",
        "model_retry_seconds": 0.01,
        "tool_retry_seconds": 0,
        "plugins": "tests.support.plugin",
    }


@pytest.fixture(scope="session")
def service(postgres, usual_settings):
    """One running service, shared by the tests that neither stop it nor change how it behaves for others."""
    with Service(database_url=postgres.migrated_database(), **usual_settings) as running:
        yield running
        assert "the loop failed" not in running.output


@pytest.fixture
def api(service):
    return service.api


@pytest.fixture
def database(postgres, request):
    """The URL of a new database. It is already migrated if the test uses `launch`, and empty otherwise."""
    return postgres.migrated_database() if "launch" in request.fixturenames else postgres.new_database()


@pytest.fixture
def launch(database, usual_settings):
    """A function that starts a `Service`. All services of one test share a new database, and have a short lease."""
    with ExitStack() as stack:

        def start(*arguments, wait=True, **changes):
            service = Service(*arguments, **usual_settings | {"database_url": database, "lease_seconds": 2} | changes)
            stack.callback(service.close)
            stack.callback(lambda: print(service.output))
            return service.ready() if wait else service

        yield start
