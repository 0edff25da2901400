"""Reading and writing the files of a session's workspace or of a project through the API."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.workspace import routes
from everloop.features.workspace.service import WorkspaceService


class WorkspaceFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {
        403: ("outside_workspace",),
        404: ("workspace_off",),
        409: ("bad_path", "not_a_file", "workspace_full", "workspace_unusable"),
        413: ("archive_too_large",),
    }

    def __init__(self, core: Core) -> None:
        self.services = [WorkspaceService(core.writer, core.workspaces)]
