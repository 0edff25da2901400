"""Compare the CPU of a workflow's leaf with that of a plain send, and check that it is the same in a large run.

uv run python -m benchmarks.workflow
"""

import argparse
import asyncio
import statistics
from tempfile import TemporaryDirectory

import aiohttp
import psutil

from benchmarks.meters import cpu_seconds, postgres_of, spread
from tests.support.client import frames
from tests.support.model import Model, script, words
from tests.support.service import Service
from tests.workflows.runs import Run, add, does, foreach, repeat

AT_ONCE, STEP = 5, {"words": 50}


def plain_sends(service, count):
    """Run `count` sends. Each is in a new session, as each leaf of a workflow is."""

    async def user(http):
        for _ in range(count // AT_ONCE):
            async with http.post("/v1/sessions", json={"agent": "plain"}) as response:
                path = f"/v1/sessions/{(await response.json())['id']}/sends"
            async with http.post(path, json={"input": script(STEP), "stream": False}) as response:
                assert (await response.json())["output_text"] == words(STEP["words"])

    async def load():
        async with aiohttp.ClientSession(service.url) as http:
            await asyncio.gather(*(user(http) for _ in range(AT_ONCE)))

    asyncio.run(load())


def leaves(service, count):
    """Run one workflow that has `count` leaves."""
    run = Run(service.api, foreach(list(range(count)), does(STEP, agent="plain"), max_concurrency=AT_ONCE))
    with service.api.stream("GET", f"{run.path}/events") as response:
        *_, last = frames(response)
    assert last.data["send"]["output"] == [words(STEP["words"])] * count


def iterations(service, count):
    """Run one `repeat` whose body is a `tool` node, for `count` iterations."""
    body = add(1, 2, agent="tools")
    run = Run(service.api, repeat(body, "input", count, on_limit="complete"))
    with service.api.stream("GET", f"{run.path}/events") as response:
        *_, last = frames(response)
    assert last.type == "send.completed"


def main():
    parser = argparse.ArgumentParser("benchmarks.workflow", description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    with (
        Model() as model,
        TemporaryDirectory() as data_dir,
        Service(
            data_dir=data_dir, OPENAI_BASE_URL=f"{model.url}/v1", model="scripted", plugins="tests.support.plugin"
        ) as service,
    ):
        service.api.put("/agents/plain", json={})
        service.api.put("/agents/tools", json={"tools": [{"type": "python", "name": "add"}]})

        def used():
            return cpu_seconds(psutil.Process(service.process.pid)), cpu_seconds(*postgres_of(data_dir))

        def milliseconds_each(work, count):
            before = used()
            work(service, count)
            return [(after - start) * 1000 / count for start, after in zip(before, used(), strict=True)]

        cases = [
            (plain_sends, 1000),
            (leaves, 1000),
            (leaves, 400),
            (leaves, 4000),
            (iterations, 200),
            (iterations, 2000),
        ]
        milliseconds_each(leaves, 50)
        trials = [[milliseconds_each(*case) for case in cases] for _ in range(options.trials)]

    totals = []
    for (work, count), measured in zip(cases, zip(*trials, strict=True), strict=True):
        server, postgres = zip(*measured, strict=True)
        totals.append((statistics.median(server), statistics.median(map(sum, measured))))
        print(f"{count} {work.__name__}, each: server {spread(server)}, Postgres {spread(postgres)}")
    ratios = {
        "1,000 leaves to 1,000 sends": (1, 0),
        "A leaf of 4,000 to a leaf of 400": (3, 2),
        "An iteration of 2,000 to an iteration of 200": (5, 4),
    }
    for name, (a, b) in ratios.items():
        print(
            f"{name}: {totals[a][0] / totals[b][0]:.2f} in the server, {totals[a][1] / totals[b][1]:.2f} with Postgres"
        )


if __name__ == "__main__":
    main()
