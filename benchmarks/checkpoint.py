"""Measure what a checkpoint of a workspace costs, in time and on disk.

uv run python -m benchmarks.checkpoint [FILES...]

For 10,000 and 100,000 files, this fills a project with source-like text files of 0.2 to 8 kB, 20 to a folder and three
folders deep. The project has the default hidden paths. Its first checkpoint stores every file. Then, 30 times, a line
is added to one file chosen at random, and a checkpoint follows at once. The clock covers all that the service does for
one: locking, the project's rules, the scan, and the commit to disk. There is no warm-up, and the slowest counts.

The exit status is 1 if a checkpoint of 10,000 files takes 300 ms or more, or if at any size the store grows by more
than 16 kB for each change, which is twice the largest file.
"""

import asyncio
import sys
import time
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from everloop.domain.clock import now
from everloop.domain.project import Project
from everloop.settings import Settings
from everloop.workspace.checkpoints.history import History
from everloop.workspace.checkpoints.scan import Limits
from everloop.workspace.checkpoints.store import Label
from everloop.workspace.workspaces import Workspaces

SIZES, CHANGES = (10_000, 100_000), 30
TARGET_FILES, TARGET_SECONDS, TARGET_BYTES = 10_000, 0.3, 16_000


def fill(root, count, random):
    """Write the files, and return their paths."""
    words = [random.randbytes(random.randint(1, 5)).hex() for _ in range(5000)]
    lines = [" ".join(random.choices(words, k=6)) + "\n" for _ in range(20_000)]
    paths = [root / f"package{n // 4000}/module{n // 200}/part{n // 20}/file{n}.py" for n in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(random.choices(lines, k=250))[: random.randint(200, 8000)])
    return paths


async def measure(folder, count):
    """Print the results for one size, and return whether they meet the targets."""
    random = Random(count)
    paths = fill(root := folder / "repository", count, random)
    project = Project(1, "default", "benchmark", [], [], True, str(root), now())

    async def get_project(_):
        return project

    workspaces = Workspaces(Settings(workspace=True, data_dir=folder / "data"), get_project=get_project)

    async def checkpoint(index):
        """Return the seconds that a checkpoint took, the changes in it, and the size of the store."""

        def take(workspace):
            with History.locked(workspace, Limits()) as history:
                earlier = history.store.last_id
                history.end_send(Label(1, "end", index))
                return len(list(history.store.changes(earlier, history.store.last_id)))

        started = time.perf_counter()
        changes = await workspaces.run_in_thread(project, take)
        seconds = time.perf_counter() - started
        return seconds, changes, sum(file.stat().st_size for file in folder.glob("data/*/*/checkpoints/store.*"))

    first, _, first_size = await checkpoint(0)
    times = []
    for index in range(1, CHANGES + 1):
        with random.choice(paths).open("a") as file:
            file.write(f"change = {index}\n")
        seconds, changes, size = await checkpoint(index)
        assert changes == 1, changes
        times.append(seconds)
    growth, total = (size - first_size) / CHANGES, sum(path.stat().st_size for path in paths)
    print(f"{count:,} files, {total / 1e6:.0f} MB")
    print(f"  first checkpoint: {first:.1f} s, {first_size / 1e6:.0f} MB stored")
    print(f"  one change: {median(times) * 1000:.0f} ms at the median, {max(times) * 1000:.0f} ms at most")
    print(f"  the store grows by {growth / 1000:.1f} kB for each change")
    return growth <= TARGET_BYTES and (count != TARGET_FILES or max(times) < TARGET_SECONDS)


def main(sizes):
    results = []
    for count in sizes:
        with TemporaryDirectory() as folder:
            results.append(asyncio.run(measure(Path(folder).resolve(), count)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main([int(size) for size in sys.argv[1:]] or SIZES))
