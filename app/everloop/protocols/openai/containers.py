"""The route by which OpenAI's SDKs download a file that a response cites. Its container is the session."""

from fastapi import Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import CallerDep
from everloop.features.files import responses
from everloop.features.files.dependencies import FileServiceDep
from everloop.protocols.openai.routing import openai_router

router = openai_router()


@router.get(
    "/containers/{container_id}/files/{file_id}/content", response_class=Response, responses=responses.DOCUMENTED
)
@allow(Audience.READERS)
async def download_container_file(
    caller: CallerDep, files: FileServiceDep, container_id: str, file_id: str
) -> Response:
    """Download the file of a `container_file_citation`."""
    return responses.as_download(await files.get(caller, container_id, file_id))
