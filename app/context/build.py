"""The prompt for one round. History is verbatim."""

from collections.abc import Sequence

from app.context.render import injection_message, valid_history
from app.domain.jsontext import Json
from app.domain.message import Message
from app.domain.prompt import Injection, Prompt, ToolOffer

RENDERER_VERSION = 1
"""Recorded on each round. Raise it when the same log would give another prompt."""


def build(
    log: Sequence[Message], instructions: str | None, tools: list[ToolOffer], inject: Sequence[Injection] = ()
) -> Prompt:
    messages = valid_history(log)
    blocks: list[Json] = [{"source": "messages", "first": log[0].seq, "last": log[-1].seq}] if log else []
    if inject:
        messages.append(injection_message(inject))
        blocks.append({"source": "injected", "names": [item.name for item in inject]})
    return Prompt(instructions, messages, tools, blocks)
