"""Resolve a model's name to its provider, id, profile, context window and price, without any I/O."""

from dataclasses import replace
from functools import lru_cache
from urllib.parse import urlsplit

from everloop.config import PROFILES, Config, ModelAlias, build_profile
from everloop.domain.jsontext import Json
from everloop.domain.model import Model, Price, Profile
from everloop.providers import catalog, prices
from everloop.providers.discovery import ListedModel
from everloop.providers.endpoints import HOSTED_URLS, LOCAL_URLS, SETUP_VARIABLES, Endpoint
from everloop.providers.formats import format_names, wire_format
from everloop.settings import DEMO_MODEL

ANY_MODEL = "*"
"""The model id that stands for a provider's default model, as in `vllm/*`. The provider's model list resolves it."""

_VENDOR_HOSTS = [
    urlsplit(HOSTED_URLS[name]).netloc for name in ("openai", "anthropic", "gemini", "deepseek", "mistral")
]
_CLOUD_PROFILES = {"anthropic": "anthropic", "responses": "openai"}


class ModelRegistry:
    """Combines the config's aliases, the built-in catalog, published prices and providers' model lists.

    `describe(name)` returns the resulting `Model`. It is cached until a provider reports something new.
    """

    def __init__(self, config: Config, endpoints: dict[str, Endpoint]) -> None:
        self.endpoints = endpoints
        self.offered: dict[str, dict[str, ListedModel]] = {}
        """The model list of each provider that has been asked for one."""
        configured_names = (name for name, endpoint in endpoints.items() if endpoint.is_configured)
        self.default_provider = config.default_provider or next(configured_names, None)
        self.describe = lru_cache(1024)(self._describe)
        self._aliases = config.models
        self._loaded_windows: dict[str, int] = {}
        _validate_config(config, endpoints)

    def record_listing(self, provider: str, offered: dict[str, ListedModel]) -> None:
        """Store the model list that a provider returned."""
        self.offered[provider] = offered
        self.describe.cache_clear()

    def record_loaded_window(self, model: Model, window: int) -> None:
        """Store the context window with which Ollama loaded a model."""
        self._loaded_windows[f"{model.provider}/{model.id}"] = window
        self.describe.cache_clear()

    def default_model(self, provider: str) -> str | None:
        """Return the provider's default model id, or None if it cannot be determined yet.

        The default is the first of the catalog's defaults that the provider offers, or else the provider's only model.
        """
        defaults, offered = catalog.DEFAULT_MODELS.get(provider, ()), self.offered.get(provider)
        if offered:
            return next(
                (name for name in defaults if name in offered), next(iter(offered)) if len(offered) == 1 else None
            )
        # A server at a custom URL could serve any model, so no default is assumed until it has been asked.
        endpoint = self.endpoints.get(provider)
        is_known = offered is not None or (
            endpoint and (endpoint.region or endpoint.base_url.rstrip("/") == HOSTED_URLS.get(provider))
        )
        return defaults[0] if defaults and is_known else None

    @property
    def alias_names(self) -> list[str]:
        return list(self._aliases)

    def name_of(self, provider: str, model_id: str) -> str:
        """Return the shortest name by which a spec reaches this model of this provider."""
        is_enough = model_id not in self._aliases and self._split_name(model_id) == (provider, model_id)
        return model_id if is_enough else f"{provider}/{model_id}"

    def missing_provider(self, model: Model) -> str | None:
        """Return a message that says how to set up the model's provider, or None if the provider is available."""
        if model.provider in (*self.endpoints, DEMO_MODEL):
            return None
        if model.provider in LOCAL_URLS:
            variable = f"{model.provider.upper()}_BASE_URL"
            return f"This service is on the usual port of {model.provider}. Set {variable}, or use another --port."
        if model.provider and model.provider not in SETUP_VARIABLES:
            known = ", ".join(dict.fromkeys([*SETUP_VARIABLES, *self.endpoints]))
            return f"The model {model.name} has no provider. The known providers are: {known}."
        return f"The model {model.name} has no provider. Set {SETUP_VARIABLES[model.provider or 'openai']}."

    def _describe(self, name: str) -> Model:
        """Build the `Model` for a name.

        This never fails: the model's provider may be unconfigured, or an empty string.
        """
        alias = self._aliases.get(name, ModelAlias())
        provider, id_ = (
            (alias.provider, alias.model or name) if alias.provider else self._split_name(alias.model or name)
        )
        if id_ == ANY_MODEL and (chosen := self.default_model(provider)):
            id_, name = chosen, name if name in self._aliases else f"{provider}/{chosen}"
        endpoint, listed = self.endpoints.get(provider), self.offered.get(provider, {}).get(id_, ListedModel())
        price, window = prices.find_price_and_window(endpoint, id_) if endpoint else (None, None)
        known_price = Price(input=0, output=0) if provider == DEMO_MODEL else listed.price or price
        window = alias.window or self._loaded_windows.get(f"{provider}/{id_}") or listed.window or window
        model = Model(name, provider, id_, _build_profile(endpoint, id_, alias, listed), window, alias.max_output)
        return replace(model, price=alias.price or known_price, has_configured_price=bool(alias.price))

    def _split_name(self, name: str) -> tuple[str, str]:
        """Split a name into a provider and a model id.

        `a/b` may be the model `b` of the provider `a`, or a gateway's own id. It goes to the default provider unchanged
        if that provider lists it, or if `a` is not set up and the default provider may be a gateway.
        """
        prefix, slash, rest = name.partition("/")
        default = self.default_provider
        if name == DEMO_MODEL:
            return DEMO_MODEL, name
        if not slash or name in self.offered.get(default or "", {}):
            return default or "", name
        # A region alone does not show that `bedrock/…` is meant for the cloud and not for a gateway.
        if (named := self.endpoints.get(prefix)) and (named.is_configured or not named.region):
            return prefix, rest
        # Only a gateway serves other vendors' models. A vendor must not receive a prompt that was meant for another.
        endpoint = self.endpoints.get(default or "")
        # Gemini's own names may begin with `models/`.
        is_vendor = endpoint and prefix != "models" and (endpoint.host in _VENDOR_HOSTS or endpoint.is_azure)
        return (prefix, rest) if not endpoint or is_vendor or prefix in LOCAL_URLS else (endpoint.name, name)


