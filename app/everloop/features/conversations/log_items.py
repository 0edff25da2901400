"""Showing a session's messages as the items of a conversation."""

import re

from everloop.domain.jsontext import Json
from everloop.domain.message import Message

_ID = re.compile(r"item_([0-9]{1,9})_[0-9]+")


def items_of(message: Message) -> list[Json]:
    """Return at least one item for a message. Each id holds the message's `seq`."""
    if message.role == "tool":
        items: list[Json] = [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}]
    elif message.role == "user":
        parts = message.parts or [{"type": "text", "text": message.text}]
        items = [{"type": "message", "role": "user", "content": list(map(_input_part, parts))}]
    else:
        cited = [file.as_container_citation(len(message.text), len(message.text)) for file in message.files or ()]
        text = {"type": "output_text", "text": message.text, "annotations": cited}
        items = (
            [{"type": "message", "role": "assistant", "content": [text]}]
            if message.text or not message.tool_calls
            else []
        )
        items += [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls or ()
        ]
    status = "incomplete" if message.partial else "completed"
    return [{"id": f"item_{message.seq}_{n}", "status": status, **item} for n, item in enumerate(items)]


def seq_in(item_id: str) -> int | None:
    """Return the `seq` of the message that an item was made from, or None for any other id."""
    return int(found[1]) if (found := _ID.fullmatch(item_id)) else None


def _input_part(part: Json) -> Json:
    match part["type"], part[part["type"]]:
        case "text", text:
            return {"type": "input_text", "text": text}
        case "image_url", image:
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail") or "auto"}
        case "file", file:
            return {"type": "input_file", **file}
    return part
