"""The requests and responses of the routes for tenants, keys and tokens."""

from datetime import datetime

from pydantic import Field

from everloop.api.schemas.requests import SessionId
from everloop.api.schemas.views import View, at
from everloop.domain.fields import Name, StrictModel
from everloop.domain.page import Paging
from everloop.domain.scopes import TokenScope
from everloop.domain.tenant import TenantSpec


class NewKey(StrictModel):
    tenant: Name = Field(description="A tenant that does not exist is created, with no grants.")
    name: str | None = Field(None, max_length=200, description="A label to tell keys apart.")


class KeyQuery(Paging):
    tenant: Name | None = None


class NewToken(StrictModel):
    user: str = Field(min_length=1, max_length=256)
    agents: list[Name] = Field(min_length=1, max_length=100)
    session_id: SessionId | None = Field(None, description="Limits the token to this one session.")
    read_only: bool = Field(False, description="Only a read-only token works as `?token=`, as `EventSource` needs.")
    scopes: list[TokenScope] = Field(
        default_factory=list,
        max_length=100,
        description="Opens the user's own timers, background tasks, search or memories to them.",
    )
    ttl_seconds: float = Field(3600, gt=0, le=30 * 86400)


class EndUserView(View):
    """An end user, and what their token or login lets them reach."""

    id: str
    agents: list[str]
    session_id: str | None
    read_only: bool
    scopes: list[TokenScope]
    expires_at: datetime | None


class CallerView(View):
    """The operator or end user who made the request."""

    tenant: str = at("tenant_id")
    name: str = Field(description="The name that is recorded on their approvals.")
    is_admin: bool
    user: EndUserView | None = Field(description="Null for an operator, who needs no scopes.")


class KeyView(View):
    id: str
    tenant: str = at("tenant_id")
    name: str | None
    created_at: datetime
    revoked_at: datetime | None


class IssuedKeyView(View):
    id: str = at("key", "id")
    tenant: str = at("key", "tenant_id")
    name: str | None = at("key", "name")
    key: str = at("secret", description="The secret. No other response shows it.")
    created_at: datetime = at("key", "created_at")


class TokenView(View):
    token: str
    expires_at: datetime


class TenantView(View):
    id: str
    spec: TenantSpec
