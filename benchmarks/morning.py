"""Check that a crowd of morning timers fires exactly once through a crash, and does not slow a live reply.

uv run python -m benchmarks.morning

It takes about five minutes, and exits with status 1 if a promise fails. It needs an otherwise idle machine.

One `everloop serve` process runs with its default settings. Each of 10,000 users of one tenant gets a session and,
through the API, a daily timer with 150 seconds of jitter. All name the same cron minute, which stands for 9:00. The
model answers each timer with 20 words in about a second. When a third of the jitter has passed, the process is killed
with SIGKILL and started again at once.

A live send goes to a new session of the same tenant, and the model answers it with no delay, so its time to the first
token is all the service's own. That time runs from the request to the first `text.delta`. Live sends are made one at a
time, with a pause of 0.1 seconds. The idle figure is of 100 sends, after 20 to warm up, when all the timers are set and
none is due. The busy figure is of every send from the cron minute until the jitter has passed, including those made
while the new process catches up. None is made while the process is down.

The promises:

- Each user has exactly one send, which completed with exactly one reply.
- No timer fired before its `next_at`, and each is next due exactly a day after that.
- The kill cut some replies short, so that the crash was a real test.
- The median first token of the busy sends is at most twice that of the idle ones.

The 95th percentile, the slowest live send and the timers' lateness are printed, and not judged.
"""

import argparse
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support.client import ok, take_until
from tests.support.model import Model, script, words
from tests.support.postgres import running_postgres, sql
from tests.support.service import Service

BRIEF = {"words": 20, "delay_ms": 50}
WARM_UP_SENDS, IDLE_SENDS, PAUSE_SECONDS = 20, 100, 0.1
LONGEST_RECOVERY_SECONDS = 300

_RUNNING = "SELECT count(*) FROM everloop.sends WHERE source = 'timer' AND status = 'running'"
_ENDED = "SELECT count(*) FROM everloop.sends WHERE source = 'timer' AND ended_at IS NOT NULL"
_OUTCOMES = """
    SELECT public_id, timers.next_at,
        ARRAY(SELECT created_at FROM everloop.sends WHERE session_id = sessions.id) AS fired,
        ARRAY(SELECT status FROM everloop.sends WHERE session_id = sessions.id) AS statuses,
        ARRAY(SELECT text FROM everloop.messages WHERE session_id = sessions.id AND role = 'assistant') AS replies
    FROM everloop.sessions LEFT JOIN everloop.timers ON timers.session_id = sessions.id WHERE user_id LIKE 'user-%'"""


class Outcome(NamedTuple):
    """What became of one user's timer."""

    session: str
    next_at: datetime | None
    fired: list[datetime]
    statuses: list[str]
    replies: list[str]


def seconds_until(moment):
    return (moment - datetime.now(UTC)).total_seconds()


def arm_crowd(api, users, jitter):
    """Give each user a session and a timer. Return the cron minute, and when each session's timer is due."""

    def create(n):
        return api.session(session={"user": f"user-{n}"}).id

    def arm(id_):
        timer = {"input": script(BRIEF), "cron": f"{minute.minute} {minute.hour} * * *", "jitter_seconds": jitter}
        return datetime.fromisoformat(ok(api.put(f"/sessions/{id_}/timers/brief", json=timer), 201)["next_at"])

    with ThreadPoolExecutor(4) as pool:
        started = time.monotonic()
        ids = list(pool.map(create, range(users)))
        # Setting the timers and measuring the idle service must both be over by then.
        needed = 2.5 * (time.monotonic() - started) + 2 * PAUSE_SECONDS * (WARM_UP_SENDS + IDLE_SENDS)
        minute = (datetime.now(UTC) + timedelta(seconds=needed + 60)).replace(second=0, microsecond=0)
        return minute, dict(zip(ids, pool.map(arm, ids), strict=True))


def first_token_ms(api):
    session = api.session(session={"user": "live"})
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    with session.streaming(script({"words": 5})) as stream:
        take_until(stream, "text.delta")
        elapsed = time.perf_counter() - started
        take_until(stream, "send.completed")
    return elapsed * 1000


def chat_until(api, moment):
    times = []
    while seconds_until(moment) > 0:
        times.append(first_token_ms(api))
    return times


def summary(times):
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    return (
        f"median {statistics.median(times):.1f}, 95th percentile {p95:.1f}, worst {max(times):.1f} (n = {len(times)})"
    )


def judge(due, outcomes, cut_short, idle, busy):
    """Print the measurements and each promise. Return True if all are kept."""
    once = [row for row in outcomes if (row.statuses, row.replies) == (["completed"], [words(BRIEF["words"])])]
    late = [(time_ - due[row.session]).total_seconds() for row in outcomes for time_ in row.fired]
    rearmed = sum(row.next_at == due[row.session] + timedelta(days=1) for row in outcomes)
    ratio = statistics.median(busy) / statistics.median(idle)
    print(f"First token when idle, ms: {summary(idle)}")
    print(f"First token when busy, ms: {summary(busy)}")
    print(f"Timers' lateness, s: {summary(late)}")
    promises = {
        f"Fired and answered exactly once: {len(once):,} of {len(due):,}": len(once) == len(due),
        f"Fired early: {sum(seconds < 0 for seconds in late)}": min(late) >= 0,
        f"Next due a day later: {rearmed:,}": rearmed == len(due),
        f"Replies that the kill cut short: {cut_short}": cut_short > 0,
        f"Median first token, busy over idle: {ratio:.2f}, target 2": ratio <= 2,
    }
    for line, is_kept in promises.items():
        print(f"{line}: {'met' if is_kept else 'MISSED'}")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")
    return all(promises.values())


def measure(service, url, users, jitter):
    minute, due = arm_crowd(service.api, users, jitter)
    idle = [first_token_ms(service.api) for _ in range(WARM_UP_SENDS + IDLE_SENDS)][WARM_UP_SENDS:]
    if seconds_until(minute) < 0:
        sys.exit("The cron minute came before the idle service was measured. Is the machine busy?")
    assert all(timedelta() <= time_ - minute <= timedelta(seconds=jitter) for time_ in due.values())
    time.sleep(seconds_until(minute))

    busy = chat_until(service.api, minute + timedelta(seconds=jitter / 3))
    service.kill()
    [(cut_short,)] = sql(url, _RUNNING)
    service.start()
    busy += chat_until(service.api, minute + timedelta(seconds=jitter))

    deadline = time.monotonic() + LONGEST_RECOVERY_SECONDS
    while sql(url, _ENDED)[0][0] < users and time.monotonic() < deadline:
        time.sleep(1)
    # A second firing would follow the first within a poll or two.
    time.sleep(3)
    return judge(due, [Outcome(*row) for row in sql(url, _OUTCOMES)], cut_short, idle, busy)


def main():
    parser = argparse.ArgumentParser("benchmarks.morning", description=__doc__)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--jitter", type=int, default=150, help="in seconds")
    options = parser.parse_args()
    with Model() as model, TemporaryDirectory() as folder, running_postgres(Path(folder)) as postgres:
        url = postgres.migrated_database()
        with Service(database_url=url, OPENAI_BASE_URL=f"{model.url}/v1", model="scripted") as service:
            return measure(service, url, options.users, options.jitter)


if __name__ == "__main__":
    sys.exit(not main())
