"""Compares a project's agents with those of a service's tenants, and stores them there, through the public API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from everloop import config, settings
from everloop.cli.client import explain
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen
from everloop.cli.spec_diff import changed_lines, labelled
from everloop.declared.project import declared_agents, import_plugins, with_subagents
from everloop.domain.declared_agent import DeclaredAgent
from everloop_client import ApiError, Everloop, EverloopError, Forbidden, InvalidRequest, Unauthorized, Unreachable
from everloop_client.types import AgentDiff

Plan = list[tuple[DeclaredAgent, AgentDiff]]


def project_agents(names: list[str]) -> list[DeclaredAgent]:
    """Return the named agents of the project in the working folder, or all of them, each after its sub-agents."""
    loaded = settings.load()
    project = config.load(loaded.config, only=("plugins", "agents"))
    found = {agent.name: agent for agent in declared_agents(project, import_plugins(project, loaded.plugins))}
    if not found:
        raise CommandError("No agent is declared here. Run this in the folder that has the project's everloop.toml.")
    if unknown := [name for name in names if name not in found]:
        raise CommandError(f"The project has no agent {unknown[0]}. It has: {', '.join(found)}.")
    return with_subagents(found, names) if names else list(found.values())


def find_tenants(client: Everloop, names: list[str], everyone: bool) -> list[str | None]:
    """Return the tenants to work on. None stands for the key's own."""
    try:
        if everyone:
            return [tenant["id"] for tenant in client.list_tenants()]
        # The service ignores the tenant that another key names, so that key would push to its own tenant each time.
        return [client.get_tenant(name)["id"] for name in dict.fromkeys(names)] or [None]
    except Forbidden:
        raise CommandError("--tenant and --all-tenants need the service's admin key in EVERLOOP_API_KEY.") from None


@dataclass(slots=True)
class Outcome:
    changed: int = 0
    unchanged: int = 0
    failed: list[str | None] = field(default_factory=list)
    """The tenants that were not finished."""


class _Refused(Exception):
    """The service would not take some of the agents. Each argument is a reason, with its file and line."""


class Rollout:
    """Works through the tenants in turn. One that refuses an agent gets none, and does not hold up the others."""

    def __init__(
        self, client: Everloop, agents: list[DeclaredAgent], tenants: list[str | None], out: Screen, errors: Screen
    ) -> None:
        self._client, self._agents, self._tenants = client, agents, tenants
        self._out, self._errors = out, errors
        self._outcome = Outcome()

    def diff(self) -> Outcome:
        return self._for_each_tenant(self._show, "to push")

    def push(self) -> Outcome:
        return self._for_each_tenant(self._store, "pushed")

    def _for_each_tenant(self, act: Callable[[Everloop, str, Plan], None], changed_label: str) -> Outcome:
        outcome = self._outcome
        for position, tenant in enumerate(self._tenants):
            client, prefix = (self._client.with_options(tenant=tenant), f"{tenant}/") if tenant else (self._client, "")
            try:
                act(client, prefix, self._plan(client))
            except KeyboardInterrupt:
                outcome.failed += self._tenants[position:]
                break
            except (_Refused, EverloopError) as error:
                for reason in error.args if isinstance(error, _Refused) else [explain(error)]:
                    self._errors.line(f"{tenant}: {reason}" if tenant else reason)
                # The tenants that are left would each wait for the same failure.
                if isinstance(error, Unreachable | Unauthorized):
                    outcome.failed += self._tenants[position:]
                    break
                outcome.failed.append(tenant)
        summary = f"{outcome.changed} {changed_label}, {outcome.unchanged} unchanged"
        if failed := ", ".join(filter(None, outcome.failed)):
            summary += f". Not finished, in {len(outcome.failed)} of {len(self._tenants)} tenants: {failed}"
        elif outcome.failed:
            summary += ". Not finished"
        self._out.line(f"{summary}.")
        return outcome

    def _plan(self, client: Everloop) -> Plan:
        """Have the service check every agent, and return those that differ from what it has."""
        plan, reasons = [], []
        for agent in self._agents:
            try:
                plan.append((agent, client.diff_agent(agent.name, _body(agent))))
            except ApiError as error:
                if not (isinstance(error, InvalidRequest) or error.code == "not_granted"):
                    raise
                faults = [(each["field"], each["message"]) for each in error.problem.get("errors") or ()]
                reasons += [agent.describe(*fault) for fault in faults or [("", error.detail)]]
        if reasons:
            raise _Refused(*(f"the service refuses {reason}" for reason in reasons))
        self._outcome.unchanged += sum(not found["changes"] for _, found in plan)
        return [(agent, found) for agent, found in plan if found["changes"]]

    def _show(self, _: Everloop, prefix: str, plan: Plan) -> None:
        for agent, found in plan:
            self._outcome.changed += 1
            state = f"differs from version {found['version']}" if found["version"] else "new"
            self._out.line(f"{prefix}{agent.name}: {state}")
            for line in changed_lines(found["before"], found["after"]):
                self._out.line(f"  {line}")
            for secret in found["changed_secrets"]:
                self._out.line(f"  ~ {labelled(secret, found['after'])} has another secret")

    def _store(self, client: Everloop, prefix: str, plan: Plan) -> None:
        for position, (agent, found) in enumerate(plan):
            try:
                version = client.put_agent(agent.name, _body(agent))["version"]
            except (EverloopError, KeyboardInterrupt) as error:
                is_refused = isinstance(error, ApiError) and error.status < 500
                self._out.line(f"{prefix}{agent.name}: {'not pushed' if is_refused else 'not known to be pushed'}")
                for later, _ in plan[position + 1 :]:
                    self._out.line(f"{prefix}{later.name}: not pushed")
                raise
            self._outcome.changed += 1
            what = "new secrets for version" if version == found["version"] else "version"
            self._out.line(f"{prefix}{agent.name}: pushed {what} {version}")


def _body(agent: DeclaredAgent) -> Any:
    """Return only what the project wrote, so that the service fills in its own defaults."""
    return agent.spec.model_dump(mode="json", exclude_unset=True)
