"""The agent spec: an agent's model, instructions, tools and limits, as users write them and versions store them."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from everloop.domain.command_patterns import CommandPattern
from everloop.domain.context import ContextPolicy
from everloop.domain.endpoint import Method, SignedEndpointSpec, UserEndpointSpec, WebUrl, validate_web_url
from everloop.domain.fields import Name, StrictModel
from everloop.domain.hook import AuditLevel, HookSpec
from everloop.domain.jsontext import Json, dump
from everloop.domain.lineage import Lifecycle
from everloop.domain.operation import MAX_OPERATIONS, ResolvedApi
from everloop.domain.permissions import Approval, Permissions
from everloop.domain.pool import Pool
from everloop.domain.precondition import entity_tag

DEFAULT_AGENT = "default"

OnCrash = Literal["retry", "report", "pause"]
"""What to do about a tool call that was running when its process died."""
ModelName = Annotated[str, Field(min_length=1, max_length=500)]
HostPattern = Annotated[str, Field(max_length=255, pattern=r"^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")]
Timeout = Annotated[float, Field(gt=0, le=86400)]
Selector = Annotated[
    str,
    Field(min_length=1, max_length=500, description="An `operationId` or `GET /orders/{id}`. `*` stands for any text."),
]

_ATTACH = "Attaches the response's body to the reply as a file for the user, in place of showing it to the model."
# The service writes these fields of a model request itself.
_RESERVED_SETTINGS = ("model", "messages", "tools", "stream", "n")


def _validate_model_settings(settings: Json) -> Json:
    if found := [name for name in _RESERVED_SETTINGS if name in settings]:
        raise ValueError(f"the service sets {', '.join(found)} itself")
    for name in ("max_tokens", "max_completion_tokens"):
        if not isinstance(cap := settings.get(name) or 1, int) or cap < 1:
            raise ValueError(f"{name} must be a whole number above 0")
    if not isinstance(settings.get("output_config", {}), dict):
        raise ValueError("output_config must be an object")
    return settings


ModelSettings = Annotated[Json, AfterValidator(_validate_model_settings)]


def _expand_approval_flag(value: Any) -> Any:
    """Read `approval: true` as the default approval settings, and `approval: false` as no approval."""
    return {} if value is True else None if value is False else value


def _upper_case(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


class ToolPolicy(StrictModel):
    """The settings that every kind of tool has. A field that is left out keeps the tool's own default."""

    name: Name
    read_only: bool | None = None
    approval: Annotated[
        Approval | None, BeforeValidator(_expand_approval_flag, json_schema_input_type=Approval | bool | None)
    ] = None
    on_crash: OnCrash | None = None
    public: bool | None = Field(None, description="Shows the tool's calls and results to end users.")
    private: bool | None = Field(
        None, description="Hides the tool's arguments and results from end users, whatever else would show them."
    )
    background: bool | None = Field(
        None, description="A call returns a task id at once, and its result wakes the session later."
    )


class DeclaredTool(ToolPolicy):
    """A tool whose description and parameters are written in the agent spec."""

    description: str = ""
    parameters: Json = Field(default_factory=lambda: {"type": "object", "properties": {}})


class HttpToolSpec(UserEndpointSpec, SignedEndpointSpec, DeclaredTool):
    """A tool that the service runs by calling an HTTP endpoint."""

    type: Literal["http"]
    url: WebUrl = Field(description="`{name}` in its path or its query stands for the argument of that name.")
    method: Annotated[Method | None, BeforeValidator(_upper_case)] = Field(None, description="The default is POST.")
    attach: bool | None = Field(None, description=_ATTACH)
    timeout_seconds: Timeout = 30


class OperationChoice(ToolPolicy):
    """One or more operations of an API, with the options that they have in place of their entry's."""

    name: Name | None = Field(None, description="The tool's name.")  # type: ignore[assignment]
    operation: Selector
    description: str | None = None
    attach: bool | None = Field(None, description=_ATTACH)

    @property
    def is_pattern(self) -> bool:
        return "*" in self.operation


