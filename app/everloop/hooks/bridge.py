"""Converts between the loop's internal points and the public events that users' hooks see."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from everloop.domain import content as parts
from everloop.domain import offload
from everloop.domain.call import Result
from everloop.domain.jsontext import Json, dump
from everloop.domain.lenient_json import parse_object
from everloop.domain.message import ToolCall
from everloop.domain.prompt import Injection
from everloop.hooks import events, points
from everloop.tools.arguments import BadArguments

_FILE_FIELDS = ("filename", "media_type", "size")
_validate_input, _validate_parts = TypeAdapter(parts.Content).validate_python, TypeAdapter(parts.Parts).validate_python


async def event_fields(point: points.Point) -> Json:
    """Return the fields of the event for this point, except for its `delivery_id`."""
    session, (send_index, round_) = point.context.session, point.place
    identity = {"tenant": session.tenant_id, "session_id": session.public_id, "user": session.user_id}
    common = {"metadata": session.metadata, "agent": session.agent, "send_index": send_index, "round": round_}
    return identity | common | await _specific_fields(point)


async def _specific_fields(point: points.Point) -> Json:
    """Return the fields that only this kind of event has."""
    match point:
        case points.SendStartPoint():
            return {"source": point.context.send.input_source, "input": _text_or_parts(point.content)}
        case points.RoundStartPoint():
            return {"input": point.content and _text_or_parts(point.content)}
        case points.ModelBeforePoint():
            latest = next((m.text for m in reversed(await point.context.log()) if m.role == "user"), "")
            request = {"instructions": point.instructions, "tools": list(point.tools), "settings": point.settings}
            return request | {"input": latest, "model": point.model, "inject": []}
        case points.ModelAfterPoint():
            calls = [{"name": call.name, "arguments": call.arguments, "id": call.id} for call in point.reply.calls]
            return {"content": point.reply.text, "tool_calls": calls}
        case points.ToolBeforePoint():
            call = {"tool_call_id": point.call_id, "name": point.tool.name, "read_only": point.tool.read_only}
            return call | {"arguments": point.arguments, "ask_approval": point.ask_approval}
        case points.ToolAfterPoint():
            call = {"tool_call_id": point.call.id, "name": point.call.name, "attempt": point.call.attempts}
            result = {"output": point.result.text, "is_error": point.result.is_error, "retry": point.retry}
            files = [{name: getattr(file, name) for name in _FILE_FIELDS} for file in point.result.files or ()]
            return call | result | {"arguments": parse_object(point.call.arguments) or {}, "files": files}
        case points.MessageAppendPoint():
            return {"role": point.role, "content": _text_or_parts(point.content)}
        case points.MemoryRecalledPoint():
            return {"items": point.items}
        case points.FoldBeforePoint():
            return {"through_send": point.through_send, "required": point.required}
        case points.FoldAfterPoint():
            return {"through_send": point.fold.last_send, "strategy": point.fold.strategy, "text": point.fold.text}
        case points.RoundEndPoint():
            return {"usage": point.context.send.usage}
        case points.SendFinishingPoint():
            send = point.context.send
            return {"stop_reason": send.ending, "output_text": send.output_text, "feedback": point.feedback}
        case points.SendEndPoint():
            send = point.context.send
            copied = {
                name: getattr(send, name)
                for name in ("status", "stop_reason", "silent", "output_text", "usage", "ended_at")
            }
            return copied | {"error": send.error and asdict(send.error)}
        case points.TimerFirePoint():
            timer = {"timer_id": point.timer.id, "timer_name": point.timer.name, "due_at": point.timer.next_at}
            return timer | {"input": _text_or_parts(point.content), "postpone_seconds": point.postpone_seconds}
    raise AssertionError(point)


async def apply_changes(point: points.Point, changes: Json, label: str) -> None:
    """Apply a hook's changes to the point. If any of them is invalid, raise `ValueError` and apply none.

    `changes` holds the new value of each changed field of the event. `label` names the hook in the audit log.
    """
    steps = await offload.run(lambda: [_prepare_change(point, name, changes[name], changes, label) for name in changes])
    for step in steps:
        step()


def _prepare_change(point: points.Point, name: str, value: Any, changes: Json, label: str) -> Callable[[], None]:
    """Validate the change to one field, and return a function that applies it."""

    def setter(attribute: str, to: Any, on: object = point) -> Callable[[], None]:
        return partial(setattr, on, attribute, to)

    match point, name:
        case points.RoundStartPoint(content=None), "input":
            raise ValueError("input: this round takes no input; inject at model.before instead")
        case _, "input":
            return setter("content", parts.dump_parts(_validate_input(value)))
        case points.MessageAppendPoint(), "content":
            new = parts.dump_parts(_validate_parts(value))
            if point.role != "user" and new != parts.text_parts(parts.text_of(new)):
                raise ValueError(f"content: {point.role} messages can hold only text")
            return setter("content", new)
        case points.ModelBeforePoint(), "tools":
            if unknown := [tool for tool in value if tool not in point.tools]:
                raise ValueError(f"tools: a hook can only take tools away, and there is no {unknown[0]}")
            return setter("tools", {key: tool for key, tool in point.tools.items() if key in value})
        case points.ModelBeforePoint(), "inject":
            kept = point.context.agent.hook_audit == "full"
            return partial(point.inject.extend, [Injection(i.name, i.content, kept, label) for i in value])
        case points.ModelAfterPoint(), "content":
            return setter("text", value, point.reply)
        case points.ModelAfterPoint(), "tool_calls":
            return setter("calls", _to_tool_calls(value, point.reply.calls), point.reply)
        case points.ToolBeforePoint(), "arguments":
            try:
                return setter("arguments", point.tool.check(dump(value)))
            except BadArguments as fault:
                raise ValueError(f"arguments: {fault}") from None
        case points.ToolBeforePoint(), "ask_approval":
            return setter("ask_approval", point.ask_approval or value)
        case points.ToolAfterPoint(), "output" | "is_error":
            new_result = Result.of(
                changes.get("output", point.result.text), changes.get("is_error", point.result.is_error)
            )
            # A hook sees only the labels of images, so the images are dropped if it rewrites the output.
            images = None if "output" in changes else point.result.parts
            changed = replace(point.result, text=new_result.text, is_error=new_result.is_error, parts=images)
            return setter("result", replace(changed, public=_public_after_hook(point.result, "output" in changes)))
        case _:
            return setter(name, value)


def _public_after_hook(original: Result, is_rewritten: bool) -> bool | None:
    """Return `Result.public` for a result that a hook changed. A hook cannot show end users more than the tool did."""
    if original.public:
        # What the hook wrote was not addressed to the user, as the original was.
        return False if is_rewritten else original.public
    # An error that a hook turns into a success may still quote the exception.
    return False if original.is_error else original.public


def to_point_action(given: events.Action | None) -> points.PointAction | None:
    """Convert what a user's hook returned into the loop's own action. Raise `ValueError` if it is invalid."""
    match given:
        case events.Stop():
            return points.StopAction()
        case events.Skip():
            return points.SkipAction(Result.of(given.output, bool(given.is_error)))
        case events.Respond(content=str(content)) if content.strip():
            return points.RespondAction(content)
        case events.Respond():
            raise ValueError("respond needs some text as its content")
        case None:
            return None
    raise ValueError(f"it returned a {type(given).__name__}, but a hook may return only Stop, Skip, Respond or None")


def _to_tool_calls(given: list[events.ToolCall], before: list[ToolCall]) -> list[ToolCall]:
    """Convert the calls that a hook returned. An id that it made up, or used twice, is replaced with a new one."""
    unused, calls = {call.id: call for call in before}, []
    for call in given:
        original = unused.pop(call.id or "", None) or ToolCall("", "")
        calls.append(replace(original, name=call.name, arguments=call.arguments))
    return calls


def _text_or_parts(content: list[Json]) -> events.Content:
    """Return the content as a string if it is all text, and otherwise as parts."""
    return parts.text_of(content) if all(part["type"] == "text" for part in content) else content
