"""Asking a provider which models it has, and how large their windows are."""

import asyncio
from typing import Any

from app.domain.errors import SendFailed
from app.domain.jsontext import Json
from app.providers.remote import RemoteProvider

_LIST_SECONDS = 3
_LOAD_SECONDS = 120
# As vLLM, OpenRouter, Groq, Mistral, Anthropic and llama.cpp name it.
_WINDOW_FIELDS = (
    "max_model_len",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
    "n_ctx",
)


async def offered(provider: RemoteProvider) -> dict[str, int | None]:
    """Each model's id, with its window if the list says. Raises SendFailed."""
    try:
        async with asyncio.timeout(_LIST_SECONDS):
            return {str(model["id"]).removeprefix("models/"): _window(model) for model in await provider.models()}
    except TimeoutError:
        raise SendFailed("timeout", "The provider did not list its models in time.") from None


async def ollama_window(provider: RemoteProvider, base_url: str, model: str) -> int | None:
    """Ollama picks the window when it loads a model, and a request with no prompt only loads it."""
    root = base_url.rstrip("/").removesuffix("/v1")
    try:
        async with asyncio.timeout(_LOAD_SECONDS):
            await provider.ask("post", f"{root}/api/generate", body={"model": model, "stream": False})
            loaded: Any = await provider.ask("get", f"{root}/api/ps")
        return next((_window(entry) for entry in loaded["models"] if entry["name"] in (model, f"{model}:latest")), None)
    except (SendFailed, TimeoutError, TypeError, KeyError):
        return None


def _window(model: Json) -> int | None:
    fields = model | (meta if isinstance(meta := model.get("meta"), dict) else {})
    return next((size for name in _WINDOW_FIELDS if isinstance(size := fields.get(name), int) and size > 0), None)
