"""Carries out a `spawn_agent` call, by creating a child session that works on one task."""

from everloop.domain import jsontext, offload
from everloop.domain.agent import ChildLimits
from everloop.domain.call import Result
from everloop.domain.send import Options
from everloop.loop.children.spawner import ChildSpawner, ChildSpec, DelegatedCall, DelegationRefused
from everloop.loop.children.tasks import receipt
from everloop.store import agents
from everloop.store.agents import AgentBinding
from everloop.tools.arguments import schema_fault


async def spawn_agent(spawner: ChildSpawner, delegated: DelegatedCall) -> Result | None:
    """Create the sub-agent. Return its task id as the call's result if it runs in the background, or else None."""
    arguments = jsontext.parse(delegated.call.arguments)
    schema = arguments.get("output_schema")
    if schema and (fault := await offload.run(schema_fault, schema)):
        raise DelegationRefused(f"output_schema is {fault}.")
    background = bool(arguments.get("background")) and delegated.may_run_in_background
    settings = delegated.agent.spec.subagents
    if (model := arguments.get("model")) and model not in settings.models:
        choices = f" You may name: {', '.join(settings.models)}." if settings.models else ""
        raise DelegationRefused(f"You may not choose the model {str(model)[:64]!r}.{choices} Or name none.")
    asked = ChildLimits.model_validate(arguments.get("limits") or {})
    child_spec = ChildSpec(
        "agent",
        delegated.call.id,
        await find_allowed_agent(delegated, arguments.get("agent")),
        delegated.with_budget(delegated.grant(arguments.get("tools")), background, settings.limits, asked),
        arguments["task"],
        instructions=delegated.child_instructions(arguments.get("agent"), arguments.get("instructions")),
        options=Options(output_schema=schema, model=model or None),
        lifecycle=settings.lifecycle,
        background=background,
    )
    child = await spawner.spawn(delegated.tx, delegated.parent, child_spec)
    await spawner.committer.write(delegated.tx, child)
    return receipt(child.session.public_id, "It works in the background") if child_spec.background else None


async def find_allowed_agent(delegated: DelegatedCall, name: str | None) -> AgentBinding:
    """Return the agent that a model asked for: its own, or the latest version of one that its spec lists."""
    if not name or delegated.is_own_agent(name):
        return delegated.binding
    allowed, tenant_id = delegated.agent.spec.subagents.agents or [], delegated.parent.session.tenant_id
    if not (found := name in allowed and await agents.find_id(delegated.tx, tenant_id, name)):
        choices = f" You may name: {', '.join(allowed)}." if allowed else ""
        raise DelegationRefused(f"There is no agent {str(name)[:64]!r}.{choices} Name none for one like yourself.")
    return AgentBinding(found[0], name, found[1])
