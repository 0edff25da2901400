"""Users' hooks: the plugin functions and HTTP endpoints that an agent's spec lists."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from copy import deepcopy
from functools import partial
from hashlib import sha256

from pydantic import ValidationError

from everloop.domain.agent import AgentSpec
from everloop.domain.errors import DatabaseUnavailable, SendFailed, describe_error
from everloop.domain.hook import HookSpec
from everloop.domain.jsontext import dump, parse
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.text import clean, shorten
from everloop.hooks import bridge, events, points
from everloop.hooks.dispatch import Hooks
from everloop.hooks.endpoint import Endpoint
from everloop.hooks.event_validation import validate_event
from everloop.hooks.tool_filter import ToolFilters, concerns
from everloop.store.database import Database
from everloop.tools.http import secret_fault
from everloop.tools.outbound import OutboundClient, OutboundError
from everloop.tools.plugins import PluginHook
from everloop.tools.request_secrets import RequestSecrets

HookCaller = Callable[[events.Event, Session], Awaitable[events.Action | None]]
"""Calls one user's hook. The hook may change the event in place, and may return an action."""


class CustomHooks:
    """Validates the `hooks` of a spec, and turns them into hooks that the loop can run."""

    def __init__(self, db: Database, outbound: OutboundClient, plugins: dict[str, PluginHook]) -> None:
        self._db = db
        self._outbound = outbound
        self._plugins = plugins

    def faults(self, agent: AgentSpec) -> Iterator[tuple[str, str]]:
        """Yield a field and a message for each problem with the spec's hooks."""
        for position, spec in enumerate(agent.hooks):
            plugin = None if spec.url else self._plugins.get(spec.name or "")
            if not (spec.url or plugin):
                loaded = ", ".join(self._plugins) or "none"
                yield f"hooks.{position}.name", f"no plugin defines the hook {spec.name}; they define: {loaded}"
            elif plugin and spec.point not in (None, plugin.point):
                yield f"hooks.{position}.point", f"{spec.name} is a hook for {plugin.point}"
            elif spec.tools is not None and not (plugin.point if plugin else spec.point or "").startswith("tool."):
                yield f"hooks.{position}.tools", "only a hook at a tool point can name tools"
            if fault := secret_fault(spec.secret):
                yield f"hooks.{position}.secret", fault

    def build(self, agent: AgentSpec, agent_id: int, filters: ToolFilters) -> Hooks:
        """Return the hooks that the spec lists, in its order."""
        hooks = Hooks()
        for position, spec in enumerate(agent.hooks):
            call_hook: HookCaller = _missing_plugin
            # A missing plugin may be a guard, so it must fail. If its point is unknown, it fails at the first one.
            point = spec.point or "send.start"
            if spec.url:
                call_hook = Endpoint(spec, RequestSecrets(self._db, agent_id), self._outbound)
            elif plugin := self._plugins.get(spec.name or ""):
                call_hook, point = partial(_call_plugin, plugin), plugin.point
            hooks = hooks.plus(
                points.BY_NAME[point], partial(_run_user_hook, spec, position, filters.names(spec), call_hook)
            )
        return hooks


async def _run_user_hook(
    spec: HookSpec, position: int, tools: frozenset[str] | None, call_hook: HookCaller, point: points.Point
) -> points.PointAction | None:
    """Call a user's hook with a copy of the point, validate its changes and its action, and then apply them."""
    if not concerns(point, tools):
        return None
    event_class, session = events.BY_POINT[point.name], point.context.session
    fields = dump(await bridge.event_fields(point))
    # The id depends only on the event, so it stays the same when a crash makes the hook run again.
    digest = sha256(
        f"{session.workspace_name} {point.name} {position} {getattr(point, 'call_id', '')} {fields}".encode()
    ).hexdigest()
    before = validate_event(event_class, parse(fields) | {"delivery_id": f"hook_{digest[:32]}"})
    try:
        async with asyncio.timeout(spec.timeout_seconds) as deadline:
            answer = await call_hook(event := deepcopy(before), session)
        after = validate_event(event_class, parse(dump(vars(event))))
        changes = {n: getattr(after, n) for n in event_class.changeable() if getattr(after, n) != getattr(before, n)}
        if (action := bridge.to_point_action(answer)) and not isinstance(action, point.actions):
            raise ValueError(f"the action {action.name} is not allowed at this point")
        await bridge.apply_changes(point, changes, spec.label)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        cause = (
            f"No answer came within {spec.timeout_seconds:g} seconds."
            if deadline.expired()
            else _describe_failure(error)
        )
        point.audit("error", spec.label, cause)
        log.warning("a hook failed", session=session.public_id, point=point.name, hook=spec.label, cause=cause)
        if spec.on_error == "continue":
            return None
        raise SendFailed("hook_failed", f"The {point.name} hook {spec.label} failed. {cause}") from None
    if changed := [name for name in changes if name != "inject"]:
        point.audit("change", spec.label, ", ".join(changed))
    if action:
        point.audit(action.name, spec.label)
    return action


def _describe_failure(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        text = f"Its answer cannot be used: {'.'.join(map(str, fault['loc'])) or 'input'}: {fault['msg']}"
    else:
        text = str(error) if isinstance(error, OutboundError | DatabaseUnavailable) else describe_error(error)
    return shorten(clean(text), 500)


async def _call_plugin(plugin: PluginHook, event: events.Event, _: Session) -> events.Action | None:
    answer: events.Action | None = await plugin.function(event)
    return answer


async def _missing_plugin(event: events.Event, _: Session) -> None:
    raise LookupError("no plugin that this process has loaded defines it")
