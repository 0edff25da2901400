"""Where a client finds the service, who it is there, and how long it waits."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, TypedDict

import httpx2

from everloop_client.errors import EverloopError, InvalidArgument

DEFAULT_URL = "http://127.0.0.1:8000"

ApiKey = str | Callable[[], Any]
"""A key or a token, or a function that returns the current one."""


class OptionChanges(TypedDict, total=False):
    """The options that a client is made with, and that `with_options` can change."""

    api_key: ApiKey | None
    """By default `EVERLOOP_API_KEY`, and None sends no key. A function is called before each request."""
    tenant: str | None
    """The tenant in which the admin's key acts."""
    patience: float
    """For how many seconds after a failure the client tries again. With 0 it never does."""
    timeout: float
    """How many seconds of silence make the client give up on a response, and try again."""
    stream_timeout: float
    """The same for a stream. The service writes to an idle stream every 15 seconds."""
    on_retry: Callable[[EverloopError, float], object] | None
    """Is called with each failure that will be retried, and the seconds until then."""


@dataclass(frozen=True)
class Options:
    api_key: ApiKey | None = field(default=None, repr=False)
    tenant: str | None = None
    patience: float = 120
    timeout: float = 120
    stream_timeout: float = 45
    on_retry: Callable[[EverloopError, float], object] | None = None


def service_url(url: str | None) -> httpx2.URL:
    """Read the service's address, which may lack its scheme or end in `/v1`."""
    url = url or os.environ.get("EVERLOOP_URL", "").strip() or DEFAULT_URL
    try:
        parsed = httpx2.URL((url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1"))
    except httpx2.InvalidURL as error:
        raise InvalidArgument(f"The service's address is not a URL: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.query or parsed.fragment:
        raise InvalidArgument(f"The service's address is not a URL such as {DEFAULT_URL}.")
    return parsed


def is_loopback(url: httpx2.URL) -> bool:
    with suppress(ValueError):
        return ip_address(url.host).is_loopback
    return url.host == "localhost"