class OpenApiToolSpec(UserEndpointSpec, SignedEndpointSpec, ToolPolicy):
    """An API whose OpenAPI document describes it. Each chosen operation becomes a tool."""

    type: Literal["openapi"]
    document: str | Json | None = Field(
        None, description="The document's URL, its JSON or YAML text, or its value. Only a URL is stored."
    )
    operations: list[Selector | OperationChoice] = Field(min_length=1, max_length=MAX_OPERATIONS, fail_fast=True)
    url: WebUrl | None = Field(None, description="The API's base URL. The default is the document's first server.")
    timeout_seconds: Timeout = 30
    resolved: ResolvedApi | None = Field(
        None, description="The service writes this when it reads the document. Leave it out to have that done again."
    )

    @property
    def document_url(self) -> str | None:
        is_url = isinstance(self.document, str) and self.document[:8].lower().startswith(("http://", "https://"))
        return str(self.document) if is_url else None

    @property
    def choices(self) -> list[OperationChoice]:
        return [OperationChoice(operation=each) if isinstance(each, str) else each for each in self.operations]

    @property
    def digest(self) -> str:
        """Identifies what `resolved` depends on, apart from the document's content."""
        return sha256(dump([self.document_url, *(each.operation for each in self.choices)]).encode()).hexdigest()[:16]

    @property
    def is_resolved(self) -> bool:
        return self.resolved is not None and self.resolved.digest == self.digest

    @model_validator(mode="after")
    def _validate_urls(self) -> "OpenApiToolSpec":
        if url := self.document_url:
            validate_web_url(url)
        if "{" in (self.url or ""):
            raise ValueError("url is the base of the document's paths, and cannot have a placeholder")
        return self


class McpToolSpec(UserEndpointSpec, ToolPolicy):
    """An MCP server whose tools the agent may use."""

    type: Literal["mcp"]
    url: WebUrl | None = Field(None, description="If left out, the server with this name in `everloop.toml` is used.")
    only: list[str] | None = Field(
        None, max_length=1000, description="Which of the server's tools to offer. The default is all."
    )
    attach: bool | Annotated[list[str], Field(max_length=1000)] | None = Field(
        None,
        description="Attaches the resources, images and audio in a result to the reply as files for the user, in place "
        "of showing them to the model. A list names the tools for which this is done.",
    )
    trust_hints: bool | None = Field(
        None,
        description="Whether to trust the server when it says that a tool is read-only. By default, only stdio "
        "servers are trusted.",
    )
    timeout_seconds: Timeout = 60


class ClientToolSpec(DeclaredTool):
    """A tool that the client runs. The send waits until the client supplies the result."""

    type: Literal["client"]


class PythonToolSpec(ToolPolicy):
    """A tool that a plugin defines as a Python function."""

    type: Literal["python"]
    timeout_seconds: Timeout | None = None


class BuiltinToolSpec(ToolPolicy):
    """One of the service's built-in tool sets."""

    type: Literal["builtin"]
    only: list[str] | None = Field(
        None, max_length=100, description="Which of the set's tools to offer. The default is all."
    )


ToolSpec = Annotated[
    HttpToolSpec | OpenApiToolSpec | McpToolSpec | ClientToolSpec | PythonToolSpec | BuiltinToolSpec,
    Field(discriminator="type"),
]


class Limits(StrictModel):
    """Limits on the rounds, tokens, time and money that the agent may use."""

    max_rounds: int = Field(24, ge=1, le=10_000)
    max_total_tokens: int | None = Field(None, ge=1)
    max_seconds: float | None = Field(
        None, gt=0, description="The longest a send may run. Time spent waiting for a person does not count."
    )
    max_cost: float | None = Field(None, gt=0, description="The most that one send may cost, in US dollars.")
    max_cost_per_day: float | None = Field(
        None, gt=0, description="The most that all the agent's sends may cost in a UTC day, in US dollars."
    )
    max_session_tokens: int | None = Field(
        None, ge=1, description="The most tokens that a session may use, with its children, summaries and judges."
    )
    max_session_cost: float | None = Field(
        None,
        gt=0,
        description="The most that a session may cost, with its children, summaries and judges, in US dollars.",
    )
    max_repeats: int | None = Field(
        3,
        ge=1,
        le=100,
        description="How often the model may repeat a call that makes no progress. Null turns this guard off.",
    )

    @property
    def limits_session(self) -> bool:
        return bool(self.max_session_tokens or self.max_session_cost)


