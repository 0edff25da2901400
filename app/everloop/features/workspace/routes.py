"""The routes for the files of a workspace. Each is there for a session and for a project."""

from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from everloop.api.body import read_file
from everloop.api.dependencies import CallerDep, service
from everloop.api.idempotency import Recovery, recovers
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page
from everloop.features.workspace.archive_route import ArchiveRoute
from everloop.features.workspace.schemas import UnpackedView, UnpackQuery, WorkspaceFileView, WorkspaceQuery
from everloop.features.workspace.service import WorkspaceFiles, WorkspaceService
from everloop.workspace.transfer import FileInfo
from everloop.workspace.unpacking import Placement, Unpacked

router = v1_router("workspace")

WorkspaceServiceDep = Annotated[WorkspaceService, service(WorkspaceService)]

_NOT_FOUND_OR_CONFLICT = documented(NotFound, Conflict)
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_FORM = {"schema": {"type": "object", "properties": {"file": _BYTES["schema"]}, "required": ["file"]}}


async def _of_session(caller: CallerDep, workspaces: WorkspaceServiceDep, session_id: str) -> WorkspaceFiles:
    return await workspaces.of_session(caller, session_id)


async def _of_project(caller: CallerDep, workspaces: WorkspaceServiceDep, project: str) -> WorkspaceFiles:
    return await workspaces.of_project(caller, project)


def _add_routes(base: str, noun: str, found: Any) -> None:
    """Add the routes under `base`. `noun` goes in their names, and the dependency `found` gives their files."""
    one_file, archive = f"{base}/workspace/{{path:path}}", f"{base}/workspace-archive"

    @router.get(
        f"{base}/workspace",
        name=f"list_{noun}_files",
        response_model=PageView[WorkspaceFileView],
        responses=_NOT_FOUND_OR_CONFLICT,
    )
    async def list_files(
        files: Annotated[WorkspaceFiles, found], query: Annotated[WorkspaceQuery, Query()]
    ) -> Page[FileInfo]:
        """List every file at any depth, sorted by path. Links are listed and not followed."""
        return await files.page(query.path, query)

    @router.put(
        one_file,
        name=f"put_{noun}_file",
        status_code=201,
        response_model=WorkspaceFileView,
        responses={
            200: {"model": WorkspaceFileView, "description": "An existing file was replaced."},
            **_NOT_FOUND_OR_CONFLICT,
        },
        openapi_extra={"requestBody": {"content": {"application/octet-stream": _BYTES, "multipart/form-data": _FORM}}},
    )
    @recovers(Recovery.REFUSE)
    async def put_file(
        files: Annotated[WorkspaceFiles, found],
        request: Request,
        response: Response,
        path: str,
        executable: bool | None = None,
    ) -> FileInfo:
        """Write a file, from the body itself or from a form with a `file` field. Folders are made as needed."""
        data, _, _ = await read_file(request)
        file, is_new = await files.put(path, data, executable)
        response.status_code = 201 if is_new else 200
        return file

    @router.get(
        one_file,
        name=f"download_{noun}_file",
        response_class=Response,
        responses={200: {"content": {"application/octet-stream": _BYTES}}, **_NOT_FOUND_OR_CONFLICT},
    )
    async def download_file(files: Annotated[WorkspaceFiles, found], path: str) -> Response:
        """Download a file from the workspace."""
        return _attachment(await files.get(path), path.rpartition("/")[2])

    @router.delete(one_file, name=f"delete_{noun}_file", status_code=204, responses=_NOT_FOUND_OR_CONFLICT)
    @recovers(Recovery.REFUSE)
    async def delete_file(files: Annotated[WorkspaceFiles, found], path: str) -> None:
        """Delete a file, a link, or a folder with all that it holds."""
        await files.delete(path)

    @router.get(
        archive,
        name=f"download_{noun}_archive",
        response_class=Response,
        responses={200: {"content": {"application/octet-stream": _BYTES}}, **_NOT_FOUND_OR_CONFLICT},
    )
    async def download_archive(
        files: Annotated[WorkspaceFiles, found],
        path: Annotated[str, Query(description="Packs only what this folder holds.")] = "",
    ) -> Response:
        """Download the files as a tar.gz file, including those that a project hides from models."""
        return _attachment(await files.pack(path), "workspace.tar.gz")

    @recovers(Recovery.REFUSE)
    async def upload_archive(
        files: Annotated[WorkspaceFiles, found], request: Request, query: Annotated[UnpackQuery, Query()]
    ) -> Unpacked:
        """Unpack a tar, tar.gz or zip file, whole or not at all. Files that it does not name stay as they are."""
        return await files.unpack(request.scope["archive"], Placement(**query.model_dump()))

    router.add_api_route(
        archive,
        upload_archive,
        methods=["POST"],
        name=f"upload_{noun}_archive",
        response_model=UnpackedView,
        responses=_NOT_FOUND_OR_CONFLICT,
        openapi_extra={"requestBody": {"content": {"application/octet-stream": _BYTES}}},
        route_class_override=ArchiveRoute,
    )


def _attachment(chunks: AsyncIterator[bytes] | Iterator[bytes], filename: str) -> Response:
    # A page that a model wrote must never run as one of ours.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")


_add_routes("/sessions/{session_id}", "workspace", Depends(_of_session))
_add_routes("/projects/{project}", "project", Depends(_of_project))
