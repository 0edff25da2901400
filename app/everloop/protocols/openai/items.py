"""The items that a Responses request or a conversation holds, and their conversion to OpenAI's chat format."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from everloop.domain.content import text_of
from everloop.domain.jsontext import Json
from everloop.protocols.media import media_part
from everloop.protocols.reading import ExternalModel, chat_call


class _Part(ExternalModel):
    type: Literal["input_text", "output_text", "refusal", "input_image", "input_file"]
    text: str = ""
    refusal: str = ""
    image_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None

    def as_chat(self) -> Json:
        if self.file_id:
            return {"type": "file", "file": {"file_id": self.file_id}}
        if self.type == "input_image":
            part = media_part("image/*", self.image_url or "")
            if part["type"] == "image_url" and self.detail not in (None, "auto"):
                part["image_url"]["detail"] = self.detail
            return part
        if self.type == "input_file":
            if not self.file_data:
                raise ValueError("give an input_file as file_data, or upload it to the session and give its file_id")
            return media_part("", self.file_data, self.filename)
        return {"type": "text", "text": self.text or self.refusal}


_Content = str | Annotated[list[_Part], Field(fail_fast=True)] | None


class Item(ExternalModel):
    type: Literal[
        "message",
        "reasoning",
        "function_call",
        "function_call_output",
        "mcp_call",
        "mcp_approval_request",
        "mcp_approval_response",
    ] = "message"
    role: str | None = None
    content: _Content = None
    id: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = "{}"
    output: _Content = None
    approval_request_id: str | None = None
    approve: StrictBool | None = None
    reason: str | None = None

    @property
    def result(self) -> str:
        """The text of a tool's result."""
        parts = _parts(self.output)
        if any(part["type"] != "text" for part in parts):
            raise ValueError("a tool's result is text; send an image or a file in a user message after it")
        return text_of(parts)


def _parts(content: str | list[_Part] | None) -> list[Json]:
    return [p.as_chat() for p in content] if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def as_chat(given: Json) -> list[Json]:
    """Convert an item to the messages that stand for it in a history."""
    if given.get("type") == "item_reference":
        raise ValueError("the last reply must be one that this service gave; otherwise send whole items")
    if given.get("type") == "reasoning":
        return []
    item = Item.model_validate(given)
    if item.type == "message":
        return [{"role": item.role, "content": _parts(item.content)}]
    id_ = item.call_id or item.id or ""
    call = {"role": "assistant", "tool_calls": [chat_call(id_, item.name, item.arguments)]}
    result = {"role": "tool", "tool_call_id": id_, "content": item.result}
    converted: dict[str, list[Json]] = {
        "function_call": [call],
        "function_call_output": [result],
        "mcp_call": [call, result],
    }
    return converted.get(item.type, [])
