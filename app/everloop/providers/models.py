"""`Models`, through which the rest of the service looks up and calls any model."""

import asyncio
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import chain

from pydantic_core import to_json

from everloop.config import Config, ProviderConfig
from everloop.context import tokens
from everloop.domain.agent import AgentSpec, Limits
from everloop.domain.errors import SendFailed
from everloop.domain.jsontext import Json
from everloop.domain.model import PER_CALL_FIELDS, Model
from everloop.domain.prompt import ModelReply
from everloop.domain.tenant import TenantLimits
from everloop.domain.usage import Usage
from everloop.providers import discovery
from everloop.providers.demo import DemoProvider, validate_script
from everloop.providers.endpoints import Endpoint, find_endpoints, missing_extra_error
from everloop.providers.formats import wire_format
from everloop.providers.interface import ModelCall, OnDelta, Provider, Request, Transport, request_hash
from everloop.providers.model_settings import adapt_settings
from everloop.providers.registry import ANY_MODEL, ModelRegistry
from everloop.providers.remote_provider import RemoteProvider
from everloop.providers.text_calls import without_native_tools
from everloop.providers.transports.plugin import PluginTransport
from everloop.settings import DEMO_MODEL, Settings
from everloop.store.shared_counts import SharedCounts
from everloop.tools.plugins import PluginProvider

_MAX_NAMES_SHOWN = 40
_MAX_NAMES_LISTED = 1000
_LIST_AGAIN_SECONDS = 60
_COST_LIMITS = ("max_cost", "max_cost_per_day", "max_session_cost")
_TENANT_LIMIT = "the tenant's max_cost_per_day"


