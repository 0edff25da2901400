"""The requests and responses of the file routes."""

from datetime import datetime

from pydantic import Field

from everloop.api.schemas.views import View


class FileView(View):
    id: str
    filename: str
    media_type: str
    size: int
    created_at: datetime


class FileLinkView(View):
    url: str = Field(description="Anyone who has this address can download the file, with no key or token.")
    expires_at: datetime
