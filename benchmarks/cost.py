"""What a 200-word reply costs the server, beside a plain relay, and what the server holds when idle.

uv run python -m benchmarks.cost
"""

import asyncio
import json
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import psutil

from tests.support.model import Model, script, words
from tests.support.service import Service

WORDS, AT_ONCE, SENDS, TRIALS = 200, 16, 160, 5
WORKLOADS = {"all at once": {"words": WORDS}, "2 ms apart": {"words": WORDS, "delay_ms": 2}}


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def postgres_of(data_dir):
    postmaster = psutil.Process(int(Path(data_dir, "postgres/postmaster.pid").read_text().split()[0]))
    return [postmaster, *postmaster.children()]


async def load(url, step, with_sessions):
    async def user(http):
        for _ in range(SENDS // AT_ONCE):
            session = "none"
            if with_sessions:
                async with http.post("/v1/sessions", json={"agent": "plain"}) as response:
                    session = (await response.json())["id"]
            async with http.post(f"/v1/sessions/{session}/sends", json={"input": script(step)}) as response:
                data = [
                    json.loads(line[6:]) for line in (await response.text()).split("\n") if line.startswith("data:")
                ]
            assert "".join(event["text"] for event in data if event["type"] == "text.delta") == words(WORDS)

    async with aiohttp.ClientSession(url) as http:
        await asyncio.gather(*(user(http) for _ in range(AT_ONCE)))


def milliseconds_a_send(service, step, data_dir=None):
    """Of the server, and of its Postgres."""

    def used():
        return cpu_seconds(psutil.Process(service.process.pid)), cpu_seconds(*postgres_of(data_dir)) if data_dir else 0

    before = used()
    asyncio.run(load(service.url, step, with_sessions=bool(data_dir)))
    return [(after - start) * 1000 / SENDS for start, after in zip(before, used(), strict=True)]


def spread(values):
    return f"{statistics.median(values):5.1f} ms ({min(values):.1f} to {max(values):.1f})"


def main():
    with (
        Model() as model,
        TemporaryDirectory() as data_dir,
        Service(data_dir=data_dir, OPENAI_BASE_URL=f"{model.url}/v1", model="scripted") as everloop,
        Service("benchmarks.relay", program=[sys.executable, "-m"], OPENAI_BASE_URL=f"{model.url}/v1") as relay,
    ):
        everloop.api.put("/agents/plain", json={})
        server = psutil.Process(everloop.process.pid)
        print(f"Resident when idle, after a first start: {server.memory_info().rss / 1e6:.0f} MB")
        for name, step in WORKLOADS.items():
            # The first trial warms up.
            trials = [
                (*milliseconds_a_send(everloop, step, data_dir), milliseconds_a_send(relay, step)[0])
                for _ in range(TRIALS + 1)
            ]
            ours, postgres, theirs = zip(*trials[1:], strict=True)
            ratio = statistics.median(ours) / statistics.median(theirs)
            print(f"Chunks {name}: Everloop {spread(ours)}, relay {spread(theirs)}, ratio {ratio:.2f}")
            print(f"    Postgres {spread(postgres)}")
        print(f"Resident when idle, after the load: {server.memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
