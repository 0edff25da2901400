"""The patterns of an agent's `allow` and `deny` lists, such as `git status` and `pytest *`."""

import shlex
from typing import Annotated

from pydantic import AfterValidator, Field

_SHELL_SYNTAX = frozenset(";&|<>()`$\n")


def words_of(pattern: str) -> list[str]:
    """Split a pattern into words. Quotes keep a word with spaces together."""
    return shlex.split(pattern)


def validate_pattern(pattern: str) -> str:
    if found := sorted(_SHELL_SYNTAX.intersection(pattern.strip())):
        raise ValueError(f"a pattern is one command and its arguments, so it cannot contain {found[0]!r}")
    try:
        words = words_of(pattern)
    except ValueError:
        raise ValueError("the pattern has a quote that is not closed, or ends with a backslash") from None
    if not words or not words[0]:
        raise ValueError("a pattern starts with a command's name, as in `pytest *`")
    return pattern


CommandPattern = Annotated[str, Field(max_length=500), AfterValidator(validate_pattern)]
