"""The routes that upload and download a session's files."""

from dataclasses import replace
from hashlib import sha256
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response

from everloop.api.authorization import Audience, allow
from everloop.api.body import read_file
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    service,
)
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.file import Upload
from everloop.features.files.schemas import FileView
from everloop.features.files.service import FileService

router = v1_router("files")

FileServiceDep = Annotated[FileService, service(FileService)]

_BYTES = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BYTES}, "required": ["file"]}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}, "*/*": {"schema": _BYTES}}}
# Some generators of clients know bytes only by the first of these types.
_DOWNLOAD = {"application/octet-stream": {"schema": _BYTES}, "*/*": {"schema": _BYTES}}


@router.post(
    "/sessions/{session_id}/files",
    status_code=201,
    response_model=FileView,
    responses=documented(NotFound, Conflict),
    openapi_extra={"requestBody": _BODY},
)
@allow(Audience.END_USERS)
async def upload_file(
    caller: CallerDep,
    files: FileServiceDep,
    key: IdempotencyKeyDep,
    request: Request,
    session_id: str,
    filename: Annotated[str | None, Query(max_length=255)] = None,
) -> Upload:
    """Upload a file, as a form with a `file` field or as the body itself.

    Attach it to a send as `{"type": "file", "file": {"file_id": …}}`.
    """
    upload = await _read(request, filename)
    key = key and replace(key, fingerprint=sha256(upload.filename.encode() + upload.data).hexdigest())
    return await files.add(caller, session_id, upload, key)


@router.get(
    "/sessions/{session_id}/files/{file_id}",
    response_class=Response,
    responses={200: {"content": _DOWNLOAD}, **documented(NotFound)},
)
@allow(Audience.READERS)
async def download_file(caller: CallerDep, files: FileServiceDep, session_id: str, file_id: str) -> Response:
    """Download a file that was uploaded to the session, or attached to one of its replies."""
    upload = await files.get(caller, session_id, file_id)
    # An uploaded page must never run as one of ours.
    headers = {
        "Content-Type": upload.media_type,
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(upload.filename, safe='')}",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(upload.data, headers=headers)


async def _read(request: Request, filename: str | None) -> Upload:
    data, name_in_form, declared = await read_file(request)
    try:
        return Upload.from_bytes(filename or name_in_form, declared, data)
    except ValueError as error:
        raise Invalid(("file", str(error))) from None
