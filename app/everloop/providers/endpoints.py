"""Work out each provider's URL, key and profile from environment variables and `everloop.toml`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import urlsplit

from everloop.config import PROFILES, Config, ProviderConfig, build_profile
from everloop.domain.errors import SetupError
from everloop.domain.model import Profile

HOSTED_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
}
"""The default base URL of each hosted provider. Setting `<NAME>_API_KEY` enables the provider."""
LOCAL_URLS = {
    "ollama": "http://127.0.0.1:11434/v1",
    "vllm": "http://127.0.0.1:8000/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
}
"""The default base URL of each local model server. These need no configuration."""

CLOUDS = ("bedrock", "vertex")
SETUP_VARIABLES = {name: f"{name.upper()}_API_KEY or {name.upper()}_BASE_URL" for name in HOSTED_URLS} | {
    "azure": "AZURE_OPENAI_ENDPOINT and AZURE_OPENAI_API_KEY",
    "bedrock": "AWS_REGION",
    "vertex": "GOOGLE_CLOUD_PROJECT",
}
"""The environment variables that enable each provider, as text for error messages."""

_CLOUD_LIBRARIES = {"bedrock": "boto3", "vertex": "google.auth"}
_OLLAMA_PORT = 11434
_AZURE_HOSTS = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")
_AZURE_PATH = "/openai/v1"
_VENDOR_KEY_VARIABLES = {"azure": "AZURE_OPENAI_API_KEY", "bedrock": "AWS_BEARER_TOKEN_BEDROCK"}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The address, credentials and options of one provider."""

    name: str
    base_url: str
    api_key: str | None
    profile: Profile
    options: ProviderConfig
    is_configured: bool
    """Whether the operator configured this provider.

    It is False for a local provider that is only assumed to be at its default port, and for a cloud of which only the
    region is known.
    """
    region: str | None = None
    """The cloud region. It is set only for Bedrock and Vertex, which are reached through SDKs."""
    project: str | None = None
    """The Google Cloud project, for Vertex."""
    has_custom_url: bool = False
    """Whether the operator replaced a cloud's default URL."""

    @property
    def host(self) -> str:
        """The URL's host and port without any credentials, which is safe to show in messages."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def is_azure(self) -> bool:
        return _is_azure(self.name, self.base_url)

    @property
    def has_model_list(self) -> bool:
        # Azure lists deployable models, while calls name deployments. Bedrock and Vertex have no list.
        return not (self.region or self.is_azure)


def find_endpoints(
    config: Config, environment: Mapping[str, str], plugin_names: Iterable[str] = ()
) -> dict[str, Endpoint]:
    """Return the usable providers by name, in order of preference as the default. Raises SetupError.

    `plugin_names` names the providers that plugins supply.
    """
    variables = {name: value.strip() for name, value in environment.items() if value.strip()}
    found, plugin_names = {}, list(plugin_names)
    # Plugins come last, so that loading one does not change the default provider.
    configured = [name for name in config.providers if name not in plugin_names]
    for name in dict.fromkeys([*HOSTED_URLS, "azure", *configured, *CLOUDS, *LOCAL_URLS, *plugin_names]):
        options = config.providers.get(name, ProviderConfig())
        key, url = _find_key(name, options, variables), _find_url(name, options, variables)
        is_configured = bool(key or url or name in config.providers)
        if name in plugin_names:
            found[name] = Endpoint(
                name, f"plugin://{name}", key, build_profile(options.profile, Profile()), options, True
            )
        elif name in CLOUDS and not options.base_url:
            if cloud := _cloud_endpoint(name, url, key, options, variables, is_configured):
                found[name] = cloud
        elif url := url or LOCAL_URLS.get(name) or (key and HOSTED_URLS.get(name)):
            found[name] = Endpoint(name, url, key, _choose_profile(name, url, options), options, is_configured)
        elif name == "azure" and "AZURE_OPENAI_API_KEY" in variables and not found:
            raise SetupError("AZURE_OPENAI_ENDPOINT: set it as well as the key, as in https://NAME.openai.azure.com")
        elif name in config.providers and name not in HOSTED_URLS:
            raise config.source.error((f"providers.{name}", "give its base_url"))
    return found


def missing_extra_error(cloud: str) -> str | None:
    """Return a message that says which extra to install for a cloud, or None if it is installed."""
    library = _CLOUD_LIBRARIES[cloud]
    if find_spec(library.partition(".")[0]) and find_spec(library):
        return None
    return f"The provider {cloud} needs the extra of that name. Run `uv sync --extra {cloud}`."


def _find_url(name: str, options: ProviderConfig, variables: dict[str, str]) -> str | None:
    variable = f"{name.upper()}_BASE_URL"
    if name == "azure" and variable not in variables:
        variable = "AZURE_OPENAI_ENDPOINT"
    url = options.base_url or variables.get(variable) or _ollama_url(name, variables)
    if url and not re.fullmatch(r"https?://([^/\[\]\s]+|\[[0-9a-fA-F:]+\](:\d+)?)(/\S*)?", url):
        raise SetupError(f"{variable}: give a URL that begins with http:// or https://")
    if url and not options.base_url and name == "azure":
        # Azure's portal shows either the resource's root or the full URL of one route, and users paste both.
        return re.sub(r"/openai(/.*|\?.*)?$", "", url.rstrip("/")) + _AZURE_PATH
    if url and _is_azure(name, url) and not urlsplit(url).path.strip("/"):
        return url.rstrip("/") + _AZURE_PATH
    return url


def _cloud_endpoint(
    name: str, url: str | None, key: str | None, options: ProviderConfig, variables: dict[str, str], is_configured: bool
) -> Endpoint | None:
    """Return the endpoint for Bedrock or Vertex, or None if its region or project is not set."""

    def first_set(*names: str) -> str | None:
        return next((variables[name] for name in names if name in variables), None)

    if name == "bedrock":
        project, region = None, first_set("AWS_REGION", "AWS_DEFAULT_REGION")
        default_url = f"https://bedrock-runtime.{region}.amazonaws.com"
    else:
        project = first_set("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
        region = project and (first_set("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global")
        default_url = f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com/v1"
    if not region and is_configured:
        raise SetupError(f"{SETUP_VARIABLES[name]} is not set, and the provider {name} needs it")
    profile, base_url = build_profile(options.profile, Profile()), (url or default_url).rstrip("/")
    if not region:
        return None
    return Endpoint(name, base_url, key, profile, options, is_configured, region, project, bool(url))


def _find_key(name: str, options: ProviderConfig, variables: dict[str, str]) -> str | None:
    variable = options.api_key_env or f"{name.upper()}_API_KEY"
    if not options.api_key_env and variable not in variables:
        variable = _VENDOR_KEY_VARIABLES.get(name, variable)
    key = options.api_key.get_secret_value() if options.api_key else variables.get(variable)
    if options.api_key_env and not key:
        raise SetupError(f"{variable} is not set, and providers.{name} in EVERLOOP_CONFIG takes its key from it")
    if key and not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable}: a key is one line of printable ASCII")
    return key


def _ollama_url(name: str, variables: dict[str, str]) -> str | None:
    """Return the base URL from OLLAMA_HOST, in which the scheme and the port are optional."""
    if name != "ollama" or not (host := variables.get("OLLAMA_HOST", "").rstrip("/").removesuffix("/v1")):
        return None
    if "://" not in host:
        host = f"http://{host}" if ":" in host else f"http://{host}:{_OLLAMA_PORT}"
    return f"{host}/v1"


def _is_azure(name: str, url: str) -> bool:
    return name == "azure" or (urlsplit(url).hostname or "").endswith(_AZURE_HOSTS)


def _choose_profile(name: str, url: str, options: ProviderConfig) -> Profile:
    """Return a provider's profile.

    OpenAI itself and Azure's current API default to the Responses API. Gateways do not, since many lack it.
    """
    parts = urlsplit(url)
    is_azure = _is_azure(name, url) and parts.path.rstrip("/").endswith(_AZURE_PATH)
    profile = build_profile(options.profile, PROFILES["openai"] if is_azure else _builtin_profile(name, url))
    is_openai = is_azure or re.fullmatch(r"([a-z]+\.)?api\.openai\.com", parts.hostname or "")
    if is_openai and profile.api == "openai" and "api" not in (options.profile or {}):
        return profile.model_copy(update={"api": "responses"})
    return profile


def _builtin_profile(name: str, url: str) -> Profile:
    """Return a provider's built-in profile. OPENAI_BASE_URL may point anywhere, so its host chooses the profile."""
    by_host = next(
        (known for known, hosted_url in HOSTED_URLS.items() if urlsplit(hosted_url).netloc == urlsplit(url).netloc),
        None,
    )
    if name == "openai" or name not in PROFILES:
        return PROFILES[by_host if by_host and (name != "openai" or by_host != "anthropic") else "generic"]
    return PROFILES[name]
