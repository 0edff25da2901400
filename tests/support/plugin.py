"""The plugin that test services load: Python tools, hooks and a memory provider."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx

from everloop import (
    Image,
    Inject,
    MessageAppend,
    ModelBefore,
    Skip,
    ToolBefore,
    ToolContext,
    hook,
    memory_provider,
    tool,
)
from tests.support.media import png


@tool(read_only=True)
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(read_only=True)
async def echo(value: Any) -> Any:
    return value


@tool
def whoami(context: ToolContext, schema: str = "none") -> dict:
    return {"session": context.session_id, "user": context.user, "key": context.idempotency_key, "schema": schema}


@tool
async def misbehave(how: str) -> object:
    if how == "exit":
        sys.exit(3)
    if how == "cancel":
        raise asyncio.CancelledError
    if how == "object":
        return object()
    if how == "nul":
        return {"text": "a\x00b\ud800"}
    raise ValueError("the ledger is \x00 closed")


@tool(timeout_seconds=0.2)
def hang() -> None:
    time.sleep(3600)


@tool(approval=True)
async def guarded() -> str:
    return "done"


@tool(on_crash="retry")
async def poison() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


@tool(read_only=True, project=lambda arguments, result: f"{len(result) // arguments['per']} pages")
async def read_book(per: int) -> str:
    return "word " * 400


@tool(read_only=True)
async def screenshot(shade: int = 0, side: int = 8, caption: str = "The page:") -> list:
    return [caption, Image(png(side, side, shade))]


@tool(read_only=True)
async def watch() -> Image:
    return Image(png(8, 8, os.urandom(1)[0], note=os.urandom(8)))


@memory_provider("diary")
class Diary:
    def __init__(self):
        self.pages, self.recalls = [], 0

    async def recall(self, context, query):
        if context.metadata.get("break"):
            raise RuntimeError("the diary is locked")
        self.recalls += 1
        return [f"recall {self.recalls}", *(text for user, text in self.pages if user == context.user)]

    async def remember(self, context, messages):
        if context.metadata.get("break"):
            raise RuntimeError("the pen is dry")
        kept = messages if context.metadata.get("keep_all") else messages[-1:]
        self.pages += [(context.user, message["text"]) for message in kept]


@hook
async def weather(event: ModelBefore) -> None:
    event.inject.append(Inject(name="weather", content=f"It rains on {event.user} in round {event.round}."))


@hook
def redact(event: MessageAppend) -> None:
    event.content = event.content.replace("secret", "******")


@hook
async def unruly(event: ToolBefore) -> object:
    event.arguments["touched"] = True
    match event.metadata["how"]:
        case "hang":
            await asyncio.Event().wait()
        case "exit":
            sys.exit(3)
        case "wrong type":
            event.arguments = "text"
        case "fixed field":
            event.name = "other"
        case "no action":
            return "stop"
        case "skip":
            return Skip({"skipped": event.name})


@tool
async def report_progress(url: str) -> AsyncIterator[str]:
    yield "Halfway there."
    async with httpx.AsyncClient(timeout=120, trust_env=False, verify=False) as client:
        yield (await client.post(url)).text


@tool
async def pay_by_http(url: str, context: ToolContext) -> str:
    async with httpx.AsyncClient(timeout=httpx.Timeout(30, read=0.2), trust_env=False, verify=False) as client:
        response = await client.post(url, headers={"Idempotency-Key": context.idempotency_key})
        return response.raise_for_status().text


@tool
async def pay_in_group(url: str, context: ToolContext) -> None:
    import aiohttp

    async with aiohttp.ClientSession(raise_for_status=True) as client, asyncio.TaskGroup() as group:
        group.create_task(client.post(url, headers={"Idempotency-Key": context.idempotency_key}))


@tool(read_only=True)
def count_up():
    """Report progress twice."""
    yield {"done": 1}
    yield {"done": 2}
    return "Counted."


@tool
def make_report(context: ToolContext, name: str = "report.csv", size: int = 0, count: int = 1, fail: bool = False):
    """Attach a small table, or else `size` bytes."""
    for _ in range(count):
        context.attach(name, os.urandom(size) if size else "item,price\ntea,3\n")
    if fail:
        raise ValueError("the printer is on fire")
    return {"rows": 1}


@tool(on_crash="retry")
async def fetch_report(url: str, context: ToolContext) -> str:
    """Attach a file, and then wait for a URL."""
    context.attach("report.csv", b"item,price\ntea,3\n")
    async with httpx.AsyncClient(timeout=120, trust_env=False, verify=False) as client:
        return (await client.post(url)).text
