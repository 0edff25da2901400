"""What becomes of a call that would wait for a person, in a send that nobody attends."""

from everloop.domain.call import Call, Result
from everloop.domain.call_outcome import DENIED
from everloop.domain.permissions import CANNOT_UNDO

_NOBODY = "this send is unattended, so nobody can"
_GO_ON = "Go on without it, and say in your reply what is left undone."


def refusal(call: Call) -> Result | None:
    """Return the result that declines the call, or None if it waits for no person. A client's tool needs none."""
    if call.kind == "question":
        advice = "Decide for yourself, and say in your reply what you assumed."
        return Result.error(f"{DENIED} Reason: {_NOBODY} answer. {advice}", "denied")
    if call.kind == "interrupted" and call.attempts:
        cause = f"The call was interrupted, and not run again: {_NOBODY} decide that."
        return Result.interrupted(cause, call.read_only)
    is_for_task = call.delegate == "task" and call.ask and not call.approved_by
    if not (call.kind in ("approval", "interrupted") or is_for_task):
        return None
    preview = (call.ask and call.ask.preview) or ""
    why = preview.partition("\n")[0] if preview.startswith(CANNOT_UNDO) else None
    if call.ask and call.ask.repeats:
        why = "The same call was interrupted earlier, and may have taken effect."
    parts = (DENIED, f"Reason: it needs an approval, and {_NOBODY} give one.", why, _GO_ON)
    return Result.error(" ".join(filter(None, parts)), "denied")
