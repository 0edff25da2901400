# Written by openapi/generate.py from openapi.json. Do not edit.
"""The API's objects."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

__all__ = [
    "Abort",
    "AbortReport",
    "AbortRun",
    "Agent",
    "AgentDiff",
    "AgentNode",
    "AgentPage",
    "AgentSpecInput",
    "AgentSpecOutput",
    "Answer",
    "Approval",
    "ArchiveInput",
    "ArchiveOutput",
    "ArchivedAgentInput",
    "ArchivedAgentOutput",
    "ArchivedArrival",
    "ArchivedAuditItem",
    "ArchivedConversation",
    "ArchivedEdit",
    "ArchivedEntry",
    "ArchivedFile",
    "ArchivedFold",
    "ArchivedHookEvent",
    "ArchivedMessageInput",
    "ArchivedMessageOutput",
    "ArchivedPending",
    "ArchivedProjection",
    "ArchivedReplyFile",
    "ArchivedRound",
    "ArchivedSendInput",
    "ArchivedSendOutput",
    "ArchivedSession",
    "ArchivedTimerInput",
    "ArchivedTimerOutput",
    "ArchivedToolCall",
    "ArchivedUsage",
    "ArchivedWorkspaceRestore",
    "Ask",
    "Audio",
    "AudioPart",
    "AuditItem",
    "Block",
    "Body",
    "BranchNode",
    "Budget",
    "BuiltinToolSpecInput",
    "BuiltinToolSpecOutput",
    "BulkAbort",
    "BulkFilter",
    "BulkResume",
    "Call",
    "CallAnsweredEvent",
    "CallProgress",
    "Caller",
    "CatalogTool",
    "CatalogToolSet",
    "Charge",
    "ChargePage",
    "ChatCall",
    "ChatFunction",
    "ChatMessage",
    "Checkpoint",
    "CheckpointPage",
    "ChildEndedEvent",
    "ChildLimits",
    "ChildParkedEvent",
    "ChildProgressEvent",
    "ChildStartedEvent",
    "ChildWaitingEvent",
    "ClientToolSpecInput",
    "ClientToolSpecOutput",
    "CompletionFormat",
    "CompletionTool",
    "ContextFoldedEvent",
    "ContextPolicy",
    "Conversation",
    "ConversationItems",
    "ConversationUpdate",
    "CreatedWebhook",
    "Credentials",
    "CredentialsPage",
    "DeletedConversation",
    "Delivery",
    "DeliveryPage",
    "DeltaEvent",
    "DraftResetEvent",
    "Edit",
    "Encoding",
    "EndUser",
    "Entry",
    "EntryEditBody",
    "EntryPage",
    "Error",
    "Event",
    "Explained",
    "Fault",
    "File",
    "FileLink",
    "FilePart",
    "Fold",
    "FoldPage",
    "ForcedCall",
    "ForeachNode",
    "Fork",
    "Grants",
    "Hit",
    "HitPage",
    "Hold",
    "HookEvent",
    "HookEventPage",
    "HookSpec",
    "HttpToolSpecInput",
    "HttpToolSpecOutput",
    "ImagePart",
    "ImageUrl",
    "InboundDelivery",
    "InboundDeliveryPage",
    "Input",
    "IssuedKey",
    "JwtIssuer",
    "Key",
    "KeyPage",
    "Leaf",
    "Limits",
    "Lineage",
    "McpToolSpecInput",
    "McpToolSpecOutput",
    "Memory",
    "MemoryFailedEvent",
    "Message",
    "MessageCreatedEvent",
    "MessagePage",
    "MissingSecret",
    "ModelCatalog",
    "ModelRetryingEvent",
    "NamedChoice",
    "NamedTool",
    "NewCompletion",
    "NewConversation",
    "NewConversationItems",
    "NewCredentials",
    "NewEntryBody",
    "NewKey",
    "NewProject",
    "NewResponse",
    "NewRun",
    "NewSend",
    "NewSession",
    "NewTimer",
    "NewToken",
    "NewTrigger",
    "NewWebhook",
    "NodeRun",
    "NodeRunPage",
    "NotCovered",
    "Notice",
    "OpenAiModel",
    "OpenAiModels",
    "OpenApiToolSpecInput",
    "OpenApiToolSpecOutput",
    "OpenedBy",
    "Operation",
    "OperationChoiceInput",
    "OperationChoiceOutput",
    "Options",
    "Origin",
    "OutputFormat",
    "ParallelNode",
    "Parameter",
    "Parking",
    "Pending",
    "PendingInSession",
    "PendingInSessionPage",
    "Plan",
    "Problem",
    "Project",
    "ProjectPage",
    "ProjectRules",
    "Projection",
    "ProjectionPage",
    "PromptLimits",
    "PromptSize",
    "PromptSizePage",
    "PythonToolSpecInput",
    "PythonToolSpecOutput",
    "Quote",
    "RememberedApproval",
    "RememberedApprovalPage",
    "Reminder",
    "RepeatNode",
    "ReplyFile",
    "ReplyLimits",
    "ResolvedApi",
    "ResponseReasoning",
    "ResponseText",
    "ResponseTool",
    "Result",
    "Resume",
    "ResumeFields",
    "ResumeReport",
    "ResumeRun",
    "Round",
    "RoundPage",
    "Run",
    "RunContext",
    "RunDefinition",
    "RunError",
    "RunInput",
    "RunResume",
    "RunSummary",
    "RunSummaryPage",
    "Send",
    "SendEvent",
    "SendFields",
    "SendInput",
    "SendPage",
    "SendParkedEvent",
    "SendRef",
    "SequenceNode",
    "Session",
    "SessionChangedEvent",
    "SessionCopy",
    "SessionDeletedEvent",
    "SessionEdit",
    "SessionListPage",
    "SessionPage",
    "SessionSummary",
    "SetAside",
    "SetAsidePage",
    "Skipped",
    "StoredWorkflow",
    "StoredWorkflowPage",
    "StreamOptions",
    "Subagents",
    "Task",
    "TaskPage",
    "TaskResult",
    "Tenant",
    "TenantLimits",
    "TenantPage",
    "TenantSend",
    "TenantSendPage",
    "TenantSpec",
    "TextPart",
    "Timer",
    "TimerInSession",
    "TimerInSessionPage",
    "TimerPage",
    "Titles",
    "Token",
    "ToolCall",
    "ToolCatalog",
    "ToolDefinition",
    "ToolNode",
    "ToolProgressEvent",
    "ToolShape",
    "ToolStartedEvent",
    "Transcript",
    "Trigger",
    "TriggerPage",
    "UiChat",
    "UiMessage",
    "UiMessagePage",
    "UnknownOutcome",
    "Unpacked",
    "Usage",
    "UsageGroup",
    "UsageGroupPage",
    "UserBudget",
    "UserEvent",
    "Verify",
    "WaitNode",
    "Warning",
    "Web",
    "Webhook",
    "WebhookPage",
    "Workflow",
    "WorkspaceFile",
    "WorkspaceFilePage",
    "WorkspaceItem",
    "WorkspaceRestore",
]


class Abort(TypedDict):
    reason: NotRequired[str | None]
    queued: NotRequired[bool]
    """If true, the queued sends are aborted too."""


class AbortReport(TypedDict):
    dry_run: bool
    skipped: list[Skipped]
    more: bool
    """True if the filter matches more sends than one request handles."""
    aborted: list[SendRef]


class AbortRun(TypedDict):
    reason: NotRequired[str | None]


class Agent(TypedDict):
    """One version of an agent."""

    name: str
    version: int
    spec: AgentSpecOutput
    paused: bool
    created_at: str
    etag: str
    """Send this as `If-Match`, so that your change overwrites no other."""


class AgentDiff(TypedDict):
    """What storing a spec would change. Both specs have their secrets masked."""

    changes: bool
    """Whether the spec or one of its secrets differs from what is stored."""
    version: int | None
    """The agent's latest version, or null if there is no such agent."""
    before: AgentSpecOutput | None
    after: AgentSpecOutput
    changed_secrets: list[str]
    """The fields whose secret would get another value, such as `tools.0.headers.Authorization`."""


class AgentNode(TypedDict):
    """Runs one send in a new session. Its output is the reply, or the parsed value if `output_schema` is set."""

    id: NotRequired[str | None]
    """A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."""
    type: Literal["agent"]
    agent: NotRequired[str | AgentSpecInput | None]
    input: NotRequired[str]
    """A template for the send's input."""
    instructions: NotRequired[str | None]
    """Added after the agent's instructions."""
    replace_instructions: NotRequired[bool]
    """If true, `instructions` take the place of the agent's."""
    tools: NotRequired[list[str] | None]
    """Restricts the agent to these of its tools."""
    output_schema: NotRequired[dict[str, Any] | None]
    retries: NotRequired[int]


class AgentPage(TypedDict):
    data: list[Agent]
    next_cursor: str | None


class AgentSpecInput(TypedDict):
    """The definition of an agent: its model, instructions, tools and limits."""

    model: NotRequired[str | None]
    """If left out, the service's `EVERLOOP_MODEL` is used."""
    model_settings: NotRequired[dict[str, Any]]
    """Settings for the provider, such as `max_tokens` and `reasoning_effort`."""
    instructions: NotRequired[str | None]
    expand_instructions: NotRequired[bool | None]
    """Whether `{{ session.user }}` and `{{ session.metadata.KEY }}` in the instructions stand for the session's
    values. They do unless this is false.
    """
    tools: NotRequired[
        Sequence[
            HttpToolSpecInput
            | OpenApiToolSpecInput
            | McpToolSpecInput
            | ClientToolSpecInput
            | PythonToolSpecInput
            | BuiltinToolSpecInput
        ]
    ]
    limits: NotRequired[Limits]
    context: NotRequired[ContextPolicy]
    memory: NotRequired[Memory]
    memory_provider: NotRequired[str | None]
    """A plugin's memory provider, to use instead of the built-in one."""
    fallback_models: NotRequired[list[str]]
    """Models to try in order when a model call fails."""
    models: NotRequired[list[str]]
    """Other models that end users may choose."""
    output_schema: NotRequired[dict[str, Any] | None]
    permissions: NotRequired[Literal["auto", "edit", "ask", "read_only"]]
    allow: NotRequired[list[str]]
    """Shell commands that need no approval, such as `git status` and `pytest *`."""
    deny: NotRequired[list[str]]
    """Shell commands that are refused in every mode, such as `git push *`."""
    approvals: NotRequired[Approval]
    """Settings for the approvals that `permissions` or a hook asks for."""
    verify: NotRequired[Verify | None]
    subagents: NotRequired[Subagents]
    web: NotRequired[Web]
    titles: NotRequired[Titles | None]
    """If set, a model writes a title after a session's first reply."""
    client_tools: NotRequired[bool]
    """Whether end users' chat clients may declare tools of their own."""
    public_tools: NotRequired[bool]
    """Makes every tool `public`, unless the tool itself says otherwise."""
    public_reasoning: NotRequired[bool]
    """Shows the model's reasoning to end users."""
    hooks: NotRequired[Sequence[HookSpec]]
    hook_audit: NotRequired[Literal["off", "metadata", "full"]]
    pool: NotRequired[str | None]
    """The pool of processes that runs the agent. If left out, a child uses its parent's pool, and other sessions
    use `default`.
    """


class AgentSpecOutput(TypedDict):
    """The definition of an agent: its model, instructions, tools and limits."""

    model: NotRequired[str | None]
    """If left out, the service's `EVERLOOP_MODEL` is used."""
    model_settings: NotRequired[dict[str, Any]]
    """Settings for the provider, such as `max_tokens` and `reasoning_effort`."""
    instructions: NotRequired[str | None]
    expand_instructions: NotRequired[bool | None]
    """Whether `{{ session.user }}` and `{{ session.metadata.KEY }}` in the instructions stand for the session's
    values. They do unless this is false.
    """
    tools: NotRequired[
        list[
            HttpToolSpecOutput
            | OpenApiToolSpecOutput
            | McpToolSpecOutput
            | ClientToolSpecOutput
            | PythonToolSpecOutput
            | BuiltinToolSpecOutput
        ]
    ]
    limits: NotRequired[Limits]
    context: NotRequired[ContextPolicy]
    memory: NotRequired[Memory]
    memory_provider: NotRequired[str | None]
    """A plugin's memory provider, to use instead of the built-in one."""
    fallback_models: NotRequired[list[str]]
    """Models to try in order when a model call fails."""
    models: NotRequired[list[str]]
    """Other models that end users may choose."""
    output_schema: NotRequired[dict[str, Any] | None]
    permissions: NotRequired[Literal["auto", "edit", "ask", "read_only"]]
    allow: NotRequired[list[str]]
    """Shell commands that need no approval, such as `git status` and `pytest *`."""
    deny: NotRequired[list[str]]
    """Shell commands that are refused in every mode, such as `git push *`."""
    approvals: NotRequired[Approval]
    """Settings for the approvals that `permissions` or a hook asks for."""
    verify: NotRequired[Verify | None]
    subagents: NotRequired[Subagents]
    web: NotRequired[Web]
    titles: NotRequired[Titles | None]
    """If set, a model writes a title after a session's first reply."""
    client_tools: NotRequired[bool]
    """Whether end users' chat clients may declare tools of their own."""
    public_tools: NotRequired[bool]
    """Makes every tool `public`, unless the tool itself says otherwise."""
    public_reasoning: NotRequired[bool]
    """Shows the model's reasoning to end users."""
    hooks: NotRequired[list[HookSpec]]
    hook_audit: NotRequired[Literal["off", "metadata", "full"]]
    pool: NotRequired[str | None]
    """The pool of processes that runs the agent. If left out, a child uses its parent's pool, and other sessions
    use `default`.
    """


class Answer(TypedDict):
    """An answer to a pending call: a decision in `approve` or `rerun`, or a result in `output`."""

    tool_call_id: str
    approve: NotRequired[bool | None]
    """Whether the call is approved. It never runs an interrupted call."""
    arguments: NotRequired[dict[str, Any] | None]
    """With `approve: true`, the arguments to run with, in place of all the pending ones."""
    if_arguments: NotRequired[str | None]
    """The pending call's `arguments`, as they were shown. If it has others now, this is a 409."""
    rerun: NotRequired[bool | None]
    """Whether an interrupted call runs again."""
    interruption: NotRequired[int | None]
    """The `interruption` of the pending call. Without it, `rerun` answers only the first."""
    reason: NotRequired[str | None]
    """The reason for a refusal, which the model is shown."""
    output: NotRequired[Any]
    """The result of a client tool, a question or an interrupted call."""
    is_error: NotRequired[bool]
    remember: NotRequired[bool | Literal["arguments"]]
    """Keeps the approval for the rest of the session, if the pending call's `remember` allows it. `true` covers
    every call of the tool, and `arguments` covers calls with the same arguments.
    """


