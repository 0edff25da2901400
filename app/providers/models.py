"""Which provider serves a model's name."""

from collections.abc import Iterator

from app.domain.agent import AgentSpec
from app.domain.errors import SendFailed
from app.providers.demo import DemoProvider, script_faults
from app.providers.openai.request import encode
from app.providers.provider import ModelCall, Provider
from app.settings import DEMO_MODEL, Settings

NO_PROVIDER = "no provider is set up: set OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server"


class Models:
    def __init__(self, settings: Settings) -> None:
        self.default = settings.default_model
        self._demo = DemoProvider()
        self._provider: Provider | None = None
        if settings.has_provider:
            # The SDK takes a second and 30 MB to import.
            from app.providers.openai.provider import OpenAIProvider

            key = settings.openai_api_key and settings.openai_api_key.get_secret_value()
            self._provider = OpenAIProvider(settings.openai_base_url, key or None, settings.model_timeout_seconds)

    def provider(self, model: str) -> Provider:
        if model == DEMO_MODEL:
            return self._demo
        if self._provider is None:
            raise SendFailed("auth", f"The model {model} cannot be called, because {NO_PROVIDER}.")
        return self._provider

    def request(self, call: ModelCall, provider: str) -> bytes:
        """The body that the named provider is sent for this call."""
        return encode(call, provider)

    def faults(self, agent: AgentSpec) -> Iterator[tuple[str, str]]:
        if "script" in agent.model_settings:
            if (agent.model or self.default) != DEMO_MODEL:
                yield "model_settings.script", f'only the demo model takes a script; set "model": "{DEMO_MODEL}"'
            yield from script_faults(agent.model_settings["script"])

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()
