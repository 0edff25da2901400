"""The pytest plugin that provides the `everloop` fixture.

pytest loads it in every suite of an environment that has Everloop, so it imports Everloop only when a test asks for it.
"""

import sys
from collections.abc import Generator, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from everloop.testing import Kit
    from everloop.testing.bench import Bench

_KIT = pytest.StashKey["Kit"]()


class _PlainImports:
    """Imports Everloop's modules as usual.

    pytest would compile again every module of a distribution that has a plugin, to rewrite its assertions. That takes
    seconds.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(("everloop.", "everloop_client.")) else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    sys.meta_path.insert(0, finder := _PlainImports())
    early_config.add_cleanup(lambda: sys.meta_path.remove(finder))


@pytest.fixture(scope="session")
def _everloop_bench() -> Iterator["Bench"]:
    from everloop.testing.start import start_bench

    with start_bench() as bench:
        yield bench


# Asking for `monkeypatch` makes the service stop before any patch is undone, so that no tool runs unpatched.
@pytest.fixture
def everloop(request: pytest.FixtureRequest, _everloop_bench: "Bench", monkeypatch: object) -> Iterator["Kit"]:
    """A client of this project's service, which runs in this process with a new database and a scripted model."""
    from everloop.testing import Kit
    from everloop.testing.harness import Harness

    harness = Harness(_everloop_bench, request.path.parent, request.config.rootpath)
    kit = request.node.stash[_KIT] = Kit(harness)
    yield kit
    del request.node.stash[_KIT]
    harness.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Fail a test for what went wrong inside its service. That is often the cause of the test's own failure."""
    __tracebackhide__ = True
    kit = item.stash.get(_KIT, None)
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        if kit and not isinstance(error, pytest.xfail.Exception):
            kit.check(after=error)
        raise
    if kit:
        kit.check()