class Approval(TypedDict):
    """Settings for approvals: who may give one, and how long a call waits for it."""

    by: NotRequired[Literal["operator", "user"]]
    edit_by: NotRequired[Literal["operator", "user"]]
    """Who may change the call's arguments when they approve it."""
    expires_seconds: NotRequired[float | None]
    """After this many seconds with no answer, the call counts as refused."""
    background: NotRequired[bool]
    """The conversation continues while the call waits, and the decision wakes the session."""
    remember: NotRequired[bool | Literal["arguments"] | None]
    """The most that an answer may remember: `true` for every call of the tool, `arguments` for calls with the same
    arguments, or `false`. By default, only the workspace's tools allow any.
    """


class ArchiveInput(TypedDict):
    """An exported session, which can be imported into this service or another."""

    format: Literal["everloop.session"]
    version: Literal[1]
    session: ArchivedSession
    agents: Sequence[ArchivedAgentInput]
    """Every agent version that the session or a send uses, without secrets."""
    sends: Sequence[ArchivedSendInput]
    """The sends, in the order that they ran."""
    open_calls: Sequence[Call]
    rounds: Sequence[ArchivedRound]
    projections: Sequence[ArchivedProjection]
    folds: Sequence[ArchivedFold]
    prompt_texts: dict[str, str]
    entries: Sequence[ArchivedEntry]
    timers: Sequence[ArchivedTimerInput]
    files: Sequence[ArchivedFile]
    hook_events: NotRequired[Sequence[ArchivedHookEvent]]
    unknown_outcomes: NotRequired[Sequence[UnknownOutcome]]
    """The calls that may have taken effect. A repeat of one waits for a person."""
    workspace: NotRequired[Sequence[WorkspaceItem]]
    warnings: NotRequired[Sequence[Notice]]
    """What the session has, and this export does not hold."""


class ArchiveOutput(TypedDict):
    """An exported session, which can be imported into this service or another."""

    format: Literal["everloop.session"]
    version: Literal[1]
    session: ArchivedSession
    agents: list[ArchivedAgentOutput]
    """Every agent version that the session or a send uses, without secrets."""
    sends: list[ArchivedSendOutput]
    """The sends, in the order that they ran."""
    open_calls: list[Call]
    rounds: list[ArchivedRound]
    projections: list[ArchivedProjection]
    folds: list[ArchivedFold]
    prompt_texts: dict[str, str]
    entries: list[ArchivedEntry]
    timers: list[ArchivedTimerOutput]
    files: list[ArchivedFile]
    hook_events: NotRequired[list[ArchivedHookEvent]]
    unknown_outcomes: NotRequired[list[UnknownOutcome]]
    """The calls that may have taken effect. A repeat of one waits for a person."""
    workspace: NotRequired[list[WorkspaceItem]]
    warnings: NotRequired[list[Notice]]
    """What the session has, and this export does not hold."""


class ArchivedAgentInput(TypedDict):
    name: str | None
    version: int
    spec: AgentSpecInput


class ArchivedAgentOutput(TypedDict):
    name: str | None
    version: int
    spec: AgentSpecOutput


class ArchivedArrival(TypedDict):
    at: str
    timezone: NotRequired[str | None]
    due_at: NotRequired[str | None]


class ArchivedAuditItem(TypedDict):
    """One piece of text that was added to a model request."""

    name: str
    source: str
    role: str
    chars: int
    content: NotRequired[str | None]


class ArchivedConversation(TypedDict):
    id: str


class ArchivedEdit(TypedDict):
    """Both versions of a call's arguments, as JSON text, and who changed them."""

    by: str
    before: str
    after: str
    public: NotRequired[bool]


class ArchivedEntry(TypedDict):
    path: str
    body: str
    summary: NotRequired[str | None]
    """The text to show when the body is not shown. The default is the start of the body."""
    kind: NotRequired[Literal["note", "fact", "question", "requirement", "plan", "lesson"]]
    scope: Literal["session", "board"]
    pinned: NotRequired[bool]
    fidelity: NotRequired[Literal["full", "summary", "index", "archive"]]
    author: str
    agent: NotRequired[str | None]
    demoted_from: NotRequired[Literal["full", "summary", "index", "archive"] | None]
    created_at: str
    updated_at: str


class ArchivedFile(TypedDict):
    file_data: NotRequired[str | None]
    file_id: NotRequired[str | None]
    """The id of a file that was uploaded to this session."""
    filename: NotRequired[str | None]


class ArchivedFold(TypedDict):
    """A summary that replaces all the sends up to `last_send` in prompts."""

    number: int
    last_send: int
    last_seq: int
    strategy: Literal["summary", "agentic", "extractive"]
    text: str
    model: NotRequired[str | None]
    usage: NotRequired[ArchivedUsage]
    discarded: NotRequired[bool]
    created_at: NotRequired[str]


class ArchivedHookEvent(TypedDict):
    """An audit record of one thing that a hook did."""

    point: str
    action: Literal["inject", "change", "skip", "respond", "stop", "error"]
    send_index: int | None
    round: int | None
    hook: NotRequired[str | None]
    message_seq: NotRequired[int | None]
    tool_call_id: NotRequired[str | None]
    position: NotRequired[str | None]
    items: NotRequired[list[ArchivedAuditItem]]
    detail: NotRequired[str | None]
    number: NotRequired[int]
    created_at: NotRequired[str]


class ArchivedMessageInput(TypedDict):
    seq: int
    round: int
    role: Literal["user", "assistant", "tool"]
    source: Literal["user", "timer", "task", "event", "parent", "hook", "model", "tool"]
    text: str
    parts: str | Sequence[TextPart | ImagePart | AudioPart | FilePart] | None
    tool_calls: Sequence[ArchivedToolCall] | None
    tool_call_id: str | None
    reasoning: str | None
    origin: Origin | None
    is_error: bool
    partial: bool
    private: NotRequired[bool]
    public: NotRequired[bool]
    reminders: NotRequired[Sequence[Reminder] | None]
    edit: NotRequired[ArchivedEdit | None]
    outcome: NotRequired[Literal["done", "failed", "denied", "expired", "cancelled", "unknown", "waiting"] | None]
    files: NotRequired[Sequence[ArchivedReplyFile] | None]
    arrival: NotRequired[ArchivedArrival | None]
    undated: NotRequired[bool]
    created_at: str | datetime


class ArchivedMessageOutput(TypedDict):
    seq: int
    round: int
    role: Literal["user", "assistant", "tool"]
    source: Literal["user", "timer", "task", "event", "parent", "hook", "model", "tool"]
    text: str
    parts: list[TextPart | ImagePart | AudioPart | FilePart] | None
    tool_calls: list[ArchivedToolCall] | None
    tool_call_id: str | None
    reasoning: str | None
    origin: Origin | None
    is_error: bool
    partial: bool
    private: NotRequired[bool]
    public: NotRequired[bool]
    reminders: NotRequired[list[Reminder] | None]
    edit: NotRequired[ArchivedEdit | None]
    outcome: NotRequired[Literal["done", "failed", "denied", "expired", "cancelled", "unknown", "waiting"] | None]
    files: NotRequired[list[ArchivedReplyFile] | None]
    arrival: NotRequired[ArchivedArrival | None]
    undated: NotRequired[bool]
    created_at: str


class ArchivedPending(TypedDict):
    """A tool call that is waiting for a person or a client."""

    tool_call_id: str
    kind: Literal["approval", "client_tool", "question", "interrupted", "timer"]
    name: str
    arguments: str
    ask: NotRequired[Ask | None]
    child_id: NotRequired[str | None]
    private: NotRequired[bool]
    public: NotRequired[bool]


class ArchivedProjection(TypedDict):
    """A short form of one finished send, made from its messages without a model."""

    send_index: int
    version: int
    first_seq: int
    last_seq: int
    text: str


class ArchivedReplyFile(TypedDict):
    """Describes a stored file that is attached to a reply."""

    id: str
    filename: str
    media_type: str
    size: int
    session_id: NotRequired[str]


class ArchivedRound(TypedDict):
    """The record of one model call. It holds enough to rebuild the request and check it against `request_hash`."""

    send_index: int
    round: int
    agent_version: int
    renderer_version: int
    model: str
    provider: str
    plan: Plan
    request_hash: str
    usage: ArchivedUsage
    latency_ms: int
    window: NotRequired[int | None]
    adjustments: NotRequired[dict[str, Any] | None]
    error: NotRequired[str | None]
    created_at: NotRequired[str]


class ArchivedSendInput(TypedDict):
    index: int
    agent: int
    """The index of the send's agent in `agents`."""
    source: Literal["user", "timer", "task", "event", "parent"]
    status: Literal["queued", "running", "waiting", "completed", "failed", "aborted"]
    ending: (
        Literal[
            "end_turn",
            "passed",
            "deferred",
            "max_rounds",
            "budget",
            "session_budget",
            "length",
            "content_filter",
            "stuck",
            "hook",
        ]
        | None
    )
    abort_reason: str | None
    error: Notice | None
    warnings: Sequence[Notice]
    options: Options
    inbox: Sequence[str | Sequence[TextPart | ImagePart | AudioPart | FilePart]]
    rounds: int
    output: Any
    files: NotRequired[Sequence[ArchivedReplyFile]]
    usage: ArchivedUsage
    superseded_at: int | None
    dismissed: NotRequired[bool]
    silent: NotRequired[bool]
    created_at: str | datetime
    started_at: str | datetime | None
    ended_at: str | datetime | None
    messages: Sequence[ArchivedMessageInput]


class ArchivedSendOutput(TypedDict):
    index: int
    agent: int
    """The index of the send's agent in `agents`."""
    source: Literal["user", "timer", "task", "event", "parent"]
    status: Literal["queued", "running", "waiting", "completed", "failed", "aborted"]
    ending: (
        Literal[
            "end_turn",
            "passed",
            "deferred",
            "max_rounds",
            "budget",
            "session_budget",
            "length",
            "content_filter",
            "stuck",
            "hook",
        ]
        | None
    )
    abort_reason: str | None
    error: Notice | None
    warnings: list[Notice]
    options: Options
    inbox: list[list[TextPart | ImagePart | AudioPart | FilePart]]
    rounds: int
    output: Any
    files: NotRequired[list[ArchivedReplyFile]]
    usage: ArchivedUsage
    superseded_at: int | None
    dismissed: NotRequired[bool]
    silent: NotRequired[bool]
    created_at: str
    started_at: str | None
    ended_at: str | None
    messages: list[ArchivedMessageOutput]


class ArchivedSession(TypedDict):
    id: str
    agent: int
    """The index of the session's agent in `agents`."""
    pinned: bool
    instructions: str | None
    replace_instructions: NotRequired[bool]
    title: str | None
    timezone: NotRequired[str | None]
    user: str | None
    metadata: dict[str, Any]
    usage: ArchivedUsage
    projected_through: int


class ArchivedTimerInput(TypedDict):
    input: str | Sequence[TextPart | ImagePart | AudioPart | FilePart]
    next_at: str | datetime
    cron: str | None
    timezone: str
    every_seconds: float | None
    created_by: Literal["api", "model", "user"]
    cancel_on_user_input: bool
    options: NotRequired[Options]
    id: str
    paused: NotRequired[bool]
    """Whether it was paused. An imported timer is paused in either case."""
    created_at: NotRequired[str | datetime]
    name: NotRequired[str | None]
    follows_session: NotRequired[bool]
    at: NotRequired[str | datetime | None]
    delay_seconds: NotRequired[float | None]
    jitter_seconds: NotRequired[float]
    new_session: NotRequired[bool]
    public: NotRequired[bool]
    ended_at: NotRequired[str | datetime | None]


class ArchivedTimerOutput(TypedDict):
    input: list[TextPart | ImagePart | AudioPart | FilePart]
    next_at: str
    cron: str | None
    timezone: str
    every_seconds: float | None
    created_by: Literal["api", "model", "user"]
    cancel_on_user_input: bool
    options: NotRequired[Options]
    id: str
    paused: NotRequired[bool]
    """Whether it was paused. An imported timer is paused in either case."""
    created_at: NotRequired[str]
    name: NotRequired[str | None]
    follows_session: NotRequired[bool]
    at: NotRequired[str | None]
    delay_seconds: NotRequired[float | None]
    jitter_seconds: NotRequired[float]
    new_session: NotRequired[bool]
    public: NotRequired[bool]
    ended_at: NotRequired[str | None]


class ArchivedToolCall(TypedDict):
    """A tool call as the model requested it."""

    name: str
    arguments: str
    origin: NotRequired[Origin | None]
    id: NotRequired[str]
    private: NotRequired[bool]
    public: NotRequired[bool]
    for_user: NotRequired[bool]


class ArchivedUsage(TypedDict):
    """The tokens that model calls used, and their cost."""

    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    cached_tokens: NotRequired[int]
    reasoning_tokens: NotRequired[int]
    cost: NotRequired[float | None]
    estimated: NotRequired[bool]


class ArchivedWorkspaceRestore(TypedDict):
    """Give one of `send_index`, `before_send` and `checkpoint`."""

    send_index: NotRequired[int | None]
    """Restores the files as they were when this send ended. 0 is before the first send."""
    before_send: NotRequired[int | None]
    """Restores the files as they were just before this send first changed any."""
    checkpoint: NotRequired[int | None]
    """Restores the checkpoint with this id."""
    force: NotRequired[bool | Literal["all"]]
    """If true, the paths that `workspace_changed` would name are overwritten. `all` also discards what somebody
    else has changed in any other path.
    """


class Ask(TypedDict):
    """What one call asks of a person: an approval, or a decision about an interruption."""

    by: NotRequired[Literal["operator", "user"]]
    preview: NotRequired[str | None]
    expires_at: NotRequired[str | None]
    remember: NotRequired[bool | Literal["arguments"]]
    interruption: NotRequired[int | None]
    repeats: NotRequired[str | None]
    edit_by: NotRequired[Literal["operator", "user"]]


class Audio(TypedDict):
    data: str
    format: str


class AudioPart(TypedDict):
    type: Literal["input_audio"]
    input_audio: Audio


class AuditItem(TypedDict):
    name: str
    source: str
    """What added the item: `service`, `memory` or a hook."""
    role: str
    chars: int
    content: NotRequired[str | None]
    """The item's text, present only with `hook_audit: full`."""


class Block(TypedDict):
    """One part of a prompt."""

    source: str
    """`tools`, `instructions`, `fold`, `projections`, `slice.…`, `verbatim`, `current`, `folded_rounds`, or the
    name of something added at the tail, such as `entries`.
    """
    send_index: int | None
    tokens: int
    """An estimate of the block's tokens."""
    text: str
    """The block as readable text. `request` has the exact form."""


class Body(TypedDict):
    """How the body of an operation's request is written."""

    media_type: str
    format: Literal["json", "form", "multipart", "text"]
    required: bool
    encodings: NotRequired[dict[str, Encoding]]
    """Those of a form's fields, by name."""