MAX_CHILD_LIMIT = 10**10
"""A child's limits are stored as floats, which a model's number must not overflow."""


class ChildLimits(StrictModel):
    """Limits on one sub-agent. They can only lower what its parent may still use."""

    max_rounds: int | None = Field(None, ge=1, le=10_000)
    max_total_tokens: int | None = Field(None, ge=1, le=MAX_CHILD_LIMIT)
    max_seconds: float | None = Field(None, gt=0, le=MAX_CHILD_LIMIT)
    max_cost: float | None = Field(None, gt=0, le=MAX_CHILD_LIMIT, description="In US dollars.")

    def applied_to(self, limits: dict[str, float]) -> dict[str, float]:
        """Return the limits, given by name, with these added. Of two with the same name, the lower one counts."""
        caps: dict[str, float] = self.model_dump(exclude_none=True)
        return limits | {name: min(cap, limits.get(name, cap)) for name, cap in caps.items()}


class Verify(StrictModel):
    """A check that must pass before a send completes."""

    command: str | None = Field(
        None, min_length=1, description="A command to run in the workspace. The check passes if it exits with 0."
    )
    tool: Name | None = Field(
        None, description="One of the agent's tools. The check passes if the tool returns no error."
    )
    arguments: Json = Field(default_factory=dict, description="The arguments to call `tool` with.")
    rubric: str | None = Field(
        None,
        max_length=20_000,
        pattern=r"\S",
        description="What the work must achieve. The check passes if a model judges that it does.",
    )
    model: ModelName | None = Field(None, description="The model that judges `rubric`. The default is the agent's.")
    max_attempts: int = Field(5, ge=1, le=1000, description="After this many failed checks, the send ends as `stuck`.")

    @model_validator(mode="after")
    def _require_one_check(self) -> "Verify":
        if sum(map(bool, (self.command, self.tool, self.rubric))) != 1 or (self.arguments and not self.tool):
            raise ValueError("give either a command, or a tool and its arguments, or a rubric")
        if self.model and not self.rubric:
            raise ValueError("model names the judge of a rubric, so give a rubric too")
        return self


class Subagents(StrictModel):
    """Settings for the sub-agents that the model starts."""

    agents: list[Name] | None = Field(
        None, max_length=100, description="The other agents that the model may start. By default there are none."
    )
    lifecycle: Lifecycle = "linked"
    model: ModelName | None = Field(
        None, description="The model of a sub-agent that runs this agent. The default is this agent's."
    )
    models: list[ModelName] = Field(
        default_factory=list,
        max_length=100,
        fail_fast=True,
        description="The models that the model may choose from for each sub-agent. By default it has no choice.",
    )
    limits: ChildLimits = Field(default_factory=ChildLimits)


class Memory(StrictModel):
    """Settings for what the agent remembers."""

    shared: bool = Field(
        False, description="Whether other agents see the entries that this one writes, and may recall its sends."
    )


class Web(StrictModel):
    """Settings for the `web` tool set."""

    trusted_hosts: list[HostPattern] = Field(
        default_factory=list,
        max_length=1000,
        fail_fast=True,
        description="Hosts on which `fetch_url` may request any URL without an approval, such as `docs.example.com` or "
        "`*.example.com`.",
    )


class Titles(StrictModel):
    """Settings for the titles that a model writes for the agent's sessions."""

    model: str | None = Field(None, min_length=1, description="A cheap model will do. The default is the agent's.")
    instructions: str | None = Field(None, max_length=10_000, description="Added to the built-in instructions.")


