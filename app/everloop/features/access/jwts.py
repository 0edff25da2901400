"""Authenticating end users by a JWT from their tenant's own identity provider."""

from datetime import UTC, datetime

from everloop.domain.caller import Caller, EndUser
from everloop.domain.clock import now
from everloop.domain.errors import JwtExpired, Unauthorized
from everloop.domain.jsontext import Json
from everloop.domain.scopes import in_order
from everloop.domain.tenant import JwtIssuer
from everloop.domain.text import clean
from everloop.features.access.claims import audience_fault, login_fault, shown
from everloop.features.access.key_sets import KeySets
from everloop.store.tenants import TenantStore

# Only asymmetric algorithms are allowed. A key set is public, so a shared secret in one would let anyone sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_LEEWAY_SECONDS = 30


class UnknownIssuer(Unauthorized):
    """The secret is not a JWT from any tenant's issuer."""

    def __init__(self, cause: str) -> None:
        super().__init__("unauthorized", f"The JWT is refused: {cause}.")


class JwtVerifier:
    """Verifies JWTs against their issuers' public keys."""

    def __init__(self, tenants: TenantStore, key_sets: KeySets) -> None:
        self._tenants = tenants
        self._key_sets = key_sets

    async def caller(self, token: str) -> Caller:
        """Return the end user of a JWT. Raise `Unauthorized`, with the cause, if it is not valid."""
        import jwt

        try:
            header, claims = jwt.get_unverified_header(token), jwt.decode(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise UnknownIssuer("its header or its claims cannot be decoded") from None
        tenant_id, issuer = await self._tenant_of(claims)
        if header.get("alg") not in _ALGORITHMS:
            raise _refused(f"its algorithm is {shown(header.get('alg'))}; sign it with an RSA, ECDSA or EdDSA key")
        if not (key := await self._key_sets.key(issuer.jwks_url, header.get("kid"))):
            raise _refused(f"its key {shown(header.get('kid'))} is not in the key set at the tenant's `jwks_url`")
        expires_at = _verified_expiry(token, header, key, issuer)
        if fault := login_fault(header, claims, issuer):
            raise _refused(fault)
        if expires_at <= now():
            raise JwtExpired("unauthorized", "The JWT has expired. Get a new one.")
        # The provider's own `scope` claim is not read, because its names were not chosen with this service in mind.
        scopes = in_order(issuer.scopes)
        user = EndUser(str(claims[issuer.user_claim]), tuple(issuer.agents), expires_at=expires_at, scopes=scopes)
        return Caller.of_user(tenant_id, user)

    async def _tenant_of(self, claims: Json) -> tuple[str, JwtIssuer]:
        """Find the tenant whose issuer and audience the claims name."""
        fault = None
        for tenant in await self._tenants.of_issuer(clean(str(claims.get("iss")))[:500]):
            if (issuer := tenant.spec.jwt) and not (fault := audience_fault(claims, issuer)):
                return tenant.id, issuer
        if fault:
            raise _refused(fault)
        raise UnknownIssuer(f"its `iss` is {shown(claims.get('iss'))}, and no tenant has exactly that `issuer`")


def _verified_expiry(token: str, header: Json, key: Json, issuer: JwtIssuer) -> datetime:
    """Check that a JWT is signed with the key and that its time has begun. Return when it expires."""
    import jwt

    try:
        claims = jwt.decode(
            token,
            jwt.PyJWK(key, key.get("alg") or header["alg"]),
            _ALGORITHMS,
            # PyJWT would check the times by this machine's clock, and knows an audience only as `aud`.
            options={
                "require": ["exp"],
                "verify_exp": False,
                "verify_nbf": False,
                "verify_iat": False,
                "verify_aud": False,
            },
            issuer=issuer.issuer,
        )
        if max(int(claims.get("nbf", 0)), int(claims.get("iat", 0))) > now().timestamp() + _LEEWAY_SECONDS:
            raise jwt.ImmatureSignatureError("it is not yet valid")
        return datetime.fromtimestamp(min(max(int(claims["exp"]), 0), 2**32) + _LEEWAY_SECONDS, UTC)
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
        raise _refused(clean(str(error))[:300]) from None


def _refused(cause: str) -> Unauthorized:
    return Unauthorized("unauthorized", f"The JWT is refused: {cause}.")