class BranchNode(TypedDict):
    """Runs the case that matches the value of `on`. Its output is that node's output, or null if none runs."""

    id: NotRequired[str | None]
    """A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."""
    type: Literal["branch"]
    on: str
    """A reference to the value that selects the case, such as `triage.kind`."""
    cases: dict[
        str, AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode
    ]
    default: NotRequired[
        AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode | None
    ]


class Budget(TypedDict):
    """The budget that a user is held to. If they have no limit, its amounts and times are null."""

    user: str
    source: Literal["user", "tenant"] | None
    """`user` if it was set for this user, and `tenant` if it is the tenant's `limits.user_budget`."""
    max_cost: float | None
    """In US dollars for each period."""
    period: Literal["day", "month"] | None
    spent: float | None
    """In this period. Calls that were under way can take it past `max_cost`."""
    remaining: float | None
    resets_at: str | None


class BuiltinToolSpecInput(TypedDict):
    """One of the service's built-in tool sets."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    type: Literal["builtin"]
    only: NotRequired[list[str] | None]
    """Which of the set's tools to offer. The default is all."""


class BuiltinToolSpecOutput(TypedDict):
    """One of the service's built-in tool sets."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    type: Literal["builtin"]
    only: NotRequired[list[str] | None]
    """Which of the set's tools to offer. The default is all."""


class BulkAbort(TypedDict):
    filter: NotRequired[BulkFilter]
    dry_run: NotRequired[bool]
    reason: NotRequired[str | None]


class BulkFilter(TypedDict):
    """The sends to act on. Leave out a field that should match every send: a null or an empty value is refused."""

    all_tenants: NotRequired[bool]
    """Match the sends of every tenant. Only the admin may."""
    status: NotRequired[Literal["queued", "running", "waiting", "completed", "failed", "aborted"] | None]
    error_code: NotRequired[
        Literal[
            "context_overflow",
            "auth",
            "quota",
            "rate_limit",
            "server",
            "timeout",
            "connection",
            "empty_response",
            "invalid_request",
            "invalid_output",
            "hook_failed",
            "crash_loop",
            "user_budget",
            "internal",
            "incomplete",
            "aborted",
            "tool_failed",
            "outcome_unknown",
            "declined",
            "max_iterations",
            "invalid_reference",
            "budget",
            "too_large",
        ]
        | None
    ]
    """Only sends that failed with this error."""
    retryable: NotRequired[bool | None]
    """Only sends that failed with this value of `error.retryable`."""
    agent: NotRequired[str | None]
    source: NotRequired[Literal["user", "timer", "task", "event", "parent"] | None]
    since: NotRequired[str | datetime | None]
    """Only sends created at or after this time."""
    until: NotRequired[str | datetime | None]
    """Only sends created before this time."""
    parked: NotRequired[bool | None]
    """Only sends that wait for a provider's outage to end, or only others."""
    dismissed: NotRequired[bool]
    """Match the failed sends that were dismissed, in place of all others."""
    stalled_seconds: NotRequired[float | None]
    """Only running sends that have made no progress for this many seconds."""


class BulkResume(TypedDict):
    filter: NotRequired[BulkFilter]
    dry_run: NotRequired[bool]
    agent_version: NotRequired[Literal["latest"] | None]
    """With `latest`, the send continues on its agent's latest version. By default it keeps its own."""


class Call(TypedDict):
    """The stored progress of one tool call."""

    id: str
    send_index: int
    position: int
    name: str
    arguments: str
    state: NotRequired[Literal["planned", "ready", "pending", "awaiting", "started", "done"]]
    kind: NotRequired[Literal["approval", "client_tool", "question", "interrupted", "timer"] | None]
    read_only: NotRequired[bool]
    attempts: NotRequired[int]
    approved_by: NotRequired[str | None]
    answer: NotRequired[Result | None]
    ask: NotRequired[Ask | None]
    private: NotRequired[bool]
    public: NotRequired[bool]
    delegate: NotRequired[str | None]
    relayed: NotRequired[dict[str, list[ArchivedPending]]]
    created_at: NotRequired[str]
    fingerprint: NotRequired[str | None]
    key: NotRequired[str | None]
    outcome: NotRequired[Literal["unknown", "known"] | None]
    edit: NotRequired[ArchivedEdit | None]


class CallAnsweredEvent(TypedDict):
    """One of many pending calls was answered or has expired, and the others still wait."""

    send_index: int
    type: Literal["call.answered"]
    tool_call_id: str
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class CallProgress(TypedDict):
    """How far a tool call has come. `outcome` is null until it has an answer or a result."""

    id: str
    name: str
    send_index: int
    is_pending: bool
    """Whether it, or a child that does its work, waits for an answer."""
    is_running: bool
    approved_by: str | None
    outcome: str | None
    """One of `done`, `failed`, `denied`, `expired`, `cancelled`, `unknown`, `waiting`."""


class Caller(TypedDict):
    """The operator or end user who made the request."""

    tenant: str
    name: str
    """The name that is recorded on their approvals."""
    is_admin: bool
    user: EndUser | None
    """Null for an operator, who needs no scopes."""


class CatalogTool(TypedDict):
    name: str
    description: str


class CatalogToolSet(TypedDict):
    name: str
    tools: list[CatalogTool]


class Charge(TypedDict):
    """One row of the ledger: a model call that a provider bills, whether or not its reply was kept."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None
    """The cost in US dollars, or null for a model with no price."""
    estimated: bool
    """True if a provider gave no counts for some call, so they were estimated."""
    id: str
    created_at: str
    user: str | None
    """Null if the session had no user, or the user was erased."""
    session_id: str | None
    """Null if the session's user was erased."""
    root_session_id: str | None
    """The topmost ancestor of a child session, or else `session_id`."""
    send_index: int | None
    """Null for a summary that no send waited for."""
    agent: str | None
    """Null for an inline agent."""
    agent_version: int | None
    source: str
    """The send's source, `fold` for a summary, `title`, `judge`, or `unknown` from before the ledger."""
    model: str | None
    error: str | None
    """An error code or `interrupted`, if the call broke off."""


class ChargePage(TypedDict):
    data: list[Charge]
    next_cursor: str | None


class ChatCall(TypedDict):
    id: NotRequired[str]
    type: NotRequired[Literal["function"]]
    index: NotRequired[int | None]
    function: ChatFunction


class ChatFunction(TypedDict):
    name: str
    arguments: NotRequired[str]


class ChatMessage(TypedDict):
    """A message in OpenAI's chat format."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: NotRequired[str | Sequence[TextPart | ImagePart | AudioPart | FilePart] | None]
    tool_calls: NotRequired[Sequence[ChatCall] | None]
    tool_call_id: NotRequired[str | None]
    function_call: NotRequired[ChatFunction | None]
    """The older form of `tool_calls`, with one call."""
    name: NotRequired[str | None]
    """With the role `function`, the function that gave this result."""
    created_at: NotRequired[str | datetime | float | None]
    """When the message was written: RFC 3339, or Unix seconds."""
    refusal: NotRequired[str | None]
    reasoning_content: NotRequired[str | None]
    annotations: NotRequired[Sequence[Any] | None]
    """Accepted, but not stored."""
    audio: NotRequired[None]


class Checkpoint(TypedDict):
    id: int
    kind: str
    """One of `start`, `end`, `before_restore`, `restore`."""
    send_index: int
    """For a restore, the last send that had started."""
    created_at: str


class CheckpointPage(TypedDict):
    data: list[Checkpoint]
    next_cursor: str | None


class ChildEndedEvent(TypedDict):
    """A child session's send ended."""

    send_index: int
    child_id: str
    type: Literal["child.ended"]
    kind: str
    node: str | None
    status: str
    stop_reason: str | None
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ChildLimits(TypedDict):
    """Limits on one sub-agent. They can only lower what its parent may still use."""

    max_rounds: NotRequired[int | None]
    max_total_tokens: NotRequired[int | None]
    max_seconds: NotRequired[float | None]
    max_cost: NotRequired[float | None]
    """In US dollars."""


class ChildParkedEvent(TypedDict):
    """A child session waits for a provider that is out."""

    send_index: int
    child_id: str
    type: Literal["child.parked"]
    kind: str
    node: str | None
    reason: str
    """The error code of the attempt that failed."""
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ChildProgressEvent(TypedDict):
    """A child session started a tool call."""

    send_index: int
    child_id: str
    type: Literal["child.progress"]
    name: str
    """The name of the tool that the child started."""
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ChildStartedEvent(TypedDict):
    """A child session started."""

    send_index: int
    child_id: str
    type: Literal["child.started"]
    kind: str
    node: str | None
    title: str | None
    background: bool
    tool_call_id: str
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ChildWaitingEvent(TypedDict):
    """A child session waits for answers to its pending calls."""

    send_index: int
    child_id: str
    type: Literal["child.waiting"]
    kind: str
    node: str | None
    pending: list[Pending]
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ClientToolSpecInput(TypedDict):
    """A tool that the client runs. The send waits until the client supplies the result."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]
    type: Literal["client"]


class ClientToolSpecOutput(TypedDict):
    """A tool that the client runs. The send waits until the client supplies the result."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]
    type: Literal["client"]


class CompletionFormat(TypedDict):
    type: NotRequired[Literal["text", "json_object", "json_schema"]]
    schema: NotRequired[dict[str, Any] | None]
    description: NotRequired[str | None]
    json_schema: NotRequired[OutputFormat | None]


class CompletionTool(TypedDict):
    type: Literal["function"]
    function: NamedTool


class ContextFoldedEvent(TypedDict):
    """Earlier sends were summarised. Later prompts hold the summary in their place."""

    send_index: int
    type: Literal["context.folded"]
    through_send: int
    strategy: str
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ContextPolicy(TypedDict):
    """Settings for how a session's history is shortened to fit in a prompt."""

    mode: NotRequired[Literal["auto", "verbatim", "projected", "slice"]]
    budget_tokens: NotRequired[int | None]
    """The tokens for everything except instructions, tools and output. If left out, finished sends get 24,000, and
    the running send gets half of the model's window if that is known, up to 128,000.
    """
    keep_verbatim_sends: NotRequired[int | None]
    """How many of the newest sends are shown in full, as long as they fit. In `auto` mode the default is one, if
    that send is small.
    """
    keep_unfolded_sends: NotRequired[int]
    """How many of the newest sends are left out of folds, as long as they fit."""
    fold_strategy: NotRequired[Literal["summary", "agentic", "extractive"]]
    fold_model: NotRequired[str | None]
    """The model that writes folds. The default is the agent's model."""
    projection_chars: NotRequired[int]
    """How many characters of a tool result or a reply a projection keeps."""
    spill_chars: NotRequired[int]
    """A tool result with more characters than this is cut to its start and end."""
    entries_tokens: NotRequired[int]
    """The tokens for entries. They never get more than a quarter of the budget."""
    timestamps: NotRequired[bool]
    """Whether the model is told when each input arrived."""
    briefing: NotRequired[bool]
    """Whether a model with a workspace is told its AGENTS.md, git state and file map."""


class Conversation(TypedDict):
    id: str
    object: Literal["conversation"]
    created_at: int
    metadata: dict[str, Any]


class ConversationItems(TypedDict):
    object: Literal["list"]
    data: list[dict[str, Any]]
    first_id: str | None
    last_id: str | None
    has_more: bool


class ConversationUpdate(TypedDict):
    metadata: dict[str, Any] | None


class CreatedWebhook(TypedDict):
    id: str
    url: str
    events: list[str]
    include_silent: bool
    created_at: str
    disabled_at: str | None
    """When its URL answered 410. It gets nothing until it is enabled."""
    throttled_until: str | None
    """The end of the last pause that its URL asked for."""
    secret: str
    """The key that signs deliveries, as Standard Webhooks defines. No other route shows it."""


class Credentials(TypedDict):
    name: str
    origins: list[str]
    headers: dict[str, str]
    updated_at: str
    tool: str
    """The name of the tools that use this credential without naming it, which is its own."""


class CredentialsPage(TypedDict):
    data: list[Credentials]
    next_cursor: str | None


class DeletedConversation(TypedDict):
    id: str
    object: Literal["conversation.deleted"]
    deleted: bool


class Delivery(TypedDict):
    id: str
    """Its `webhook-id` header, the same on every attempt."""
    type: str
    """One of `send.completed`, `send.failed`, `send.aborted`, `send.waiting`."""
    session_id: str
    send_index: int
    status: str
    """One of `pending`, `delivered`, `failed`, `held`."""
    attempts: int
    next_attempt_at: str | None
    last_attempt_at: str | None
    response_status: int | None
    """The HTTP status of the last attempt, if it was answered."""
    error: str | None
    """Why the last attempt failed."""
    created_at: str


class DeliveryPage(TypedDict):
    data: list[Delivery]
    next_cursor: str | None


class DeltaEvent(TypedDict):
    """Append `text` to the draft."""

    send_index: int
    type: Literal["text.delta", "reasoning.delta"]
    round: int
    text: str
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class DraftResetEvent(TypedDict):
    """Drop the deltas since the last `message.created`."""

    send_index: int
    type: Literal["draft.reset"]
    reason: str
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class Edit(TypedDict):
    """How an approver changed a call's arguments. Both versions are JSON objects, as text."""

    by: str
    """The name of the key that made the edit, or `user:` and the end user's id."""
    before: str
    """The arguments that were put to the approver."""
    after: str
    """The arguments that the result is for."""


class Encoding(TypedDict):
    """How a list or an object is written as text."""

    style: NotRequired[
        Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "deepObject", "json"]
    ]
    explode: NotRequired[bool]


class EndUser(TypedDict):
    """An end user, and what their token or login lets them reach."""

    id: str
    agents: list[str]
    session_id: str | None
    read_only: bool
    scopes: list[Literal["timers", "tasks", "search", "memories"]]
    expires_at: str | None


class Entry(TypedDict):
    id: str
    scope: str
    """One of `session`, `board`, `user`."""
    path: str
    agent: str | None
    """The only agent that sees the entry, or null if it is shared."""
    shared: bool
    public: bool
    """Whether its user can see, correct and delete it, with the scope `memories`."""
    kind: str
    """One of `note`, `fact`, `question`, `requirement`, `plan`, `lesson`."""
    body: str
    summary: str
    author: str
    pinned: bool
    fidelity: str
    """One of `full`, `summary`, `index`, `archive`."""
    created_at: str
    updated_at: str
    etag: str
    """Send this as `If-Match`, so that your change overwrites no other."""


class EntryEditBody(TypedDict):
    """Changes to an entry. A field that is left out keeps its value."""

    path: NotRequired[str | None]
    body: NotRequired[str | None]
    summary: NotRequired[str | None]
    kind: NotRequired[Literal["note", "fact", "question", "requirement", "plan", "lesson"] | None]
    pinned: NotRequired[bool | None]
    fidelity: NotRequired[Literal["full", "summary", "index", "archive"] | None]
    agent: NotRequired[str | None]
    """Makes the entry this agent's own."""
    shared: NotRequired[bool | None]
    """True shows the entry to every agent. False makes it the own entry of the session's agent."""
    public: NotRequired[bool | None]
    """True lists the entry among its user's memories, and false hides it from them."""


