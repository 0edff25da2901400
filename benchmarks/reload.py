"""Measure how soon `everloop dev` answers with a saved edit, and exit with status 1 if that ever misses the target.

uv run python -m benchmarks.reload [SAVES_OF_EACH_KIND]

The project has the embedded database, and the scripted model behind the OpenAI client. The clock starts before a file
is written. One send to an existing session follows at once, with no retry, and makes two model calls and a tool call.
The clock stops when the send has completed and its results have been read. The send must have met the edit. Saves
follow each other with no pause, and none is left out as a warm-up.
"""

import os
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.dev_project import DevProject
from tests.support.model import Model

TARGET_SECONDS = 3
KINDS = ("code", "instructions", "config", "env")


def time_save(dev, session, kind, value):
    start = time.monotonic()
    dev.edit(kind, value)
    assert dev.report(session)[kind] == value
    return time.monotonic() - start


def main(saves):
    with Model() as model, TemporaryDirectory() as folder, closing(DevProject(Path(folder), model)) as dev:
        session = dev.service.ready().api.session()
        seconds = {kind: [time_save(dev, session, kind, f"v{n}") for n in range(saves)] for kind in KINDS}
    for kind, taken in seconds.items():
        print(f"{kind:13} median {statistics.median(taken):.2f} s, slowest {max(taken):.2f} s, of {saves} saves")
    met = max(map(max, seconds.values())) < TARGET_SECONDS
    print(f"Target {TARGET_SECONDS} s: {'met' if met else 'MISSED'}. Load average: {os.getloadavg()[0]:.1f}")
    return met


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 10))
