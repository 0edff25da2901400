"""Authenticating callers, and managing tenants, keys and tokens."""

import hmac
import secrets
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from everloop.domain.caller import DEFAULT_TENANT, Caller, EndUser, IdempotencyKey
from everloop.domain.clock import now
from everloop.domain.errors import Conflict, Invalid, NotFound, Unauthorized
from everloop.domain.keyed_request import response_erased
from everloop.domain.page import Page, Paging
from everloop.domain.tenant import Key, Tenant, TenantSpec
from everloop.features.access import queries
from everloop.features.access.jwts import JwtVerifier, UnknownIssuer
from everloop.services.agents import AgentService
from everloop.services.session_writer import SessionWriter
from everloop.store import idempotency, keyed_requests
from everloop.store.lookup_cache import LookupCache

KEY_PREFIX, TOKEN_PREFIX = "elk_", "elt_"

_ADMIN = Caller(DEFAULT_TENANT, "admin", is_admin=True)


@dataclass(frozen=True, slots=True)
class IssuedKey:
    """A new key, with the secret that is shown only once."""

    key: Key
    secret: str


@dataclass(frozen=True, slots=True)
class IssuedToken:
    secret: str
    user: EndUser


class AccessService:
    """Authenticates each request for `AuthMiddleware`, and manages what callers authenticate with."""

    def __init__(
        self, writer: SessionWriter, agents: AgentService, jwts: JwtVerifier, admin_key: str | None, link_seconds: int
    ) -> None:
        self.is_open = admin_key is None
        """True if no admin key is set. A request with no credentials is then the admin's."""
        self._db, self._tenants, self._runner = writer.db, writer.tenants, writer.runner
        self._agents = agents
        self._jwts = jwts
        self._link_lifetime = timedelta(seconds=link_seconds)
        self._admin_key = (admin_key or "").encode()
        self._callers = LookupCache[Caller | None]()
        self._tenants_with_default_agent = {DEFAULT_TENANT}

    async def authenticate(self, secret: str, acting_for: str | None = None) -> Caller:
        """Return the caller that a bearer secret stands for.

        The admin may act for any tenant, named by `acting_for`.
        """
        caller = await self._identify(secret)
        if caller.user and caller.user.expires_at and caller.user.expires_at <= now():
            raise Unauthorized("unauthorized", "The token has expired. Get a new one.")
        if acting_for == "" and caller.is_admin:
            raise Invalid(("Everloop-Tenant", "the header is empty; name a tenant, or leave it out for `default`"))
        if acting_for and caller.is_admin:
            await self.tenant(acting_for)
            caller = replace(caller, tenant_id=acting_for)
        await self.prepare_tenant(caller.tenant_id)
        return caller

    async def prepare_tenant(self, tenant_id: str) -> None:
        """See that a tenant, which must exist, has its default agent."""
        if tenant_id not in self._tenants_with_default_agent:
            await self._agents.ensure_default(tenant_id)
            self._tenants_with_default_agent.add(tenant_id)

    def is_own_secret(self, secret: str) -> bool:
        """Return whether a bearer secret is the admin key, or has the form of a key or a token."""
        return self._is_admin_key(secret) or secret.startswith((KEY_PREFIX, TOKEN_PREFIX))

    def _is_admin_key(self, secret: str) -> bool:
        return not self.is_open and hmac.compare_digest(secret.encode(), self._admin_key)

    async def _identify(self, secret: str) -> Caller:
        if self._is_admin_key(secret):
            return _ADMIN
        if secret.startswith((KEY_PREFIX, TOKEN_PREFIX)):
            find = queries.find_key_holder if secret.startswith(KEY_PREFIX) else queries.find_token_holder
            if caller := await self._callers.get(queries.digest(secret), partial(find, self._db, secret)):
                return caller
            raise Unauthorized("unauthorized", "The key or token is unknown, revoked or expired.")
        if secret.count(".") == 2:
            # A service with no key takes any secret, because many clients insist on sending one.
            with suppress(UnknownIssuer) if self.is_open else nullcontext():
                return await self._jwts.caller(secret)
        if self.is_open:
            return _ADMIN
        if secret:
            raise Unauthorized("unauthorized", "The bearer secret is not the admin key, a key, a token or a JWT.")
        raise Unauthorized("unauthorized", "Send a key, a token or a tenant's JWT as `Authorization: Bearer …`.")

    async def tenant(self, tenant_id: str) -> Tenant:
        if spec := await self._tenants.find(tenant_id):
            return Tenant(tenant_id, spec)
        raise NotFound("tenant_not_found", f"There is no tenant {tenant_id[:64]!r}. Creating a key for it creates it.")

    async def tenants(self, paging: Paging) -> Page[Tenant]:
        return await self._tenants.page(paging)

    async def put_tenant(self, tenant_id: str, spec: TenantSpec) -> Tenant:
        """Create or change a tenant. A field that is left out keeps its value."""
        for other in await self._tenants.of_issuer(spec.jwt.issuer) if spec.jwt else ():
            if other.id != tenant_id and other.spec.jwt and spec.jwt and spec.jwt.shares_audience(other.spec.jwt):
                raise Conflict("issuer_taken", f"The tenant {other.id} already uses that JWT issuer and audience.")
        spec = _merged(await self._tenants.spec(tenant_id), spec)
        await self._tenants.put(tenant_id, spec)
        await self.check_for_several_tenants()
        return Tenant(tenant_id, spec)

    async def issue_key(self, tenant_id: str, name: str | None, key: IdempotencyKey | None) -> IssuedKey:
        """Create a key for a tenant. A tenant that does not exist is created."""
        await self._tenants.add(tenant_id)
        await self.check_for_several_tenants()
        async with self._db.transaction() as tx:
            if earlier := await idempotency.reserve_or_get_secret(tx, key):
                return IssuedKey(await queries.key_with(tx, earlier), earlier)
            secret = KEY_PREFIX + secrets.token_urlsafe(32)
            await idempotency.record_secret(tx, key, secret)
            return IssuedKey(await queries.add_key(tx, f"key_{secrets.token_hex(8)}", tenant_id, name, secret), secret)

    async def keys(self, tenant_id: str | None, paging: Paging) -> Page[Key]:
        return await queries.page(self._db, tenant_id, paging)

    async def revoke_key(self, key_id: str) -> None:
        if not await queries.revoke(self._db, key_id):
            raise NotFound("key_not_found", f"There is no key {key_id[:64]!r}. GET /v1/keys lists their ids.")
        self._callers.clear()

    async def issue_token(self, caller: Caller, user: EndUser, key: IdempotencyKey | None) -> IssuedToken:
        """Create a token for an end user of the caller's tenant."""
        # With no key there is one write, which needs no transaction around it.
        async with self._db.transaction() if key else nullcontext(self._db) as tx:
            if earlier := await idempotency.reserve_or_get_secret(tx, key):
                holder = await queries.find_token_holder(tx, earlier)
                if not (holder and holder.user):
                    raise response_erased()
                return IssuedToken(earlier, holder.user)
            await queries.add_token(tx, caller, user, secret := TOKEN_PREFIX + secrets.token_urlsafe(32))
            await idempotency.record_secret(tx, key, secret)
        return IssuedToken(secret, user)

    async def revoke_tokens(self, caller: Caller, user: str) -> None:
        await queries.drop_tokens(self._db, caller.tenant_id, user)
        self._callers.clear()

    async def delete_responses(self, caller: Caller, user: str) -> None:
        """Delete the stored responses to requests about a user, such as the one that holds their token."""
        await keyed_requests.delete_responses_of_user(self._db, caller.tenant_id, user)

    async def expire_tokens(self) -> None:
        """Delete the tokens that have expired, once their links have too. To a link, a missing token is revoked."""
        await queries.expire_tokens(self._db, self._link_lifetime)

    async def check_for_several_tenants(self) -> None:
        """Tell the runner once there are several tenants. From then on it limits each to a share of the process."""
        self._runner.has_several_tenants = self._runner.has_several_tenants or await self._tenants.has_multiple()


def _merged(stored: TenantSpec, given: TenantSpec) -> TenantSpec:
    old, new = stored.model_dump(), given.model_dump(exclude_unset=True)
    nested = {name: old[name] | new[name] for name in new if isinstance(new[name], dict) and old[name]}
    return TenantSpec.model_validate(old | new | nested)
