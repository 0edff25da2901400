"""Calculate how many tokens a prompt may use, and correct that from providers' token counts and overflow errors.

Throughout, `window` is the model's context window, and `ratio` is how many tokens the provider counts for each one that
we estimate.
"""

from dataclasses import dataclass

_MAX_OUTPUT_RESERVED = 4096
_MAX_RUNNING_SEND_TOKENS = 128_000
_MAX_BRIEFING_TOKENS = 16_000
_USABLE_WINDOW_SHARE = 0.95
# An unknown window is guessed as this share of a rejected prompt, and the guess then grows by this factor.
_GUESS_SHARE, _GUESS_GROWTH = 0.75, 1.1
_MIN_GUESS, _MAX_GUESS = 2048, 2**21
_MIN_RATIO, _MAX_RATIO = 0.7, 4
# A smaller change of the ratio is ignored, so a budget has to allow for a ratio that is this much too low.
_RATIO_TOLERANCE = 0.02
# This is added to both counts, because in a short prompt the chat template's own tokens would distort the ratio.
_DAMPING_TOKENS = 100


@dataclass(frozen=True, slots=True)
class PromptLimits:
    """The token limits for a prompt's messages, in our estimated tokens."""

    budget: int
    """The target size. The history is shortened to stay within it."""
    limit: int
    """The hard limit. It exceeds the budget when a large input would otherwise leave nothing for history."""
    input_fits: bool
    """False if the send's input alone is too large for the context window."""
    free: int = 0
    """All the tokens that the context window leaves for messages, or 0 if that is unknown or the input does not fit."""


def prompt_limits(
    budget_tokens: int, window: int | None, ratio: float, cap: int | None, fixed: int, inputs: int
) -> PromptLimits:
    """Return the token limits for a prompt's messages.

    `budget_tokens` is the agent's budget and `cap` is the limit on the reply, both in the provider's tokens. `fixed` is
    our estimate for the instructions and tools, and `inputs` is our estimate for the send's input.
    """
    budget = int(budget_tokens / (ratio + _RATIO_TOLERANCE))
    if not window or inputs > window / ratio - fixed:
        # Shortening history cannot help an input that is too large by itself.
        return PromptLimits(budget, max(budget, inputs + budget // 2), input_fits=not window)
    free = max(int((window * _USABLE_WINDOW_SHARE - _output_reserved(window, cap)) / ratio) - fixed, inputs)
    budget = min(budget, free)
    return PromptLimits(budget, min(free, max(budget, inputs + budget // 2)), input_fits=True, free=free)


def running_send_allowance(window: int, ratio: float, free: int) -> int:
    """Return how many tokens the running send may use on top of the budget, for an agent that sets no budget.

    `free` is `PromptLimits.free`.
    """
    return min(int(min(window // 2, _MAX_RUNNING_SEND_TOKENS) / (ratio + _RATIO_TOLERANCE)), free * 3 // 4)


def briefing_allowance(budget_tokens: int, window: int | None, taken: int) -> int:
    """Return the tokens for a tool set's briefing. `taken` is our estimate for the instructions, tools and input."""
    allowance = min(budget_tokens // 4, _MAX_BRIEFING_TOKENS)
    if not window:
        return allowance
    # A briefing that is cut differently is shown again, so this is rounded down to a power of two.
    return min(allowance, 1 << max((window - taken) // 4, 1).bit_length() - 1)


def widen_guess(guess: int) -> int | None:
    """Return a larger guess at the context window, or None once the guess is too large to matter.

    The guess grows with each accepted prompt, so that one stray overflow error does not limit a session for good.
    """
    return max(int(guess * _GUESS_GROWTH), _MIN_GUESS) if guess < _MAX_GUESS else None


def corrected_ratio(ratio: float, estimated: int, counted: int) -> float:
    """Return the ratio of counted to estimated tokens. A small change is ignored, and the old ratio is kept."""
    observed = min(max((counted + _DAMPING_TOKENS) / (estimated + _DAMPING_TOKENS), _MIN_RATIO), _MAX_RATIO)
    return round(observed, 2) if abs(observed - ratio) > _RATIO_TOLERANCE else ratio


def window_after_overflow(known: int | None, stated: int | None, rejected: int, cap: int | None) -> int:
    """Return the context window to assume after the provider rejected a prompt of about `rejected` tokens.

    `known` is the window that was assumed until now, and `stated` is the one that the error named, if any. If the
    prompt should have fitted in the stated window, our estimate is too low, and a smaller window is guessed from the
    prompt's size.
    """
    if (
        stated
        and stated < (known or stated + 1)
        and rejected > stated * _USABLE_WINDOW_SHARE - _output_reserved(stated, cap)
    ):
        return stated
    return int(rejected * _GUESS_SHARE) + _output_reserved(known or stated or rejected, cap)


def _output_reserved(window: int, cap: int | None) -> int:
    return cap if cap and 0 < cap <= window // 2 else min(_MAX_OUTPUT_RESERVED, window // 8)
