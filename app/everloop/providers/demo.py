"""The `demo` model, which needs no network. It gives canned replies, or follows a script in a user's tests."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from everloop.context.judging import RUBRIC_SOURCE
from everloop.domain.errors import ErrorCode, SendFailed
from everloop.domain.fields import StrictModel
from everloop.domain.jsontext import Json, dump
from everloop.domain.message import Message, ToolCall
from everloop.domain.prompt import ModelReply, ToolDefinition
from everloop.domain.text import shorten
from everloop.providers.interface import ModelCall, OnDelta, Request

_DISCLAIMER = (
    "(I am the demo model: canned replies, no language model. To attach one, set OPENAI_API_KEY, "
    "ANTHROPIC_API_KEY or OPENAI_BASE_URL.)"
)
_PACE_MS, _SLOW_MS = 25, 300


class ScriptedCall(StrictModel):
    """A tool call that a script's step makes."""

    name: str
    args: Json = Field(default_factory=dict)


class Step(StrictModel):
    """One round of `model_settings.script`: text to stream, tools to call, or an error to raise."""

    when: str = ""
    """The step applies only to sends whose input contains this text."""
    text: str = ""
    tools: list[ScriptedCall] = Field(default_factory=list, fail_fast=True)
    error: ErrorCode | None = None
    delay_ms: float = Field(0, ge=0, le=600_000)
    """The pause before each word of the text."""
    rejected: str = ""
    """If the demo model is asked to judge this step's reply, it fails the reply for this reason."""

    @model_validator(mode="after")
    def _require_action(self) -> "Step":
        if not (self.text or self.tools or self.error):
            raise ValueError("a step needs text, tools or error")
        return self


_SCRIPT = TypeAdapter[list[Step]](Annotated[list[Step], Field(fail_fast=True)])
_ARGUMENTS = TypeAdapter[Json](Json)

# Each row holds a pattern to find in the input, the tool that it demonstrates, the arguments, and a hint for the
# greeting.
_DEMO_TOOLS: list[tuple[str, str, Json, str]] = [
    (
        r"remind|timer|wake",
        "schedule_wakeup",
        {"note": "The demo's timer went off.", "delay_seconds": 5},
        '"remind me" for a timer',
    ),
    (r"refund|approv", "pretend_refund", {"amount": 20}, '"refund me" for an approval'),
    (r"\bask\b|question", "ask_user", {"question": "Tea or coffee?"}, '"ask me" for a question'),
    (r"\btime\b|\btool", "current_time", {}, '"what time is it?" for a tool call'),
]


def validate_script(script: Any) -> Iterator[tuple[str, str]]:
    """Yield the field path and the message of each validation error in a script."""
    try:
        _SCRIPT.validate_python(script)
    except ValidationError as error:
        for fault in error.errors():
            yield ".".join(map(str, ("model_settings.script", *fault["loc"]))), fault["msg"]


class DemoProvider:
    """Answers from the agent's script if it has one, and otherwise with a canned reply."""

    async def complete(self, call: ModelCall, request: Request, on_delta: OnDelta) -> ModelReply:
        step = _next_step(call)
        for word in re.findall(r"\S+\s*|\s+", step.text):
            await asyncio.sleep(step.delay_ms / 1000)
            call.meter.chars += len(word)
            on_delta("text", word)
        if step.error:
            raise SendFailed(step.error, f"The script asked for the error {step.error}.", lasting=True)
        calls = [ToolCall(tool.name, dump(tool.args)) for tool in step.tools]
        call.meter.chars += sum(len(made.name + made.arguments) for made in calls)
        return ModelReply(step.text, calls)


def _next_step(call: ModelCall) -> Step:
    if call.prompt.messages[-1].source == RUBRIC_SOURCE:
        return _verdict(call)
    log = [message for message in call.prompt.messages if message.send_index == call.send_index]
    return _scripted_step(call, log[0].text) if "script" in call.settings else _canned_step(call, log)


def _verdict(call: ModelCall) -> Step:
    """Pass the work that a judge is asked about, unless the script's step for the last round is `rejected`."""
    request = json.loads(call.prompt.messages[0].text)["request"]
    reasons = _scripted_step(call, request).rejected if "script" in call.settings else ""
    return Step(text=dump({"reasons": reasons or _DISCLAIMER, "pass": not reasons}))


def _scripted_step(call: ModelCall, request: str) -> Step:
    steps = [step for step in _SCRIPT.validate_python(call.settings["script"]) if step.when in request]
    if call.round <= len(steps):
        return steps[call.round - 1]
    return Step(text=f"The script has no step for round {call.round} of this send. {_DISCLAIMER}")


def _canned_step(call: ModelCall, log: list[Message]) -> Step:
    """Choose a canned reply to the latest message, calling a demo tool if the message hints at one."""
    last = log[-1]
    offered = {tool.name for tool in call.prompt.tools}
    available = [row for row in _DEMO_TOOLS if row[1] in offered]
    if last.role == "tool":
        text = f"The tool answered: {shorten(last.text, 300)}"
    elif last.source == "timer":
        text = f"A timer woke me: {shorten(last.text.partition('<notice')[0], 300)}"
    elif last.source == "event":
        text = f"An event woke me: {shorten(last.text.partition('</event>')[0], 300)}"
    elif use := _written_call(last.text, offered):
        return Step(text=f"I will call {use.name}.", tools=[use], delay_ms=_PACE_MS)
    elif re.search(r"\bslow", last.text, re.IGNORECASE):
        return Step(text=" ".join([*map(str, range(1, 31)), _DISCLAIMER]), delay_ms=_SLOW_MS)
    else:
        for pattern, name, arguments, _ in available:
            if re.search(pattern, last.text, re.IGNORECASE):
                use = ScriptedCall(name=name, args=arguments)
                return Step(text=f"I will call {name}.", tools=[use], delay_ms=_PACE_MS)
        hints = [row[3] for row in reversed(available)] or [_hint_for(tool) for tool in call.prompt.tools[:1]]
        text = f"Hello! Try {', '.join(hints)}." if hints else "Hello!"
    return Step(text=f"{text} {_DISCLAIMER}", delay_ms=_PACE_MS)


def _written_call(text: str, offered: set[str]) -> ScriptedCall | None:
    """Return the call that a message spells out as a tool's name and a JSON object, so that any tool can be tried."""
    name, brace, rest = text.partition("{")
    if name.strip() in offered:
        with suppress(ValueError):
            return ScriptedCall(name=name.strip(), args=_ARGUMENTS.validate_json(brace + rest))
    return None


def _hint_for(tool: ToolDefinition) -> str:
    arguments = json.dumps(dict.fromkeys(tool.parameters.get("required", ()), "…"), ensure_ascii=False)
    return f"a tool by writing its name and arguments, as in {tool.name} {arguments}"
