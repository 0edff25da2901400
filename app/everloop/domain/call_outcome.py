"""How a tool call ended, in the words that a person is shown."""

from typing import Literal

Outcome = Literal["done", "failed", "denied", "expired", "cancelled", "unknown", "waiting"]
"""A call that is `waiting` goes on as a background task, and its result is only a receipt."""

DENIED = "The call was denied and did not run."
NOT_APPROVED_IN_TIME = "Nobody approved the call in time, so it did not run."
NOT_RUN = "The call did not run."
NO_RESULT = "No result came."
TOLD_LATER = "Do not wait for it: you will be told the outcome."
UNKNOWN_OUTCOME = "The outcome is unknown: the call may or may not have taken effect. Check before you repeat it."


def outcome_by_text(text: str, is_error: bool) -> Outcome:
    """Return the outcome of a result that was stored without one, as 0.2.0 stored all of them."""
    if not is_error:
        return "waiting" if text.startswith('{"task_id":') and text.endswith(f'{TOLD_LATER}"}}') else "done"
    if text.startswith(DENIED):
        return "denied"
    if text == NOT_APPROVED_IN_TIME:
        return "expired"
    if text.endswith(UNKNOWN_OUTCOME):
        return "unknown"
    return "cancelled" if text.endswith((NOT_RUN, NO_RESULT)) else "failed"
