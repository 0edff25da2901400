"""A tenant's settings, which the admin controls: its grants, its limits and its JWT issuer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import Field

from everloop.domain.agent import AgentSpec
from everloop.domain.endpoint import WebUrl
from everloop.domain.fields import Name, StrictModel
from everloop.domain.scopes import TokenScope
from everloop.domain.user_budget import UserBudget

Patterns = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=1000, fail_fast=True)]
Count = Annotated[int, Field(ge=1, le=10**7)]
_Audience = Annotated[str, Field(min_length=1, max_length=500)]


def is_granted(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Grants(StrictModel):
    """The models, plugins and features that a tenant may use. In a name, `*` matches any text."""

    models: Patterns = Field(
        default_factory=list,
        description="The models that the tenant may use, besides the service's default model and `demo`.",
    )
    plugins: Patterns = Field(
        default_factory=list, description="The plugin tools, hooks and memory providers that the tenant may use."
    )
    mcp_servers: Patterns = Field(
        default_factory=list, description="The MCP servers in `everloop.toml` that the tenant may use."
    )
    workspace: bool = False
    skills: bool = False

    def missing(self, spec: AgentSpec, rules: "GrantRules") -> Iterator[str]:
        """Yield a phrase for each model, plugin, MCP server or tool set that the spec uses without a grant."""
        models = [spec.model, *spec.fallback_models, *spec.models, *spec.helper_models]
        # Gateways read these settings as further models to try.
        models += [str(listed) for name in ("models", "fallbacks") if (listed := spec.model_settings.get(name))]
        plugins = [spec.memory_provider, *(hook.name for hook in spec.hooks if not hook.url)]
        plugins += [tool.name for tool in spec.tools if tool.type == "python"]
        servers = [tool.name for tool in spec.tools if tool.type == "mcp" and not tool.url]
        for kind, names, patterns in (
            ("model", [model for model in models if model not in rules.exempt_models], self.models),
            ("plugin", plugins, self.plugins),
            ("MCP server", servers, self.mcp_servers),
        ):
            yield from (f"the {kind} {n}" for n in names if n and not is_granted(n, patterns))
        yield from rules.missing_for_tool_sets(self, spec)


@dataclass(frozen=True, slots=True)
class GrantRules:
    """The facts about this service that decide which grants a spec needs."""

    exempt_models: tuple[str, ...]
    """The models that a tenant may use without a grant."""
    missing_for_tool_sets: Callable[[Grants, AgentSpec], Iterator[str]]
    """Names the grants that the spec's tool sets need and that the tenant lacks."""


ALL_GRANTS = Grants(models=["*"], plugins=["*"], mcp_servers=["*"], workspace=True, skills=True)


class TenantLimits(StrictModel):
    """Limits on a tenant's sends, streams, cost and files. Null means no limit."""

    sends_at_once: Count | None = Field(10_000, description="The most sends that may be queued or running.")
    sends_per_minute: Count | None = 60_000
    sends_per_user_per_minute: Count | None = Field(
        120, description="The most sends that one end user may make in a minute."
    )
    streams: Count | None = Field(20_000, description="The most streams that may be open.")
    streams_per_user: Count | None = Field(100, description="The most streams that one end user may have open.")
    max_cost_per_day: float | None = Field(
        None, gt=0, description="The most that the tenant's sends may cost in a UTC day, in US dollars."
    )
    user_budget: UserBudget | None = Field(None, description="The budget of each user who has none of their own.")
    file_storage_mb: Count | None = Field(
        None, description="The most that the files of the tenant's sessions may hold, uploaded or attached to replies."
    )


class JwtIssuer(StrictModel):
    """An identity provider whose JWTs are accepted from end users."""

    issuer: str = Field(min_length=1, max_length=500, description="The exact value of the `iss` claim.")
    audience: _Audience | Annotated[list[_Audience], Field(min_length=1, max_length=100)] = Field(
        description="The application that a JWT must have been made for, or a list of them."
    )
    audience_claim: Literal["aud", "azp", "client_id"] = Field(
        "aud", description="The claim that names the application: `azp` for Clerk, and `client_id` for Cognito."
    )
    jwks_url: WebUrl
    agents: list[Name] = Field(
        min_length=1, max_length=100, description="The agents that the issuer's users may talk to."
    )
    scopes: list[TokenScope] = Field(
        default_factory=list,
        max_length=100,
        description="The scopes that each of the issuer's users has. A JWT's own `scope` claim is never read.",
    )
    user_claim: str = Field("sub", min_length=1, max_length=200)
    allow_anonymous: bool = Field(False, description="Whether the anonymous users of Supabase or Firebase may call.")

    @property
    def audiences(self) -> list[str]:
        return self.audience if isinstance(self.audience, list) else [self.audience]

    def shares_audience(self, other: "JwtIssuer") -> bool:
        return not set(self.audiences).isdisjoint(other.audiences)


class TenantSpec(StrictModel):
    """A tenant's settings, which only the admin can change."""

    grants: Grants = Field(default_factory=Grants)
    limits: TenantLimits = Field(default_factory=TenantLimits)
    jwt: JwtIssuer | None = Field(None, description="The issuer whose JWTs identify this tenant's end users.")
    retention_days: float | None = Field(
        None,
        gt=0,
        le=36500,
        description="Sessions unused for this many days are deleted. This overrides `EVERLOOP_RETENTION_DAYS`.",
    )


# The admin's own tenant starts with every grant, and with no limit on its sends except those of its end users.
ADMIN_TENANT_SPEC = TenantSpec(grants=ALL_GRANTS, limits=TenantLimits(sends_at_once=None, sends_per_minute=None))


@dataclass(frozen=True, slots=True)
class Tenant:
    id: str
    spec: TenantSpec


@dataclass(frozen=True, slots=True)
class Key:
    """The record of one of a tenant's API keys. It does not hold the secret."""

    id: str
    tenant_id: str
    name: str | None
    created_at: datetime
    revoked_at: datetime | None
