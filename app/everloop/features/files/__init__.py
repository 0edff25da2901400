"""Uploading files to a session, and downloading those and the files of its replies, with a key or by a link."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.files import routes
from everloop.features.files.links import LinkSigner
from everloop.features.files.service import FileService


class FilesFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {
        403: ("invalid_link", "link_expired", "link_revoked"),
        404: ("file_not_found",),
        413: ("file_storage_full",),
    }

    def __init__(self, core: Core) -> None:
        self._signer = LinkSigner(core.db, core.settings.file_link_seconds, core.settings.public_url)
        self.services = [FileService(core.writer), self._signer]

    async def start(self) -> None:
        await self._signer.load_key()
