"""The routes that list, restore and compare the checkpoints of a session's workspace."""

import os
from itertools import islice
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Response

from everloop.api.dependencies import CallerDep, service
from everloop.api.examples import example_body
from everloop.api.idempotency import Recovery, recovers
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page, Paging
from everloop.features.undo.schemas import CheckpointView, DiffQuery, WorkspaceRestore, WorkspaceRestoreView
from everloop.features.undo.service import UndoService
from everloop.workspace.checkpoints.store import Checkpoint

router = v1_router("workspace")

UndoServiceDep = Annotated[UndoService, service(UndoService)]

_NOT_FOUND_OR_CONFLICT = documented(NotFound, Conflict)
_NOT_COVERED = "Everloop-Not-Covered"
_MAX_HEADER_PATHS, _MAX_HEADER_PATH_BYTES = 10, 100
_PATCH = {
    "description": "A patch for `git apply`, in UTF-8. It is empty if nothing has changed.",
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    "headers": {
        _NOT_COVERED: {
            "description": "The first 10 paths that checkpoints do not cover, percent-encoded and separated by commas.",
            "schema": {"type": "string"},
        }
    },
}


@router.post(
    "/sessions/{session_id}/workspace/restore",
    responses=_NOT_FOUND_OR_CONFLICT,
    openapi_extra=example_body({"send_index": 1}),
)
@recovers(Recovery.REFUSE)
async def restore_workspace(
    caller: CallerDep, undo: UndoServiceDep, session_id: str, body: WorkspaceRestore
) -> WorkspaceRestoreView:
    """Put the files back as they were when a send ended, whole or not at all. The conversation does not change."""
    return WorkspaceRestoreView.of(await undo.restore(caller, session_id, body.targets[0], body.force))


# These two are not under /workspace/, where any name may be that of a file.
@router.get(
    "/sessions/{session_id}/checkpoints", response_model=PageView[CheckpointView], responses=_NOT_FOUND_OR_CONFLICT
)
async def list_checkpoints(
    caller: CallerDep, undo: UndoServiceDep, session_id: str, query: Annotated[Paging, Query()]
) -> Page[Checkpoint]:
    """List the checkpoints to which the session's workspace can be restored."""
    return await undo.page(caller, session_id, query)


@router.get("/sessions/{session_id}/diff", response_class=Response, responses={200: _PATCH, **_NOT_FOUND_OR_CONFLICT})
async def get_workspace_diff(
    caller: CallerDep, undo: UndoServiceDep, session_id: str, query: Annotated[DiffQuery, Query()]
) -> Response:
    """Get the changes to the workspace's files between two checkpoints, or from one until now, as a git patch."""
    diff = await undo.diff(caller, session_id, query.starts[0], next(iter(query.ends), None))
    headers = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
    if paths := list(islice(diff.not_covered, _MAX_HEADER_PATHS)):
        headers[_NOT_COVERED] = ", ".join(quote(os.fsencode(path)[:_MAX_HEADER_PATH_BYTES]) for path in paths)
    return Response(diff.patch, headers=headers, media_type="application/octet-stream")
