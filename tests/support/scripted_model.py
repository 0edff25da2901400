"""A strict OpenAI-compatible model server whose replies are scripted by the caller.

    python -m tests.support.scripted_model [--port 8901]        # prints its URL; the API is under /v1

A user message of the form ``@@[step, step, ...]`` is a script: step N answers the Nth model
call after that message. Any other call gets a short plain reply, which counts the messages other than
notices of the time. Keys of a step:

    text      the reply, streamed word by word      words     or a reply of this many words
    tools     [{"name": ..., "args": {...}}]        delay_ms  pause before each chunk
    raw       SSE frames sent as they are: an object becomes ``data: <json>``, a string is literal
    fail      replies for the first attempts, each {"status", "body", "headers"}, {"raw": [...]}
              or {"cut": n} (the connection drops after n chunks)
    stamp     with words and delay_ms: each word ends in ``@`` and the monotonic nanosecond at which it was sent
    hold      [NAME, n]: stop after n chunks until POST /_release/NAME

Like the strictest hosted providers, it answers 400 to unpaired tool calls, reused or over-long call ids,
arguments that are not JSON, empty turns, a late system message, unknown message fields, bad tool
names, and prompts over the window: a model named ``...-8k`` holds 8 x 1024 tokens of 4 bytes.

    POST /_script              {"input", "steps"}: a script for an ordinary user message of exactly that text;
                               {"plain": step} replaces the plain reply
    GET  /_requests?has=TEXT   recent request bodies that contain TEXT; &last=N keeps the newest N
    GET  /_stats               totals: calls, rejected, prompt_tokens, and turned_away, which are not among the calls
    POST /_capacity            {"per_second"}: answer 429 to calls beyond that rate, or with 0, 503 to all
    POST /_effect/NAME         an HTTP tool, hook or webhook target that records each call. ?sleep=SECONDS
                               delays its answer, ?bytes=N pads it, ?reply=TEXT replaces it, ?status=N and
                               ?location=URL set those, ?drop=1 closes the connection instead, and
                               ?hold=1 keeps the answer back until POST /_release/NAME
    GET  /_effect/NAME         the calls it recorded: [{"headers", "body", "query"}]
"""

from __future__ import annotations

import argparse
import asyncio
import itertools
import json
import re
import time
from collections import Counter, defaultdict, deque
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = dict[str, Any]

MESSAGE_FIELDS = {
    "role", "content", "name", "tool_calls", "tool_call_id", "refusal",
    "reasoning", "reasoning_content", "reasoning_details",
}  # fmt: skip
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
RECORD_OF_ROUNDS = '<record of="your work so far on this send">'
# This placeholder is as long as the timestamp that replaces it, because a frame states its length.
STAMP = "<the time of sending>"
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"

requests: deque[bytes] = deque(maxlen=2000)
stats: Counter[str] = Counter()
attempts: Counter[tuple[str, int]] = Counter()
effects: defaultdict[str, list[Json]] = defaultdict(list)
call_numbers = itertools.count(1)
scripts: dict[str, list[Json]] = {}
plain_step: Json = {}
released: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)


class Capacity:
    """A token bucket that holds one second's calls."""

    def __init__(self) -> None:
        self.per_second: float | None = None
        self._tokens, self._filled_at = 0.0, 0.0

    def take(self) -> bool:
        if self.per_second is None:
            return True
        now = time.monotonic()
        self._tokens = min(self.per_second, self._tokens + (now - self._filled_at) * self.per_second)
        self._filled_at, has_room = now, self._tokens >= 1
        self._tokens -= has_room
        return has_room


