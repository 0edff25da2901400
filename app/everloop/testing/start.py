"""Starts the bench quickly: Postgres is created while the service's modules are imported."""

import gc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from everloop.store.embedded import embedded_postgres

if TYPE_CHECKING:
    from everloop.testing.bench import Bench


@contextmanager
def start_bench() -> Iterator["Bench"]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="everloop-")))
        with _collection_paused():
            with ThreadPoolExecutor() as pool:
                url = pool.submit(stack.enter_context, embedded_postgres(folder, is_durable=False))
                from everloop.testing.bench import open_bench
            bench = stack.enter_context(open_bench(url.result()))
        yield bench


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Imports make little garbage, yet collections would take a quarter of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
