"""Carries out a `run_workflow` call. The run gets no more tools or budget than the send whose model wrote it."""

from functools import partial
from typing import Any

from everloop.domain import jsontext, offload
from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.domain.workflow import Workflow
from everloop.loop.children.spawner import ChildSpec, DelegatedCall, DelegationRefused
from everloop.loop.children.subagents import find_allowed_agent
from everloop.loop.children.tasks import receipt
from everloop.store.agents import AgentBinding
from everloop.tools.blanks import without_blanks
from everloop.workflows.engine import RUN_INPUT, WorkflowEngine
from everloop.workflows.tool_checks import tool_faults
from everloop.workflows.validation import Fault, validate_spec

_CHILD_FIELDS = ("root", "steps", "branches", "body", "default")


async def run_workflow(engine: WorkflowEngine, delegated: DelegatedCall) -> Result | None:
    """Validate the model's spec and start the run. Return its task id as the result if it is detached, or else None."""
    arguments = jsontext.parse(delegated.call.arguments)
    arguments["spec"] = _without_blank_fields(arguments["spec"])
    validate = partial(validate_spec, arguments["spec"], "spec", delegated.agent.spec.limits.max_rounds)
    for _, leaf in (await offload.run(validate)).leaves:
        _flatten_inline_agent(leaf)
    validation = await offload.run(validate)
    detached = bool(arguments.get("detached")) and delegated.may_run_in_background
    agents = {"": delegated.binding}
    for path, leaf in validation.leaves:
        if leaf["type"] == "wait":
            validation.faults += _wait_faults(path, leaf, detached)
        else:
            validation.faults += await _resolve_leaf(delegated, path, leaf, agents)
    validation.raise_faults()
    for leaf in (leaf for _, leaf in validation.leaves if leaf["type"] == "agent"):
        if added := delegated.child_instructions(leaf.get("agent"), leaf.get("instructions")):
            leaf.update(instructions=added.text, replace_instructions=added.replaces)

    lifecycle = delegated.agent.spec.subagents.lifecycle
    grant = delegated.with_budget(delegated.grant(), detached)
    child_spec = ChildSpec(
        "workflow", delegated.call.id, delegated.binding, grant, RUN_INPUT, lifecycle=lifecycle, background=detached
    )
    run = await engine.spawner.spawn(delegated.tx, delegated.parent, child_spec)
    await engine.begin(
        delegated.tx, run, Workflow.model_validate(arguments["spec"]), arguments.get("input", ""), agents
    )
    await engine.spawner.committer.write(delegated.tx, run)
    return receipt(run.session.public_id, "It runs in the background") if detached else None


def _without_blank_fields(node: Any) -> Any:
    """Remove blank optional fields from every node. The tool's schema does not describe nodes, so it cannot."""
    if isinstance(node, list):
        return [_without_blank_fields(item) for item in node]
    if not isinstance(node, dict):
        return node
    loops_over_items = node.get("type") == "foreach" and not node.get("items_from")
    node = without_blanks(node, required=("items",) if loops_over_items else (), may_be_empty=("tools",))
    children = {name: _without_blank_fields(node[name]) for name in _CHILD_FIELDS if name in node}
    if isinstance(cases := node.get("cases"), dict):
        children["cases"] = {value: _without_blank_fields(case) for value, case in cases.items()}
    return node | children


def _flatten_inline_agent(leaf: Json) -> None:
    """Move the fields of a leaf's inline agent onto the leaf.

    A model may only narrow its own agent, by instructions and tools, and a leaf has fields of its own for both.
    """
    if (
        leaf["type"] == "agent"
        and isinstance(spec := leaf.get("agent"), dict)
        and set(spec) <= {"instructions", "tools"}
    ):
        leaf.update(leaf.pop("agent"))
        if isinstance(leaf.get("tools"), list):
            leaf["tools"] = [_tool_name(tool) for tool in leaf["tools"]]


def _tool_name(tool: Any) -> Any:
    return tool.get("name") if isinstance(tool, dict) and set(tool) <= {"type", "name"} else tool


async def _resolve_leaf(
    delegated: DelegatedCall, path: str, leaf: Json, agents: dict[str, AgentBinding]
) -> list[Fault]:
    """Add the leaf's agent to `agents`, expand its tools to a list of names, and return what is wrong with either."""
    faults = []
    if leaf.pop("replace_instructions", False):
        faults.append((f"{path}.replace_instructions", "leave this out; you can only add to an agent's instructions"))
    try:
        if isinstance(name := leaf.get("agent"), dict):
            raise DelegationRefused("name an agent, or leave this out; a leaf may have its own instructions and tools")
        if isinstance(name, str) and name not in agents:
            agents[name] = await find_allowed_agent(delegated, name)
    except DelegationRefused as refusal:
        faults.append((f"{path}.agent", str(refusal)))
    try:
        if isinstance(tools := leaf.get("tools"), list):
            leaf["tools"] = delegated.grant([tool for tool in tools if isinstance(tool, str)]).tools
    except DelegationRefused as refusal:
        faults.append((f"{path}.tools", str(refusal)))
    if leaf["type"] == "tool" and isinstance(name := leaf.get("tool"), str):
        found = await offload.run(tool_faults, path, leaf, delegated.tools)
        if not found and name not in delegated.tools:
            found = [(f"{path}.tool", f"You have no tool {name[:80]!r}. You have: {', '.join(delegated.tools)}.")]
        elif not found and delegated.tools[name].private:
            # Its arguments and its result would be copied into a call of `run_workflow`, which is not private.
            found = [(f"{path}.tool", f"{name} is private; call it yourself, outside a workflow")]
        faults += found
    return faults


def _wait_faults(path: str, leaf: Json, detached: bool) -> list[Fault]:
    """Refuse a question, which would go past the hooks and policy of `ask_user`, and a wait that holds up a reply."""
    if leaf.get("question") is not None:
        return [(f"{path}.question", "to ask a person, call ask_user in a tool node, if you have that tool")]
    return [] if detached else [(path, "only a detached run may wait for a time")]
