"""Live through a year of one session, and exit with status 1 if its silent wake-ups cost anything.

uv run python -m benchmarks.year [--days 365]

The session is in Berlin, and its agent has the default context settings. A cron timer wakes it every hour, and the
model passes. Another asks for a brief of 200 words each morning, after which the user asks one question and gets 100
words. A control session has the same briefs and questions, and no hourly timer.

The service's own scheduler fires every timer. The benchmark reads when the next one is due, sets Postgres's clock to
that time (`moved_clock.py`), cuts short the scheduler's wait (`prompt_timers.py`), and waits for the send to end.

These must hold:

- Each local day has exactly one brief, whose send began in the right minute by `zoneinfo`, and there is one silent
  wake-up for each hour. The user's list has only the briefs and questions.
- The briefs' prompts have a mean size within 2% of the control's. They cannot be equal, because shortened history
  names sends by their numbers, which are longer here.
- A send in the last 32 days takes at most 1.2 times the CPU of a send around the 200th, for the server alone and with
  Postgres. Each sample is of whole days, so it has the same mix of sends. Days 5 to 12 hold about sends
  100 to 300. There are two such samples: the session's own, and those of four young sessions, whose sends alternate
  with the old one's last, so that the machine's load affects both alike. The target holds against each.

CPU is read just before the clock moves and just after the send's last event arrives on an operator's stream. Postgres's
includes libfaketime's reading of a file. The prompt is still growing around send 200, so each sample's is reported too.
"""

import argparse
import os
import signal
import sys
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import mean
from zoneinfo import ZoneInfo

import psutil

from benchmarks.meters import cpu_seconds, postgres_of
from benchmarks.moved_clock import moved_postgres
from tests.support.client import ok
from tests.support.model import Model, calls, script
from tests.support.postgres import Connection
from tests.support.service import Service

ZONE = ZoneInfo("Europe/Berlin")
START = datetime(2031, 1, 1, tzinfo=ZONE)
BRIEF_HOUR = 7
EARLY_DAYS = range(4, 12)
YOUNG_SESSIONS = 4
MAX_CPU_RATIO, MAX_SIZE_DIFFERENCE = 1.2, 0.02

CHECK, BRIEF, QUESTION = script(calls("pass_turn")), script({"words": 200}), script({"words": 100})
AGENT = {"instructions": "You are a personal assistant.", "tools": [{"type": "builtin", "name": "timers"}]}
NEXT_TIMER = """
    SELECT next_at, public_id FROM everloop.timers JOIN everloop.sessions ON sessions.id = session_id
    ORDER BY next_at LIMIT 1
"""


def midnight(day):
    return (START + timedelta(days=day)).astimezone(UTC)


class Assistant:
    """One session with its timers. Each has minutes of its own, so that only one send runs at a time."""

    def __init__(self, api, number, is_hourly, samples):
        """`samples` maps each day on which the session's sends are measured to the name of their sample."""
        self.samples, self.brief_minute = samples, 30 + number
        self.session = api.session(session={"agent": "assistant", "user": f"user-{number}", "timezone": ZONE.key})
        ok(self.session.post("/timers", input=BRIEF, cron=f"{self.brief_minute} {BRIEF_HOUR} * * *"), 201)
        if is_hourly:
            ok(self.session.post("/timers", input=CHECK, cron=f"{10 + number} * * * *"), 201)
        self._stack = ExitStack()
        self._events = self._stack.enter_context(self.session.listening())
        self.sends = []

    def next_send(self):
        """Wait for a send to end, and return it."""
        send = next(send for frame in self._events if (send := frame.data.get("send")) and send["ended_at"])
        assert send["status"] == "completed", send
        self.sends.append(send)
        return send

    def retire(self):
        self._stack.close()
        for timer in self.session.get("/timers")["data"]:
            ok(self.session.api.delete(f"{self.session.path}/timers/{timer['id']}"), 204)

    @property
    def briefs(self):
        return [send for send in self.sends if send["source"] == "timer" and not send["silent"]]


class Year:
    def __init__(self, service, postgres, sql):
        self._service, self._postgres, self._sql = service, postgres, sql
        self._server = psutil.Process(service.process.pid)
        self.assistants = {}
        self.samples = defaultdict(list)
        """The server's CPU, Postgres's CPU and the prompt's tokens of each measured send, by sample."""

    def add(self, is_hourly, samples):
        assistant = Assistant(self._service.api, len(self.assistants), is_hourly, samples)
        self.assistants[assistant.session.id] = assistant
        return assistant

    def live(self, day):
        """Fire each timer that is due on this day, and ask a question after each brief."""
        while (timer := self._sql(NEXT_TIMER)[0])[0] < midnight(day + 1):
            due, assistant = timer[0], self.assistants[timer[1]]
            if not self._measure(assistant, day, self._move_to, due)["silent"]:
                self._measure(assistant, day, assistant.session.start, QUESTION)

    def _move_to(self, moment):
        self._postgres.set_time(moment)
        self._server.send_signal(signal.SIGUSR2)

    def _measure(self, assistant, day, begin, argument):
        if not (sample := assistant.samples.get(day)):
            begin(argument)
            return assistant.next_send()
        backends = postgres_of(self._postgres.data_dir)
        server, postgres = cpu_seconds(self._server), cpu_seconds(*backends)
        begin(argument)
        send = assistant.next_send()
        used = cpu_seconds(self._server) - server, cpu_seconds(*backends) - postgres
        self.samples[sample].append((*used, send["usage"]["input_tokens"]))
        return send


