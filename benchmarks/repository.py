"""Measures what the map and the guard on git cost in a person's repository, without the sandbox's own start.

uv run python -m benchmarks.repository [FILES]

The repository has 20 small files in each folder, all committed. Each figure is the median of five runs.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from everloop.workspace.briefing.file_map import FileMap
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.git.guard import GitGuard

GIT = ("git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")


def report(name: str, work: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> None:
    seconds = []
    for _ in range(5):
        prepare()
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{name}: {median(seconds) * 1000:.0f} ms")


def main(files: int) -> None:
    with TemporaryDirectory() as temporary:
        root = Path(temporary, "folder").resolve()
        for number in range(files):
            (folder := root / f"package{number // 2000}/module{number // 20}").mkdir(parents=True, exist_ok=True)
            (folder / f"file{number}.py").write_text("pass\n")
        for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "First"]):
            subprocess.run([*GIT, *command], cwd=root, check=True)
        report("drawing the map", lambda: FileMap(ConfinedFolder(root)).render(4800))
        guard = GitGuard(root, Path(temporary, "state"))

        def open_and_close() -> None:
            with guard.guarding([], []):
                pass

        def around_command() -> None:
            guard.before_command([])
            guard.after_command([])

        report("starting and ending a sandbox", open_and_close)
        with guard.guarding([], []) as cover:
            report("around a command", around_command)
            shadow = next(mount.source for mount in cover.mounts if mount.writable)

            def stage() -> None:
                (root / "new.txt").write_text(str(time.perf_counter()))
                subprocess.run([*GIT, f"--git-dir={shadow}", "add", "new.txt"], cwd=root, check=True)

            # Outside the sandbox, the borrowed objects are at their real path.
            (shadow / "objects/info/alternates").write_text(f"{root}/.git/objects\n")
            report("around a command that stages a file", around_command, stage)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
