"""Uploading files to a session, to attach them to a send, and downloading them."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.files import routes
from everloop.features.files.service import FileService


class FilesFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {404: ("file_not_found",), 413: ("file_storage_full",)}

    def __init__(self, core: Core) -> None:
        self.services = [FileService(core.writer)]
