"""The headers with which the openai SDK's client speaks to each provider."""

from collections.abc import Mapping

from app.providers.endpoints import Endpoint

_ANTHROPIC_VERSION = "2026-10-21"
"""The one that `anthropic/` encodes and decodes."""


def headers_for(endpoint: Endpoint, environment: Mapping[str, str]) -> dict[str, str | None]:
    """Names are in lower case. None takes away a header that the SDK would add."""
    key = endpoint.api_key or "none"
    headers: dict[str, str | None] = {}
    if endpoint.name != "openai":
        # The SDK fills these from OpenAI's variables, which are not for other providers.
        theirs = ["openai-organization", "openai-project", *_custom(environment, "OPENAI_CUSTOM_HEADERS")]
        headers = dict.fromkeys(theirs) | {"authorization": f"Bearer {key}"}
    if endpoint.profile.api == "anthropic":
        headers |= {"authorization": None, "x-api-key": key, "anthropic-version": _ANTHROPIC_VERSION}
    if endpoint.name == "anthropic":
        headers |= _custom(environment, "ANTHROPIC_CUSTOM_HEADERS")
    return headers | {name.lower(): value for name, value in endpoint.options.headers.items()}


def _custom(environment: Mapping[str, str], variable: str) -> dict[str, str]:
    lines = (line.partition(":") for line in environment.get(variable, "").splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
