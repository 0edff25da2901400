"""Projects: named workspaces that several sessions share. `features.workspace` has the routes for their files."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.projects import routes
from everloop.features.projects.service import ProjectService


class ProjectsFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {404: ("project_not_found",), 409: ("project_exists", "project_busy")}

    def __init__(self, core: Core) -> None:
        self.services = [ProjectService(core.writer, core.workspaces)]
