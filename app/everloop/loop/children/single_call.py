"""The hooks that make a session run one tool call and no model, as a workflow's `tool` and `wait` nodes do.

A hook takes the model's place, so the loop treats the call like any other: it checks the arguments, asks for approval,
commits the start and applies `on_crash`.
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from everloop.domain import jsontext
from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.domain.message import ToolCall
from everloop.domain.outcomes import step_key
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import (
    MessageAppendPoint,
    ModelBeforePoint,
    RespondAction,
    SendFinishingPoint,
    StopAction,
    ToolAfterPoint,
    ToolErrorPoint,
)

_RESULT_POINT = "single_call"


class CallOutput(TypedDict):
    """The output of such a send, once its call has a result. It has either `value` or `error`."""

    value: NotRequired[Any]
    error: NotRequired[str]
    has_run: bool
    """Whether the tool was started. It was not if its arguments were wrong, or a person or a hook refused the call."""
    outcome_unknown: bool
    private: bool


def input_for(name: str, arguments: Json) -> str:
    """Return the input of a send that makes this call."""
    return f"{name}\n{jsontext.dump(arguments)}"


async def _make_call(point: ModelBeforePoint) -> RespondAction | StopAction:
    if point.context.send.rounds:
        return StopAction("end_turn")
    name, _, arguments = (await point.context.log())[0].text.rpartition("\n")
    call, is_first = ToolCall(name, arguments), point.context.send.index == 1
    return RespondAction("", (replace(call, id=step_key(point.context.session)) if is_first else call,))


def _note_result(point: ToolAfterPoint) -> None:
    """Keep the point for `_store_output`. Later hooks may still change its result, or end the chain of hooks."""
    point.context.scratch[_RESULT_POINT] = point, point.result.outcome_unknown


def _store_output(point: MessageAppendPoint) -> None:
    """Commit the output together with the result, so that no abort can hide from the workflow that the tool has run."""
    if point.role != "tool":
        return
    seen, outcome_unknown = point.context.scratch.pop(_RESULT_POINT)
    output = CallOutput(has_run=seen.call.attempts > 0, outcome_unknown=outcome_unknown, private=seen.call.private)
    if seen.result.is_error:
        output["error"] = seen.result.text
    else:
        output["value"] = _value_of(seen.result)
    point.context.stage(lambda state: state.set_output(output))


def _keep_output(point: SendFinishingPoint) -> None:
    point.output = point.context.send.output


def _value_of(result: Result) -> Any:
    """Return the JSON value that a result holds, or else its text."""
    if not result.is_text:
        with suppress(ValueError):
            value = jsontext.parse(result.text)
            # A version such as 1.10, or an id such as 12e3, only looks like a number.
            if isinstance(value, dict | list | str) or json.dumps(value) == result.text.strip():
                return value
    return result.text


HOOKS = (
    Hooks()
    .plus(ModelBeforePoint, _make_call, brief=True)
    .plus(ToolAfterPoint, _note_result)
    .plus(ToolErrorPoint, _note_result)
    .plus(MessageAppendPoint, _store_output)
    .plus(SendFinishingPoint, _keep_output)
)
"""These must come before any other hooks."""
