"""The identity behind a request: an operator with a key, or an end user with a token."""

from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

from everloop.domain.errors import Forbidden
from everloop.domain.jsontext import dump
from everloop.domain.scopes import TokenScope
from everloop.domain.session import Session

DEFAULT_TENANT = "default"
USER_PREFIX = "user:"


@dataclass(frozen=True, slots=True)
class EndUser:
    """An end user, and the limits that their token or JWT sets."""

    id: str
    agents: tuple[str, ...]
    """The names of the agents that the user may talk to."""
    session_id: str | None = None
    """The only session that the user may access, if the token names one."""
    read_only: bool = False
    expires_at: datetime | None = None
    token_hash: str | None = None
    """The hash of the stored token that the user came with. A JWT has none."""
    scopes: tuple[TokenScope, ...] = ()
    """The kinds of their own data that the user may reach, besides their conversations."""


@dataclass(frozen=True, slots=True)
class Caller:
    """The authenticated sender of a request. It is an operator of its tenant unless `user` is set."""

    tenant_id: str
    name: str
    """The name that is recorded on approvals. Each name has its own idempotency keys."""
    is_admin: bool = False
    """Whether the caller is the admin, who manages tenants and their keys."""
    key_id: str | None = None
    user: EndUser | None = None

    @classmethod
    def of_user(cls, tenant_id: str, user: EndUser) -> "Caller":
        return cls(tenant_id, USER_PREFIX + user.id, user=user)

    def can_access(self, session: Session) -> bool:
        """Return whether the caller may access a session, which must already be known to be in its tenant."""
        if not (user := self.user):
            return True
        return session.user_id == user.id and not session.lineage and self.covers(session.public_id, session.agent)

    def covers(self, public_id: str, agent: str | None) -> bool:
        """Return whether the caller's token admits a conversation that is known to be its user's."""
        if not (user := self.user):
            return True
        return agent in user.agents and (user.session_id is None or public_id in self.session_ids(user.session_id))

    def session_ids(self, given: str) -> list[str]:
        """Return the stored ids that an id in a request may stand for. The first that the caller can access counts."""
        return [given, private_id(self.tenant_id, self.user.id, given)] if self.user else [given]

    def require_operator(self, to: str) -> None:
        """Raise `Forbidden` for an end user. `to` completes the message "An end user may not ..."."""
        if self.user:
            raise Forbidden("operators_only", f"An end user may not {to}. That takes a key.")

    def require_self(self, user_id: str | None) -> None:
        """Raise `Forbidden` for an end user who names another user."""
        if self.user and self.user.id != user_id:
            self.require_operator("name another user")

    def require_scope(self, scope: TokenScope) -> None:
        """Raise `Forbidden` for an end user who was not given the scope."""
        if self.user and scope not in self.user.scopes:
            detail = f"An end user needs the scope `{scope}` for this, and your token or login does not have it."
            raise Forbidden("missing_scope", detail)


def private_id(tenant_id: str, user: str, chosen: str) -> str:
    """Return the stored id of a session whose id a user chose. Nobody else's choice leads to the same one."""
    return f"ses_{sha256(dump([tenant_id, user, chosen]).encode()).hexdigest()[:32]}"


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    """A request's `Idempotency-Key` header, with the caller and route that it applies to."""

    caller: Caller
    route: str
    key: str
    fingerprint: str
    """A hash of the request's body."""
    credential: str = field(default="", repr=False)
    """The operator's API key. It is never stored, so what is encrypted with it opens only for a repeat."""
    has_finished: bool = False
    """Whether an earlier request with the key has succeeded. If its outcome is missing, its session was deleted."""
