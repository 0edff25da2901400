"""Builds the loop's dependencies and wires them together."""

from contextlib import AsyncExitStack
from functools import partial

from everloop.config import Config
from everloop.domain.parking import ParkingPolicy
from everloop.hooks.custom import CustomHooks
from everloop.loop.agent_catalog import AgentCatalog
from everloop.loop.children.deferral import defer
from everloop.loop.children.spawner import ChildSpawner, Delegation, delegate
from everloop.loop.children.subagents import spawn_agent
from everloop.loop.children.tasks import start_task
from everloop.loop.committer import Committer
from everloop.loop.ledger import Ledger
from everloop.loop.policies.chain import PolicyChain
from everloop.loop.policies.memory import MemoryPolicy
from everloop.loop.policies.urls import UrlPolicy
from everloop.loop.profiles import profile_of
from everloop.loop.prompt.compactor import Compactor
from everloop.loop.prompt.media import media_budget
from everloop.loop.run import Retries, Runtime
from everloop.providers.models import Models
from everloop.settings import Settings
from everloop.store.tenants import TenantStore
from everloop.store.user_budgets import UserBudgets
from everloop.tools.attach_file import AttachFileToolSet
from everloop.tools.builtin import AskUserToolSet, DemoToolSet
from everloop.tools.context import ContextToolSet
from everloop.tools.delegating import SubagentToolSet, WorkflowToolSet
from everloop.tools.mcp import McpServers
from everloop.tools.memory import MemoryToolSet
from everloop.tools.outbound import OutboundClient
from everloop.tools.plugins import Plugins
from everloop.tools.recall import RecallToolSet
from everloop.tools.skills import SkillToolSet
from everloop.tools.toolbox import Toolbox
from everloop.tools.web import WebToolSet
from everloop.tools.workspace import WorkspaceToolSet
from everloop.workflows.engine import WorkflowEngine
from everloop.workflows.run_workflow_tool import run_workflow
from everloop.workspace.workspaces import Workspaces


def build_runtime(
    settings: Settings,
    config: Config,
    committer: Committer,
    models: Models,
    plugins: Plugins,
    outbound: OutboundClient,
    workspaces: Workspaces,
    works: bool,
    stack: AsyncExitStack,
) -> tuple[Runtime, WorkflowEngine]:
    """Build the runtime and the workflow engine of one process.

    `works` says whether this process runs sends. Whatever has to be closed at shutdown is pushed on `stack`.
    """
    db = committer.db
    tenants = TenantStore(db)
    budgets = UserBudgets(db, tenants)
    mcp, web = McpServers(outbound, config.mcp_servers), WebToolSet(settings.outbound_allow, config.web)
    stack.push_async_callback(mcp.close)
    stack.push_async_callback(web.close)

    toolbox = Toolbox(db, outbound, plugins, mcp, can_be_woken=lambda session: profile_of(session).can_be_woken)
    toolbox.add(AskUserToolSet())
    toolbox.add(MemoryToolSet(db))
    toolbox.add(RecallToolSet(db))
    toolbox.add(ContextToolSet(db))
    toolbox.add(DemoToolSet())
    toolbox.add(SubagentToolSet())
    toolbox.add(WorkflowToolSet())
    toolbox.add(web)
    toolbox.add(SkillToolSet(config.skills))
    toolbox.add(WorkspaceToolSet(workspaces))
    toolbox.add(AttachFileToolSet(workspaces))

    ledger = Ledger(committer)
    stack.push_async_callback(ledger.close)
    compactor = Compactor(committer, ledger, models, tenants, budgets)
    stack.push_async_callback(compactor.close)
    policies = PolicyChain(db, tenants, budgets, toolbox, MemoryPolicy(db, plugins.memories))
    policies.add(UrlPolicy(db, toolbox).hooks)
    catalog = AgentCatalog(toolbox, CustomHooks(db, outbound, plugins.hooks), policies)
    spawner = ChildSpawner(committer, catalog)
    workflow_engine = WorkflowEngine(spawner, settings.tool_retry_seconds)
    delegations: dict[str, Delegation] = {
        "task": partial(start_task, spawner),
        "agent": partial(spawn_agent, spawner),
        "workflow": partial(run_workflow, workflow_engine),
    }
    runtime = Runtime(
        committer=committer,
        agents=catalog,
        models=models,
        toolbox=toolbox,
        policies=policies,
        compactor=compactor,
        ledger=ledger,
        retries=Retries(settings.model_retries, settings.model_retry_seconds),
        parking=ParkingPolicy(settings.outage_wait_seconds, settings.outage_retry_seconds),
        tenants=tenants,
        budgets=budgets,
        media_budget=media_budget(settings.media_budget_mb),
        delegate=partial(delegate, delegations),
        defer=partial(defer, spawner),
        pools=tuple(dict.fromkeys(settings.pools)) if works else (),
    )
    return runtime, workflow_engine
