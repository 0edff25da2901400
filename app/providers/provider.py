from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Protocol

from app.domain.event import Channel
from app.domain.jsontext import Json
from app.domain.model import Model
from app.domain.prompt import Prompt, Reply

OnDelta = Callable[[Channel, str], None]


@dataclass(frozen=True, slots=True)
class ModelCall:
    model: Model
    settings: Json
    prompt: Prompt
    send_index: int
    round: int


class Provider(Protocol):
    async def complete(self, call: ModelCall, request: bytes, on_delta: OnDelta) -> Reply:
        """The pieces given to `on_delta` add up to the reply's text and its reasoning. Raises SendFailed."""


def request_hash(request: bytes) -> str:
    return sha256(request).hexdigest()[:32]


def ignore(channel: Channel, text: str) -> None:
    pass