capacity = Capacity()


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def is_json_object(text: Any) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def rejection(request: Json) -> str | None:
    """Return the reason why a hosted provider would refuse this request, or None."""
    for tool in request.get("tools") or []:
        if not TOOL_NAME.fullmatch(tool["function"]["name"]):
            return f"invalid tool name {tool['function']['name']!r}"
    if request.get("tools") == []:
        return "tools must not be an empty list"
    unanswered: set[str] = set()
    used_ids: set[str] = set()
    for position, message in enumerate(request["messages"]):
        if message["role"] == "system" and position:
            return "a system message must come first"
        if unknown := set(message) - MESSAGE_FIELDS:
            return f"unknown message fields {sorted(unknown)}"
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return "a tool message answers no open tool call"
            unanswered.remove(message["tool_call_id"])
            continue
        if unanswered:
            break
        calls = message.get("tool_calls") or []
        unanswered = {call["id"] for call in calls}
        if len(unanswered - used_ids) < len(calls) or not all(0 < len(name) <= 40 for name in unanswered):
            return "tool call ids must be distinct, and 1 to 40 characters long"
        used_ids |= unanswered
        if not all(is_json_object(call["function"]["arguments"]) for call in calls):
            return "tool call arguments must be a string that holds a JSON object"
        if message["role"] == "assistant" and not calls and not message.get("content"):
            return "an assistant message needs content or tool calls"
    return f"tool calls without results: {sorted(unanswered)}" if unanswered else None


def current_step(messages: list[Json]) -> Json:
    """Find the script in the conversation, and return the step that answers this model call."""
    replies = 0
    for message in reversed(messages):
        replies += message["role"] == "assistant"
        # Rounds that were shortened to a record count too, if they had text. A real model would not make them again.
        replies += text_of(message).partition(RECORD_OF_ROUNDS)[2].count("\nassistant: ")
        if message["role"] == "user" and ((script := text_of(message)).startswith("@@[") or script in scripts):
            steps = scripts[script] if script in scripts else json.JSONDecoder().raw_decode(script, 2)[0]
            if replies >= len(steps):
                break
            step: Json = steps[replies]
            if failures := step.get("fail"):
                attempts[script, replies] += 1
                if (attempt := attempts[script, replies]) <= len(failures):
                    return {**step, **failures[attempt - 1]}
            return step
    count = sum(not text_of(message).startswith('<notice name="time">') for message in messages)
    return plain_step or {"text": f"Plain reply to {count} messages."}


def frame(value: Json | str) -> bytes:
    data = (value if isinstance(value, str) else f"data: {json.dumps(value)}\n\n").encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def stream_frames(request: Json, pieces: list[str], calls: list[Json], usage: Json) -> list[bytes]:
    head = {
        "id": f"chatcmpl-{next(call_numbers)}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": request["model"],
    }

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    frames = [frame(chunk({"role": "assistant", "content": ""}))]
    template = f"data: {json.dumps(chunk({'content': '<piece>'}))}\n\n"
    frames += [frame(template.replace('"<piece>"', json.dumps(piece))) for piece in pieces]
    for index, call in enumerate(calls):
        arguments = call["function"]["arguments"]
        opening = {**call, "index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
        frames.append(frame(chunk({"tool_calls": [opening]})))
        for part in (arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]):
            frames.append(frame(chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})))
    frames.append(frame(chunk({}, "tool_calls" if calls else "stop")))
    if (request.get("stream_options") or {}).get("include_usage"):
        frames.append(frame({**head, "choices": [], "usage": usage}))
    return [*frames, frame("data: [DONE]\n\n")]