class Models:
    """Resolves model names, calls models, and remembers the profile adjustments that each turned out to need.

    A process has one instance, which owns the connections to all providers.
    """

    def __init__(
        self,
        settings: Settings,
        config: Config,
        plugins: Mapping[str, PluginProvider] | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._settings = settings
        self._plugins = plugins or {}
        config = _with_plugin_profiles(self._plugins, config)
        self._registry = ModelRegistry(config, find_endpoints(config, environment, self._plugins))
        self._providers: dict[str, RemoteProvider] = {}
        self._counts: SharedCounts | None = None
        self._learned: dict[str, Json] = {}
        """The profile adjustments that have worked, by model name."""
        self._list_after: dict[str, float] = {}
        """The monotonic time before which each provider is not asked for its model list again."""
        self.default = self._choose_default()
        """The name of the model that an agent uses if it names none."""

    def share_limits(self, counts: SharedCounts) -> None:
        """Make each `max_concurrent_calls` that is configured hold across processes."""
        self._counts = counts

    def describe(self, name: str) -> Model:
        """Return what is already known about a model, without learned adjustments. This does no I/O and never fails."""
        return self._registry.describe(name)

    def resolve_cached(self, name: str) -> Model | None:
        """Return the same model as `resolve`, or None if that would need a request to the provider."""
        model = self.describe(name)
        if self._needs_model_list(model) or _needs_ollama_window(model):
            return None
        return self._with_learned_adjustments(model)

    async def resolve(self, name: str) -> Model:
        """Return the model ready to call, with its learned adjustments. Raises SendFailed.

        If the model's id or context window is unknown, this asks the provider first.
        """
        if self._needs_model_list(model := self.describe(name)):
            try:
                await self._fetch_model_list(model)
            except SendFailed:
                if model.id == ANY_MODEL:
                    raise
        if (model := self.describe(name)).id == ANY_MODEL:
            raise SendFailed("invalid_request", self._suggest_models(f"{model.provider} has no default model.", model))
        if _needs_ollama_window(model) and (
            window := await discovery.fetch_ollama_window(self._get_provider(model), model.id)
        ):
            self._registry.record_loaded_window(model, window)
        return self._with_learned_adjustments(self.describe(name))

    def learn(self, model: Model) -> None:
        """Remember the adjustments with which a call has just succeeded, except those that apply to one call only."""
        if lasting := {name: value for name, value in model.adjustments.items() if name not in PER_CALL_FIELDS}:
            self._learned[model.name] = lasting

    async def check_default_model(self) -> str | None:
        """Ask the default model's provider about it at start-up. Return a warning for the operator, or None."""
        if (model := self.describe(self.default)).provider == DEMO_MODEL:
            return None
        try:
            # Only the server's list shows whether a name such as openai/gpt-oss is a model id or has a provider prefix.
            await self._fetch_model_list(model)
            self.default = self._choose_default()
            model = await self.resolve(self.default)
        except SendFailed as failure:
            return failure.message
        offered = self._registry.offered.get(model.provider)
        if not offered or {model.id, f"{model.id}:latest"} & set(offered):
            return None
        return self._suggest_models(f"The provider does not list {model.id}.", model)

    async def known_names(self) -> list[str]:
        """Return the default model, the aliases, the models that each configured provider lists, and the demo model."""
        configured = [endpoint for endpoint in self._registry.endpoints.values() if endpoint.is_configured]
        listed = await asyncio.gather(*map(self._listed_names, configured))
        return list(dict.fromkeys(chain([self.default], self._registry.alias_names, *listed, [DEMO_MODEL])))

    def exclude_port(self, port: int) -> None:
        """Forget any unconfigured local provider whose default port is `port`, because this service listens there."""
        known = self._registry.endpoints
        for name in [name for name, e in known.items() if not e.is_configured and e.host.endswith(f":{port}")]:
            del known[name]
        self._registry.describe.cache_clear()

    def missing_provider(self, model: Model) -> str | None:
        """Return a message that says how to set up the model's provider, or None if the provider is ready."""
        endpoint = self._registry.endpoints.get(model.provider)
        if endpoint and endpoint.region:
            return missing_extra_error(endpoint.name)
        return self._registry.missing_provider(model)

    def ignored_settings(self, call: ModelCall) -> list[str]:
        """Return the names of the call's settings that are not sent because the model would reject them."""
        return adapt_settings(call.settings, call.model, bool(call.prompt.tools))[1]

    async def request(self, call: ModelCall) -> Request:
        """Encode a call in its model's wire format, without sending it."""
        profile, prompt = call.model.profile, call.prompt
        wire = wire_format(profile.api)
        if profile.tools != "native":
            prompt = without_native_tools(prompt, describe=profile.tools == "prompt")
        call = replace(call, prompt=prompt, settings=adapt_settings(call.settings, call.model, bool(prompt.tools))[0])
        for module in wire.slow_imports(call):
            await asyncio.to_thread(import_module, module)
        body = wire.body(call)
        return Request(profile.api, wire.path, to_json(body), wire.headers(body), call.context)

    async def complete(self, call: ModelCall, on_delta: OnDelta) -> ModelReply:
        """Call the model, stream its reply to `on_delta`, and return the reply with its usage. Raises SendFailed."""
        request = await self.request(call)
        call.meter.request_hash = request_hash(request.body)
        reply = await self.provider_for(call).complete(call, request, on_delta)
        # Some servers count only the input, and report no output tokens for a reply that has text.
        is_uncounted = bool(reply.text) and not call.meter.usage.output_tokens
        reply.usage = _calculate_usage(call, ended=reply.finish != "length" and not is_uncounted)
        return reply

    def provider_for(self, call: ModelCall) -> Provider:
        return DemoProvider() if call.model.provider == DEMO_MODEL else self._get_provider(call.model)

    def promote(self, session_ids: Collection[int]) -> None:
        """Let these sessions' calls, if they wait for a provider's limit, go ahead of background work."""
        for provider in self._providers.values():
            provider.call_slots.promote(session_ids)

    def validation_errors(self, agent: AgentSpec, tenant: TenantLimits) -> Iterator[tuple[str, str]]:
        """Yield the field path and the message of each error in the agent's model configuration."""
        used = [agent.model or self.default, *agent.fallback_models, *agent.models]
        if "script" in agent.model_settings:
            if all(self.describe(name).provider != DEMO_MODEL for name in used):
                yield "model_settings.script", f'only the demo model takes a script; set "model": "{DEMO_MODEL}"'
            yield from validate_script(agent.model_settings["script"])
        limit = cost_limit_name(agent.limits, tenant)
        if limit and (unpriced := self._first_unpriced([*used, *agent.helper_models])):
            yield (
                ("model", f"{limit}: {needs_price(unpriced)}")
                if limit == _TENANT_LIMIT
                else (limit, needs_price(unpriced))
            )
        children = agent.subagents
        if children.limits.max_cost and (
            unpriced := self._first_unpriced([children.model or used[0], *children.models])
        ):
            yield "subagents.limits.max_cost", needs_price(unpriced)

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def _first_unpriced(self, names: list[str]) -> str | None:
        return next((name for name in names if not self.describe(name).price), None)

    def _choose_default(self) -> str:
        provider = self._registry.default_provider
        if self._settings.model or provider in (None, DEMO_MODEL):
            return self._settings.model or DEMO_MODEL
        name = self._registry.default_model(provider or "")
        return name if name and self.describe(name).provider == provider else f"{provider}/{name or ANY_MODEL}"

    def _with_learned_adjustments(self, model: Model) -> Model:
        return model.adjusted(self._learned.get(model.name, {}))

    def _needs_model_list(self, model: Model) -> bool:
        """Return True if the model's id or context window is unknown, and the provider's model list may supply it.

        This happens, for example, when the provider starts after the service.
        """
        if model.id == ANY_MODEL:
            return True
        if model.window or model.provider in self._registry.offered or model.provider not in self._registry.endpoints:
            return False
        return time.monotonic() >= self._list_after.get(model.provider, 0)

    async def _fetch_model_list(self, model: Model) -> None:
        provider = self._get_provider(model)
        if not provider.endpoint.has_model_list:
            return self._registry.record_listing(model.provider, {})
        self._list_after[model.provider] = time.monotonic() + _LIST_AGAIN_SECONDS
        self._registry.record_listing(model.provider, await discovery.list_models(provider))

    async def _listed_names(self, endpoint: Endpoint) -> list[str]:
        """Ask a provider for its models. The answer is not recorded, so that looking changes no price or window."""
        ids: Collection[str] = ()
        if endpoint.has_model_list:
            with suppress(SendFailed):
                ids = await discovery.list_models(self._get_provider(self.describe(f"{endpoint.name}/{ANY_MODEL}")))
        return [self._registry.name_of(endpoint.name, id_) for id_ in sorted(ids)[:_MAX_NAMES_LISTED]]

    def _suggest_models(self, problem: str, model: Model) -> str:
        """Add advice, and the names of the provider's models, to an error message."""
        offered = sorted(self._registry.offered.get(model.provider, ()))
        names = ", ".join(offered[:_MAX_NAMES_SHOWN]) + (", …" if len(offered) > _MAX_NAMES_SHOWN else "")
        choice = f"one on offer: {names}" if names else "one of its models."
        return f"{problem} Set EVERLOOP_MODEL or --model to {choice}"

    def _get_provider(self, model: Model) -> RemoteProvider:
        if model.provider not in self._providers:
            if fault := self.missing_provider(model):
                raise SendFailed("auth", fault)
            endpoint = self._registry.endpoints[model.provider]
            seconds = self._settings.model_timeout_seconds, self._settings.model_stall_seconds
            self._providers[model.provider] = RemoteProvider(
                endpoint, partial(self._create_transport, endpoint), *seconds, counts=lambda: self._counts
            )
        return self._providers[model.provider]

    def _create_transport(self, endpoint: Endpoint, api: str) -> Transport:
        if plugin := self._plugins.get(endpoint.name):
            return PluginTransport(plugin)
        # These import the HTTP libraries, which a process that calls no provider does not need.
        from everloop.providers.transports.clouds import cloud_transport
        from everloop.providers.transports.http import HttpTransport, connection_failure

        try:
            return cloud_transport(endpoint, api) if endpoint.region else HttpTransport(endpoint)
        except Exception as error:  # noqa: BLE001
            # Each SDK raises its own exception type for a bad URL, proxy or region when its client is created.
            raise connection_failure(endpoint, error) from None


def cost_limit_name(agent: Limits, tenant: TenantLimits) -> str | None:
    """Name a cost limit that the agent or its tenant has. Return None if neither has one."""
    own = next((f"limits.{name}" for name in _COST_LIMITS if getattr(agent, name)), None)
    return own or (_TENANT_LIMIT if tenant.max_cost_per_day else None)


def needs_price(model_name: str) -> str:
    """Return the reason for which a model with no price is refused under a cost limit."""
    return f"a cost limit needs a model with a price; give {model_name} one in everloop.toml"


def partial_usage(call: ModelCall, error: BaseException) -> Usage | None:
    """Return the usage of a call that was cancelled or broke off, or None if the provider rejected it outright."""
    return _calculate_usage(call, ended=False) if call.meter.has_usage or not isinstance(error, SendFailed) else None


def _calculate_usage(call: ModelCall, ended: bool) -> Usage:
    """Return a call's usage and cost, from the provider's counts, or estimated if those are missing or stale."""
    meter, model = call.meter, call.model
    usage, estimated_output = meter.usage, meter.chars // tokens.CHARS_PER_TOKEN + 1
    if not usage.input_tokens:
        usage = Usage(tokens.of_prompt(call.prompt), estimated_output, estimated=True)
    elif not ended and usage.output_tokens < estimated_output // 2:
        usage = replace(usage, output_tokens=estimated_output, cost=None, estimated=True)
    # The operator's price takes precedence, then the cost that the provider reported, then the published price.
    if model.price and (usage.cost is None or model.has_configured_price):
        return replace(usage, cost=model.price.of(usage, meter.cache_writes))
    return usage


def _needs_ollama_window(model: Model) -> bool:
    """Return True for an Ollama model whose context window will be known only once the model is loaded."""
    return model.provider == "ollama" and not model.window


def _with_plugin_profiles(plugins: Mapping[str, PluginProvider], config: Config) -> Config:
    """Return the config with each plugin provider's declared profile added.

    Fields in `everloop.toml` take precedence.
    """
    providers = dict(config.providers)
    for name, plugin in plugins.items():
        given = providers.get(name, ProviderConfig())
        providers[name] = given.model_copy(update={"profile": plugin.profile | (given.profile or {})})
    return config.model_copy(update={"providers": providers})
