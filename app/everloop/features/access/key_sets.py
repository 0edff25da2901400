"""Fetching and caching the public keys of identity providers."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from everloop.domain import jsontext
from everloop.domain.errors import NotReady
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.tools.outbound import OutboundClient, OutboundError

_CACHE_SECONDS = 600
# An unknown key id causes a fetch, since the keys may have rotated. This limits how often a caller can cause one.
_REFETCH_SECONDS = 5
_FETCH_TIMEOUT_SECONDS = 5


@dataclass(slots=True)
class _KeySet:
    keys: list[Json] = field(default_factory=list)
    fetched_at: float = -_CACHE_SECONDS
    tried_at: float = -_REFETCH_SECONDS
    failure: str | None = None
    """Why the latest fetch failed, in words that any caller may read."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def find(self, key_id: Any) -> Json | None:
        is_only_key = not key_id and len(self.keys) == 1
        return next((key for key in self.keys if is_only_key or key.get("kid") == key_id), None)


class KeySets:
    """The signing keys at each key set's URL."""

    def __init__(self, outbound: OutboundClient) -> None:
        self._outbound = outbound
        self._sets: dict[str, _KeySet] = {}

    async def key(self, url: str, key_id: Any) -> Json | None:
        """Return a key as a JWK, or None if the set has no such key. Raise `NotReady` if the set cannot be read."""
        key_set = self._sets.setdefault(url, _KeySet())
        # Only one request waits to refresh a key that is known, so a provider that hangs does not hold up the others.
        is_due = time.monotonic() - key_set.fetched_at > _CACHE_SECONDS and not key_set.lock.locked()
        if is_due or not key_set.find(key_id):
            async with key_set.lock:
                if time.monotonic() - key_set.tried_at > _REFETCH_SECONDS:
                    await self._fetch(url, key_set)
        if not (key := key_set.find(key_id)) and key_set.failure:
            raise NotReady(
                "key_set_unavailable",
                f"The JWT cannot be checked now, because the tenant's `jwks_url` {key_set.failure}.",
            )
        return key

    async def _fetch(self, url: str, key_set: _KeySet) -> None:
        """Fetch an issuer's keys. If that fails, the keys fetched earlier stay in use."""
        cause = ""
        try:
            response = await self._outbound.request("GET", url, {}, None, _FETCH_TIMEOUT_SECONDS)
            key_set.failure = None if response.status == 200 else f"answered with the status {response.status}"
            if not key_set.failure:
                key_set.keys, key_set.fetched_at = _signing_keys(jsontext.parse(response.text)), time.monotonic()
        except OutboundError as error:
            # The error may name an internal address, so only the log gets it.
            key_set.failure, cause = "could not be reached; the service's log says why", str(error)
        except (ValueError, TypeError) as error:
            key_set.failure, cause = "answered with something that is not a key set", str(error)
        key_set.tried_at = time.monotonic()
        if key_set.failure:
            log.warning("a key set could not be read", url=url.partition("?")[0], cause=cause[:300] or key_set.failure)


def _signing_keys(document: Any) -> list[Json]:
    """Read a JWK set, or an object from key ids to X.509 certificates, which is how Firebase publishes its keys."""
    from cryptography.x509 import load_pem_x509_certificate
    from jwt import InvalidKeyError, get_algorithm_by_name

    if not (document and isinstance(document, dict)):
        raise ValueError("it is not a JSON object with keys")
    if "keys" in document:
        return [key for key in document["keys"] if isinstance(key, dict) and key.get("use", "sig") == "sig"]
    public_keys = {id_: load_pem_x509_certificate(str(pem).encode()).public_key() for id_, pem in document.items()}
    try:
        return [get_algorithm_by_name("RS256").to_jwk(key, True) | {"kid": id_} for id_, key in public_keys.items()]
    except InvalidKeyError:
        raise ValueError("a certificate's key is not an RSA key") from None
