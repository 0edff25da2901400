"""The requests and responses of the workspace routes."""

from datetime import datetime

from pydantic import Field

from everloop.api.schemas.views import View, one_of
from everloop.domain.fields import StrictModel
from everloop.domain.page import Paging
from everloop.workspace.transfer import FileKind
from everloop.workspace.unpacking import OutsideLinks


class WorkspaceQuery(Paging):
    path: str = Field("", description="Lists only the files under this folder.")


class UnpackQuery(StrictModel):
    path: str = Field("", description="The folder to unpack into.")
    strip_components: int = Field(0, ge=0, le=64, description="How many leading folders to take off each path.")
    outside_links: OutsideLinks = Field("refuse", description="What to do if a link may lead outside the workspace.")


class UnpackedView(View):
    files: int = Field(description="How many files and links were unpacked.")
    size: int = Field(description="The size of the archive's files, in bytes.")
    skipped: list[str] = Field(description="The first 100 links that were left out.")


class WorkspaceFileView(View):
    path: str
    type: str = one_of(FileKind)
    size: int
    executable: bool
    modified_at: datetime
