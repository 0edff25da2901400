"""What a host's login returns to say who is calling."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from everloop import Agent
from everloop.domain.caller import DEFAULT_TENANT, Caller, EndUser
from everloop.domain.scopes import TokenScope, in_order

_MAX_NAME_CHARS = 256


@dataclass(frozen=True, slots=True)
class User:
    """An end user, who can reach only their own sessions, and only with these agents."""

    id: str
    _: KW_ONLY
    agents: Sequence[Agent | str]
    read_only: bool = False
    scopes: Sequence[TokenScope] = ()
    tenant: str = DEFAULT_TENANT

    def __post_init__(self) -> None:
        _check_names(id=self.id, tenant=self.tenant)
        if isinstance(self.agents, str | Agent):
            raise TypeError("User's agents is a list, as in agents=[support]")
        if isinstance(self.scopes, str):
            raise TypeError("User's scopes is a list, as in scopes=['timers']")
        in_order(self.scopes)


@dataclass(frozen=True, slots=True)
class Operator:
    """A member of staff, who can do all that the tenant's key can. `name` is recorded on their approvals."""

    name: str
    _: KW_ONLY
    tenant: str = DEFAULT_TENANT

    def __post_init__(self) -> None:
        _check_names(name=self.name, tenant=self.tenant)


Identity = User | Operator


def caller_of(identity: Identity) -> Caller:
    if isinstance(identity, Operator):
        # The prefix keeps an operator from sharing a name, and so idempotency keys, with a user, a key or the admin.
        return Caller(identity.tenant, f"operator:{identity.name}")
    agents = tuple(agent if isinstance(agent, str) else agent.name for agent in identity.agents)
    user = EndUser(identity.id, agents, read_only=identity.read_only, scopes=in_order(identity.scopes))
    return Caller.of_user(identity.tenant, user)


def _check_names(**names: object) -> None:
    """Refuse an empty or missing name, under which everyone who has none would share their sessions."""
    for field, name in names.items():
        if not isinstance(name, str):
            raise TypeError(f"{field} is a str, not {type(name).__name__}")
        if not 0 < len(name) <= _MAX_NAME_CHARS or not name.isprintable():
            raise ValueError(f"{field} has 1 to {_MAX_NAME_CHARS} printable characters")