def _build_profile(endpoint: Endpoint | None, model_id: str, alias: ModelAlias, listed: ListedModel) -> Profile:
    """Build a model's profile.

    The catalog overrides the provider's profile, and the operator's config overrides both.
    """
    provider_fields = (endpoint and endpoint.options.profile) or {}
    alias_fields: Json = (alias.profile or {}) | ({} if alias.media is None else {"media": alias.media})
    if not endpoint:
        return build_profile(alias_fields, Profile())
    cloud, default = endpoint.name if endpoint.region else "", endpoint.profile
    api = alias_fields.get("api") or provider_fields.get("api") or catalog.default_api(cloud, model_id, default.api)
    if cloud:
        default = PROFILES[_CLOUD_PROFILES.get(api, "gemini" if "gemini" in model_id else "generic")]
    from_catalog: Json = catalog.profile_overrides(endpoint.name, model_id, api)
    if api == "anthropic" and listed.max_output:
        from_catalog = from_catalog | {"max_output": listed.max_output}
    base = PROFILES[alias_fields["base"]] if "base" in alias_fields else default
    configured = alias_fields if "base" in alias_fields else provider_fields | alias_fields
    profile = build_profile(
        {name: value for name, value in (from_catalog | configured).items() if name != "base"}, base
    )
    media = [kind for kind in profile.media if kind != "audio" or wire_format(api).takes_audio]
    return profile.model_copy(update={"api": api, "media": media})


def _validate_config(config: Config, endpoints: dict[str, Endpoint]) -> None:
    """Raise SetupError if the config names an unknown provider or wire format."""
    named = {"default_provider": config.default_provider}
    for path, name in (named | {f"models.{key}.provider": a.provider for key, a in config.models.items()}).items():
        if name and name not in (*endpoints, *SETUP_VARIABLES, DEMO_MODEL):
            raise config.source.error((path, f"there is no provider {name}"))
    profiles: Json = {f"providers.{name}": endpoint.profile.api for name, endpoint in endpoints.items()}
    profiles |= {f"models.{name}": (alias.profile or {}).get("api") for name, alias in config.models.items()}
    for path, api in profiles.items():
        if api is not None and api not in format_names():
            raise config.source.error((f"{path}.profile.api", f"give one of {', '.join(format_names())}"))
