"""Token counts and costs."""

from dataclasses import dataclass
from typing import Literal

Grouping = Literal["day", "agent", "model", "user", "session", "source", "tenant"]


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that model calls used, and their cost."""

    input_tokens: int = 0
    """All input tokens, including `cached_tokens`."""
    output_tokens: int = 0
    """All output tokens, including `reasoning_tokens`."""
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    """The cost in US dollars, or None if no price is known."""
    estimated: bool = False
    """Whether any of the counts is our estimate, because the provider reported none."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            round(sum(costs), 10) if costs else None,
            self.estimated or other.estimated,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        counts = other.input_tokens, other.output_tokens, other.cached_tokens, other.reasoning_tokens
        return self + Usage(-counts[0], -counts[1], -counts[2], -counts[3], other.cost and -other.cost)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, slots=True)
class UsageGroup(Usage):
    """One row of a usage report: the total of the model calls that share a `key`, such as a day or an agent."""

    key: str | None = None
    calls: int = 0
    unpriced_calls: int = 0
