from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Protocol

from app.domain.jsontext import Json
from app.domain.prompt import Prompt, Reply
from app.domain.usage import Usage

_BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class ModelCall:
    model: str
    settings: Json
    prompt: Prompt
    send_index: int
    round: int


class Provider(Protocol):
    async def complete(self, call: ModelCall, on_text: Callable[[str], None]) -> Reply:
        """The pieces given to `on_text` add up to the reply's text. Raises SendFailed."""

    async def close(self) -> None: ...


def request_hash(request: bytes) -> str:
    return sha256(request).hexdigest()[:32]


def estimated_usage(request: bytes, reply: Reply) -> Usage:
    written = len(reply.text.encode()) + sum(len(call.name) + len(call.arguments) for call in reply.calls)
    return Usage(-(-len(request) // _BYTES_PER_TOKEN), -(-written // _BYTES_PER_TOKEN))