class EntryPage(TypedDict):
    data: list[Entry]
    next_cursor: str | None


class Error(TypedDict):
    code: str
    """One of `context_overflow`, `auth`, `quota`, `rate_limit`, `server`, `timeout`, `connection`,
    `empty_response`, `invalid_request`, `invalid_output`, `hook_failed`, `crash_loop`, `user_budget`,
    `internal`.
    """
    message: str
    retryable: bool
    """True if trying again may succeed with nothing changed."""


class Explained(TypedDict):
    """The request that a provider was sent in one round, rebuilt from what is stored."""

    request: dict[str, Any]
    exact: bool
    """True if the rebuilt request matches the hash of the one that was sent."""
    blocks: list[Block]
    first_changed_block: int | None
    """The position of the first block that differs from the round before. Null in the first round."""
    limits: PromptLimits
    error: str | None
    """An error code or `interrupted`, if no whole reply came."""
    model: str
    usage: Usage


class Fault(TypedDict):
    """One invalid field of a request."""

    field: str
    message: str


class File(TypedDict):
    id: str
    filename: str
    media_type: str
    size: int
    created_at: str


class FileLink(TypedDict):
    url: str
    """Anyone who has this address can download the file, with no key or token."""
    expires_at: str


class FilePart(TypedDict):
    type: Literal["file"]
    file: ArchivedFile


class Fold(TypedDict):
    """A summary that replaces all the sends up to `through_send` in the prompt."""

    number: int
    through_send: int
    strategy: str
    """One of `summary`, `agentic`, `extractive`."""
    model: str | None
    text: str
    usage: Usage
    discarded: bool
    created_at: str


class FoldPage(TypedDict):
    data: list[Fold]
    next_cursor: str | None


class ForcedCall(TypedDict):
    """A chat client's demand that the reply be a call to one of its own tools."""

    name: NotRequired[str | None]


ForeachNode = TypedDict(
    "ForeachNode",
    {
        "id": NotRequired["str | None"],
        "max_concurrency": NotRequired["int"],
        "on_error": NotRequired["Literal['halt', 'continue']"],
        "type": "Literal['foreach']",
        "items": NotRequired["Sequence[Any] | None"],
        "items_from": NotRequired["str | None"],
        "as": NotRequired["str"],
        "body": "AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode",
    },
)


class Fork(TypedDict):
    send_index: NotRequired[int | None]
    """The last send to copy. By default, the last that started."""
    id: NotRequired[str | None]


class Grants(TypedDict):
    """The models, plugins and features that a tenant may use. In a name, `*` matches any text."""

    models: NotRequired[list[str]]
    """The models that the tenant may use, besides the service's default model and `demo`."""
    plugins: NotRequired[list[str]]
    """The plugin tools, hooks and memory providers that the tenant may use."""
    mcp_servers: NotRequired[list[str]]
    """The MCP servers in `everloop.toml` that the tenant may use."""
    workspace: NotRequired[bool]
    skills: NotRequired[bool]


class Hit(TypedDict):
    """A message that a search found, with its relevance."""

    seq: int
    send_index: int
    round: int
    role: str
    """One of `user`, `assistant`, `tool`."""
    source: str
    """For an input, its send's source. Otherwise `model`, `tool` or `hook`."""
    content: list[dict[str, Any]]
    text: str
    reasoning: str | None
    tool_calls: list[ToolCall]
    files: list[ReplyFile]
    """For a reply, the files that were attached since its send's last reply."""
    tool_call_id: str | None
    edit: Edit | None
    """For a tool's result, the approver's edit of the call, if any."""
    outcome: str | None
    """One of `done`, `failed`, `denied`, `expired`, `cancelled`, `unknown`, `waiting`."""
    is_error: bool
    partial: bool
    superseded: bool
    created_at: str
    session_id: str
    score: float


class HitPage(TypedDict):
    data: list[Hit]
    next_cursor: str | None


class Hold(TypedDict):
    """Why a session's unfinished work does not go on."""

    reason: str
    """`restore`: the work came back with a backup, and may have run already."""
    message: str
    since: str


class HookEvent(TypedDict):
    number: int
    point: str
    """One of `send.start`, `round.start`, `model.before`, `model.after`, `tool.before`, `tool.after`,
    `tool.error`, `message.append`, `memory.recalled`, `fold.before`, `fold.after`, `round.end`,
    `send.finishing`, `send.end`, `timer.fire`.
    """
    action: str
    """One of `inject`, `change`, `skip`, `respond`, `stop`, `error`."""
    hook: str | None
    """The hook's name. It is null for `inject`, whose items name their sources."""
    send_index: int | None
    round: int | None
    message_seq: int | None
    """The `seq` of the reply that followed the injected text."""
    tool_call_id: str | None
    position: str | None
    """Where in the prompt the items stood: `tail`."""
    items: list[AuditItem]
    detail: str | None
    """The fields that were changed, or the cause."""
    created_at: str


class HookEventPage(TypedDict):
    data: list[HookEvent]
    next_cursor: str | None


class HookSpec(TypedDict):
    """A hook that the agent runs: an HTTP endpoint if `url` is set, or else the plugin function called `name`."""

    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    secret: NotRequired[str | None]
    """A secret that signs each request, following Standard Webhooks. It is write-only. An empty string removes it."""
    point: NotRequired[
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
    ]
    """When the hook runs. A plugin function declares its own point."""
    url: NotRequired[str | None]
    name: NotRequired[str | None]
    """The plugin function's name. With a `url`, the hook's name in the audit."""
    tools: NotRequired[list[str] | None]
    """At a `tool.*` point, the hook runs only for these tools, sets or servers."""
    timeout_seconds: NotRequired[float]
    on_error: NotRequired[Literal["fail", "continue"]]


class HttpToolSpecInput(TypedDict):
    """A tool that the service runs by calling an HTTP endpoint."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]
    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    secret: NotRequired[str | None]
    """A secret that signs each request, following Standard Webhooks. It is write-only. An empty string removes it."""
    credential: NotRequired[str | None]
    """The name of the user's credential that each call needs. If left out, a credential with the tool's own name
    is sent if the user has one.
    """
    type: Literal["http"]
    url: str
    """`{name}` in its path or its query stands for the argument of that name."""
    method: NotRequired[Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"] | None]
    """The default is POST."""
    attach: NotRequired[bool | None]
    """Attaches the response's body to the reply as a file for the user, in place of showing it to the model."""
    timeout_seconds: NotRequired[float]


class HttpToolSpecOutput(TypedDict):
    """A tool that the service runs by calling an HTTP endpoint."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]
    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    secret: NotRequired[str | None]
    """A secret that signs each request, following Standard Webhooks. It is write-only. An empty string removes it."""
    credential: NotRequired[str | None]
    """The name of the user's credential that each call needs. If left out, a credential with the tool's own name
    is sent if the user has one.
    """
    type: Literal["http"]
    url: str
    """`{name}` in its path or its query stands for the argument of that name."""
    method: NotRequired[Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"] | None]
    """The default is POST."""
    attach: NotRequired[bool | None]
    """Attaches the response's body to the reply as a file for the user, in place of showing it to the model."""
    timeout_seconds: NotRequired[float]


class ImagePart(TypedDict):
    type: Literal["image_url"]
    image_url: ImageUrl


class ImageUrl(TypedDict):
    url: str
    detail: NotRequired[str | None]


class InboundDelivery(TypedDict):
    status: str
    """One of `accepted`, `duplicate`, `ignored`, `refused`."""
    sender_id: str | None
    """The sender's id for the delivery, if its signature covers one."""
    code: str | None
    """If it was refused, the error's code."""
    reason: str | None
    """Why it was refused or ignored."""
    session_id: str | None
    send_index: int | None
    created_at: str


class InboundDeliveryPage(TypedDict):
    data: list[InboundDelivery]
    next_cursor: str | None


class Input(TypedDict):
    content: list[dict[str, Any]]


class IssuedKey(TypedDict):
    id: str
    tenant: str
    name: str | None
    key: str
    """The secret. No other response shows it."""
    created_at: str


class JwtIssuer(TypedDict):
    """An identity provider whose JWTs are accepted from end users."""

    issuer: str
    """The exact value of the `iss` claim."""
    audience: str | list[str]
    """The application that a JWT must have been made for, or a list of them."""
    audience_claim: NotRequired[Literal["aud", "azp", "client_id"]]
    """The claim that names the application: `azp` for Clerk, and `client_id` for Cognito."""
    jwks_url: str
    agents: list[str]
    """The agents that the issuer's users may talk to."""
    scopes: NotRequired[list[Literal["timers", "tasks", "search", "memories"]]]
    """The scopes that each of the issuer's users has. A JWT's own `scope` claim is never read."""
    user_claim: NotRequired[str]
    allow_anonymous: NotRequired[bool]
    """Whether the anonymous users of Supabase or Firebase may call."""


class Key(TypedDict):
    id: str
    tenant: str
    name: str | None
    created_at: str
    revoked_at: str | None


class KeyPage(TypedDict):
    data: list[Key]
    next_cursor: str | None


class Leaf(TypedDict):
    title: str
    """The tool's name, or the start of the input's or the question's template."""
    agent: str | None
    """Null for an inline agent, and for a wait."""


class Limits(TypedDict):
    """Limits on the rounds, tokens, time and money that the agent may use."""

    max_rounds: NotRequired[int]
    max_total_tokens: NotRequired[int | None]
    max_seconds: NotRequired[float | None]
    """The longest a send may run. Time spent waiting for a person does not count."""
    max_cost: NotRequired[float | None]
    """The most that one send may cost, in US dollars."""
    max_cost_per_day: NotRequired[float | None]
    """The most that all the agent's sends may cost in a UTC day, in US dollars."""
    max_session_tokens: NotRequired[int | None]
    """The most tokens that a session may use, with its children, summaries and judges."""
    max_session_cost: NotRequired[float | None]
    """The most that a session may cost, with its children, summaries and judges, in US dollars."""
    max_repeats: NotRequired[int | None]
    """How often the model may repeat a call that makes no progress. Null turns this guard off."""


class Lineage(TypedDict):
    """How a child session was created, and how it relates to its parent."""

    kind: str
    """One of `agent`, `task`, `workflow`, `tool`, `wait`."""
    lifecycle: str
    """One of `ephemeral`, `linked`, `detached`."""
    depth: int
    background: bool
    send_index: int
    """The index of the parent's send that created this child."""
    tool_call_id: str
    node: str | None
    """The child's node path, if it is part of a workflow."""


class McpToolSpecInput(TypedDict):
    """An MCP server whose tools the agent may use."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    credential: NotRequired[str | None]
    """The name of the user's credential that each call needs. If left out, a credential with the tool's own name
    is sent if the user has one.
    """
    type: Literal["mcp"]
    url: NotRequired[str | None]
    """If left out, the server with this name in `everloop.toml` is used."""
    only: NotRequired[list[str] | None]
    """Which of the server's tools to offer. The default is all."""
    attach: NotRequired[bool | list[str] | None]
    """Attaches the resources, images and audio in a result to the reply as files for the user, in place of showing
    them to the model. A list names the tools for which this is done.
    """
    trust_hints: NotRequired[bool | None]
    """Whether to trust the server when it says that a tool is read-only. By default, only stdio servers are
    trusted.
    """
    timeout_seconds: NotRequired[float]


class McpToolSpecOutput(TypedDict):
    """An MCP server whose tools the agent may use."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    credential: NotRequired[str | None]
    """The name of the user's credential that each call needs. If left out, a credential with the tool's own name
    is sent if the user has one.
    """
    type: Literal["mcp"]
    url: NotRequired[str | None]
    """If left out, the server with this name in `everloop.toml` is used."""
    only: NotRequired[list[str] | None]
    """Which of the server's tools to offer. The default is all."""
    attach: NotRequired[bool | list[str] | None]
    """Attaches the resources, images and audio in a result to the reply as files for the user, in place of showing
    them to the model. A list names the tools for which this is done.
    """
    trust_hints: NotRequired[bool | None]
    """Whether to trust the server when it says that a tool is read-only. By default, only stdio servers are
    trusted.
    """
    timeout_seconds: NotRequired[float]


class Memory(TypedDict):
    """Settings for what the agent remembers."""

    shared: NotRequired[bool]
    """Whether other agents see the entries that this one writes, and may recall its sends."""


class MemoryFailedEvent(TypedDict):
    """A call to the agent's memory provider failed."""

    send_index: int
    type: Literal["memory.failed"]
    operation: str
    reason: str
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class Message(TypedDict):
    """One stored input, reply or tool result."""

    seq: int
    send_index: int
    round: int
    role: str
    """One of `user`, `assistant`, `tool`."""
    source: str
    """For an input, its send's source. Otherwise `model`, `tool` or `hook`."""
    content: list[dict[str, Any]]
    text: str
    reasoning: str | None
    tool_calls: list[ToolCall]
    files: list[ReplyFile]
    """For a reply, the files that were attached since its send's last reply."""
    tool_call_id: str | None
    edit: Edit | None
    """For a tool's result, the approver's edit of the call, if any."""
    outcome: str | None
    """One of `done`, `failed`, `denied`, `expired`, `cancelled`, `unknown`, `waiting`."""
    is_error: bool
    partial: bool
    superseded: bool
    created_at: str


class MessageCreatedEvent(TypedDict):
    """A message was stored. An assistant's message replaces the draft."""

    send_index: int
    type: Literal["message.created"]
    message: Message
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class MessagePage(TypedDict):
    data: list[Message]
    next_cursor: str | None
    event_cursor: str
    """Pass this as `after` to stream all that happened since this list was read."""


class MissingSecret(TypedDict):
    """A secret that the copy's agent needs and does not have."""

    field: str
    """Its place in the agent's spec, such as `tools.0.headers.Authorization`."""
    name: str
    """The tool or hook that is not called without it."""
    description: str


class ModelCatalog(TypedDict):
    default: str
    """The model of an agent that names none."""
    models: list[str]
    """The default, the aliases, each provider's models, and then `demo`."""


class ModelRetryingEvent(TypedDict):
    """A model call failed, and is tried again after `delay_seconds`."""

    send_index: int
    type: Literal["model.retrying"]
    reason: str
    """The error code of the attempt that failed."""
    model: str
    delay_seconds: float
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class NamedChoice(TypedDict):
    """A `tool_choice` that names a tool, as Responses, Chat Completions or the AI SDK writes it."""

    type: Literal["function", "tool"]
    name: str


class NamedTool(TypedDict):
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]
    name: str


