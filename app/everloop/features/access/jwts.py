"""Authenticating end users by a JWT from their tenant's own identity provider."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from everloop.domain import jsontext
from everloop.domain.caller import Caller, EndUser
from everloop.domain.clock import now
from everloop.domain.errors import Unauthorized
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.domain.tenant import JwtIssuer
from everloop.domain.text import clean
from everloop.store.tenants import TenantStore
from everloop.tools.outbound import OutboundClient, OutboundError

# Only asymmetric algorithms are allowed. A key set is public, so a shared secret in one would let anyone sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_LEEWAY_SECONDS = 30
_CACHE_SECONDS = 600
# An unknown key id causes a fetch, since the keys may have rotated. This limits how often a caller can cause one.
_REFETCH_SECONDS = 5
_FETCH_TIMEOUT_SECONDS = 5


@dataclass(slots=True)
class _KeySet:
    keys: list[Json] = field(default_factory=list)
    fetched_at: float = -_CACHE_SECONDS
    tried_at: float = -_REFETCH_SECONDS
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class JwtVerifier:
    """Verifies JWTs against their issuers' public key sets, which it caches."""

    def __init__(self, tenants: TenantStore, outbound: OutboundClient) -> None:
        self._tenants = tenants
        self._outbound = outbound
        self._sets: dict[str, _KeySet] = {}

    async def caller(self, token: str) -> Caller | None:
        """Return the end user of a JWT, or None if it names no tenant's issuer.

        Raise `Unauthorized` if it is not valid.
        """
        import jwt

        try:
            header, claims = jwt.get_unverified_header(token), jwt.decode(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            return None
        audiences = claims.get("aud") if isinstance(claims.get("aud"), list) else [claims.get("aud")]
        for tenant in await self._tenants.of_issuer(clean(str(claims.get("iss")))[:500]):
            if (issuer := tenant.spec.jwt) and issuer.audience in (audiences or ()):
                key = await self._key(issuer.jwks_url, header.get("kid"))
                return Caller.of_user(tenant.id, _verified(token, header, key, issuer))
        return None

    async def _key(self, url: str, key_id: Any) -> Json:
        key_set = self._sets.setdefault(url, _KeySet())

        def find() -> Json | None:
            usable = [key for key in key_set.keys if key.get("use", "sig") == "sig"]
            return next((key for key in usable if key.get("kid") == key_id or (not key_id and len(usable) == 1)), None)

        if not find() or time.monotonic() - key_set.fetched_at > _CACHE_SECONDS:
            async with key_set.lock:
                if time.monotonic() - key_set.tried_at > _REFETCH_SECONDS:
                    await self._fetch(url, key_set)
        if key := find():
            return key
        raise Unauthorized("unauthorized", "The JWT's key is not in its issuer's key set, or that could not be read.")

    async def _fetch(self, url: str, key_set: _KeySet) -> None:
        """Fetch an issuer's keys. If that fails, the keys fetched earlier stay in use."""
        try:
            response = await self._outbound.request("GET", url, {}, None, _FETCH_TIMEOUT_SECONDS)
            key_set.keys = [key for key in jsontext.parse(response.text)["keys"] if isinstance(key, dict)]
            key_set.fetched_at = time.monotonic()
        except (OutboundError, ValueError, LookupError, TypeError) as error:
            log.warning("a key set could not be read", url=url.partition("?")[0], cause=str(error)[:300])
        key_set.tried_at = time.monotonic()


def _verified(token: str, header: Json, key: Json, issuer: JwtIssuer) -> EndUser:
    """Check a JWT's signature and claims, and return its end user. Raise `Unauthorized` if it is not valid."""
    import jwt

    try:
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError(f"its algorithm is none of {', '.join(_ALGORITHMS)}")
        claims = jwt.decode(
            token,
            jwt.PyJWK(key, key.get("alg") or header["alg"]),
            _ALGORITHMS,
            # PyJWT would check the times by this machine's clock.
            options={
                "require": ["exp", issuer.user_claim],
                "verify_exp": False,
                "verify_nbf": False,
                "verify_iat": False,
            },
            audience=issuer.audience,
            issuer=issuer.issuer,
        )
        expires_at = datetime.fromtimestamp(min(max(int(claims["exp"]), 0), 2**32) + _LEEWAY_SECONDS, UTC)
        if expires_at <= now():
            raise jwt.ExpiredSignatureError("it has expired")
        if max(int(claims.get("nbf", 0)), int(claims.get("iat", 0))) > now().timestamp() + _LEEWAY_SECONDS:
            raise jwt.ImmatureSignatureError("it is not yet valid")
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
        raise Unauthorized("unauthorized", f"The JWT is refused: {clean(str(error))[:300]}.") from None
    user = claims[issuer.user_claim]
    if (
        isinstance(user, bool)
        or not isinstance(user, str | int)
        or not 0 < len(str(user)) <= 256
        or clean(str(user)) != str(user)
    ):
        raise Unauthorized("unauthorized", f"The JWT's {issuer.user_claim} is not a user's id of 1 to 256 characters.")
    return EndUser(str(user), tuple(issuer.agents), expires_at=expires_at)
