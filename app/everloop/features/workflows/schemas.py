"""The requests and responses of the workflow routes."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, PlainValidator, model_validator

from everloop.api.schemas.requests import Reason
from everloop.api.schemas.views import HoldView, PendingView, ReplyFileView, UsageView, View, at, maybe_at, one_of
from everloop.domain.call import Answer
from everloop.domain.fields import StrictModel
from everloop.domain.jsontext import Json
from everloop.domain.send import Status
from everloop.domain.workflow import Budget, NodeStatus, Workflow

UncheckedSpec = Annotated[Any, PlainValidator(lambda given: given, json_schema_input_type=Workflow)]
"""The service checks a spec, so that one response lists its schema errors and its other errors."""


class NewRun(StrictModel):
    spec: UncheckedSpec = None
    workflow: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_-]{1,64}(@[0-9]{1,9})?$",
        description="A stored workflow, in place of `spec`: `refund` is its latest version, and `refund@3` another.",
    )
    input: Any = Field("", description="The workflow's input, as text or any JSON value.")
    user: str | None = Field(None, min_length=1, max_length=256)
    metadata: Json | None = None
    unattended: bool = Field(False, description="Decline the questions and approvals of its steps at once.")

    @model_validator(mode="after")
    def _require_spec_or_workflow(self) -> "NewRun":
        if (self.spec is None) == (self.workflow is None):
            raise ValueError("give one of spec and workflow")
        return self


class ResumeRun(StrictModel):
    answers: list[Answer] = Field(default_factory=list, fail_fast=True)
    budget_tokens: Budget | None = Field(None, description="Replaces the spec's budget. Tokens already used count.")


class AbortRun(StrictModel):
    reason: Reason | None = None


class StoredWorkflowView(View):
    """One version of a stored workflow."""

    name: str
    version: int
    spec: Json = Field(description="The spec, with the secrets of its inline agents masked. It can be stored again.")
    created_at: datetime


class RunErrorView(View):
    code: str = Field(
        description="The code of a leaf's failed send, or `incomplete`, `aborted`, `tool_failed`, `outcome_unknown`, "
        "`declined`, `timeout`, `max_iterations`, `invalid_reference`, `budget` or `too_large`."
    )
    message: str


class NodeRunView(View):
    path: str
    parent: str | None
    type: str
    id: str | None
    status: str = one_of(NodeStatus)
    output: Any
    error: RunErrorView | None
    attempts: int
    session_id: str | None = at("child_id", description="For a leaf, the child session that runs it.")


class RunSummaryView(View):
    id: str = at("session", "public_id")
    status: Annotated[str, one_of(Status)] = at("send", "status")
    workflow: str | None = maybe_at("origin", "workflow", description="The stored workflow that it runs, if any.")
    workflow_version: int | None = maybe_at("origin", "workflow_version")
    error: RunErrorView | None = at("send", "error")
    pending: list[PendingView] = at("send", "pending")
    hold: HoldView | None = at("session", "hold")
    usage: UsageView = at("session", "usage")
    user: str | None = at("session", "user_id")
    metadata: Json = at("session", "metadata")
    parent: str | None = at("session", "parent", description="The session whose model started it.")
    created_at: datetime = at("session", "created_at")
    ended_at: datetime | None = at("send", "ended_at")


class RunView(RunSummaryView):
    output: Any = at("send", "output")
    files: list[ReplyFileView] = at("send", "files", description="The files that its steps have attached.")
    nodes: list[NodeRunView] = at("nodes", "data", description="The first page of the run's nodes, with up to 1,000.")
    next_cursor: str | None = at("nodes", "next_cursor", description="The cursor for `…/nodes`, if there are more.")


class LeafView(View):
    title: str = Field(description="The tool's name, or the start of the input's or the question's template.")
    agent: str | None = Field(description="Null for an inline agent, and for a wait.")


class RunDefinitionView(View):
    spec: Json = Field(description="The spec that the run follows. An inline agent is given as `inline-N@0`.")
    input: Any
    budget_tokens: int | None = Field(description="The spec's budget, or the one that a resume has set.")
    leaves: dict[str, LeafView] = Field(description="Each leaf by its path, which has `{}` for the turn of a loop.")
