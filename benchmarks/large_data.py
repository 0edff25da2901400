"""Measure what large sessions cost a process: its longest stall, its peak memory, and how long the requests take.

uv run python -m benchmarks.large_data [WORD ...]

Each case gets a new process. A stall is the CPU time that the process used while one `/healthz` probe waited. With
words, only the cases whose names contain one of them are run. It needs Linux.
"""

import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx
import psutil

from benchmarks.ledger import TENANTS, fill
from benchmarks.meters import cpu_seconds
from tests.support import large
from tests.support.postgres import Connection, running_postgres
from tests.support.service import Service

STALL_SECONDS = 3
PLUGINS = "tests.support.plugin"


def cases(api, url):
    """Return a function for each case. It builds the data, and returns a function that runs the case with a client."""
    big = cache(lambda: large.with_large_messages(api).path)
    long = cache(lambda: large.with_many_sends(api, size=4400).path)

    def import_of(path):
        return at_once(1, "POST", "/sessions/import", content=api.get(f"{path}/export", timeout=300).content)

    def listing(path):
        return lambda client: f"{len(client.all(path))} messages"

    def usage():
        fill(url, TENANTS[:1], 1_000_000, days=60, users=200)
        with Connection(url) as run:
            run("ANALYZE everloop.charges, everloop.daily_usage")
        return at_once(10, "GET", "/usage", params={"group_by": "agent"})

    return {
        "Import 100 MB in 10,000 sends": lambda: import_of(long()),
        "Import twelve 10 MB messages": lambda: import_of(big()),
        "Import 30 MB of `[],`": lambda: at_once(1, "POST", "/sessions/import", content=b"[" + b"[]," * 10**7 + b"[]]"),
        "Export 100 MB in 10,000 sends": lambda: at_once(1, "GET", f"{long()}/export"),
        "Export twelve 10 MB messages": lambda: at_once(1, "GET", f"{big()}/export"),
        "Fork 10,000 short sends": lambda: at_once(1, "POST", f"{large.with_many_sends(api).path}/fork"),
        "Add a transcript of 10,000 sends": lambda: at_once(
            1, "POST", f"{api.session().path}/messages", json={"messages": large.exchanges(10_000, 100)}
        ),
        "List twelve 10 MB messages": lambda: listing(f"{big()}/messages"),
        "List them 5 times at once": lambda: at_once(5, "GET", f"{big()}/messages"),
        "Replay them": lambda: at_once(1, "GET", f"{big()}/events?follow=false"),
        "Open 10 replays of them and read none": lambda: partial(left_open, path=f"{big()}/events", count=10),
        "Search two 10 MB messages": lambda: at_once(
            1, "GET", f"{large.with_large_messages(api, 2).path}/search?q=order"
        ),
        "Delete 100 MB in 10,000 sends": lambda: at_once(1, "DELETE", long()),
        "Attach a 20 MB file": lambda: partial(attach_files, count=1),
        "Attach 5 of them at once": lambda: partial(attach_files, count=5),
        "Download one 5 times at once": lambda: at_once(
            5, "GET", api.base_url.join(send_with_file(api)["files"][0]["url"])
        ),
        "10 usage reports on 1,000,000 charges": usage,
    }


def at_once(count, method, path, **request):
    def ask(api):
        with api.stream(method, path, timeout=300, **request) as response:
            for _ in response.iter_raw():
                pass
        return response.status_code

    def run(api):
        with ThreadPoolExecutor(count) as threads:
            statuses = Counter(threads.map(ask, [api] * count))
        return ", ".join(f"{times} x {status}" for status, times in statuses.items())

    return run


def send_with_file(api):
    script = [{"tools": [{"name": "make_report", "args": {"name": "a.bin", "size": 20 * 2**20}}]}, {"text": "Here."}]
    tool = {"type": "python", "name": "make_report"}
    return api.session(tool, model="demo", model_settings={"script": script}).send("Make it.")


def attach_files(api, count):
    with ThreadPoolExecutor(count) as threads:
        return f"{sum(len(send['files']) for send in threads.map(send_with_file, [api] * count))} attached"


def left_open(api, path, count):
    """Open responses, read none of them for a while, and say how many sockets the service still has."""
    with ExitStack() as stack:
        ports = {stack.enter_context(large.unread(api, path)).getsockname()[1] for _ in range(count)}
        time.sleep(count * STALL_SECONDS)
        served = {each.raddr.port for each in psutil.net_connections() if each.pid and each.raddr}
        return f"{len(ports & served)} open"


def longest_stall(service, done):
    process, longest = psutil.Process(service.process.pid), 0
    with httpx.Client(timeout=300, trust_env=False) as client:
        while not done.wait(0.005):
            before = cpu_seconds(process)
            client.get(f"{service.url}/healthz")
            longest = max(longest, cpu_seconds(process) - before)
    return longest


def measure(url, case):
    settings = {"stream_stall_seconds": STALL_SECONDS, "plugins": PLUGINS}
    with Service(database_url=url, **settings) as service, ThreadPoolExecutor(1) as prober:
        service.api.get("/sessions", params={"user": "nobody"})
        stall, started = prober.submit(longest_stall, service, done := Event()), time.monotonic()
        cpu_before = cpu_seconds(process := psutil.Process(service.process.pid))
        try:
            outcome = case(service.api)
        finally:
            done.set()
        seconds, status = time.monotonic() - started, Path(f"/proc/{service.process.pid}/status").read_text()
        peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
        cpu = cpu_seconds(process) - cpu_before
        return f"{stall.result() * 1000:.0f} | {peak:.0f} | {seconds:.1f} | {cpu:.1f} | {outcome}"


def main():
    with TemporaryDirectory() as folder, running_postgres(Path(folder)) as postgres:
        url = postgres.new_database()
        print("| Case | Longest stall, ms | Peak memory, MB | Seconds | CPU seconds | Outcome |\n" + "|---" * 6 + "|")
        with Service(database_url=url, plugins=PLUGINS) as builder:
            for name, prepare in cases(builder.api, url).items():
                if any(word in name for word in sys.argv[1:] or [""]):
                    print(f"| {name} | {measure(url, prepare())} |", flush=True)


if __name__ == "__main__":
    main()
