"""The parts of an agent spec as typed dicts, so that a type checker can check the arguments of `Agent`.

`import everloop` must not load pydantic, so these mirror the models in `domain/agent.py`. A test keeps the two alike.
"""

from collections.abc import Mapping
from typing import Any, Literal, Required, TypedDict

from everloop.tools.plugin_types import OnCrash

Json = Mapping[str, Any]
Strings = list[str] | tuple[str, ...]
"""A `Sequence[str]` would also accept one string."""


class Approval(TypedDict, total=False):
    by: Literal["operator", "user"]
    edit_by: Literal["operator", "user"]
    expires_seconds: float | None
    background: bool
    remember: bool | Literal["arguments"] | None


class _ToolOptions(TypedDict, total=False):
    read_only: bool | None
    approval: Approval | bool | None
    on_crash: OnCrash | None
    public: bool | None
    private: bool | None
    background: bool | None


class _ToolPolicy(_ToolOptions):
    name: str


class _DeclaredTool(_ToolPolicy, total=False):
    description: str
    parameters: Json


class _Endpoint(TypedDict, total=False):
    headers: Mapping[str, str] | None
    timeout_seconds: float


class HttpTool(_DeclaredTool, _Endpoint, total=False):
    type: Required[Literal["http"]]
    url: Required[str]
    method: Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"] | None
    attach: bool | None
    credential: str | None
    secret: str | None


class Operation(_ToolOptions, total=False):
    operation: Required[str]
    name: str | None
    description: str | None
    attach: bool | None


class OpenApiTool(_ToolPolicy, _Endpoint, total=False):
    type: Required[Literal["openapi"]]
    document: Required[str | Json]
    operations: Required[list[str | Operation] | tuple[str | Operation, ...]]
    url: str | None
    credential: str | None
    secret: str | None


class McpTool(_ToolPolicy, _Endpoint, total=False):
    type: Required[Literal["mcp"]]
    url: str | None
    credential: str | None
    only: Strings | None
    attach: bool | Strings | None
    trust_hints: bool | None


class ClientTool(_DeclaredTool):
    type: Literal["client"]


class PythonTool(_ToolPolicy, total=False):
    type: Required[Literal["python"]]
    timeout_seconds: float | None


class BuiltinTool(_ToolPolicy, total=False):
    type: Required[Literal["builtin"]]
    only: Strings | None


Tool = HttpTool | OpenApiTool | McpTool | ClientTool | PythonTool | BuiltinTool


class Hook(_Endpoint, total=False):
    point: (
        Literal[
            "send.start",
            "round.start",
            "model.before",
            "model.after",
            "tool.before",
            "tool.after",
            "tool.error",
            "message.append",
            "memory.recalled",
            "fold.before",
            "fold.after",
            "round.end",
            "send.finishing",
            "send.end",
            "timer.fire",
        ]
        | None
    )
    url: str | None
    name: str | None
    secret: str | None
    tools: Strings | None
    on_error: Literal["fail", "continue"]


class Limits(TypedDict, total=False):
    max_rounds: int
    max_total_tokens: int | None
    max_seconds: float | None
    max_cost: float | None
    max_cost_per_day: float | None
    max_session_tokens: int | None
    max_session_cost: float | None
    max_repeats: int | None


class ChildLimits(TypedDict, total=False):
    max_rounds: int | None
    max_total_tokens: int | None
    max_seconds: float | None
    max_cost: float | None


class Context(TypedDict, total=False):
    mode: Literal["auto", "verbatim", "projected", "slice"]
    budget_tokens: int | None
    keep_verbatim_sends: int | None
    keep_unfolded_sends: int
    fold_strategy: Literal["summary", "agentic", "extractive"]
    fold_model: str | None
    projection_chars: int
    spill_chars: int
    entries_tokens: int
    timestamps: bool
    briefing: bool


class Memory(TypedDict, total=False):
    shared: bool


class Verify(TypedDict, total=False):
    command: str | None
    tool: str | None
    arguments: Json
    rubric: str | None
    model: str | None
    max_attempts: int


class Subagents(TypedDict, total=False):
    agents: Strings | None
    lifecycle: Literal["ephemeral", "linked", "detached"]
    model: str | None
    models: Strings
    limits: ChildLimits


class Titles(TypedDict, total=False):
    model: str | None
    instructions: str | None


class Web(TypedDict, total=False):
    trusted_hosts: Strings
