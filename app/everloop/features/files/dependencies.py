"""The file services, as dependencies of this feature's routes and of the chat protocols'."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from everloop.api.dependencies import CallerDep, RootPathDep, service
from everloop.domain.caller import Caller
from everloop.features.files.links import FileAddress, FileLink, LinkSigner
from everloop.features.files.service import FileService

FileServiceDep = Annotated[FileService, service(FileService)]
LinkSignerDep = Annotated[LinkSigner, service(LinkSigner)]


@dataclass(frozen=True, slots=True)
class Links:
    """Makes the links of one response. Give it only files that its caller may see."""

    signer: LinkSigner
    request_base: str
    caller: Caller

    def to(self, session_id: str, file_id: str) -> FileLink:
        return self.signer.link(self.request_base, FileAddress(self.caller.tenant_id, session_id, file_id), self.caller)


async def _links(request: Request, caller: CallerDep, signer: LinkSignerDep, root_path: RootPathDep) -> Links:
    return Links(signer, f"{request.url.scheme}://{request.url.netloc}{root_path}", caller)


LinksDep = Annotated[Links, Depends(_links)]