class AgentSpec(StrictModel):
    """The definition of an agent: its model, instructions, tools and limits."""

    model: str | None = Field(None, min_length=1, description="If left out, the service's `EVERLOOP_MODEL` is used.")
    model_settings: ModelSettings = Field(
        default_factory=dict, description="Settings for the provider, such as `max_tokens` and `reasoning_effort`."
    )
    instructions: str | None = None
    expand_instructions: bool | None = Field(
        None,
        description="Whether `{{ session.user }}` and `{{ session.metadata.KEY }}` in the instructions stand for the "
        "session's values. They do unless this is false.",
    )
    tools: list[ToolSpec] = Field(default_factory=list, max_length=1000, fail_fast=True)
    limits: Limits = Field(default_factory=Limits)
    context: ContextPolicy = Field(default_factory=ContextPolicy)
    memory: Memory = Field(default_factory=Memory)
    memory_provider: Name | None = Field(
        None, description="A plugin's memory provider, to use instead of the built-in one."
    )
    fallback_models: list[str] = Field(
        default_factory=list,
        max_length=10,
        fail_fast=True,
        description="Models to try in order when a model call fails.",
    )
    models: list[ModelName] = Field(
        default_factory=list, max_length=100, fail_fast=True, description="Other models that end users may choose."
    )
    output_schema: Json | None = None
    permissions: Permissions = "auto"
    allow: list[CommandPattern] = Field(
        default_factory=list,
        max_length=200,
        fail_fast=True,
        description="Shell commands that need no approval, such as `git status` and `pytest *`.",
    )
    deny: list[CommandPattern] = Field(
        default_factory=list,
        max_length=200,
        fail_fast=True,
        description="Shell commands that are refused in every mode, such as `git push *`.",
    )
    approvals: Approval = Field(
        default_factory=Approval, description="Settings for the approvals that `permissions` or a hook asks for."
    )
    verify: Verify | None = None
    subagents: Subagents = Field(default_factory=Subagents)
    web: Web = Field(default_factory=Web)
    titles: Titles | None = Field(None, description="If set, a model writes a title after a session's first reply.")
    client_tools: bool = Field(False, description="Whether end users' chat clients may declare tools of their own.")
    public_tools: bool = Field(False, description="Makes every tool `public`, unless the tool itself says otherwise.")
    public_reasoning: bool = Field(False, description="Shows the model's reasoning to end users.")
    hooks: list[HookSpec] = Field(default_factory=list, max_length=100, fail_fast=True)
    hook_audit: AuditLevel = "metadata"
    pool: Pool | None = Field(
        None,
        description="The pool of processes that runs the agent. If left out, a child uses its parent's pool, and "
        "other sessions use `default`.",
    )

    @property
    def helper_models(self) -> list[str]:
        """The models that the spec names for summaries, titles, sub-agents and judging."""
        named = [self.context.fold_model, self.titles.model if self.titles else None]
        named += [self.subagents.model, *self.subagents.models, self.verify.model if self.verify else None]
        return [name for name in named if name]

    def has_tool_set(self, name: str) -> bool:
        """Return whether the agent uses the built-in tool set with this name."""
        return any(tool.type == "builtin" and tool.name == name for tool in self.tools)


def _agent_choice_tag(value: Any) -> str:
    return "<name>" if isinstance(value, str) else "<spec>"


AgentChoice = Annotated[
    Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}(@[0-9]{1,9})?$"), Tag("<name>")]
    | Annotated[AgentSpec, Tag("<spec>")],
    Discriminator(_agent_choice_tag),
    Field(description="`support` follows the latest version, `support@7` pins one, and an object is an inline spec."),
]


@dataclass(frozen=True, slots=True)
class AgentVersion:
    """One stored version of an agent."""

    id: int
    name: str | None
    """The agent's name, or None if the spec was given inline for one session."""
    version: int
    spec: AgentSpec
    created_at: datetime
    paused: bool

    @property
    def etag(self) -> str:
        # A deleted agent's name can be used again, and its versions then start at 1.
        return entity_tag(self.id, self.version)
