"""The routes for workflow runs and stored workflows."""

from typing import Annotated

from fastapi import Body, Path, Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    SessionServiceDep,
    SseDep,
    StreamServiceDep,
    service,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routes.events import STREAMED, After, Follow, LastEventId
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.api.stream_limits import CountsAsStream
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.fields import Name
from everloop.domain.jsontext import Json
from everloop.domain.page import Page, Paging
from everloop.domain.send import Options
from everloop.domain.workflow import NodeRun, Workflow
from everloop.features.workflows.queries import WorkflowVersion
from everloop.features.workflows.schemas import (
    AbortRun,
    NewRun,
    NodeRunView,
    ResumeRun,
    RunDefinitionView,
    RunSummaryView,
    RunView,
    StoredWorkflowView,
    UncheckedSpec,
)
from everloop.features.workflows.service import RunDefinition, WorkflowRun, WorkflowService
from everloop.features.workflows.stored import StoredWorkflowService

router = v1_router("workflows")

WorkflowServiceDep = Annotated[WorkflowService, service(WorkflowService)]
StoredWorkflowsDep = Annotated[StoredWorkflowService, service(StoredWorkflowService)]

_RUNS, _RUN = "/workflows/runs", "/workflows/runs/{run_id}"
_NOT_FOUND = documented(NotFound)
_EXAMPLE = {"root": {"type": "foreach", "items_from": "input", "body": {"type": "agent", "input": "Define {{item}}."}}}


@router.get("/workflows/schema")
async def get_workflow_schema() -> Json:
    """Get the JSON Schema of a workflow spec, for editors and validators."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Workflow.model_json_schema()}


@router.post(
    _RUNS,
    status_code=202,
    response_model=RunView,
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body({"spec": _EXAMPLE, "input": ["tide", "eclipse"]}),
)
async def create_run(
    caller: CallerDep, workflows: WorkflowServiceDep, key: IdempotencyKeyDep, body: NewRun
) -> WorkflowRun:
    """Start a run of a spec or of a stored workflow. One that cannot run is a 422, with every problem in `errors`."""
    metadata, options = body.metadata or {}, Options(unattended=body.unattended)
    if body.workflow:
        return await workflows.start_stored(caller, body.workflow, body.input, body.user, metadata, options, key)
    return await workflows.start(caller, body.spec, body.input, body.user, metadata, options, key)


@router.get(_RUNS, response_model=PageView[RunSummaryView])
async def list_runs(
    caller: CallerDep, workflows: WorkflowServiceDep, paging: Annotated[Paging, Query()]
) -> Page[WorkflowRun]:
    """List runs, the newest first, including those that models started."""
    return await workflows.page(caller, paging)


@router.get(_RUN, response_model=RunView, responses=_NOT_FOUND)
async def get_run(caller: CallerDep, workflows: WorkflowServiceDep, run_id: str) -> WorkflowRun:
    """Get a workflow run, with its output and the state of its nodes."""
    return await workflows.get(caller, run_id)


@router.get(_RUN + "/definition", response_model=RunDefinitionView, responses=_NOT_FOUND)
async def get_run_definition(caller: CallerDep, workflows: WorkflowServiceDep, run_id: str) -> RunDefinition:
    """Get the spec, the input and the budget of a run."""
    return await workflows.definition(caller, run_id)


@router.get(_RUN + "/nodes", response_model=PageView[NodeRunView], responses=_NOT_FOUND)
async def list_run_nodes(
    caller: CallerDep, workflows: WorkflowServiceDep, run_id: str, paging: Annotated[Paging, Query()]
) -> Page[NodeRun]:
    """List the nodes of a run, each with its status and output."""
    return await workflows.nodes(caller, run_id, paging)


@router.get(
    _RUN + "/events",
    response_class=Response,
    responses=STREAMED | {204: {"description": "The cursor is already at the run's end."}},
)
@allow(Audience.OPERATORS, stream=CountsAsStream.ALWAYS)
async def stream_run(
    caller: CallerDep,
    workflows: WorkflowServiceDep,
    streams: StreamServiceDep,
    sse: SseDep,
    run_id: str,
    after: After = None,
    last_event_id: LastEventId = None,
    follow: Follow = True,
) -> Response:
    """Stream a `child.started` and a `child.ended` for each leaf. The stream closes when the run waits or ends."""
    await workflows.find(caller, run_id)
    stream = await streams.of_send(caller, run_id, 1, last_event_id or after)
    return sse.events(stream, follow) if stream else Response(status_code=204)


@router.post(
    _RUN + "/resume",
    response_model=RunView,
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body({"budget_tokens": 200000}),
)
async def resume_run(
    caller: CallerDep, workflows: WorkflowServiceDep, key: IdempotencyKeyDep, run_id: str, body: ResumeRun = ResumeRun()
) -> WorkflowRun:
    """Answer the leaves' pending calls.

    With no answers, continue a failed or aborted run, keeping what has finished.
    """
    return await workflows.resume(caller, run_id, body.answers, body.budget_tokens, key)


@router.post(
    _RUN + "/abort",
    response_model=RunView,
    responses=_NOT_FOUND,
    openapi_extra=example_body({"reason": "No longer needed."}),
)
async def abort_run(
    caller: CallerDep, workflows: WorkflowServiceDep, run_id: str, body: AbortRun = AbortRun()
) -> WorkflowRun:
    """Abort a run, and respond once its leaves have stopped."""
    return await workflows.abort(caller, run_id, body.reason)


@router.delete(_RUN, status_code=204, responses=_NOT_FOUND)
async def delete_run(
    caller: CallerDep, workflows: WorkflowServiceDep, sessions: SessionServiceDep, run_id: str
) -> None:
    """Delete a run and its leaves."""
    await workflows.find(caller, run_id)
    await sessions.delete(caller, run_id)


# These come last, so that `runs` and `schema` are not taken for names.


@router.put("/workflows/{name}", response_model=StoredWorkflowView, openapi_extra=example_body(_EXAMPLE))
async def put_workflow(
    caller: CallerDep, stored: StoredWorkflowsDep, name: Annotated[Name, Path()], spec: Annotated[UncheckedSpec, Body()]
) -> WorkflowVersion:
    """Store a workflow's spec. A spec that has changed becomes a new version."""
    return await stored.put(caller, name, spec)


@router.get("/workflows", response_model=PageView[StoredWorkflowView])
async def list_workflows(
    caller: CallerDep, stored: StoredWorkflowsDep, paging: Annotated[Paging, Query()]
) -> Page[WorkflowVersion]:
    """List the tenant's stored workflows, each at its latest version."""
    return await stored.page(caller, paging)


@router.get("/workflows/{name}", response_model=StoredWorkflowView, responses=_NOT_FOUND)
async def get_workflow(caller: CallerDep, stored: StoredWorkflowsDep, name: str) -> WorkflowVersion:
    """Get a workflow's latest version, with its secrets masked."""
    return await stored.get(caller, name)


@router.get("/workflows/{name}/versions", response_model=PageView[StoredWorkflowView], responses=_NOT_FOUND)
async def list_workflow_versions(
    caller: CallerDep, stored: StoredWorkflowsDep, name: str, paging: Annotated[Paging, Query()]
) -> Page[WorkflowVersion]:
    """List every stored version of a workflow."""
    return await stored.versions(caller, name, paging)


@router.delete("/workflows/{name}", status_code=204, responses=_NOT_FOUND)
async def delete_workflow(caller: CallerDep, stored: StoredWorkflowsDep, name: str) -> None:
    """Delete a workflow, with its versions and secrets. Its runs go on, but make no call that needs a secret."""
    await stored.delete(caller, name)
