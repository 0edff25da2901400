from dataclasses import dataclass

DEFAULT_TENANT = "default"


@dataclass(frozen=True, slots=True)
class Caller:
    tenant_id: str
    name: str
    """Recorded on approvals, and the scope of idempotency keys."""


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    caller: Caller
    route: str
    key: str
    fingerprint: str
    """A hash of the request's body."""