class NewCompletion(TypedDict):
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    top_k: NotRequired[int | None]
    frequency_penalty: NotRequired[float | None]
    presence_penalty: NotRequired[float | None]
    seed: NotRequired[int | None]
    logit_bias: NotRequired[dict[str, int] | None]
    reasoning_effort: NotRequired[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None]
    verbosity: NotRequired[Literal["low", "medium", "high"] | None]
    user: NotRequired[str | None]
    """A session is continued only for its own user."""
    timezone: NotRequired[str | None]
    """Sets the session's time zone, by its IANA name."""
    replace_instructions: NotRequired[bool | None]
    """If true, the request's system messages replace the agent's and the session's instructions."""
    max_tokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    max_completion_tokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    max_output_tokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    max_tool_calls: NotRequired[int | None]
    """The most calls that the reply may make to tools that the service runs."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | NamedChoice | None]
    function_call: NotRequired[Literal["auto", "none"] | None]
    """The older name of `tool_choice`."""
    parallel_tool_calls: NotRequired[bool | None]
    stop: NotRequired[str | list[str] | None]
    stop_sequences: NotRequired[str | list[str] | None]
    store: NotRequired[bool | None]
    """If false, the session is deleted once its reply is over."""
    model: str
    """An agent's name, or `name@version`."""
    stream: NotRequired[bool | None]
    metadata: NotRequired[dict[str, Any] | None]
    messages: Sequence[dict[str, Any]]
    tools: NotRequired[Sequence[CompletionTool] | None]
    response_format: NotRequired[CompletionFormat | None]
    stream_options: NotRequired[StreamOptions | None]
    n: NotRequired[Literal[1] | None]


class NewConversation(TypedDict):
    items: NotRequired[Sequence[dict[str, Any]] | None]
    metadata: NotRequired[dict[str, Any] | None]


class NewConversationItems(TypedDict):
    items: Sequence[dict[str, Any]]


class NewCredentials(TypedDict):
    headers: dict[str, str]
    origins: NotRequired[list[str] | None]
    """The only origins that the headers are sent to. If left out, a stored credential keeps its origins, and a new
    one takes the origin of the tools that use it, provided that they have exactly one.
    """


class NewEntryBody(TypedDict):
    """An entry to store. By default it replaces the one that the session's agent has at that path, or is shared."""

    path: str
    body: str
    summary: NotRequired[str | None]
    """The text to show when the body is not shown. The default is the start of the body."""
    kind: NotRequired[Literal["note", "fact", "question", "requirement", "plan", "lesson"]]
    scope: NotRequired[Literal["session", "board", "user"]]
    pinned: NotRequired[bool]
    fidelity: NotRequired[Literal["full", "summary", "index", "archive"]]
    agent: NotRequired[str | None]
    """Makes the entry this agent's own."""
    shared: NotRequired[bool | None]
    """True shows the entry to every agent. False makes it the own entry of the session's agent."""
    public: NotRequired[bool | None]
    """True lists the entry among its user's memories, and false hides it from them."""


class NewKey(TypedDict):
    tenant: str
    """A tenant that does not exist is created, with no grants."""
    name: NotRequired[str | None]
    """A label to tell keys apart."""


class NewProject(TypedDict):
    hidden: NotRequired[list[str]]
    """Patterns, as in `.gitignore`, of the paths that a model can neither see nor change. They come after the
    default ones, so `!.npmrc` shows a file that those hide.
    """
    read_only: NotRequired[list[str]]
    """Patterns of the paths that a model cannot change."""
    hide_secrets: NotRequired[bool]
    """Whether `.env`, private keys and credential files are hidden too."""
    name: str


class NewResponse(TypedDict):
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    top_k: NotRequired[int | None]
    frequency_penalty: NotRequired[float | None]
    presence_penalty: NotRequired[float | None]
    seed: NotRequired[int | None]
    logit_bias: NotRequired[dict[str, int] | None]
    reasoning_effort: NotRequired[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None]
    verbosity: NotRequired[Literal["low", "medium", "high"] | None]
    user: NotRequired[str | None]
    """A session is continued only for its own user."""
    timezone: NotRequired[str | None]
    """Sets the session's time zone, by its IANA name."""
    replace_instructions: NotRequired[bool | None]
    """If true, the request's system messages replace the agent's and the session's instructions."""
    max_tokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    max_completion_tokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    max_output_tokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    max_tool_calls: NotRequired[int | None]
    """The most calls that the reply may make to tools that the service runs."""
    tool_choice: NotRequired[Literal["auto", "none", "required"] | NamedChoice | None]
    function_call: NotRequired[Literal["auto", "none"] | None]
    """The older name of `tool_choice`."""
    parallel_tool_calls: NotRequired[bool | None]
    stop: NotRequired[str | list[str] | None]
    stop_sequences: NotRequired[str | list[str] | None]
    store: NotRequired[bool | None]
    """If false, the session is deleted once its reply is over."""
    model: str
    """An agent's name, or `name@version`."""
    stream: NotRequired[bool | None]
    metadata: NotRequired[dict[str, Any] | None]
    input: str | Sequence[dict[str, Any]]
    instructions: NotRequired[str | None]
    conversation: NotRequired[str | ArchivedConversation | None]
    """A session's id. It need not exist yet."""
    previous_response_id: NotRequired[str | None]
    tools: NotRequired[Sequence[ResponseTool] | None]
    text: NotRequired[ResponseText | None]
    background: NotRequired[Literal[False] | None]
    reasoning: NotRequired[ResponseReasoning | None]
    include: NotRequired[list[str] | None]


class NewRun(TypedDict):
    spec: NotRequired[Workflow]
    workflow: NotRequired[str | None]
    """A stored workflow, in place of `spec`: `refund` is its latest version, and `refund@3` another."""
    input: NotRequired[Any]
    """The workflow's input, as text or any JSON value."""
    user: NotRequired[str | None]
    metadata: NotRequired[dict[str, Any] | None]
    unattended: NotRequired[bool]
    """Decline the questions and approvals of its steps at once."""


class NewSend(TypedDict):
    stream: NotRequired[bool]
    """If false, respond with the send as JSON once it ends or waits."""
    background: NotRequired[bool]
    """If true, respond with the send at once, whatever `stream` says."""
    on_outage: NotRequired[Literal["wait", "fail"] | None]
    """Whether the send waits for a provider that is out, or fails. By default it fails only if `stream` and
    `background` are both false, since such a request cannot be told that it waits.
    """
    input: str | Sequence[TextPart | ImagePart | AudioPart | FilePart]
    source: NotRequired[Literal["user", "event"]]
    """An `event` is from the operator's system. The end user does not see its input, the model gets it as data and
    may pass, and it always queues.
    """
    on_busy: NotRequired[Literal["queue", "reject", "interrupt", "steer"]]
    after_send: NotRequired[int | None]
    """Supersedes the sends after this index, to edit or regenerate."""
    restore_files: NotRequired[bool]
    """With `after_send`, also puts the workspace's files back as they were before those sends."""
    force_restore: NotRequired[bool]
    """With `restore_files`, overwrites the paths that `workspace_changed` would name."""
    options_of: NotRequired[int | None]
    """The index of a send whose options this one has, apart from those given."""
    model: NotRequired[str | None]
    """Replaces the agent's model. An end user may choose only one that the agent lists."""
    model_settings: NotRequired[dict[str, Any] | None]
    """Added to the agent's settings. A null removes a setting."""
    instructions: NotRequired[str | None]
    """Added after the agent's and the session's instructions."""
    replace_instructions: NotRequired[bool]
    """If true, these instructions take the place of those that they would be added to."""
    tools: NotRequired[list[str] | None]
    """Narrows the agent's tools to these tools and built-in sets."""
    exclude_tools: NotRequired[list[str] | None]
    """Leaves out these of the agent's tools and built-in sets."""
    unattended: NotRequired[bool]
    """If true, questions and approvals are declined at once, and the model is told why."""
    permissions: NotRequired[Literal["auto", "edit", "ask", "read_only"] | None]
    """A permission mode that is at least as strict as the agent's."""
    output_schema: NotRequired[dict[str, Any] | None]
    """Replaces the agent's output schema."""
    metadata: NotRequired[dict[str, Any] | None]


class NewSession(TypedDict):
    id: NotRequired[str | None]
    """An id that an end user chooses is known to that user alone."""
    agent: NotRequired[str | AgentSpecInput | None]
    instructions: NotRequired[str | None]
    """Added after the agent's instructions."""
    replace_instructions: NotRequired[bool | None]
    title: NotRequired[str | None]
    """By default, the start of the first input."""
    user: NotRequired[str | None]
    timezone: NotRequired[str | None]
    """The IANA name of the user's time zone. By default, UTC."""
    metadata: NotRequired[dict[str, Any] | None]
    project: NotRequired[str | None]
    """The project to work in. By default it has a workspace of its own."""


class NewTimer(TypedDict):
    delay_seconds: NotRequired[float | None]
    """Fire this many seconds from now."""
    at: NotRequired[str | datetime | None]
    """Fire at this RFC 3339 time. It may lack an offset if the timer or its session has a zone."""
    cron: NotRequired[str | None]
    """Fire at each time of this cron line, such as `30 9 * * MON-FRI` or `@daily`."""
    timezone: NotRequired[str | None]
    """The IANA time zone of `cron` or a local `at`. By default, the timer follows its session's."""
    every_seconds: NotRequired[float | None]
    """Repeat at this interval."""
    jitter_seconds: NotRequired[float]
    """Fire up to this much later, by an amount that is the timer's own."""
    input: str | Sequence[TextPart | ImagePart | AudioPart | FilePart]
    cancel_on_user_input: NotRequired[bool]
    paused: NotRequired[bool]
    new_session: NotRequired[bool]
    """Open a new session like this one for each run."""
    unattended: NotRequired[bool]
    """Decline the questions and approvals of its sends at once."""
    public: NotRequired[bool]
    """Let the session's user and the model see, pause and cancel the timer."""


class NewToken(TypedDict):
    user: str
    agents: list[str]
    session_id: NotRequired[str | None]
    """Limits the token to this one session."""
    read_only: NotRequired[bool]
    """Only a read-only token works as `?token=`, as `EventSource` needs."""
    scopes: NotRequired[Sequence[Literal["timers", "tasks", "search", "memories"]]]
    """Opens the user's own timers, background tasks, search or memories to them."""
    ttl_seconds: NotRequired[float]


class NewTrigger(TypedDict):
    scheme: Literal["standard", "slack", "github", "stripe"]
    """How the sender signs. `standard` is Standard Webhooks."""
    agent: str
    """The agent that the chosen session must have."""
    session: str
    """A template of the session's id, such as `order-{{ payload.id }}`. A missing session is created."""
    user: NotRequired[str | None]
    """A template of the user that the chosen session must have."""
    input: NotRequired[str]
    """A template of the event's input."""
    title: NotRequired[str | None]
    """A template of a new session's title, which its user sees."""
    timezone: NotRequired[str | None]
    """The IANA name of a new session's time zone, or a template of it. By default, UTC."""
    metadata: NotRequired[dict[str, str]]
    """Templates of a new session's metadata."""
    unattended: NotRequired[bool]
    """Decline the questions and approvals of its sends at once."""
    only: NotRequired[dict[str, list[str]]]
    """A delivery is ignored unless each of these paths has one of its values. `*` is any value."""
    ignore: NotRequired[dict[str, list[str]]]
    """A delivery is ignored if any of these paths has one of its values."""
    secret: NotRequired[str | None]
    """The sender's signing secret. It is write-only. If left out, the stored one is kept."""
    keep_old_secret_seconds: NotRequired[float | None]
    """If `secret` is new, how long the one that it replaces stays valid. A 0 ends that time now."""


class NewWebhook(TypedDict):
    url: str
    events: NotRequired[Sequence[Literal["send.completed", "send.failed", "send.aborted", "send.waiting"]]]
    include_silent: NotRequired[bool]
    """If true, `send.completed` is sent for silent wake-ups too."""


class NodeRun(TypedDict):
    path: str
    parent: str | None
    type: str
    id: str | None
    status: str
    """One of `queued`, `running`, `completed`, `failed`, `aborted`."""
    output: Any
    error: RunError | None
    attempts: int
    session_id: str | None
    """For a leaf, the child session that runs it."""


class NodeRunPage(TypedDict):
    data: list[NodeRun]
    next_cursor: str | None


class NotCovered(TypedDict):
    path: str
    reason: str
    """One of `git`, `too_large`, `too_many_files`, `too_deep`, `special`, `unreadable`, `protected`, `not_empty`."""


class Notice(TypedDict):
    """An error or a warning."""

    code: str
    message: str


