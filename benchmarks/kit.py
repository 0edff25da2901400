"""Measure how long ten agent tests take, and exit with status 1 if that is over the target.

uv run python -m benchmarks.kit

The environment is new, and has only the wheel and pytest, installed with their bytecode as pip does. The tests are the
ten in the testing guide that use the fixture. The time is that of the whole `pytest` command, so it includes the
imports, creating Postgres, the migrations and the clean-up. The first of three runs is the first use of the
environment, and the slowest run is held against the target.

Then `everloop init shop && cd shop && pytest` must pass there. Last, it measures what the plugin adds to a suite that
does not use it.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.guides import write_examples
from tests.support.service import ROOT, environment

TARGET_SECONDS = 10


def run(*command, cwd):
    """Return the command's output, and the seconds that it took."""
    started = time.monotonic()
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, time.monotonic() - started


def install(folder):
    run("uv", "build", "--wheel", "--out-dir", folder, cwd=ROOT)
    run("uv", "export", "--frozen", "--no-hashes", "--no-emit-workspace", "-o", pins := folder / "pins.txt", cwd=ROOT)
    run("uv", "venv", "--python", sys.executable, cwd=folder)
    run("uv", "pip", "install", "--compile-bytecode", "-c", pins, *folder.glob("*.whl"), "pytest", cwd=folder)
    return folder / ".venv/bin/pytest"


def main():
    with TemporaryDirectory() as name:
        pytest = install(folder := Path(name))
        write_examples("testing.md", project := folder / "project")
        runs = [run(pytest, "-q", "-k", "not gifts", cwd=project) for _ in range(3)]
        assert all("10 passed" in output for output, _ in runs), runs[0][0]

        run(pytest.with_name("everloop"), "init", "shop", cwd=folder)
        shop_output, _ = run(pytest, "-q", cwd=folder / "shop")

        (other := folder / "other").mkdir()
        (other / "test_other.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        pairs = [[run(pytest, *flags, cwd=other)[1] for flags in ([], ["-p", "no:everloop"])] for _ in range(9)]
    loaded, blocked = (statistics.median(seconds) * 1000 for seconds in zip(*pairs, strict=True))
    met = max(seconds for _, seconds in runs) < TARGET_SECONDS
    times = ", ".join(f"{seconds:.1f}" for _, seconds in runs)
    print(f"Ten agent tests: {times} s; target {TARGET_SECONDS} s: {'met' if met else 'MISSED'}")
    print(f"The tests of a new project: {shop_output.splitlines()[-1]}")
    print(f"A suite that does not use the fixture: {loaded:.0f} ms with the plugin, {blocked:.0f} ms without")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")
    return met


if __name__ == "__main__":
    sys.exit(not main())
