"""The kinds of their own data that an end user can be given, besides their conversations."""

from collections.abc import Iterable
from typing import Literal, get_args

TokenScope = Literal["timers", "tasks", "search", "memories"]

TOKEN_SCOPES: tuple[TokenScope, ...] = get_args(TokenScope)


def in_order(scopes: Iterable[str]) -> tuple[TokenScope, ...]:
    """Return the scopes in their usual order, each once. Raise `ValueError` for one that does not exist."""
    given = list(scopes)
    if unknown := [scope for scope in given if scope not in TOKEN_SCOPES]:
        raise ValueError(f"there is no scope {unknown[0]!r}; the scopes are {', '.join(TOKEN_SCOPES)}")
    return tuple(scope for scope in TOKEN_SCOPES if scope in given)