class OpenAiModel(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class OpenAiModels(TypedDict):
    object: Literal["list"]
    data: list[OpenAiModel]


class OpenApiToolSpecInput(TypedDict):
    """An API whose OpenAPI document describes it. Each chosen operation becomes a tool."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    secret: NotRequired[str | None]
    """A secret that signs each request, following Standard Webhooks. It is write-only. An empty string removes it."""
    credential: NotRequired[str | None]
    """The name of the user's credential that each call needs. If left out, a credential with the tool's own name
    is sent if the user has one.
    """
    type: Literal["openapi"]
    document: NotRequired[str | dict[str, Any] | None]
    """The document's URL, its JSON or YAML text, or its value. Only a URL is stored."""
    operations: Sequence[str | OperationChoiceInput]
    url: NotRequired[str | None]
    """The API's base URL. The default is the document's first server."""
    timeout_seconds: NotRequired[float]
    resolved: NotRequired[ResolvedApi | None]
    """The service writes this when it reads the document. Leave it out to have that done again."""


class OpenApiToolSpecOutput(TypedDict):
    """An API whose OpenAPI document describes it. Each chosen operation becomes a tool."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    headers: NotRequired[dict[str, str] | None]
    """Headers to send with each request. They are write-only. If left out, the stored headers are kept, unless the
    URL has changed.
    """
    secret: NotRequired[str | None]
    """A secret that signs each request, following Standard Webhooks. It is write-only. An empty string removes it."""
    credential: NotRequired[str | None]
    """The name of the user's credential that each call needs. If left out, a credential with the tool's own name
    is sent if the user has one.
    """
    type: Literal["openapi"]
    document: NotRequired[str | dict[str, Any] | None]
    """The document's URL, its JSON or YAML text, or its value. Only a URL is stored."""
    operations: list[str | OperationChoiceOutput]
    url: NotRequired[str | None]
    """The API's base URL. The default is the document's first server."""
    timeout_seconds: NotRequired[float]
    resolved: NotRequired[ResolvedApi | None]
    """The service writes this when it reads the document. Leave it out to have that done again."""


class OpenedBy(TypedDict):
    """What opened a session: a timer, with the session that has that timer, or else a trigger."""

    session_id: str | None
    timer_id: str | None
    timer_name: str | None
    trigger: str | None
    """The trigger's name. End users get null."""


class Operation(TypedDict):
    """One operation of an API, which becomes one tool."""

    id: str
    """Its `operationId`, or else a name that is made from its method and path."""
    choice: int
    """The position in `operations` of the item that chose it."""
    description: str
    method: Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    arguments: dict[str, Any]
    """The JSON Schema of the tool's arguments."""
    parameters: list[Parameter]
    body: NotRequired[Body | None]
    other_paths: NotRequired[list[str]]
    """The paths of other operations, which an argument must not lead to."""


class OperationChoiceInput(TypedDict):
    """One or more operations of an API, with the options that they have in place of their entry's."""

    name: NotRequired[str | None]
    """The tool's name."""
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    operation: str
    """An `operationId` or `GET /orders/{id}`. `*` stands for any text."""
    description: NotRequired[str | None]
    attach: NotRequired[bool | None]
    """Attaches the response's body to the reply as a file for the user, in place of showing it to the model."""


class OperationChoiceOutput(TypedDict):
    """One or more operations of an API, with the options that they have in place of their entry's."""

    name: NotRequired[str | None]
    """The tool's name."""
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    operation: str
    """An `operationId` or `GET /orders/{id}`. `*` stands for any text."""
    description: NotRequired[str | None]
    attach: NotRequired[bool | None]
    """Attaches the response's body to the reply as a file for the user, in place of showing it to the model."""


class Options(TypedDict):
    """The settings that a request gave for one send."""

    instructions: NotRequired[str | None]
    tools: NotRequired[list[str] | None]
    after_send: NotRequired[int | None]
    metadata: NotRequired[dict[str, Any]]
    output_schema: NotRequired[dict[str, Any] | None]
    permissions: NotRequired[Literal["auto", "edit", "ask", "read_only"] | None]
    agents: NotRequired[list[str] | None]
    client_tools: NotRequired[list[ToolDefinition]]
    forced_call: NotRequired[ForcedCall | None]
    client_id: NotRequired[str | None]
    input_hash: NotRequired[str | None]
    model: NotRequired[str | None]
    model_settings: NotRequired[dict[str, Any] | None]
    replace_instructions: NotRequired[bool]
    limits: NotRequired[ReplyLimits]
    on_outage: NotRequired[Literal["wait", "fail"]]
    restore_files: NotRequired[bool]
    force_restore: NotRequired[bool]
    exclude_tools: NotRequired[list[str]]
    unattended: NotRequired[bool]


class Origin(TypedDict):
    """The id and other data that a provider attached to a call or a message. `opaque` is sent back only to it."""

    provider: str
    id: NotRequired[str | None]
    opaque: NotRequired[dict[str, Any] | None]


class OutputFormat(TypedDict):
    type: NotRequired[Literal["text", "json_object", "json_schema"]]
    schema: NotRequired[dict[str, Any] | None]
    description: NotRequired[str | None]


class ParallelNode(TypedDict):
    """Runs its branches at the same time. Its output is the list of their outputs."""

    id: NotRequired[str | None]
    """A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."""
    max_concurrency: NotRequired[int]
    on_error: NotRequired[Literal["halt", "continue"]]
    """With `halt`, a failure aborts the other branches or items."""
    type: Literal["parallel"]
    branches: Sequence[
        AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode
    ]


class Parameter(TypedDict):
    """One of a tool's arguments, and its place in the request."""

    style: NotRequired[
        Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "deepObject", "json"]
    ]
    explode: NotRequired[bool]
    argument: str
    place: Literal["path", "query", "header", "field", "body"]
    """`field` is one member of the request's body, and `body` is all of it."""
    name: str
    """The name that the API knows it by."""


class Parking(TypedDict):
    """Why a send waits for a provider's outage to end, and for how long."""

    error: Error
    model: str
    since: str
    retry_at: str
    """The send is tried again in its turn, no earlier than this."""
    deadline: str
    """If the model has not answered by then, the send fails with `error`."""
    child_id: str | None
    """If it is a child that is parked, that child. The send waits for it."""


class Pending(TypedDict):
    """A tool call that waits for a person or a client."""

    tool_call_id: str
    kind: str
    """One of `approval`, `client_tool`, `question`, `interrupted`, `timer`."""
    name: str
    arguments: str
    """A JSON object, as text: exactly what will run."""
    by: str | None
    """Who may approve: `operator`, or `user`, which also admits operators."""
    edit_by: str | None
    """Who may change the arguments as they approve."""
    preview: str | None
    """What the call would do, such as a diff."""
    expires_at: str | None
    remember: bool | Literal["arguments"] | None
    """The most that an approval may `remember`."""
    interruption: int | None
    """For an interrupted call, the number to give with `rerun`."""
    repeats: str | None
    """The id of the same call, made earlier, that may already have taken effect."""
    child_id: str | None
    """The child session, at any depth, that made the call."""
    private: bool
    """If true, end users are never shown the call's arguments."""
    public: bool
    """If true, end users are shown the call, even if it is not theirs to answer."""


class PendingInSession(TypedDict):
    tool_call_id: str
    kind: str
    """One of `approval`, `client_tool`, `question`, `interrupted`, `timer`."""
    name: str
    arguments: str
    """A JSON object, as text: exactly what will run."""
    by: str | None
    """Who may approve: `operator`, or `user`, which also admits operators."""
    edit_by: str | None
    """Who may change the arguments as they approve."""
    preview: str | None
    """What the call would do, such as a diff."""
    expires_at: str | None
    remember: bool | Literal["arguments"] | None
    """The most that an approval may `remember`."""
    interruption: int | None
    """For an interrupted call, the number to give with `rerun`."""
    repeats: str | None
    """The id of the same call, made earlier, that may already have taken effect."""
    child_id: str | None
    """The child session, at any depth, that made the call."""
    private: bool
    """If true, end users are never shown the call's arguments."""
    public: bool
    """If true, end users are shown the call, even if it is not theirs to answer."""
    session_id: str
    send_index: int
    created_at: str


class PendingInSessionPage(TypedDict):
    data: list[PendingInSession]
    next_cursor: str | None


class Plan(TypedDict):
    """A description from which one round's prompt can be rebuilt. It refers to the log, so it is always small."""

    last_seq: int
    mode: NotRequired[Literal["auto", "verbatim", "projected", "slice"]]
    fold: NotRequired[int]
    projected: NotRequired[int]
    shrunk: NotRequired[int]
    rounds_folded: NotRequired[int]
    record_chars: NotRequired[int]
    requested: NotRequired[int]
    withdrawn: NotRequired[int]
    links_dropped: NotRequired[int]
    media_dropped: NotRequired[int]
    spill_chars: NotRequired[int]
    summary_chars: NotRequired[int | None]
    numbered: NotRequired[bool]
    texts: NotRequired[dict[str, str]]


class Problem(TypedDict):
    """The body of every error response, as RFC 9457 defines it."""

    type: str
    title: str
    status: int
    code: str
    """A stable code that programs may branch on. Each response lists its codes."""
    detail: str
    errors: NotRequired[list[Fault] | None]
    """The invalid fields, if the code is `invalid_request`."""
    pending: NotRequired[list[Pending] | None]
    """The calls that wait, if the code is `session_waiting`."""


class Project(TypedDict):
    """A named workspace that several sessions share."""

    name: str
    hidden: list[str]
    read_only: list[str]
    hide_secrets: bool
    default_hidden: list[str]
    """The patterns that `hide_secrets` puts before `hidden`."""
    folder: str | None
    """The host's folder that the project works on in place, or null."""
    created_at: str


class ProjectPage(TypedDict):
    data: list[Project]
    next_cursor: str | None


class ProjectRules(TypedDict):
    hidden: NotRequired[list[str]]
    """Patterns, as in `.gitignore`, of the paths that a model can neither see nor change. They come after the
    default ones, so `!.npmrc` shows a file that those hide.
    """
    read_only: NotRequired[list[str]]
    """Patterns of the paths that a model cannot change."""
    hide_secrets: NotRequired[bool]
    """Whether `.env`, private keys and credential files are hidden too."""


class Projection(TypedDict):
    """The short form of a finished send, which is made without a model."""

    send_index: int
    version: int
    text: str


class ProjectionPage(TypedDict):
    data: list[Projection]
    next_cursor: str | None


class PromptLimits(TypedDict):
    """The settings by which a round's prompt was shortened."""

    mode: str
    budget_tokens: int
    """The tokens for the history."""
    window: int | None
    """The model's window, if it was known."""
    spill_chars: int
    """A longer tool result was cut to its ends."""
    projection_chars: int
    keep_verbatim_sends: int | None
    keep_unfolded_sends: int


class PromptSize(TypedDict):
    send_index: int
    round: int
    input_tokens: int
    cached_tokens: int
    full_history_tokens: int
    """The prompt's tokens with nothing shortened. If anything was shortened, this is an estimate."""
    folded_through: int | None
    """The last send that the prompt's fold covers, if it had a fold."""


class PromptSizePage(TypedDict):
    data: list[PromptSize]
    next_cursor: str | None


class PythonToolSpecInput(TypedDict):
    """A tool that a plugin defines as a Python function."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | bool | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    type: Literal["python"]
    timeout_seconds: NotRequired[float | None]


class PythonToolSpecOutput(TypedDict):
    """A tool that a plugin defines as a Python function."""

    name: str
    read_only: NotRequired[bool | None]
    approval: NotRequired[Approval | None]
    on_crash: NotRequired[Literal["retry", "report", "pause"] | None]
    public: NotRequired[bool | None]
    """Shows the tool's calls and results to end users."""
    private: NotRequired[bool | None]
    """Hides the tool's arguments and results from end users, whatever else would show them."""
    background: NotRequired[bool | None]
    """A call returns a task id at once, and its result wakes the session later."""
    type: Literal["python"]
    timeout_seconds: NotRequired[float | None]


class Quote(TypedDict):
    """A record of which version of an entry a reminder showed."""

    entry_id: str
    path: str
    fidelity: Literal["full", "summary", "index", "archive"]
    updated_at: str
    digest: NotRequired[str | None]


class RememberedApproval(TypedDict):
    """An approval that also covers later calls: all calls of the tool, or those with the same arguments."""

    id: str
    tool: str
    scope: str
    """One of `tool`, `arguments`."""
    granted_by: str
    """The name of the key that gave it, or `user:` and the end user's id."""


class RememberedApprovalPage(TypedDict):
    data: list[RememberedApproval]
    next_cursor: str | None


class Reminder(TypedDict):
    """One piece of text that the service showed to the model before a reply."""

    name: str
    key: str
    text: str
    source: NotRequired[str]
    quotes: NotRequired[list[Quote]]


RepeatNode = TypedDict(
    "RepeatNode",
    {
        "id": NotRequired["str | None"],
        "type": "Literal['repeat']",
        "body": "AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode",
        "until": "str",
        "equals": NotRequired["Any"],
        "max_iterations": "int",
        "on_limit": NotRequired["Literal['fail', 'complete']"],
        "as": NotRequired["str"],
        "initial": NotRequired["Any"],
        "output": NotRequired["Any"],
    },
)


class ReplyFile(TypedDict):
    """A file that was attached to a reply, for the user to download."""

    id: str
    session_id: str
    filename: str
    media_type: str
    size: int
    """In bytes."""
    url: str
    """The path to GET, below the service's address, with the same key or token."""


class ReplyLimits(TypedDict):
    max_tokens: NotRequired[int | None]
    max_tool_calls: NotRequired[int | None]
    no_tools: NotRequired[bool]
    one_call_at_a_time: NotRequired[bool]
    stop: NotRequired[list[str]]


class ResolvedApi(TypedDict):
    """The chosen operations of an OpenAPI document, as they were when the service read it."""

    digest: str
    """Identifies the document's URL and the choice of operations that this is for."""
    server: str | None
    """The document's server, if it gives a usable one."""
    base_path: str
    """The path of a relative server, for a `url` with none."""
    operations: list[Operation]


class ResponseReasoning(TypedDict):
    effort: NotRequired[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None]


class ResponseText(TypedDict):
    format: NotRequired[OutputFormat | None]
    verbosity: NotRequired[Literal["low", "medium", "high"] | None]


ResponseTool = TypedDict(
    "ResponseTool",
    {
        "description": NotRequired["str | None"],
        "parameters": NotRequired["dict[str, Any] | None"],
        "name": NotRequired["str"],
        "type": "Literal['function', 'mcp']",
        "server_label": NotRequired["str | None"],
        "allowed_tools": NotRequired["Any"],
        "require_approval": NotRequired["Any"],
        "async": NotRequired["Literal[False] | None"],
        "defer_loading": NotRequired["Literal[False] | None"],
        "allowed_callers": NotRequired["Sequence[Literal['direct']] | None"],
    },
)


class Result(TypedDict):
    """The result of a tool call, as the model will see it."""

    text: str
    is_error: NotRequired[bool]
    ends_send: NotRequired[bool]
    parts: NotRequired[list[dict[str, Any]] | None]
    outcome_unknown: NotRequired[bool]
    public: NotRequired[bool | None]
    is_text: NotRequired[bool]
    outcome: NotRequired[Literal["done", "failed", "denied", "expired", "cancelled", "unknown", "waiting"] | None]
    files: NotRequired[list[ArchivedReplyFile] | None]
    files_refused: NotRequired[str | None]


class Resume(TypedDict):
    stream: NotRequired[bool]
    """If false, respond with the send as JSON once it ends or waits."""
    background: NotRequired[bool]
    """If true, respond with the send at once, whatever `stream` says."""
    on_outage: NotRequired[Literal["wait", "fail"] | None]
    """Whether the send waits for a provider that is out, or fails. By default it fails only if `stream` and
    `background` are both false, since such a request cannot be told that it waits.
    """
    answers: NotRequired[Sequence[Answer]]
    send_index: NotRequired[int | None]
    """If given, the request fails unless this is the send that would be resumed."""
    agent_version: NotRequired[Literal["latest"] | None]
    """With `latest`, the send continues on its agent's latest version. By default it keeps its own."""


class ResumeFields(TypedDict):
    on_outage: NotRequired[Literal["wait", "fail"] | None]
    """Whether the send waits for a provider that is out, or fails. By default it fails only if `stream` and
    `background` are both false, since such a request cannot be told that it waits.
    """
    answers: NotRequired[Sequence[Answer]]
    send_index: NotRequired[int | None]
    """If given, the request fails unless this is the send that would be resumed."""
    agent_version: NotRequired[Literal["latest"] | None]
    """With `latest`, the send continues on its agent's latest version. By default it keeps its own."""


class ResumeReport(TypedDict):
    dry_run: bool
    skipped: list[Skipped]
    more: bool
    """True if the filter matches more sends than one request handles."""
    resumed: list[SendRef]


class ResumeRun(TypedDict):
    answers: NotRequired[Sequence[Answer]]
    budget_tokens: NotRequired[int | None]
    """Replaces the spec's budget. Tokens already used count."""


class Round(TypedDict):
    round: int
    model: str
    provider: str
    usage: Usage
    error: str | None
    """An error code or `interrupted`, if no whole reply came. `usage` then estimates the prompt."""
    latency_ms: int
    context_fill: float | None
    """Input tokens as a share of the window, where that is known."""
    created_at: str


class RoundPage(TypedDict):
    data: list[Round]
    next_cursor: str | None


