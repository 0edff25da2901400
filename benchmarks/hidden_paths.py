"""Measure what a project's default patterns cost in a tree of 10,000 files.

uv run python -m benchmarks.hidden_paths

The tree has 1,000 folders, three deep, and ten `.env` files. A figure is the median CPU time of 9 runs. The list of
paths is made before each command and each call of a file tool, and a checkpoint tests every path.
"""

import time
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from everloop.domain.project import DEFAULT_HIDDEN
from everloop.workspace.guarded import GuardedFolder
from everloop.workspace.restrictions import PathRules, Scanner

REPEATS = 9


def report(name, work):
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    print(f"{name}: {median(times) * 1000:.0f} ms")


def main():
    with TemporaryDirectory() as temporary:
        root = Path(temporary, "files")
        numbers = product(range(10), repeat=4)
        paths = [(f"package{a}", f"module{b}", f"part{c}", f"source_{a}{b}{c}{d}.py") for a, b, c, d in numbers]
        for parts in [*paths, *((f"package{a}", ".env") for a in range(10))]:
            root.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
            root.joinpath(*parts).touch()

        def new_scanner():
            return Scanner(root, PathRules(DEFAULT_HIDDEN), Path(temporary, "links"))

        def test_every_path():
            folder = GuardedFolder(kept)
            assert not any(folder.is_hidden(parts) or folder.is_read_only(parts) for parts in paths)

        kept = new_scanner()
        assert len(kept.scan().hidden) == 10
        report("the first list", lambda: new_scanner().scan())
        # A folder's listing is trusted once it has been the same for two seconds.
        time.sleep(2.1)
        kept.scan()
        report("a later list", kept.scan)
        report("a later list, and a test of every path", test_every_path)


if __name__ == "__main__":
    main()
