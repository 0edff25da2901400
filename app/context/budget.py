"""How much room a prompt has, and what providers' answers teach about that."""

from dataclasses import dataclass

from app.domain.jsontext import Json

_MOST_OUTPUT_RESERVED = 4096
_MARGIN = 0.95
_GUESS = 0.75
_LEAST_RATIO, _MOST_RATIO = 0.7, 4
# Added to both sides, because in a short prompt a chat template's own tokens would pass for a ratio.
_DAMPING_TOKENS = 100


@dataclass(frozen=True, slots=True)
class Room:
    """All in our estimated tokens."""

    budget: int
    limit: int
    """Over the budget when the input is so large that history would otherwise be left nothing."""
    input_fits: bool


def room(budget_tokens: int, window: int | None, ratio: float, settings: Json, fixed: int, inputs: int) -> Room:
    """`fixed` is what instructions and tools take."""
    budget = int(budget_tokens / ratio)
    free = int((window * _MARGIN - _output_reserved(window, settings)) / ratio) - fixed if window else None
    if free is None or inputs > free:
        return Room(budget, max(budget, inputs + budget // 2), input_fits=free is None)
    budget = min(budget, free)
    return Room(budget, min(free, max(budget, inputs + budget // 2)), input_fits=True)


def corrected_ratio(ratio: float, estimated: int, counted: int) -> float:
    seen = min(max((counted + _DAMPING_TOKENS) / (estimated + _DAMPING_TOKENS), _LEAST_RATIO), _MOST_RATIO)
    return round(seen, 2) if abs(seen - ratio) > 0.02 else ratio


def window_after_overflow(known: int | None, named: int | None, refused: int, settings: Json) -> int:
    """`refused` is our estimate of the prompt. If that should have fitted the named window, we count too few."""
    if named and named < (known or named + 1) and refused > named * _MARGIN - _output_reserved(named, settings):
        return named
    return int(refused * _GUESS) + _output_reserved(known or named or refused, settings)


def _output_reserved(window: int, settings: Json) -> int:
    cap = settings.get("max_completion_tokens") or settings.get("max_tokens")
    return cap if isinstance(cap, int) and 0 < cap < window else min(_MOST_OUTPUT_RESERVED, window // 8)