class Run(TypedDict):
    id: str
    status: str
    workflow: str | None
    """The stored workflow that it runs, if any."""
    workflow_version: int | None
    error: RunError | None
    pending: list[Pending]
    hold: Hold | None
    usage: Usage
    user: str | None
    metadata: dict[str, Any]
    parent: str | None
    """The session whose model started it."""
    created_at: str
    ended_at: str | None
    output: Any
    files: list[ReplyFile]
    """The files that its steps have attached."""
    nodes: list[NodeRun]
    """The first page of the run's nodes, with up to 1,000."""
    next_cursor: str | None
    """The cursor for `…/nodes`, if there are more."""


class RunContext(TypedDict):
    description: str
    value: str


class RunDefinition(TypedDict):
    spec: dict[str, Any]
    """The spec that the run follows. An inline agent is given as `inline-N@0`."""
    input: Any
    budget_tokens: int | None
    """The spec's budget, or the one that a resume has set."""
    leaves: dict[str, Leaf]
    """Each leaf by its path, which has `{}` for the turn of a loop."""


class RunError(TypedDict):
    code: str
    """The code of a leaf's failed send, or `incomplete`, `aborted`, `tool_failed`, `outcome_unknown`, `declined`,
    `timeout`, `max_iterations`, `invalid_reference`, `budget` or `too_large`.
    """
    message: str


class RunInput(TypedDict):
    """The request that AG-UI's `HttpAgent` posts."""

    temperature: NotRequired[float | None]
    topP: NotRequired[float | None]
    topK: NotRequired[int | None]
    frequencyPenalty: NotRequired[float | None]
    presencePenalty: NotRequired[float | None]
    seed: NotRequired[int | None]
    logitBias: NotRequired[dict[str, int] | None]
    reasoningEffort: NotRequired[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None]
    verbosity: NotRequired[Literal["low", "medium", "high"] | None]
    user: NotRequired[str | None]
    """A session is continued only for its own user."""
    timezone: NotRequired[str | None]
    """Sets the session's time zone, by its IANA name."""
    replaceInstructions: NotRequired[bool | None]
    """If true, the request's system messages replace the agent's and the session's instructions."""
    maxTokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    maxCompletionTokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    maxOutputTokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    maxToolCalls: NotRequired[int | None]
    """The most calls that the reply may make to tools that the service runs."""
    toolChoice: NotRequired[Literal["auto", "none", "required"] | NamedChoice | None]
    functionCall: NotRequired[Literal["auto", "none"] | None]
    """The older name of `tool_choice`."""
    parallelToolCalls: NotRequired[bool | None]
    stop: NotRequired[str | list[str] | None]
    stopSequences: NotRequired[str | list[str] | None]
    store: NotRequired[bool | None]
    """If false, the session is deleted once its reply is over."""
    model: NotRequired[str | None]
    """A model to use in place of the agent's."""
    threadId: str
    """The session's id."""
    runId: str
    messages: NotRequired[Sequence[dict[str, Any]]]
    """If there are none, the run loads the stored thread."""
    tools: NotRequired[Sequence[NamedTool] | None]
    context: NotRequired[Sequence[RunContext] | None]
    state: NotRequired[Any]
    """The application's state. Unless it is empty, it is added to `context`."""
    resume: NotRequired[Sequence[RunResume] | None]
    forwardedProps: NotRequired[Any]
    """`{"regenerate": true}` asks for another reply to the last input."""


class RunResume(TypedDict):
    """The client's response to one interrupt: an approval or a question."""

    interruptId: str
    status: Literal["resolved", "cancelled"]
    payload: NotRequired[Any]
    """For an approval, `{"approved": true}`. For a question, the answer."""


class RunSummary(TypedDict):
    id: str
    status: str
    workflow: str | None
    """The stored workflow that it runs, if any."""
    workflow_version: int | None
    error: RunError | None
    pending: list[Pending]
    hold: Hold | None
    usage: Usage
    user: str | None
    metadata: dict[str, Any]
    parent: str | None
    """The session whose model started it."""
    created_at: str
    ended_at: str | None


class RunSummaryPage(TypedDict):
    data: list[RunSummary]
    next_cursor: str | None


class Send(TypedDict):
    """One input to a session, and all the work that it causes."""

    session_id: str
    index: int
    status: str
    """One of `queued`, `running`, `waiting`, `completed`, `failed`, `aborted`."""
    stop_reason: str | None
    """One of `end_turn`, `passed`, `deferred`, `max_rounds`, `budget`, `session_budget`, `length`,
    `content_filter`, `stuck`, `hook`.
    """
    source: str
    """One of `user`, `timer`, `task`, `event`, `parent`."""
    agent: str | None
    agent_version: int | None
    output_text: str
    """The text of its last assistant message."""
    output: Any
    """The reply as a JSON value, if the send has an `output_schema`."""
    files: list[ReplyFile]
    """The files that its tools and children have attached for the user."""
    pending: list[Pending]
    error: Error | None
    abort_reason: str | None
    warnings: list[Warning]
    usage: Usage
    rounds: int
    superseded: bool
    """True if a later send's `after_send` took it out of the conversation."""
    silent: bool
    """True if it is a wake-up that passed and did nothing else."""
    dismissed: bool
    """True if it failed, and an operator took it off the list of failures."""
    inbox: list[Input]
    """Its inputs that are not among the messages yet. In events it is empty."""
    metadata: dict[str, Any]
    created_at: str
    started_at: str | None
    ended_at: str | None
    phase: str | None
    """One of `model`, `tools`, `children`, `parked`."""
    parked: Parking | None
    last_progress_at: str | None
    worker: str | None


class SendEvent(TypedDict):
    """A send changed its status. Its own stream closes once it waits, completes, fails or is aborted."""

    send_index: int
    type: Literal[
        "send.queued", "send.started", "send.resumed", "send.waiting", "send.completed", "send.failed", "send.aborted"
    ]
    send: Send
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class SendFields(TypedDict):
    on_outage: NotRequired[Literal["wait", "fail"] | None]
    """Whether the send waits for a provider that is out, or fails. By default it fails only if `stream` and
    `background` are both false, since such a request cannot be told that it waits.
    """
    source: NotRequired[Literal["user", "event"]]
    """An `event` is from the operator's system. The end user does not see its input, the model gets it as data and
    may pass, and it always queues.
    """
    on_busy: NotRequired[Literal["queue", "reject", "interrupt", "steer"]]
    after_send: NotRequired[int | None]
    """Supersedes the sends after this index, to edit or regenerate."""
    restore_files: NotRequired[bool]
    """With `after_send`, also puts the workspace's files back as they were before those sends."""
    force_restore: NotRequired[bool]
    """With `restore_files`, overwrites the paths that `workspace_changed` would name."""
    options_of: NotRequired[int | None]
    """The index of a send whose options this one has, apart from those given."""
    model: NotRequired[str | None]
    """Replaces the agent's model. An end user may choose only one that the agent lists."""
    model_settings: NotRequired[dict[str, Any] | None]
    """Added to the agent's settings. A null removes a setting."""
    instructions: NotRequired[str | None]
    """Added after the agent's and the session's instructions."""
    replace_instructions: NotRequired[bool]
    """If true, these instructions take the place of those that they would be added to."""
    tools: NotRequired[list[str] | None]
    """Narrows the agent's tools to these tools and built-in sets."""
    exclude_tools: NotRequired[list[str] | None]
    """Leaves out these of the agent's tools and built-in sets."""
    unattended: NotRequired[bool]
    """If true, questions and approvals are declined at once, and the model is told why."""
    permissions: NotRequired[Literal["auto", "edit", "ask", "read_only"] | None]
    """A permission mode that is at least as strict as the agent's."""
    output_schema: NotRequired[dict[str, Any] | None]
    """Replaces the agent's output schema."""
    metadata: NotRequired[dict[str, Any] | None]


class SendPage(TypedDict):
    data: list[Send]
    next_cursor: str | None


class SendParkedEvent(TypedDict):
    """A send waits for a provider that is out, or no longer does. It has not ended, and its stream stays open."""

    send_index: int
    type: Literal["send.parked", "send.unparked"]
    send: Send
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class SendRef(TypedDict):
    tenant: str
    session_id: str
    index: int


class SequenceNode(TypedDict):
    """Runs its steps one after another. Its output is the output of the last step."""

    id: NotRequired[str | None]
    """A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."""
    type: Literal["sequence"]
    steps: Sequence[
        AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode
    ]


class Session(TypedDict):
    """One conversation with an agent."""

    id: str
    status: str
    pending: list[Pending]
    title: str | None
    preview: str | None
    """The start of the last message."""
    last_send: Send | None
    queued: int
    hold: Hold | None
    usage: Usage
    agent: str | None
    """The agent's name, or null for an inline spec."""
    agent_version: int | None
    """The version that the session pins, or null."""
    instructions: str | None
    replace_instructions: bool
    user: str | None
    timezone: str | None
    """The IANA name of its time zone. Null means UTC."""
    project: str | None
    """The project that it works in, or null."""
    metadata: dict[str, Any]
    remembered_approvals: list[str]
    parent: str | None
    lineage: Lineage | None
    """Null unless it is a child or a workflow run."""
    opened_by: OpenedBy | None
    """Null unless a timer or a trigger did."""
    created_at: str
    last_active_at: str
    last_reply_at: str | None
    """When the assistant last replied."""
    unread: int
    """How many sends have a reply or a request that the user has not read."""
    read_through: int
    """The highest send that was marked as read, or 0."""


class SessionChangedEvent(TypedDict):
    """One of a user's sessions is new, or what a list shows of it has changed."""

    type: Literal["session.created", "session.updated"]
    session_id: str
    session: SessionSummary


class SessionCopy(TypedDict):
    """A session that an import or a fork has made."""

    id: str
    status: str
    pending: list[Pending]
    title: str | None
    preview: str | None
    """The start of the last message."""
    last_send: Send | None
    queued: int
    hold: Hold | None
    usage: Usage
    agent: str | None
    """The agent's name, or null for an inline spec."""
    agent_version: int | None
    """The version that the session pins, or null."""
    instructions: str | None
    replace_instructions: bool
    user: str | None
    timezone: str | None
    """The IANA name of its time zone. Null means UTC."""
    project: str | None
    """The project that it works in, or null."""
    metadata: dict[str, Any]
    remembered_approvals: list[str]
    parent: str | None
    lineage: Lineage | None
    """Null unless it is a child or a workflow run."""
    opened_by: OpenedBy | None
    """Null unless a timer or a trigger did."""
    created_at: str
    last_active_at: str
    last_reply_at: str | None
    """When the assistant last replied."""
    unread: int
    """How many sends have a reply or a request that the user has not read."""
    read_through: int
    """The highest send that was marked as read, or 0."""
    warnings: list[Warning]
    """What the copy lacks, and how else it differs from its original."""
    missing_secrets: list[MissingSecret]


class SessionDeletedEvent(TypedDict):
    """One of a user's sessions was deleted, or has moved to an agent that the token does not name."""

    type: Literal["session.deleted"]
    session_id: str


class SessionEdit(TypedDict):
    title: NotRequired[str | None]
    timezone: NotRequired[str | None]
    """The IANA name of the user's time zone. A null means UTC."""
    metadata: NotRequired[dict[str, Any] | None]
    """Merged into the session's metadata. A null deletes."""
    agent: NotRequired[str | AgentSpecInput | None]
    instructions: NotRequired[str | None]
    """The session's new instructions. A null clears them."""
    replace_instructions: NotRequired[bool]
    """If true, these instructions take the place of those that they would be added to."""
    read_through: NotRequired[int]
    """Marks as read what the sends up to this index have said so far. It never marks as unread."""


class SessionListPage(TypedDict):
    data: list[Session]
    next_cursor: str | None
    event_cursor: str | None
    """If the list is of one user, pass this as `after` to stream all that happened since it was read."""


class SessionPage(TypedDict):
    data: list[Session]
    next_cursor: str | None


class SessionSummary(TypedDict):
    """The fields of a session that a list of conversations shows."""

    id: str
    agent: str | None
    status: str
    """One of `idle`, `running`, `waiting`."""
    title: str | None
    preview: str | None
    unread: int
    read_through: int
    last_reply_at: str | None
    last_active_at: str
    created_at: str


class SetAside(TypedDict):
    id: int
    job: str
    """The job that could not finish it, such as `timers`, `signals` or `claims`."""
    tenant: str | None
    session_id: str | None
    name: str
    """Which item it is, such as a timer's id. It is empty if the session is the item."""
    failures: int
    error: str
    """Why the last try failed."""
    first_failed_at: str
    last_failed_at: str
    retry_at: str


class SetAsidePage(TypedDict):
    data: list[SetAside]
    next_cursor: str | None


class Skipped(TypedDict):
    tenant: str
    session_id: str
    index: int
    reason: str


class StoredWorkflow(TypedDict):
    """One version of a stored workflow."""

    name: str
    version: int
    spec: dict[str, Any]
    """The spec, with the secrets of its inline agents masked. It can be stored again."""
    created_at: str


class StoredWorkflowPage(TypedDict):
    data: list[StoredWorkflow]
    next_cursor: str | None


class StreamOptions(TypedDict):
    include_usage: NotRequired[bool | None]


class Subagents(TypedDict):
    """Settings for the sub-agents that the model starts."""

    agents: NotRequired[list[str] | None]
    """The other agents that the model may start. By default there are none."""
    lifecycle: NotRequired[Literal["ephemeral", "linked", "detached"]]
    model: NotRequired[str | None]
    """The model of a sub-agent that runs this agent. The default is this agent's."""
    models: NotRequired[list[str]]
    """The models that the model may choose from for each sub-agent. By default it has no choice."""
    limits: NotRequired[ChildLimits]


class Task(TypedDict):
    id: str
    """A task is a child session, and this is also that session's id."""
    kind: str
    title: str | None
    status: str
    outcome: str | None
    """One of `done`, `failed`, `denied`, `expired`, `cancelled`, `unknown`, `waiting`."""
    send_index: int
    """The index of the send that started the task."""
    tool_call_id: str
    result: TaskResult | None
    error: Error | None
    pending: list[Pending]
    usage: Usage
    created_at: str
    ended_at: str | None


class TaskPage(TypedDict):
    data: list[Task]
    next_cursor: str | None


class TaskResult(TypedDict):
    text: str
    is_error: bool


class Tenant(TypedDict):
    id: str
    spec: TenantSpec


class TenantLimits(TypedDict):
    """Limits on a tenant's sends, streams, cost and files. Null means no limit."""

    sends_at_once: NotRequired[int | None]
    """The most sends that may be queued or running."""
    sends_per_minute: NotRequired[int | None]
    sends_per_user_per_minute: NotRequired[int | None]
    """The most sends that one end user may make in a minute."""
    streams: NotRequired[int | None]
    """The most streams that may be open."""
    streams_per_user: NotRequired[int | None]
    """The most streams that one end user may have open."""
    max_cost_per_day: NotRequired[float | None]
    """The most that the tenant's sends may cost in a UTC day, in US dollars."""
    user_budget: NotRequired[UserBudget | None]
    """The budget of each user who has none of their own."""
    file_storage_mb: NotRequired[int | None]
    """The most that the files of the tenant's sessions may hold, uploaded or attached to replies."""


