"""The agent spec, as users write it and as each version stores it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator
from yarl import URL

from app.domain.context import ContextPolicy
from app.domain.fields import Name, Shape, Unbuilt, not_built
from app.domain.jsontext import Json

DEFAULT_AGENT = "default"

OnCrash = Literal["retry", "report", "pause"]
Timeout = Annotated[float, Field(gt=0, le=86400)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[\t -~]*$")]

# The service writes these fields of a model request itself.
_RESERVED_SETTINGS = ("model", "messages", "tools", "stream", "n")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


def _web_url(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("give a URL that begins with http:// or https:// and names a host")
    if url.user or url.password:
        raise ValueError("a URL is shown to whoever reads the agent; put credentials in headers")
    return text


WebUrl = Annotated[str, AfterValidator(_web_url)]


class Approval(Shape):
    by: Literal["operator", "user"] = "operator"
    expires_seconds: Unbuilt = None
    background: Annotated[bool, not_built(False)] = False


def _approval(value: Any) -> Any:
    return {} if value is True else None if value is False else value


class ToolPolicy(Shape):
    """What a spec may say about any tool. A field left out keeps the tool's own default."""

    name: Name
    read_only: bool | None = None
    approval: Annotated[Approval | None, BeforeValidator(_approval, json_schema_input_type=Approval | bool | None)] = (
        None
    )
    on_crash: OnCrash | None = None


class DeclaredTool(ToolPolicy):
    description: str = ""
    parameters: Json = Field(default_factory=lambda: {"type": "object", "properties": {}})


class Remote(Shape):
    """Something that the service calls over HTTP."""

    headers: dict[HeaderName, HeaderValue] | None = Field(
        None, max_length=100, description="Write-only. Left out, the stored ones are kept unless the URL changed."
    )

    @field_validator("headers")
    @classmethod
    def _no_framing(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        if found := [name for name in headers or () if name.lower() in _FRAMING_HEADERS]:
            raise ValueError(f"the service sets {found[0]} itself")
        return headers


class Signed(Remote):
    secret: str | None = Field(None, description="Write-only. Signs each call by Standard Webhooks; empty removes it.")


class HttpToolSpec(Signed, DeclaredTool):
    type: Literal["http"]
    url: WebUrl
    timeout_seconds: Timeout = 30


class McpToolSpec(Remote, ToolPolicy):
    type: Literal["mcp"]
    url: WebUrl | None = Field(None, description="Left out, the server of this name in `everloop.toml`.")
    only: list[str] | None = Field(None, max_length=1000, description="The server's tools to offer. By default, all.")
    timeout_seconds: Timeout = 60


class ClientToolSpec(DeclaredTool):
    type: Literal["client"]


class PythonToolSpec(ToolPolicy):
    type: Literal["python"]
    timeout_seconds: Timeout | None = None


class BuiltinToolSpec(ToolPolicy):
    type: Literal["builtin"]


ToolSpec = Annotated[
    HttpToolSpec | McpToolSpec | ClientToolSpec | PythonToolSpec | BuiltinToolSpec, Field(discriminator="type")
]


class Limits(Shape):
    max_rounds: int = Field(24, ge=1, le=10_000)
    max_total_tokens: int | None = Field(None, ge=1)
    max_seconds: float | None = Field(None, gt=0, description="Time spent waiting for a person does not count.")
    max_cost: float | None = Field(None, gt=0, description="For a send, in US dollars.")
    max_cost_per_day: float | None = Field(None, gt=0, description="For the agent, in a UTC day.")


class AgentSpec(Shape):
    model: str | None = Field(None, min_length=1, description="Left out, the service's `EVERLOOP_MODEL`.")
    model_settings: Json = Field(default_factory=dict, description="Passed to the provider, as in `temperature`.")
    instructions: str | None = None
    tools: list[ToolSpec] = Field(default_factory=list, max_length=1000, fail_fast=True)
    limits: Limits = Field(default_factory=Limits)
    context: ContextPolicy = Field(default_factory=ContextPolicy)
    memory_provider: Name | None = Field(None, description="A plugin's, in place of the built-in one.")
    fallback_models: list[str] = Field(
        default_factory=list, max_length=10, fail_fast=True, description="Tried in turn when a call fails."
    )
    output_schema: Json | None = None
    permissions: Annotated[str, not_built("auto")] = "auto"
    hooks: Annotated[list[Json], not_built([])] = Field(default_factory=list)
    hook_audit: Annotated[str, not_built("metadata")] = "metadata"

    @field_validator("model_settings")
    @classmethod
    def _not_reserved(cls, settings: Json) -> Json:
        if found := [name for name in _RESERVED_SETTINGS if name in settings]:
            raise ValueError(f"the service sets {', '.join(found)} itself")
        for name in ("max_tokens", "max_completion_tokens"):
            if not isinstance(cap := settings.get(name) or 1, int) or cap < 1:
                raise ValueError(f"{name} is a whole number above 0")
        if not isinstance(settings.get("output_config", {}), dict):
            raise ValueError("output_config is an object")
        return settings


@dataclass(frozen=True, slots=True)
class AgentVersion:
    id: int
    name: str | None
    version: int
    spec: AgentSpec
    created_at: datetime
