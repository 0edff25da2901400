"""Server and Postgres CPU for a send early and late in one session. Each send is a tool round and 100 words.

uv run python -m benchmarks.long_session
"""

from tempfile import TemporaryDirectory

import psutil

from benchmarks.meters import cpu_seconds, postgres_of
from tests.support.model import Model, calls, script
from tests.support.service import Service

# Wide enough to span the rise and fall of the window between two folds.
AROUND, WIDTH = (200, 2000), 200


def main():
    with (
        Model() as model,
        TemporaryDirectory() as data_dir,
        Service(
            data_dir=data_dir, OPENAI_BASE_URL=f"{model.url}/v1", model="m", plugins="tests.support.plugin"
        ) as service,
    ):

        def send(session):
            assert session.send(script(calls("add", a=1, b=2), {"words": 100}))["error"] is None

        def used():
            return cpu_seconds(psutil.Process(service.process.pid)), cpu_seconds(*postgres_of(data_dir))

        sessions = {middle: service.api.session({"type": "python", "name": "add"}) for middle in AROUND}
        for middle, session in sessions.items():
            for _ in range(middle - WIDTH // 2):
                send(session)
        # Taking turns, so that the machine's changing load falls on both alike.
        spent = {middle: [0, 0] for middle in AROUND}
        for _ in range(10):
            for middle, session in sessions.items():
                before = used()
                for _ in range(WIDTH // 10):
                    send(session)
                spent[middle] = [
                    total + end - start for total, start, end in zip(spent[middle], before, used(), strict=True)
                ]
    for middle, (server, postgres) in spent.items():
        print(f"Around send {middle}: server {server * 1000 / WIDTH:.1f} ms, Postgres {postgres * 1000 / WIDTH:.1f} ms")
    print(f"Ratio: {sum(spent[AROUND[1]]) / sum(spent[AROUND[0]]):.2f}")


if __name__ == "__main__":
    main()