class TenantPage(TypedDict):
    data: list[Tenant]
    next_cursor: str | None


class TenantSend(TypedDict):
    """A send in a list that may span tenants."""

    session_id: str
    index: int
    status: str
    """One of `queued`, `running`, `waiting`, `completed`, `failed`, `aborted`."""
    stop_reason: str | None
    """One of `end_turn`, `passed`, `deferred`, `max_rounds`, `budget`, `session_budget`, `length`,
    `content_filter`, `stuck`, `hook`.
    """
    source: str
    """One of `user`, `timer`, `task`, `event`, `parent`."""
    agent: str | None
    agent_version: int | None
    output_text: str
    """The text of its last assistant message."""
    output: Any
    """The reply as a JSON value, if the send has an `output_schema`."""
    files: list[ReplyFile]
    """The files that its tools and children have attached for the user."""
    pending: list[Pending]
    error: Error | None
    abort_reason: str | None
    warnings: list[Warning]
    usage: Usage
    rounds: int
    superseded: bool
    """True if a later send's `after_send` took it out of the conversation."""
    silent: bool
    """True if it is a wake-up that passed and did nothing else."""
    dismissed: bool
    """True if it failed, and an operator took it off the list of failures."""
    inbox: list[Input]
    """Its inputs that are not among the messages yet. In events it is empty."""
    metadata: dict[str, Any]
    created_at: str
    started_at: str | None
    ended_at: str | None
    phase: str | None
    """One of `model`, `tools`, `children`, `parked`."""
    parked: Parking | None
    last_progress_at: str | None
    worker: str | None
    tenant: str


class TenantSendPage(TypedDict):
    data: list[TenantSend]
    next_cursor: str | None


class TenantSpec(TypedDict):
    """A tenant's settings, which only the admin can change."""

    grants: NotRequired[Grants]
    limits: NotRequired[TenantLimits]
    jwt: NotRequired[JwtIssuer | None]
    """The issuer whose JWTs identify this tenant's end users."""
    retention_days: NotRequired[float | None]
    """Sessions unused for this many days are deleted. This overrides `EVERLOOP_RETENTION_DAYS`."""


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class Timer(TypedDict):
    id: str
    name: str | None
    """The name that `PUT` gave it, which works in place of its id."""
    input: list[dict[str, Any]]
    next_at: str
    """When it fires next, with its jitter."""
    cron: str | None
    timezone: str
    """The time zone that is in effect."""
    follows_session: bool
    """Whether `timezone` is the session's, and changes with it."""
    every_seconds: float | None
    jitter_seconds: float
    new_session: bool
    cancel_on_user_input: bool
    unattended: bool
    public: bool
    created_by: str
    """Who wrote the timer: `api`, `model` or `user`."""
    paused: bool
    """If true, the timer does not fire by itself, whatever `next_at` says."""
    paused_by: str | None
    """One of `api`, `user`, `import`, `restore`."""
    last_send: int | None
    last_session: str | None
    """With `new_session`, the session that the last run opened."""
    created_at: str
    ended_at: str | None
    """Set only in the response to a `PUT` whose timer has already ended."""


class TimerInSession(TypedDict):
    id: str
    name: str | None
    """The name that `PUT` gave it, which works in place of its id."""
    input: list[dict[str, Any]]
    next_at: str
    """When it fires next, with its jitter."""
    cron: str | None
    timezone: str
    """The time zone that is in effect."""
    follows_session: bool
    """Whether `timezone` is the session's, and changes with it."""
    every_seconds: float | None
    jitter_seconds: float
    new_session: bool
    cancel_on_user_input: bool
    unattended: bool
    public: bool
    created_by: str
    """Who wrote the timer: `api`, `model` or `user`."""
    paused: bool
    """If true, the timer does not fire by itself, whatever `next_at` says."""
    paused_by: str | None
    """One of `api`, `user`, `import`, `restore`."""
    last_send: int | None
    last_session: str | None
    """With `new_session`, the session that the last run opened."""
    created_at: str
    ended_at: str | None
    """Set only in the response to a `PUT` whose timer has already ended."""
    session_id: str
    agent: str | None
    user: str | None


class TimerInSessionPage(TypedDict):
    data: list[TimerInSession]
    next_cursor: str | None


class TimerPage(TypedDict):
    data: list[Timer]
    next_cursor: str | None


class Titles(TypedDict):
    """Settings for the titles that a model writes for the agent's sessions."""

    model: NotRequired[str | None]
    """A cheap model will do. The default is the agent's."""
    instructions: NotRequired[str | None]
    """Added to the built-in instructions."""


class Token(TypedDict):
    token: str
    expires_at: str


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: str


class ToolCatalog(TypedDict):
    """The names that a tool of each type may have."""

    builtin: list[CatalogToolSet]
    python: list[CatalogTool]
    mcp: list[str]
    """The servers in `everloop.toml`, which need no `url`."""


class ToolDefinition(TypedDict):
    """A tool as the model sees it: its name, its description and the JSON Schema of its parameters."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolNode(TypedDict):
    """Calls one of an agent's tools, with no model call. Its output is the tool's result."""

    id: NotRequired[str | None]
    """A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."""
    type: Literal["tool"]
    agent: NotRequired[str | AgentSpecInput | None]
    tool: str
    """The name by which the agent's model would call it."""
    arguments: NotRequired[dict[str, Any]]
    """A text that is exactly one reference becomes that value, of any JSON type."""
    retries: NotRequired[int]


class ToolProgressEvent(TypedDict):
    """A running tool said how far it has come. This replaces the call's earlier progress."""

    send_index: int
    type: Literal["tool.progress"]
    tool_call_id: str
    name: str
    text: str
    """What the tool yielded, as text or as JSON. A long one is truncated."""
    data: Any
    """What the tool yielded, unless that was text or is truncated."""
    public: bool
    """Whether end users are shown the call and its progress."""
    private: bool
    """Whether the call is hidden from end users and sinks, even if it is public."""
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class ToolShape(TypedDict):
    """A tool that the client runs, without its name."""

    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]


class ToolStartedEvent(TypedDict):
    """A tool call began to run."""

    send_index: int
    type: Literal["tool.started"]
    tool_call_id: str
    name: str
    public: bool
    """Whether end users are shown the call and its result."""
    session_id: NotRequired[str]
    """Only in a user's stream, where every event has it."""


class Transcript(TypedDict):
    messages: Sequence[ChatMessage]


class Trigger(TypedDict):
    name: str
    path: str
    """Where the sender posts, after the service's URL. It needs no key."""
    scheme: str
    secret: str
    old_secret_expires_at: str | None
    agent: str
    session: str
    user: str | None
    input: str
    title: str | None
    timezone: str | None
    metadata: dict[str, str]
    unattended: bool
    only: dict[str, list[str]]
    ignore: dict[str, list[str]]
    created_at: str
    updated_at: str


class TriggerPage(TypedDict):
    data: list[Trigger]
    next_cursor: str | None


class UiChat(TypedDict):
    """The request that `useChat` posts."""

    temperature: NotRequired[float | None]
    topP: NotRequired[float | None]
    topK: NotRequired[int | None]
    frequencyPenalty: NotRequired[float | None]
    presencePenalty: NotRequired[float | None]
    seed: NotRequired[int | None]
    logitBias: NotRequired[dict[str, int] | None]
    reasoningEffort: NotRequired[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None]
    verbosity: NotRequired[Literal["low", "medium", "high"] | None]
    user: NotRequired[str | None]
    """A session is continued only for its own user."""
    timezone: NotRequired[str | None]
    """Sets the session's time zone, by its IANA name."""
    replaceInstructions: NotRequired[bool | None]
    """If true, the request's system messages replace the agent's and the session's instructions."""
    maxTokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    maxCompletionTokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    maxOutputTokens: NotRequired[int | None]
    """The most tokens that one model call may write."""
    maxToolCalls: NotRequired[int | None]
    """The most calls that the reply may make to tools that the service runs."""
    toolChoice: NotRequired[Literal["auto", "none", "required"] | NamedChoice | None]
    functionCall: NotRequired[Literal["auto", "none"] | None]
    """The older name of `tool_choice`."""
    parallelToolCalls: NotRequired[bool | None]
    stop: NotRequired[str | list[str] | None]
    stopSequences: NotRequired[str | list[str] | None]
    store: NotRequired[bool | None]
    """If false, the session is deleted once its reply is over."""
    model: NotRequired[str | None]
    """A model to use in place of the agent's."""
    id: str
    """The chat's id, which is the session's."""
    messages: Sequence[dict[str, Any]]
    """UI messages. For a session that exists, the last is enough."""
    trigger: NotRequired[Literal["submit-message", "regenerate-message"]]
    messageId: NotRequired[str | None]
    """A user message that was edited, or a reply that has answers."""
    tools: NotRequired[dict[str, ToolShape] | None]
    """Tools that the browser runs."""
    system: NotRequired[str | None]
    """Instructions, where assistant-ui puts them."""


class UiMessage(TypedDict):
    id: str
    role: Literal["user", "assistant"]
    metadata: dict[str, Any]
    parts: list[dict[str, Any]]


class UiMessagePage(TypedDict):
    data: list[UiMessage]
    next_cursor: str | None
    event_cursor: str
    """Pass this as `after` to stream all that happened since this page was read."""


class UnknownOutcome(TypedDict):
    """A call that may or may not have taken effect."""

    tool_call_id: str
    name: str
    key: str
    fingerprint: str


class Unpacked(TypedDict):
    files: int
    """How many files and links were unpacked."""
    size: int
    """The size of the archive's files, in bytes."""
    skipped: list[str]
    """The first 100 links that were left out."""


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None
    """The cost in US dollars, or null for a model with no price."""
    estimated: bool
    """True if a provider gave no counts for some call, so they were estimated."""


class UsageGroup(TypedDict):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None
    """The cost in US dollars, or null for a model with no price."""
    estimated: bool
    """True if a provider gave no counts for some call, so they were estimated."""
    key: str | None
    """The group's value for `group_by`, such as a model's name or a day."""
    calls: int
    unpriced_calls: int
    """How many of the calls have no price, and so are missing from `cost`."""


class UsageGroupPage(TypedDict):
    data: list[UsageGroup]
    next_cursor: str | None


class UserBudget(TypedDict):
    """The most that the model calls for one user may cost."""

    max_cost: float | None
    """In US dollars for each period. Null means no limit."""
    period: Literal["day", "month"]
    """A UTC day or a UTC calendar month."""


class Verify(TypedDict):
    """A check that must pass before a send completes."""

    command: NotRequired[str | None]
    """A command to run in the workspace. The check passes if it exits with 0."""
    tool: NotRequired[str | None]
    """One of the agent's tools. The check passes if the tool returns no error."""
    arguments: NotRequired[dict[str, Any]]
    """The arguments to call `tool` with."""
    rubric: NotRequired[str | None]
    """What the work must achieve. The check passes if a model judges that it does."""
    model: NotRequired[str | None]
    """The model that judges `rubric`. The default is the agent's."""
    max_attempts: NotRequired[int]
    """After this many failed checks, the send ends as `stuck`."""


class WaitNode(TypedDict):
    """Waits for `seconds`, `until` a time, or for the answer to a `question`. Its output is the answer, or null."""

    id: NotRequired[str | None]
    """A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."""
    type: Literal["wait"]
    seconds: NotRequired[Any]
    """A number, or a reference to one."""
    until: NotRequired[str | None]
    """An RFC 3339 time with an offset. It may hold references."""
    question: NotRequired[str | None]
    """A template for what a person is asked."""
    options: NotRequired[list[str] | None]
    """Templates for the answers to suggest."""
    timeout_seconds: NotRequired[float | None]
    """How long a `question` waits. By default, for ever."""
    timeout_output: NotRequired[Any]
    """A template for the output if nobody answers in time. Without it, the node fails."""


class Warning(TypedDict):
    code: str
    message: str


class Web(TypedDict):
    """Settings for the `web` tool set."""

    trusted_hosts: NotRequired[list[str]]
    """Hosts on which `fetch_url` may request any URL without an approval, such as `docs.example.com` or
    `*.example.com`.
    """


class Webhook(TypedDict):
    id: str
    url: str
    events: list[str]
    include_silent: bool
    created_at: str
    disabled_at: str | None
    """When its URL answered 410. It gets nothing until it is enabled."""
    throttled_until: str | None
    """The end of the last pause that its URL asked for."""


class WebhookPage(TypedDict):
    data: list[Webhook]
    next_cursor: str | None


class Workflow(TypedDict):
    """A tree of nodes that runs agents and tools."""

    root: AgentNode | ToolNode | WaitNode | RepeatNode | SequenceNode | ParallelNode | ForeachNode | BranchNode
    budget_tokens: NotRequired[int | None]
    """Once the run's agents have used this many tokens, no more of them start."""


class WorkspaceFile(TypedDict):
    path: str
    type: str
    """One of `file`, `link`, `other`."""
    size: int
    executable: bool
    modified_at: str


class WorkspaceFilePage(TypedDict):
    data: list[WorkspaceFile]
    next_cursor: str | None


class WorkspaceItem(TypedDict):
    """A file, a folder or a symbolic link."""

    path: str
    type: NotRequired[Literal["file", "folder", "link"]]
    mode: NotRequired[int]
    """The permission bits, without setuid, setgid and sticky."""
    data: NotRequired[str]
    """A file's content."""
    target: NotRequired[str | None]
    """A link's text."""
    modified_at: NotRequired[str | None]


class WorkspaceRestore(TypedDict):
    """What a restore did. Each list is sorted, and stops at 1,000 paths."""

    restored: list[str]
    """The files, links and folders that were put back or removed."""
    restored_count: int
    kept: list[str]
    """The paths that only somebody else had changed, which were left as they are."""
    overwritten: list[str]
    """The restored paths where `force` discarded somebody else's change."""
    during_commands: list[str]
    """The restored files of a folder on the host that were written while a command ran. If somebody saved one just
    then, their version is in `before_checkpoint`.
    """
    not_covered: list[NotCovered]
    """What checkpoints do not cover, and was left as it is."""
    before_checkpoint: int
    """Restore this checkpoint to take the restore back."""


Event: TypeAlias = (
    SendEvent
    | SendParkedEvent
    | DeltaEvent
    | DraftResetEvent
    | MessageCreatedEvent
    | ToolStartedEvent
    | ToolProgressEvent
    | CallAnsweredEvent
    | ModelRetryingEvent
    | ContextFoldedEvent
    | MemoryFailedEvent
    | ChildStartedEvent
    | ChildProgressEvent
    | ChildWaitingEvent
    | ChildParkedEvent
    | ChildEndedEvent
)

SendInput: TypeAlias = str | Sequence[TextPart | ImagePart | AudioPart | FilePart]

UserEvent: TypeAlias = Event | SessionChangedEvent | SessionDeletedEvent
