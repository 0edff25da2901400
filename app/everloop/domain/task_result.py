"""The result of a task that runs tool calls."""

from collections.abc import Sequence

from everloop.domain.content import text_parts
from everloop.domain.message import Message


def result_in(log: Sequence[Message]) -> Message | None:
    """Return the result in a finished task's log. Those of several calls are joined into one, in the calls' order."""
    by_id = {message.tool_call_id: message for message in log if message.role == "tool"}
    results = [by_id[call.id] for message in log for call in message.tool_calls or () if call.id in by_id]
    if len(results) < 2:
        return next(iter(results), None)
    # The calls go by their numbers, since a user who may see a result may not always know its tool.
    text = "\n\n".join(
        f"Call {number}{' failed' * result.is_error}:\n{result.edit.note if result.edit else ''}{result.text}"
        for number, result in enumerate(results, 1)
    )
    media = [part for result in results for part in result.content if part["type"] != "text"]
    return Message(
        "tool",
        "tool",
        text,
        parts=[*text_parts(text), *media] if media else None,
        is_error=any(result.is_error for result in results),
        public=all(map(is_public_result, results)),
    )


def is_public_result(result: Message) -> bool:
    """Return whether an end user may see a result. It may repeat the arguments that an approver wrote."""
    return bool(result.public and not result.private and (not result.edit or result.edit.public))
