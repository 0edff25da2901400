"""The model of a test, which answers from a script and remembers what it was sent."""

import asyncio
import inspect
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from everloop import Agent
from everloop.domain.errors import SendFailed
from everloop.domain.message import ToolCall
from everloop.domain.prompt import ModelReply
from everloop.domain.text import shorten
from everloop.providers.interface import ModelCall, OnDelta, Request
from everloop.testing.faults import Faults
from everloop.testing.requests import ModelRequest, request_of
from everloop.testing.steps import Call, ModelError, ScriptError, Step, parts_of
from everloop.tools.arguments import SchemaCheck

_SHOWN_CHARS = 200


@dataclass(frozen=True, slots=True, eq=False)
class _Line:
    """A step, and the requests that it is for."""

    step: Step
    agent: str | None
    when: str
    repeats: bool

    def is_for(self, request: ModelRequest) -> bool:
        return self.agent in (None, request.agent) and self.when in request.input

    def __str__(self) -> str:
        step = getattr(self.step, "__name__", None) or shorten(repr(self.step), _SHOWN_CHARS)
        return step + (f", for the agent {self.agent}" if self.agent else "") + (self.when and f", when {self.when!r}")


class ScriptedModel:
    """Stands in for every model of every agent."""

    def __init__(self, faults: Faults) -> None:
        self.requests: list[ModelRequest] = []
        """The agents' requests so far, oldest first."""
        self._faults = faults
        self._lines: list[_Line] = []

    def script(self, *steps: Step, agent: Agent | str | None = None, when: str = "") -> None:
        """Add steps, each of which answers one request. The test fails unless all of them are used.

        With `agent`, they answer only that agent, and with `when`, only a request whose input contains that text. Such
        steps go before those that name neither.
        """
        self._add(steps, agent, when, repeats=False)

    def always(self, step: Step, agent: Agent | str | None = None, when: str = "") -> None:
        """Answer with this step whenever the script has none for a request. A later call overrides an earlier one."""
        self._add([step], agent, when, repeats=True)

    def _add(self, steps: Sequence[Step], agent: Agent | str | None, when: str, repeats: bool) -> None:
        for step in steps:
            if not (callable(step) or isinstance(step, ModelError)):
                parts_of(step)
        name = agent.name if isinstance(agent, Agent) else agent
        self._lines.extend(_Line(step, name, when, repeats) for step in steps)

    def take_unused(self) -> str:
        """Drop the steps that have not been used, and describe them. Return "" if there are none."""
        unused, self._lines = self._describe_unused(), [line for line in self._lines if line.repeats]
        return unused

    def _describe_unused(self) -> str:
        unused = "".join(f"\n  {line}" for line in self._lines if not line.repeats)
        return unused and f"These steps of the script were not used:{unused}"

    async def complete(self, call: ModelCall, request: Request, on_delta: OnDelta) -> ModelReply:
        try:
            reply = await self._reply_to(request_of(call))
        except (SendFailed, asyncio.CancelledError):
            raise
        except BaseException as error:  # noqa: BLE001
            self._faults.add(error)
            raise SendFailed("invalid_request", f"The test's script failed: {error}") from None
        call.meter.chars += len(reply.text) + sum(len(made.name + made.arguments) for made in reply.calls)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            on_delta("text", word)
            await asyncio.sleep(0)
        return reply

    async def _reply_to(self, request: ModelRequest) -> ModelReply:
        step: object = self._take_step(request)
        if callable(step):
            step = step(request)
        if inspect.isawaitable(step):
            step = await step
        if isinstance(step, ModelError):
            raise SendFailed(step.code, step.message)
        parts = parts_of(step)
        calls = [_checked(part, request) for part in parts if isinstance(part, Call)]
        return ModelReply("".join(part for part in parts if isinstance(part, str)), calls)

    def _take_step(self, request: ModelRequest) -> Step:
        lines = [line for line in self._lines if line.is_for(request)]
        candidates = [line for line in lines if not line.repeats] or lines[::-1]
        if not candidates:
            last = next(message for message in reversed(request.messages) if message.role != "notice")
            raise ScriptError(
                f"The script has no step for request {len(self.requests)}, from the agent {request.agent}. "
                "Add one with everloop.model.script(...).\n"
                f"The model had just been sent this {last.role} message: {shorten(last.text, _SHOWN_CHARS)!r}\n"
                f"{self._describe_unused()}".rstrip()
            )
        line = max(candidates, key=lambda line: bool(line.agent) + bool(line.when))
        if not line.repeats:
            self._lines.remove(line)
        return line.step


def _checked(call: Call, request: ModelRequest) -> ToolCall:
    """Refuse a call that would only get an error result, since a script goes on after one as if all were well."""
    if call.is_checked:
        advice = "To test a model's mistake, use bad_call(...)."
        if not (tool := request.tools.get(call.name)):
            offered = ", ".join(request.tools) or "no tools"
            raise ScriptError(f"The script calls {call.name}, but the agent {request.agent} offers {offered}. {advice}")
        if misfit := SchemaCheck(tool["parameters"]).describe_errors(json.loads(call.arguments)):
            raise ScriptError(f"The script calls {call.name} with arguments that do not fit: {misfit}. {advice}")
    return ToolCall(call.name, call.arguments)
