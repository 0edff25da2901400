"""The routes for tenants, keys and tokens."""

from datetime import timedelta
from typing import Annotated

from fastapi import Path, Query

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    service,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.caller import Caller, EndUser
from everloop.domain.clock import now
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.fields import Name
from everloop.domain.page import Page, Paging
from everloop.domain.scopes import in_order
from everloop.domain.tenant import Key, Tenant, TenantSpec
from everloop.features.access.schemas import (
    CallerView,
    IssuedKeyView,
    KeyQuery,
    KeyView,
    NewKey,
    NewToken,
    TenantView,
    TokenView,
)
from everloop.features.access.service import AccessService, IssuedKey

router = v1_router("access")

AccessServiceDep = Annotated[AccessService, service(AccessService)]


@router.get("/me", response_model=CallerView)
@allow(Audience.READERS)
async def get_caller(caller: CallerDep) -> Caller:
    """Get the tenant and the name that your key or token stands for, and what an end user may reach."""
    return caller


@router.post(
    "/keys",
    status_code=201,
    response_model=IssuedKeyView,
    openapi_extra=example_body({"tenant": "acme", "name": "backend"}),
)
@allow(Audience.ADMIN)
async def create_key(access: AccessServiceDep, key: IdempotencyKeyDep, body: NewKey) -> IssuedKey:
    """Create a key, whose holder is an operator of the tenant. This needs the admin key."""
    return await access.issue_key(body.tenant, body.name, key)


@router.get("/keys", response_model=PageView[KeyView])
@allow(Audience.ADMIN)
async def list_keys(access: AccessServiceDep, query: Annotated[KeyQuery, Query()]) -> Page[Key]:
    """List keys, without their secrets. This needs the admin key."""
    return await access.keys(query.tenant, query)


@router.delete("/keys/{key_id}", status_code=204, responses=documented(NotFound))
@allow(Audience.ADMIN)
async def revoke_key(access: AccessServiceDep, key_id: str) -> None:
    """Revoke a key, and the tokens that were made with it. This needs the admin key."""
    await access.revoke_key(key_id)


@router.put(
    "/tenants/{tenant}",
    response_model=TenantView,
    responses=documented(Conflict),
    openapi_extra=example_body({"grants": {"models": ["gpt-6*"]}, "limits": {"max_cost_per_day": 50}}),
)
@allow(Audience.ADMIN)
async def put_tenant(access: AccessServiceDep, tenant: Annotated[Name, Path()], spec: TenantSpec) -> Tenant:
    """Create or change a tenant, as the admin. A field left out keeps its value, also within `grants` and `limits`."""
    return await access.put_tenant(tenant, spec)


@router.get("/tenants", response_model=PageView[TenantView])
@allow(Audience.ADMIN)
async def list_tenants(access: AccessServiceDep, paging: Annotated[Paging, Query()]) -> Page[Tenant]:
    """List the tenants. This needs the admin key."""
    return await access.tenants(paging)


@router.get("/tenants/{tenant}", response_model=TenantView, responses=documented(NotFound))
@allow(Audience.ADMIN)
async def get_tenant(access: AccessServiceDep, tenant: str) -> Tenant:
    """Get a tenant, with its grants and limits. This needs the admin key."""
    return await access.tenant(tenant)


@router.post(
    "/tokens", status_code=201, openapi_extra=example_body({"user": "u-7", "agents": ["support"], "ttl_seconds": 3600})
)
async def create_token(
    caller: CallerDep, access: AccessServiceDep, key: IdempotencyKeyDep, body: NewToken
) -> TokenView:
    """Create a token for a browser. Its holder acts as that end user."""
    expires_at = now() + timedelta(seconds=body.ttl_seconds)
    scopes = in_order(body.scopes)
    user = EndUser(body.user, tuple(body.agents), body.session_id, body.read_only, expires_at, scopes=scopes)
    token = await access.issue_token(caller, user, key)
    return TokenView(token=token.secret, expires_at=token.user.expires_at or expires_at)


@router.delete("/tokens", status_code=204)
async def revoke_tokens(
    caller: CallerDep, access: AccessServiceDep, user: Annotated[str, Query(min_length=1, max_length=256)]
) -> None:
    """Revoke all of one user's tokens."""
    await access.revoke_tokens(caller, user)