def run(year, days):
    """Live through the days. Return the watched session and the control."""
    young_count = min(YOUNG_SESSIONS, (days - EARLY_DAYS.stop) // len(EARLY_DAYS))
    last_days = range(days - young_count * len(EARLY_DAYS), days)
    watched = year.add(True, dict.fromkeys(EARLY_DAYS, "own") | dict.fromkeys(last_days, "last"))
    control = year.add(False, {})
    births, young = [first - EARLY_DAYS.start for first in last_days[:: len(EARLY_DAYS)]], {}
    for day in range(days):
        if day in births:
            young[day + EARLY_DAYS.stop] = year.add(True, {day + age: "young" for age in EARLY_DAYS})
        year.live(day)
        if day + 1 in young:
            young[day + 1].retire()
        print(f"Day {day + 1} of {days}", end="\r", file=sys.stderr)
    watched.retire(), control.retire()
    return watched, control


def verdict(text, is_met):
    print(f"{text}: {'met' if is_met else 'MISSED'}")
    return is_met


def check_schedule(watched, days):
    began = [datetime.fromisoformat(send["started_at"]).astimezone(ZONE) for send in watched.briefs]
    due = [(START + timedelta(days=day)).replace(hour=BRIEF_HOUR, minute=watched.brief_minute) for day in range(days)]
    changes = sum(one.utcoffset() != other.utcoffset() for one, other in pairwise(due))
    yield verdict(
        f"{len(began)} briefs in {days} days with {changes} clock changes, each at {due[0]:%H:%M} local time",
        [time.replace(second=0, microsecond=0) for time in began] == due,
    )
    hours, silent = (midnight(days) - midnight(0)) // timedelta(hours=1), sum(send["silent"] for send in watched.sends)
    yield verdict(f"{silent} silent wake-ups in {hours} hours", silent == hours)
    api = watched.session.api
    token = ok(api.post("/tokens", json={"user": "user-0", "agents": ["assistant"]}), 201)["token"]
    path, headers = f"{watched.session.path}/sends", {"Authorization": f"Bearer {token}"}
    listed = ok(api.get(path, params={"limit": 1000}, headers=headers))["data"]
    yield verdict(f"The user's list has {len(listed)} of {len(watched.sends)} sends", len(listed) == 2 * days)


def check_prompts(watched, control):
    ours, theirs = ([send["usage"]["input_tokens"] for send in each.briefs] for each in (watched, control))
    difference = mean(ours) / mean(theirs) - 1
    yield verdict(
        f"A brief's prompt: mean {mean(ours):.0f} tokens, largest {max(ours)}; the control's {mean(theirs):.0f} and "
        f"{max(theirs)}; difference {difference:+.1%}, target {MAX_SIZE_DIFFERENCE:.0%}",
        abs(difference) <= MAX_SIZE_DIFFERENCE,
    )


def check_cpu(samples):
    names = {"last": "The last sends", "own": "Its own sends around 200", "young": "Young sessions' sends around 200"}
    means = {name: [mean(column) for column in zip(*samples[name], strict=True)] for name in names}
    for name, (server, postgres, tokens) in means.items():
        print(
            f"{names[name]} ({len(samples[name])}): server {server * 1000:.1f} ms, "
            f"Postgres {postgres * 1000:.1f} ms, prompt {tokens:.0f} tokens"
        )
    for name in ("own", "young"):
        alone, together = (sum(means["last"][:parts]) / sum(means[name][:parts]) for parts in (1, 2))
        yield verdict(
            f"Against {names[name].lower()}: server {alone:.2f}, with Postgres {together:.2f}, target {MAX_CPU_RATIO}",
            max(alone, together) <= MAX_CPU_RATIO,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--days", type=int, default=365, help="from 20 to 365")
    if not 20 <= (days := parser.parse_args().days) <= 365:
        parser.error("--days must be from 20 to 365")
    with (
        Model() as model,
        moved_postgres(START) as postgres,
        Service(
            database_url=postgres.url, OPENAI_BASE_URL=f"{model.url}/v1", model="m", plugins="benchmarks.prompt_timers"
        ) as service,
        Connection(postgres.url) as sql,
    ):
        # A call with no script is for a fold's summary.
        model.http.post("/_script", json={"plain": {"words": 300}})
        ok(service.api.put("/agents/assistant", json=AGENT))
        watched, control = run(year := Year(service, postgres, sql), days)
        verdicts = [*check_schedule(watched, days), *check_prompts(watched, control), *check_cpu(year.samples)]
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(not main())