def reply(writer: asyncio.StreamWriter, status: int, body: Any, headers: Json | None = None) -> None:
    data = (body if isinstance(body, str) else json.dumps(body)).encode()
    fields = {"content-type": "application/json", **(headers or {}), "content-length": len(data)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    writer.write(f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + data)


def refuse(writer: asyncio.StreamWriter, message: str, code: str | None = None) -> None:
    reply(writer, 400, {"error": {"message": message, "type": "invalid_request_error", "code": code}})


async def complete(writer: asyncio.StreamWriter, body: bytes) -> None:
    if not capacity.take():
        stats["turned_away"] += 1
        if capacity.per_second:
            return reply(writer, 429, {"error": {"message": "Rate limit reached."}}, {"retry-after": 1})
        return reply(writer, 503, {"error": {"message": "The server is overloaded."}})
    request = json.loads(body)
    requests.append(body)
    tokens = len(body) // 4
    stats.update(calls=1, prompt_tokens=tokens)
    if reason := rejection(request):
        stats["rejected"] += 1
        return refuse(writer, reason)
    if (size := re.search(r"-(\d+)k$", request["model"])) and tokens > (window := int(size[1]) * 1024):
        message = f"This model's maximum context length is {window} tokens; the request has {tokens}."
        return refuse(writer, message, "context_length_exceeded")

    step = current_step(request["messages"])
    if "status" in step:
        return reply(writer, step["status"], step.get("body", {}), step.get("headers"))
    stamp = f"@{STAMP}" if step.get("stamp") else ""
    pieces = [f"w{n}{stamp} " for n in range(step.get("words", 0))] or re.findall(r"\s*\S+\s*", step.get("text", ""))
    calls = [
        {"id": f"call_{next(call_numbers)}", "type": "function",
         "function": {"name": tool["name"], "arguments": json.dumps(tool.get("args", {}))}}
        for tool in step.get("tools", [])
    ]  # fmt: skip
    usage = {"prompt_tokens": tokens, "completion_tokens": len(pieces), "total_tokens": tokens + len(pieces)}
    if not request.get("stream"):
        message = {"role": "assistant", "content": "".join(pieces) or None, **({"tool_calls": calls} if calls else {})}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        return reply(writer, 200, {"id": f"chatcmpl-{next(call_numbers)}", "object": "chat.completion", "created": 1,
                                   "model": request["model"], "choices": [choice], "usage": usage})  # fmt: skip

    frames = [frame(f) for f in step["raw"]] if "raw" in step else stream_frames(request, pieces, calls, usage)
    writer.write(STREAM_HEAD)
    if "hold" in step:
        name, count = step["hold"]
        writer.write(b"".join(frames[:count]))
        await released[name].wait()
        frames = frames[count:]
    if delay := step.get("delay_ms", 0) / 1000:
        for data in frames[: step.get("cut")]:
            await asyncio.sleep(delay)
            writer.write(data.replace(STAMP.encode(), b"%0*d" % (len(STAMP), time.monotonic_ns())) if stamp else data)
            await writer.drain()
    else:
        writer.write(b"".join(frames[: step.get("cut")]))
    if "cut" in step:
        await writer.drain()
        raise ConnectionResetError
    writer.write(b"0\r\n\r\n")


async def route(writer: asyncio.StreamWriter, method: str, target: str, headers: Json, body: bytes) -> None:
    url = urlsplit(target)
    query = {name: values[0] for name, values in parse_qs(url.query).items()}
    if url.path.endswith("/chat/completions"):
        await complete(writer, body)
    elif url.path.endswith("/models"):
        reply(writer, 200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})
    elif url.path == "/_script":
        script = json.loads(body)
        if "plain" in script:
            plain_step.clear()
            plain_step.update(script["plain"])
        else:
            scripts[script["input"]] = script["steps"]
        reply(writer, 200, {})
    elif url.path == "/_requests":
        found = [request for request in requests if query.get("has", "").encode() in request]
        reply(writer, 200, [json.loads(request) for request in found[-int(query.get("last", 0)) :]])
    elif url.path == "/_stats":
        reply(writer, 200, {name: stats[name] for name in ("calls", "rejected", "prompt_tokens", "turned_away")})
    elif url.path == "/_capacity":
        capacity.per_second = json.loads(body)["per_second"]
        reply(writer, 200, {})
    elif url.path.startswith("/_effect/") and method == "GET":
        reply(writer, 200, effects[url.path])
    elif url.path.startswith("/_effect/"):
        effects[url.path].append({"headers": headers, "body": body.decode(), "query": url.query})
        await asyncio.sleep(float(query.get("sleep", 0)))
        if "hold" in query:
            await released[url.path.removeprefix("/_effect/")].wait()
        if "drop" in query:
            raise ConnectionResetError
        answer = query.get("reply") or {"ok": True, "padding": "x" * int(query.get("bytes", 0))}
        extra = {"location": query["location"]} if "location" in query else None
        reply(writer, int(query.get("status", 200)), answer, extra)
    elif url.path.startswith("/_release/"):
        released[url.path.removeprefix("/_release/")].set()
        reply(writer, 200, {})
    else:
        reply(writer, 404, {"error": {"message": f"no route {url.path}"}})


async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            method, target, _ = start.split(" ")
            await route(writer, method, target, headers, body)
            await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0)
    server = await asyncio.start_server(serve_connection, "127.0.0.1", parser.parse_args().port, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
