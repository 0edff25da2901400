"""Separates the secrets of tools and hooks from an agent spec: headers, signing secrets and keys in URLs.

Their values are stored once for the agent, so a changed secret takes effect in every session. Each version keeps a mask
in place of each value. It therefore knows which secrets it was set up with, even after the values are gone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from everloop.domain.agent import AgentSpec
from everloop.domain.endpoint import EndpointSpec, SignedEndpointSpec

MASK = "********"

_KEY_IN_URL = re.compile(
    r"([?&](?:[\w.-]*(?:key|token|secret|sig|signature|password|auth)|(?:(?:access|api|auth)[_-]?)?code)=)"
    # A placeholder, as in `page_token={page}`, stands for an argument and is no secret.
    r"(?!\{[a-z_]\w{0,30}\}(?:[&#]|$))[^&#]+",
    re.IGNORECASE,
)
_SHARED_BY_HOOKS = (
    "hooks with the same point and url share their headers, their secret and any key in the url; "
    "give each the same, or end one url with #2"
)


def mask_url(url: str) -> str:
    """Return a URL with a mask for the value of each query parameter whose name looks like a key's."""
    return _KEY_IN_URL.sub(rf"\1{MASK}", url)


def key_spans(url: str) -> list[tuple[int, int]]:
    """Return the start and end of each part of a URL that `mask_url` hides."""
    return [(found.end(1), found.end()) for found in _KEY_IN_URL.finditer(url)]


@dataclass(frozen=True, slots=True)
class ToolSecrets:
    """The secrets of one tool or hook."""

    url: str
    """The only URL that the secrets may be sent to. It holds the keys that the spec's URL has masks for."""
    headers: dict[str, str] = field(default_factory=dict)
    secret: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.headers or self.secret) and self.url == mask_url(self.url)

    def header(self, name: str) -> str | None:
        """Return a header's value, ignoring the case of its name."""
        return next((value for own, value in self.headers.items() if own.lower() == name.lower()), None)


Secrets = dict[str, ToolSecrets]
"""An agent's secrets, by the storage name of the tool or hook that uses them.

Releases up to 0.2.0 kept a URL's keys in each version. Those that the latest version lacks are stored by masked URL.
"""


@dataclass(frozen=True, slots=True)
class Credential:
    """Headers that are sent with one user's calls, and only to the given origins."""

    name: str
    headers: dict[str, str] = field(repr=False)
    origins: list[str]
    """It is empty if an earlier release stored the credential, and its origin could not be told from the tools."""
    updated_at: datetime


class Endpoint(NamedTuple):
    """A tool or hook that has a URL."""

    name: str
    """The name under which its secrets are stored."""
    url: str
    spec: EndpointSpec
    field: str
    """Its place in the agent spec, such as `tools.0`."""


@dataclass(frozen=True, slots=True)
class MissingSecret:
    """A secret that a spec has a mask for, and that has no stored value."""

    field: str
    """Its place in the agent spec, such as `tools.0.headers.Authorization`, `hooks.1.secret` or `tools.2.url`."""
    description: str
    """The same in words, such as `the header Authorization`."""


def find(stored: Secrets, name: str, url: str) -> ToolSecrets:
    """Return the secrets stored under a name, unless they are for another URL. A key in `url` replaces the stored."""
    shown = mask_url(url)
    for found in (stored.get(mask_url(name)), stored.get(shown)):
        if found and mask_url(found.url) == shown:
            return found if url == shown else replace(found, url=url)
    return ToolSecrets(url)


def endpoints_of(spec: AgentSpec) -> Iterator[Endpoint]:
    """Yield each tool and hook that has a URL."""
    for position, tool in enumerate(spec.tools):
        if tool.type in ("http", "openapi", "mcp") and tool.url:
            yield Endpoint(tool.name, tool.url, tool, f"tools.{position}")
    for position, hook in enumerate(spec.hooks):
        if hook.url:
            yield Endpoint(mask_url(hook.secrets_name), hook.url, hook, f"hooks.{position}")


def missing(spec: AgentSpec, stored: Secrets) -> list[MissingSecret]:
    """Return the secrets that the spec has masks for, and that `stored` has no value for."""
    return [
        MissingSecret(f"{endpoint.field}.{secret.field}", secret.description)
        for endpoint in endpoints_of(spec)
        for secret in missing_of(endpoint.spec, find(stored, endpoint.name, endpoint.url))
    ]


