"""From a model's name to its provider, and one call of it."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from pydantic_core import to_json

from app.config import Alias, Config, profile_of
from app.context import tokens
from app.domain.agent import AgentSpec
from app.domain.errors import SendFailed, SetupError
from app.domain.jsontext import Json
from app.domain.model import Model
from app.domain.prompt import Reply
from app.domain.usage import Usage
from app.providers import discovery
from app.providers.anthropic import request as anthropic
from app.providers.demo import DemoProvider, script_faults
from app.providers.endpoints import HOSTED, LOCAL, endpoints
from app.providers.openai import request as openai
from app.providers.provider import ModelCall, OnDelta, Provider, request_hash
from app.providers.remote import RemoteProvider
from app.settings import DEMO_MODEL, Settings

_BODIES = {"openai": openai.request_body, "anthropic": anthropic.request_body}
_USUAL_MODELS = {"openai": "gpt-5-mini", "anthropic": "claude-sonnet-5-6"}
_VENDORS = ("openai", "anthropic", "deepseek", "mistral")
_NAMES_SHOWN = 40
_FOR_ONE_CALL = ("output_cap", "schema_refused")


class Models:
    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings = settings
        self._aliases = config.models
        self._endpoints = endpoints(config, os.environ)
        usable = [name for name in self._endpoints if self._endpoints[name].was_set_up]
        self._default_provider = config.default_provider or next(iter(usable), None)
        self._providers: dict[str, RemoteProvider] = {}
        self._offered: dict[str, dict[str, int | None]] = {}
        self._learned: dict[str, Json] = {}
        self._described = lru_cache(self.describe)
        """Cleared whenever `_offered` changes."""
        self.default = settings.model or _USUAL_MODELS.get(self._default_provider or "", DEMO_MODEL)
        named = {"default_provider": config.default_provider}
        for place, name in (named | {f"models.{key}.provider": a.provider for key, a in config.models.items()}).items():
            if name and name not in (*self._endpoints, *HOSTED, DEMO_MODEL):
                raise SetupError(f"EVERLOOP_CONFIG: {place}: there is no provider {name}")

    def describe(self, name: str) -> Model:
        """Never fails: the model of a provider that is not set up has that provider's name, or none."""
        alias = self._aliases.get(name, Alias())
        provider, id_ = (alias.provider, alias.model or name) if alias.provider else self._place(alias.model or name)
        endpoint = self._endpoints.get(provider)
        model = Model(name, provider, id_, max_output=alias.max_output, price=alias.price)
        profile = profile_of(alias.profile, endpoint.profile if endpoint else model.profile)
        fixed: Json = {"api": endpoint.profile.api} if endpoint and alias.profile else {}
        fixed |= {} if alias.media is None else {"media": alias.media}
        window = alias.window or self._offered.get(provider, {}).get(id_)
        return replace(model, profile=profile.model_copy(update=fixed) if fixed else profile, window=window)

    def at_hand(self, name: str) -> Model | None:
        """As `resolve`, unless that would have to ask the provider."""
        model = self._described(name)
        return None if _hides_window(model) else model.adjusted(self._learned.get(name, {}))

    async def resolve(self, name: str) -> Model:
        """Ready to call, with all that has been learned about it."""
        model = self._described(name)
        if _hides_window(model):
            provider, url = await self._remote(model), self._endpoints["ollama"].base_url
            if window := await discovery.ollama_window(provider, url, model.id):
                self._offered.setdefault("ollama", {})[model.id] = window
                self._described.cache_clear()
                model = self._described(name)
        return model.adjusted(self._learned.get(name, {}))

    def learn(self, model: Model) -> None:
        """Its adjustments worked."""
        self._learned[model.name] = {
            name: value for name, value in model.adjustments.items() if name not in _FOR_ONE_CALL
        }

    async def look_around(self) -> str | None:
        """At start-up: learn about the default model, and say what is wrong with it, if anything."""
        model = self.describe(self.default)
        if has_no_usual_model := model.provider == DEMO_MODEL:
            if self._settings.model or self._default_provider in (None, DEMO_MODEL):
                return None
            model = self.describe("")
        # Whether a name such as openai/gpt-oss is the server's own shows only in that server's list.
        try:
            offered = self._offered[model.provider] = await discovery.offered(await self._remote(model))
        except SendFailed as failure:
            return failure.message
        self._described.cache_clear()
        if not self._settings.model and len(offered) == 1:
            (self.default,) = offered
        elif has_no_usual_model:
            return f"{model.provider} is set up; choose a model of it with EVERLOOP_MODEL or --model."
        model = await self.resolve(self.default)
        if not offered or {model.id, f"{model.id}:latest"} & set(offered):
            return None
        names = ", ".join(sorted(offered)[:_NAMES_SHOWN]) + (", …" if len(offered) > _NAMES_SHOWN else "")
        return f"The provider does not list {model.id}. Set EVERLOOP_MODEL or --model to one on offer: {names}"

    def not_at(self, port: int) -> None:
        """The service listens there, so a local provider that is only assumed to would be the service itself."""
        assumed = (name for name, e in self._endpoints.items() if not e.was_set_up and e.host.endswith(f":{port}"))
        for name in list(assumed):
            del self._endpoints[name]

    def missing_provider(self, model: Model) -> str | None:
        if model.provider in (*self._endpoints, DEMO_MODEL):
            return None
        if model.provider in LOCAL:
            variable = f"{model.provider.upper()}_BASE_URL"
            return f"The service itself has the usual port of {model.provider}. Set {variable}, or another --port."
        if model.provider and model.provider not in HOSTED:
            known = ", ".join(dict.fromkeys([*HOSTED, *self._endpoints]))
            return f"The model {model.name} has no provider. There are: {known}."
        prefix = (model.provider or "openai").upper()
        return f"The model {model.name} has no provider. Set {prefix}_API_KEY or {prefix}_BASE_URL."

    async def prepare(self, call: ModelCall) -> None:
        """Import what `request` will need, which takes seconds, off the event loop."""
        if call.model.profile.api == "anthropic" and anthropic.takes_native_schema(call):
            await asyncio.to_thread(import_module, "anthropic")

    def request(self, call: ModelCall) -> bytes:
        return to_json(_BODIES[call.model.profile.api](call))

    async def complete(self, call: ModelCall, on_delta: OnDelta) -> Reply:
        await self.prepare(call)
        model, request = call.model, self.request(call)
        provider: Provider = DemoProvider() if model.provider == DEMO_MODEL else await self._remote(model)
        reply = await provider.complete(call, request, on_delta)
        reply.request_hash = request_hash(request)
        if not reply.usage.input_tokens:
            written = (reply.text + reply.reasoning + "".join(c.name + c.arguments for c in reply.calls)).encode()
            reply.usage = Usage(
                tokens.of_prompt(call.prompt), len(written) // tokens.CHARS_PER_TOKEN + 1, estimated=True
            )
        if model.price:
            reply.usage = replace(reply.usage, cost=model.price.of(reply.usage, reply.cache_writes))
        return reply

    def faults(self, agent: AgentSpec) -> Iterator[tuple[str, str]]:
        used = [self.describe(name) for name in (agent.model or self.default, *agent.fallback_models)]
        if "script" in agent.model_settings:
            if all(model.provider != DEMO_MODEL for model in used):
                yield "model_settings.script", f'only the demo model takes a script; set "model": "{DEMO_MODEL}"'
            yield from script_faults(agent.model_settings["script"])
        used += [self.describe(agent.context.fold_model)] if agent.context.fold_model else []
        for limit in ("max_cost", "max_cost_per_day"):
            if getattr(agent.limits, limit) and (free := next((model for model in used if not model.price), None)):
                yield (
                    f"limits.{limit}",
                    f"a cost limit needs a model with a price; give {free.name} one in everloop.toml",
                )

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def _place(self, name: str) -> tuple[str, str]:
        """`a/b` means provider `a` only if that is set up and the default provider has no model of that very name."""
        prefix, slash, rest = name.partition("/")
        default = self._default_provider
        if name == DEMO_MODEL:
            return DEMO_MODEL, name
        if not slash or name in self._offered.get(default or "", {}):
            return default or "", name
        if prefix in self._endpoints:
            return prefix, rest
        # Only a gateway has other vendors' models. A vendor must not get a prompt that was meant for another.
        endpoint = self._endpoints.get(default or "")
        is_vendor = endpoint and default in _VENDORS and endpoint.base_url == HOSTED[endpoint.name]
        return (prefix, rest) if not endpoint or is_vendor or prefix in LOCAL else (endpoint.name, name)

    async def _remote(self, model: Model) -> RemoteProvider:
        if fault := self.missing_provider(model):
            raise SendFailed("auth", fault)
        if model.provider not in self._providers:
            seconds = self._settings.model_timeout_seconds, self._settings.model_stall_seconds
            made = await asyncio.to_thread(RemoteProvider, self._endpoints[model.provider], *seconds)
            self._providers.setdefault(model.provider, made)
        return self._providers[model.provider]


def _hides_window(model: Model) -> bool:
    return model.provider == "ollama" and not model.window
