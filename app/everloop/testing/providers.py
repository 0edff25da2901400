"""The models of a test's service. Unless the test asks for real ones, no provider can be reached."""

from collections.abc import Mapping
from dataclasses import replace

from everloop.config import Config
from everloop.domain.model import Model, Price
from everloop.domain.prompt import ModelReply
from everloop.providers.endpoints import HOSTED_URLS
from everloop.providers.interface import ModelCall, OnDelta, Provider, Request
from everloop.providers.models import Models
from everloop.settings import Settings
from everloop.testing.model import ScriptedModel
from everloop.testing.requests import request_of
from everloop.tools.plugins import PluginProvider

DEFAULT_MODEL = "scripted"

_FREE = Price(input=0, output=0)


class RecordedModels(Models):
    """The usual models, which also note each request of an agent in the test's `ScriptedModel`."""

    def __init__(
        self,
        settings: Settings,
        config: Config,
        plugins: Mapping[str, PluginProvider],
        environment: Mapping[str, str],
        script: ScriptedModel,
    ) -> None:
        super().__init__(settings, config, plugins, environment)
        self._script = script

    async def complete(self, call: ModelCall, on_delta: OnDelta) -> ModelReply:
        if not _is_for_summary(call):
            self._script.requests.append(request_of(call))
        return await super().complete(call, on_delta)


class ScriptedModels(RecordedModels):
    """Gives every call to the script. A model keeps its published window and price, so that limits apply as usual."""

    def describe(self, name: str) -> Model:
        model = super().describe(name)
        return replace(model, price=model.price or _FREE)

    def resolve_cached(self, name: str) -> Model:
        return self.describe(name)

    async def resolve(self, name: str) -> Model:
        return self.describe(name)

    async def check_default_model(self) -> None:
        return None

    def missing_provider(self, model: Model) -> None:
        return None

    def provider_for(self, call: ModelCall) -> Provider:
        return _Summariser() if _is_for_summary(call) else self._script


def placeholder_keys(config: Config) -> dict[str, str]:
    """Return an environment in which every hosted provider seems to be set up."""
    named = [provider.api_key_env for provider in config.providers.values() if provider.api_key_env]
    return dict.fromkeys([*named, *(f"{name.upper()}_API_KEY" for name in HOSTED_URLS)], "placeholder")


class _Summariser:
    """Writes the summary of a fold. The service decides when it needs one, so a script could not foresee it."""

    async def complete(self, call: ModelCall, request: Request, on_delta: OnDelta) -> ModelReply:
        return ModelReply("Facts: A test's model writes no summary.\nDone: Unknown.\nOpen: Unknown.")


def _is_for_summary(call: ModelCall) -> bool:
    return call.send_index == 0
