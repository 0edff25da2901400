"""Tools that report progress and use entries. A test releases one by creating the file that it names."""

import asyncio
import functools
import itertools
import json
import time
from pathlib import Path

from everloop import ToolAfter, ToolContext, hook, sink, tool


def wait_for(gate):
    while not Path(gate).exists():
        time.sleep(0.01)


def plain_decorator(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@tool
def pack(gate: str):
    yield "Packing"
    wait_for(gate)
    for box in (state := {}, state):
        box["boxes"] = box.get("boxes", 0) + 1
        yield box
    return "Packed"


@tool(name="apack")
@plain_decorator
async def pack_async(gate: str):
    yield "Packing"
    await asyncio.to_thread(wait_for, gate)
    yield {"boxes": 1}
    yield {"boxes": 2}
    yield "Packed"


@tool
def chatter():
    for n in range(10_000):
        yield f"{n} " + "x" * 3000
    return "Done"


@tool
def endless(closed: str):
    try:
        for n in itertools.count():
            yield n
            time.sleep(0.01)
    finally:
        Path(closed).touch()


@tool
async def look_up():
    yield "Looking"
    yield "The PIN is 1234."
    await asyncio.sleep(0.4)


@hook
def mask(event: ToolAfter):
    event.output = event.output.replace("1234", "****")


@sink
@plain_decorator
async def show(events):
    for event in events:
        if event["type"] == "tool.progress":
            print("sink:", event["session_id"], event["text"][:20], flush=True)


@tool
def count(context: ToolContext, scope: str = "session"):
    entries = context.entries
    entries.write("count", str(int(entries.read("count", scope=scope) or 0) + 1), scope=scope)
    entries.write("scrap", "", scope=scope)
    assert entries.delete("scrap", scope=scope) and not asyncio.run(entries.adelete("scrap", scope=scope))
    return [entry.body for entry in entries.list(scope=scope)]


@tool
async def acount(context: ToolContext, scope: str = "session"):
    entries = context.entries
    await entries.awrite("count", str(int(await entries.aread("count", scope=scope) or 0) + 1), scope=scope)
    return [entry.body for entry in await entries.alist("co", scope=scope)]


@tool
async def jot(context: ToolContext, body: str, times: int = 1, forget_to_await: bool = False):
    body *= times
    return context.entries.write("note", body) if forget_to_await else await context.entries.awrite("note", body)


@tool
def labels(context: ToolContext):
    seen = json.dumps([context.metadata, context.send_metadata])
    context.metadata["plan"] = context.send_metadata["ticket"] = "changed"
    context.entries.write("labels", seen)
    return seen


@tool
def write_late(context: ToolContext, gate: str):
    context.entries.write("early", "1")
    wait_for(gate)
    outcomes = []
    for change in (lambda: context.entries.write("late", "1"), lambda: context.entries.delete("early")):
        try:
            outcomes.append(change())
        except RuntimeError as error:
            outcomes.append(str(error))
    Path(f"{gate}.outcome").write_text(json.dumps(outcomes))


@tool
async def write_when_cancelled(context: ToolContext):
    try:
        await asyncio.Event().wait()
    finally:
        await context.entries.awrite("late", "1")
