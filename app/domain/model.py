"""What the service knows about a model. How providers differ is data, in a profile."""

from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import Field

from app.domain.fields import Shape
from app.domain.jsontext import Json
from app.domain.usage import Usage

Medium = Literal["image", "audio", "file"]


class Profile(Shape):
    api: Literal["openai", "anthropic"] = "openai"
    media: list[Medium] = Field(default_factory=lambda: list[Medium](("image", "audio", "file")))
    formats: list[str] | None = None
    """The media types that it takes, if it is particular."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """None leaves the name as the agent wrote it."""
    reasoning_field: Literal["reasoning_content", "reasoning"] | None = None
    """Where reasoning goes back, on a message with calls. None keeps it out."""
    call_id_length: int | None = Field(None, ge=6, le=40)
    """Ids are rewritten as this many letters and digits."""
    foreign_call_extra: Json | None = None
    """Added to calls that another provider made."""
    user_after_tool: bool = True
    roles_alternate: bool = False
    stream_options: bool = True
    structured: Literal["json_schema", "json_object", "none"] = "json_schema"
    structured_with_tools: bool = False
    """Elsewhere a response format keeps the model from calling tools."""
    truncates: bool = False
    """It may cut a prompt that is too long, and say nothing."""
    output_cap: int | None = Field(None, ge=1)
    """Lowers what the agent asks for. Set for one call, as is the next."""
    schema_refused: bool = False


class Price(Shape):
    """In US dollars for a million tokens."""

    input: float = Field(ge=0, le=10**9)
    output: float = Field(ge=0, le=10**9)
    cached: float | None = Field(None, ge=0, le=10**9)
    cache_write: float | None = Field(None, ge=0, le=10**9)

    def of(self, usage: Usage, cache_writes: int) -> float:
        cached = self.input if self.cached is None else self.cached
        written = self.input if self.cache_write is None else self.cache_write
        fresh = max(0, usage.input_tokens - usage.cached_tokens - cache_writes)
        total = fresh * self.input + usage.cached_tokens * cached + cache_writes * written
        return round((total + usage.output_tokens * self.output) / 1e6, 10)


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    """As the agent wrote it."""
    provider: str
    id: str
    """As the provider knows it."""
    profile: Profile = field(default_factory=Profile)
    window: int | None = None
    max_output: int | None = None
    price: Price | None = None
    adjustments: Json = field(default_factory=dict)
    """Changes to the profile that the provider's refusals have taught."""

    @property
    def structured(self) -> str:
        return "none" if self.profile.schema_refused else self.profile.structured

    def adjusted(self, changes: Json) -> "Model":
        if not changes:
            return self
        return replace(self, profile=self.profile.model_copy(update=changes), adjustments=self.adjustments | changes)

    def output_limit(self, settings: Json) -> int | None:
        asked = settings.get("max_completion_tokens") or settings.get("max_tokens")
        return min((n for n in (asked, self.max_output, self.profile.output_cap) if isinstance(n, int)), default=None)
