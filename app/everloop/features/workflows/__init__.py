"""Storing workflows, and starting, following, resuming and aborting their runs, through the API."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.workflows import routes
from everloop.features.workflows.leaf_agents import LeafAgents
from everloop.features.workflows.service import WorkflowService
from everloop.features.workflows.stored import StoredWorkflowService


class WorkflowsFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {404: ("run_not_found", "workflow_not_found")}

    def __init__(self, core: Core) -> None:
        leaf_agents = LeafAgents(core.agents, core.runtime.agents)
        self.services = [
            WorkflowService(
                core.writer, core.workflow_engine, core.agents, leaf_agents, core.resumes, core.aborts, core.signals
            ),
            StoredWorkflowService(core.db, core.agents, leaf_agents),
        ]
