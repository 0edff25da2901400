"""The routes that upload and download a session's files."""

from dataclasses import replace
from hashlib import sha256
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.routing import APIRoute

from everloop.api.auth import DOWNLOADS_PREFIX
from everloop.api.authorization import Audience, allow
from everloop.api.body import read_file
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
)
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.file import Upload
from everloop.features.files import responses
from everloop.features.files.dependencies import FileServiceDep, LinksDep, LinkSignerDep
from everloop.features.files.links import FileAddress, FileLink
from everloop.features.files.schemas import FileLinkView, FileView

router = v1_router("files")

_FORM = {"type": "object", "properties": {"file": responses.BYTES}, "required": ["file"]}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}, "*/*": {"schema": responses.BYTES}}}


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


@router.get("/sessions/{session_id}/files/{file_id}", response_class=Response, responses=responses.DOCUMENTED)
@allow(Audience.READERS)
async def download_file(caller: CallerDep, files: FileServiceDep, session_id: str, file_id: str) -> Response:
    """Download a file that was uploaded to the session, or attached to one of its replies."""
    return responses.as_download(await files.get(caller, session_id, file_id))


@router.get("/sessions/{session_id}/files/{file_id}/link", response_model=FileLinkView, responses=documented(NotFound))
@allow(Audience.READERS)
async def get_file_link(
    caller: CallerDep, files: FileServiceDep, links: LinksDep, session_id: str, file_id: str
) -> FileLink:
    """Get a short-lived link that downloads the file with no key or token."""
    return links.to(await files.locate(caller, session_id, file_id), file_id)


async def _download_by_link(
    files: FileServiceDep,
    signer: LinkSignerDep,
    tenant_id: str,
    session_id: str,
    file_id: str,
    expires: str = "",
    issuer: str = "",
    signature: str = "",
) -> Response:
    await signer.check(FileAddress(tenant_id, session_id, file_id), expires, issuer, signature)
    return responses.as_download(await files.get(Caller(tenant_id, "link"), session_id, file_id))


# This route has no caller, so it is not of the router's own class.
router.add_api_route(
    DOWNLOADS_PREFIX.removeprefix(router.prefix) + "{tenant_id}/{session_id}/{file_id}",
    _download_by_link,
    include_in_schema=False,
    route_class_override=APIRoute,
)


async def _read(request: Request, filename: str | None) -> Upload:
    data, name_in_form, declared = await read_file(request)
    try:
        return Upload.from_bytes(filename or name_in_form, declared, data)
    except ValueError as error:
        raise Invalid(("file", str(error))) from None
