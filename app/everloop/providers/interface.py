"""The interfaces of a model call: what the loop passes in, and what providers and transports implement."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Protocol

from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.model import Model
from everloop.domain.priority import Lane
from everloop.domain.prompt import ModelReply, Prompt
from everloop.domain.usage import Usage
from everloop.tools.plugin_types import ProviderContext

OnDelta = Callable[[Channel, str], None]
"""A callback that receives each piece of a reply as it streams, with its channel (text or reasoning)."""

Frame = str | Json
"""One event of a streamed reply, either as JSON text or already decoded."""


@dataclass(slots=True)
class UsageMeter:
    """The running usage of one model call.

    The provider bills a call even if it breaks off. Such a call has no reply, so the meter is its only record.
    """

    chars: int = 0
    """How many characters of text, reasoning and tool calls have arrived."""
    usage: Usage = Usage()
    """The token counts that the provider has reported so far."""
    cache_writes: int = 0
    """How many input tokens the provider wrote to its prompt cache."""
    request_hash: str = ""
    """The hash of the request, once it has been encoded."""

    @property
    def has_usage(self) -> bool:
        """Whether the provider has sent any output or reported any input tokens."""
        return bool(self.chars or self.usage.input_tokens)


@dataclass(frozen=True, slots=True)
class CallOrigin:
    """Whose a model call is. That decides its turn when the provider is at its limit, and its step in a test."""

    tenant_id: str = ""
    session_id: int | None = None
    lane: Lane = "live"
    agent: str | None = None


@dataclass(frozen=True, slots=True)
class ModelCall:
    """The inputs of one model call, independent of any wire format."""

    model: Model
    settings: Json
    prompt: Prompt
    send_index: int
    round: int
    meter: UsageMeter = field(default_factory=UsageMeter)
    context: ProviderContext | None = None
    origin: CallOrigin = CallOrigin()

    @property
    def response_format(self) -> Json | None:
        """The output schema as OpenAI's `response_format`, or None if the model cannot enforce it in this call."""
        schema, structured = self.prompt.output_schema, self.model.structured
        may_call = self.prompt.tools and self.settings.get("tool_choice") != "none"
        if not schema or schema.get("type") != "object" or (may_call and not self.model.profile.structured_with_tools):
            return None
        if structured == "json_schema":
            return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
        return {"type": "json_object"} if structured == "json_object" else None


@dataclass(frozen=True, slots=True)
class Request:
    """A model call encoded in a wire format, ready for a transport to send."""

    api: str
    """The name of the wire format."""
    path: str
    body: bytes
    headers: dict[str, str]
    """Extra headers that this body requires, such as one that enables a beta feature."""
    context: ProviderContext | None = None
    """Whom the call is for. Only a plugin's provider is told."""


class Provider(Protocol):
    """Something that answers model calls: a remote provider, or the demo model."""

    async def complete(self, call: ModelCall, request: Request, on_delta: OnDelta) -> ModelReply:
        """Send the request and return the whole reply. Raises SendFailed.

        `on_delta` receives the reply as it streams. Its pieces add up to the reply's text and reasoning.
        """


class Transport(Protocol):
    """A connection to one provider: over HTTP, through a cloud's SDK, or into a plugin."""

    def stream(self, request: Request) -> AsyncGenerator[Frame, None]:
        """Send the request and yield the frames of the reply. Raises SendFailed."""

    async def fetch(self, method: str, path: str, **options: Any) -> Any:
        """Call another route of the provider, such as its model list, and return the JSON. Raises SendFailed.

        A transport that has no other routes returns None.
        """

    async def close(self) -> None: ...


def request_hash(request: bytes) -> str:
    """Hash a request's body. A round stores the hash, so that a rebuilt request can be checked against it."""
    return sha256(request).hexdigest()[:32]


def ignore_deltas(channel: Channel, text: str) -> None:
    """Discard a delta. This is the `OnDelta` of a call whose reply is not streamed to anyone."""
