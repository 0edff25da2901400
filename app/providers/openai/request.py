"""A prompt as the body of a Chat Completions request."""

from pydantic_core import to_json

from app.domain.jsontext import Json
from app.domain.message import Message, ToolCall
from app.providers.provider import ModelCall

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def encode(call: ModelCall, provider: str) -> bytes:
    prompt = call.prompt
    body: Json = {"model": call.model, "stream": True, "stream_options": {"include_usage": True}}
    body |= {name: value for name, value in call.settings.items() if prompt.tools or name not in _ONLY_WITH_TOOLS}
    body.pop("script", None)
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
    system = [{"role": "system", "content": prompt.instructions}] if prompt.instructions else []
    body["messages"] = system + [_message(message, provider) for message in prompt.messages]
    return to_json(body)


def _message(message: Message, provider: str) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
    if message.tool_calls:
        calls = [_call(call, provider) for call in message.tool_calls]
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    return {"role": message.role, "content": message.parts or message.text}


def _call(call: ToolCall, provider: str) -> Json:
    opaque = call.origin.opaque if call.origin and call.origin.provider == provider else None
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": call.arguments},
        **(opaque or {}),
    }
