"""Where each provider is, from its usual variables and from `everloop.toml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from app.config import PROFILES, Config, ProviderConfig, profile_of
from app.domain.errors import SetupError
from app.domain.model import Profile

HOSTED = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
}
LOCAL = {
    "ollama": "http://127.0.0.1:11434/v1",
    "vllm": "http://127.0.0.1:8000/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
}

_OLLAMA_PORT = 11434


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    base_url: str
    api_key: str | None
    profile: Profile
    options: ProviderConfig
    was_set_up: bool
    """False for a local provider that is only assumed to be at its usual port."""

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def endpoints(config: Config, environment: Mapping[str, str]) -> dict[str, Endpoint]:
    """Those that are set up. A hosted provider is once it has a key or a URL; a local one always is."""
    variables = {name: value.strip() for name, value in environment.items() if value.strip()}
    found = {}
    for name in dict.fromkeys([*HOSTED, *config.providers, *LOCAL]):
        options = config.providers.get(name, ProviderConfig())
        key = _key(name, options, variables)
        url = options.base_url or variables.get(f"{name.upper()}_BASE_URL") or _ollama_host(name, variables)
        if not (url or name in HOSTED or name in LOCAL):
            raise SetupError(f"EVERLOOP_CONFIG: providers.{name}: give its base_url")
        if url and not re.fullmatch(r"https?://([^/\[\]\s]+|\[[0-9a-fA-F:]+\](:\d+)?)(/\S*)?", url):
            raise SetupError(f"{name.upper()}_BASE_URL: give a URL that begins with http:// or https://")
        if key or url or name in LOCAL:
            was_set_up = bool(key or url or name in config.providers)
            url = url or (HOSTED | LOCAL)[name]
            found[name] = Endpoint(
                name, url, key, profile_of(options.profile, _usual_profile(name, url)), options, was_set_up
            )
    return found


def _key(name: str, options: ProviderConfig, variables: dict[str, str]) -> str | None:
    variable = options.api_key_env or f"{name.upper()}_API_KEY"
    key = options.api_key.get_secret_value() if options.api_key else variables.get(variable)
    if options.api_key_env and not key:
        raise SetupError(f"{variable} is not set, and providers.{name} in EVERLOOP_CONFIG takes its key from it")
    if key and not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable}: a key is one line of printable ASCII")
    return key


def _ollama_host(name: str, variables: dict[str, str]) -> str | None:
    """Ollama's own variable, in which the scheme and the port are optional."""
    if name != "ollama" or not (host := variables.get("OLLAMA_HOST", "").rstrip("/").removesuffix("/v1")):
        return None
    if "://" not in host:
        host = f"http://{host}" if ":" in host else f"http://{host}:{_OLLAMA_PORT}"
    return f"{host}/v1"


def _usual_profile(name: str, url: str) -> Profile:
    """OPENAI_BASE_URL may point anywhere, so there the host decides."""
    by_host = next((known for known, usual in HOSTED.items() if urlsplit(usual).netloc == urlsplit(url).netloc), None)
    if name == "openai" or name not in PROFILES:
        return PROFILES[by_host if by_host and (name != "openai" or by_host != "anthropic") else "generic"]
    return PROFILES[name]
