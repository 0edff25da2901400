"""A client that takes the turns of one conversation, and notes what it asked for and what it heard."""

import asyncio
import json
from contextlib import aclosing

from tests.chaos.connection import LOST
from tests.chaos.plan import ITERATIONS, STEP_TOOLS
from tests.chaos.record import Witness

AGENT = "clerk"
_POLL_SECONDS = 0.3
_HANG_UP_CHANCE = 0.04
_STALE_ANSWER = ("nothing_to_resume", "stale_answer", "send_superseded", "invalid_request")


class Client:
    def __init__(self, connection, dice, session, record):
        self._connection, self._dice, self._record = connection, dice, record
        self._session = session
        self._last_index = 0

    @property
    def _path(self):
        return f"/sessions/{self._session}"

    async def open(self):
        await self._connection.change("POST", "/sessions", self._session, {"id": self._session, "agent": AGENT})
        self._record.sessions.add(self._session)

    async def arm(self, key, **timer):
        return await self._connection.change("POST", f"{self._path}/timers", key, timer)

    async def take(self, turn):
        special = {
            "timer": self._be_woken,
            "pair": self._queue,
            "steer": self._steer,
            "edit": self._edit,
            "fork": self._fork,
            "delete": self._delete,
            "task": self._wait_for_task,
            "workflow": self._run_workflow,
            "event": self._send_event,
            "trigger": self._deliver,
            "deferral": self._write_past,
        }
        await special.get(turn.kind, self._say)(*turn.scripts)
        self._record.turns[turn.kind] += 1

    async def _say(self, script, **options):
        await self._follow(witness := self._witness(script), **options)
        return witness

    async def _be_woken(self, script):
        witness = self._witness(script)
        await self.arm(script.name, input=script.input, delay_seconds=0.3)
        witness.index = (await self._next_send())["index"]
        await self._follow(witness)

    async def _queue(self, *scripts):
        await asyncio.gather(*map(self._follow, [await self._start(script) for script in scripts]))

    async def _steer(self, first, second):
        started = await self._start(first)
        await asyncio.sleep(self._dice.random())
        await asyncio.gather(self._follow(started), self._follow(await self._start(second, on_busy="steer")))

    async def _edit(self, first, second):
        replaced = await self._say(first)
        self._record.edited.add((self._session, replaced.index))
        await self._say(second, after_send=replaced.index - 1)

    async def _fork(self, first, second):
        await self._say(first)
        fork = await self._connection.change("POST", f"{self._path}/fork", f"fork {first.name}")
        self._record.forks[fork["id"]] = self._session, self._last_index
        self._record.sessions.add(fork["id"])
        self._session = fork["id"]
        await self._say(second)

    async def _delete(self, script):
        """Delete a busy session and make another with its id. A late repeat of the delete must spare the new one."""
        change, path, body = self._connection.change, f"/sessions/{script.name}", {"id": script.name, "agent": AGENT}
        self._record.deleted.append(script)
        await change("POST", "/sessions", script.name, body)
        await change("POST", f"{path}/sends", script.name, {"input": script.input, "background": True})
        await asyncio.sleep(self._dice.random())
        await change("DELETE", path, f"delete {script.name}")
        await change("POST", "/sessions", f"{script.name} again", body)
        self._record.sessions.add(script.name)
        await change("DELETE", path, f"delete {script.name}")

    async def _send_event(self, first, event):
        """Send an event to a session whose send runs or waits for an approval."""
        started = await self._start(first)
        await asyncio.sleep(self._dice.random())
        self._record.events.add(event.name)
        await asyncio.gather(self._follow(started), self._follow(await self._start(event, source="event")))

    async def _write_past(self, event, message):
        """Send a message past an event that waits for a person, and answer its calls until the model is told."""
        self._record.events.add(event.name)
        asked = await self._start(event, source="event")
        path = f"{self._path}/sends/{asked.index}"
        while (await self._connection.get(path))["status"] != "waiting":  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.gather(self._say(message), *([self._answer(asked, path)] if event.is_answered_at_once else []))
        await self._follow(asked)
        if (await self._connection.get(path))["stop_reason"] == "deferred":
            self._record.counts["sends deferred"] += 1
            while not (await self._connection.get(f"{self._path}/tasks?order=desc&limit=1"))["data"][0]["outcome"]:
                if (await self._connection.get(self._path))["pending"]:
                    await self._answer(asked, self._path)
                await asyncio.sleep(_POLL_SECONDS)
            await self._wait_for_report()

    async def _deliver(self, first, second):
        """Have a trigger create a session. Each delivery comes as several copies at once, and the first again later."""
        inbound = Client(self._connection, self._dice, f"inbound-{first.name}", self._record)
        witnesses = [inbound._witness(script) for script in (first, second)]
        for index, (script, copies) in enumerate([(first, [first] * 3), (second, [second, first, second])], 1):
            await asyncio.gather(*(self._post_delivery(copy, first.name) for copy in copies))
            witnesses[index - 1].index = index
            self._record.events.add(script.name)
            self._record.sessions.add(inbound._session)
        await asyncio.gather(*map(inbound._follow, witnesses))
        await self._post_delivery(first, first.name)

    async def _post_delivery(self, script, to):
        body = json.dumps({"to": to, "text": script.input})
        answer = await self._connection.deliver(self._record.trigger_path, body, script.name)
        self._record.counts[f"trigger deliveries: {answer['status']}"] += 1

    async def _wait_for_task(self, script):
        await self._say(script)
        await self._wait_for_report()

    async def _wait_for_report(self):
        self._record.tasks[self._session] += 1
        while not (wake := await self._next_send())["ended_at"]:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        self._last_index = wake["index"]

    async def _run_workflow(self, first, second, steps):
        """Run two agents beside a loop of `tool` and `wait` nodes."""
        leaves = [{"type": "agent", "agent": AGENT, "input": script.input} for script in (first, second)]
        body = {"spec": {"root": {"type": "parallel", "branches": [*leaves, _loop(steps.name)]}}}
        self._record.workflows.append(((first, second), steps, outcome := {}))
        path = f"/workflows/runs/{(await self._connection.change('POST', '/workflows/runs', first.name, body))['id']}"
        while not (run := await self._connection.get(path))["ended_at"]:
            if pending := [call for call in run["pending"] if call["kind"] != "timer"]:
                answers = [{"tool_call_id": call["tool_call_id"], **_decision(call, ())} for call in pending]
                key = f"answer {steps.name} {self._dice.random()}"
                await self._connection.change("POST", f"{path}/resume", key, {"answers": answers}, unless=_STALE_ANSWER)
            await asyncio.sleep(_POLL_SECONDS)
        outcome |= run

    def _witness(self, script):
        self._record.witnesses.append(witness := Witness(self._session, script))
        return witness

    async def _start(self, script, **options):
        witness, body = self._witness(script), {"input": script.input, "background": True, **options}
        witness.index = (await self._connection.change("POST", f"{self._path}/sends", script.name, body))["index"]
        return witness

    async def _next_send(self):
        """Wait for a send that this client did not start."""
        path = f"{self._path}/sends/{self._last_index + 1}"
        while not (send := await self._connection.get(path, unless=["send_not_found"])):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        return send

    async def _follow(self, witness, **options):
        to_abort_after = self._dice.randint(3, 15) if witness.script.may_abort else None
        while not witness.is_over:
            waits = True
            try:
                async with aclosing(self._frames(witness, options)) as frames:
                    async for frame in frames:
                        witness.hear(frame)
                        waits = frame.type == "send.waiting"
                        if len(witness.frames) == to_abort_after:
                            path = f"{self._path}/sends/{witness.index}/abort"
                            await self._connection.change("POST", path, f"abort {witness.script.name}")
                        if self._dice.random() < _HANG_UP_CHANCE:
                            self._record.counts["streams that the client dropped"] += 1
                            break
            except LOST:
                await self._connection.back_off()
            else:
                if waits and witness.index:
                    await self._answer(witness, f"{self._path}/sends/{witness.index}")
        self._last_index = max(self._last_index, witness.index)

    def _frames(self, witness, options):
        if witness.index:
            cursor = {"Last-Event-ID": witness.frames[-1].id} if witness.frames else {}
            return self._connection.frames("GET", f"{self._path}/sends/{witness.index}/events", cursor)
        body, key = {"input": witness.script.input, **options}, {"Idempotency-Key": witness.script.name}
        return self._connection.frames("POST", f"{self._path}/sends", key, body)

    async def _answer(self, witness, listed_at):
        """Answer what a send or a session lists as pending. First repeat the earlier answers, as if they were lost."""
        path = f"{self._path}/resume"
        for key, body in witness.answers:
            self._record.counts["answers repeated late"] += 1
            if not await self._connection.change("POST", path, key, body, unless=_STALE_ANSWER):
                self._record.mishaps.append(f"a repeated answer of {witness.script.name} was refused despite its key")
            if await self._connection.change("POST", path, None, body, unless=_STALE_ANSWER):
                self._record.mishaps.append(f"an answer of {witness.script.name} was taken twice")
        refused = {call.tag for script in witness.script.family() for call in script.calls if call.refused}
        if pending := (await self._connection.get(listed_at))["pending"]:
            answers = [{"tool_call_id": call["tool_call_id"], **_decision(call, refused)} for call in pending]
            key = f"answer {witness.script.name} {self._dice.random()}"
            body = {"answers": answers, "send_index": witness.index, "background": True}
            # A parent can still list a child's call that has been answered.
            if await self._connection.change("POST", path, key, body, unless=_STALE_ANSWER):
                witness.answers.append((key, body))
                self._record.reruns.update({_tag(call) for call in pending if call["repeats"]} - refused)


def _loop(name):
    """Return a loop whose iterations are numbered by the answer to the question that ends the one before."""
    calls = [
        {"type": "tool", "id": tool, "agent": AGENT, "tool": tool, "arguments": {"tag": name + tool + "{{previous}}"}}
        for tool in STEP_TOOLS
    ]
    steps = [
        {"type": "parallel", "branches": calls, "on_error": "continue"},
        {"type": "wait", "seconds": 0.2},
        {"type": "wait", "id": "next", "question": "{{previous}}"},
    ]
    bounds = {"initial": 0, "until": "next", "equals": ITERATIONS, "max_iterations": ITERATIONS}
    return {"type": "repeat", "body": {"type": "sequence", "steps": steps}, **bounds}


def _decision(call, refused):
    if call["kind"] == "question":
        return {"output": int(json.loads(call["arguments"])["question"]) + 1}
    if call["kind"] == "approval":
        return {"approve": _tag(call) not in refused}
    return {"output": "Its outcome is unknown. Go on.", "interruption": call["interruption"]}


def _tag(call):
    return json.loads(call["arguments"])["tag"]