def missing_of(spec: EndpointSpec, stored: ToolSecrets) -> Iterator[MissingSecret]:
    """Do the same as `missing` for one tool or hook."""
    if MASK in stored.url:
        yield MissingSecret("url", "the key in the URL")
    for name, value in (spec.headers or {}).items():
        if MASK in value and (value != MASK or stored.header(name) is None):
            yield MissingSecret(f"headers.{name}", f"the header {name}")
    if isinstance(spec, SignedEndpointSpec) and spec.secret == MASK and not stored.secret:
        yield MissingSecret("secret", "the signing secret")


def faults(spec: AgentSpec, stored: Secrets) -> Iterator[tuple[str, str]]:
    """Yield a field and a message for each secret of a spec that could not be sent as it is written."""
    for secret in missing(spec, stored):
        yield secret.field, f"{MASK} stands for a stored value, and none is stored here for {secret.description}"
    by_name: Secrets = {}
    for endpoint in endpoints_of(spec):
        if by_name.setdefault(endpoint.name, own := resolve(endpoint, stored)) != own:
            yield endpoint.field, _SHARED_BY_HOOKS
        # A secret that is already stored keeps working, and may be given again.
        if own.secret not in (None, MASK, find(stored, endpoint.name, endpoint.url).secret):
            size = len((own.secret or "").removeprefix("whsec_").rstrip("=")) * 3 // 4
            if not 24 <= size <= 64:
                advice = "`openssl rand -base64 32` makes one"
                yield f"{endpoint.field}.secret", f"a signing secret has 24 to 64 bytes, and this has {size}; {advice}"


def split(spec: AgentSpec, stored: Secrets) -> tuple[AgentSpec, Secrets]:
    """Return the spec with a mask in place of each secret, and the secrets.

    A secret that is left out or masked keeps its stored value. A mask with no stored value stays missing.
    """
    spec = spec.model_copy(deep=True)
    secrets = {name: found for name, found in stored.items() if name == mask_url(found.url)}
    for endpoint in endpoints_of(spec):
        given = resolve(endpoint, stored)
        _set_masks(endpoint, list(given.headers), bool(given.secret))
        headers = {name: value for name, value in given.headers.items() if MASK not in value}
        kept = ToolSecrets(given.url, headers, None if given.secret == MASK else given.secret)
        if not kept.is_empty:
            secrets[endpoint.name] = kept
    return spec, secrets


def changed(spec: AgentSpec, stored: Secrets) -> Iterator[str]:
    """Yield the field of each stored secret to which the spec gives another value."""
    for endpoint in endpoints_of(spec):
        old, new = find(stored, endpoint.name, mask_url(endpoint.url)), resolve(endpoint, stored)
        values = [("url", None if old.is_empty else old.url, new.url), ("secret", old.secret, new.secret)]
        values += [(f"headers.{name}", old.header(name), value) for name, value in new.headers.items()]
        yield from (f"{endpoint.field}.{name}" for name, before, now in values if before and now and before != now)


def masked(spec: AgentSpec, stored: Secrets) -> AgentSpec:
    """Return a stored spec as the API shows it, with a mask for each secret that it needs or that its calls get."""
    spec = spec.model_copy(deep=True)
    for endpoint in endpoints_of(spec):
        own, secrets = endpoint.spec, find(stored, endpoint.name, endpoint.url)
        names = [*secrets.headers, *(header for header in own.headers or () if secrets.header(header) is None)]
        _set_masks(endpoint, names, bool(secrets.secret or getattr(own, "secret", None)))
        own.headers = own.headers or {}
    return spec


def without_secrets(spec: AgentSpec) -> AgentSpec:
    """Return the spec with no headers or signing secrets, and with masked URLs, to compare it with another."""
    spec = spec.model_copy(deep=True)
    for endpoint in endpoints_of(spec):
        _set_masks(endpoint, [], is_signed=False)
    return spec


def resolve(endpoint: Endpoint, stored: Secrets) -> ToolSecrets:
    """Return an endpoint's secrets, with the stored value, if there is one, for each that is left out or masked."""
    spec, old = endpoint.spec, find(stored, endpoint.name, endpoint.url)
    headers = {
        name: kept if value == MASK and (kept := old.header(name)) is not None else value
        for name, value in (old.headers if spec.headers is None else spec.headers).items()
    }
    secret = None
    if isinstance(spec, SignedEndpointSpec):
        secret = (old.secret or spec.secret) if spec.secret in (None, MASK) else (spec.secret or None)
    return ToolSecrets(old.url, headers, secret)


def _set_masks(endpoint: Endpoint, headers: list[str], is_signed: bool) -> None:
    spec = endpoint.spec
    vars(spec)["url"] = mask_url(endpoint.url)
    spec.headers = dict.fromkeys(headers, MASK) or None
    if isinstance(spec, SignedEndpointSpec):
        spec.secret = MASK if is_signed else None
