"""The errors for a send that completed before its work was done, for protocols that have no other way to say so."""

from everloop.domain.send import NORMAL_ENDINGS, Notice, Send, StopReason

_CAUSES: dict[StopReason | None, str] = {
    "length": "it reached the limit on output tokens",
    "content_filter": "the model's provider refused or filtered it",
    "max_rounds": "it reached the agent's limit on model calls",
    "budget": "it used up the agent's budget",
    "session_budget": "the conversation has used up its budget",
    "stuck": "the model was making no progress",
    "hook": "a hook stopped it",
}


def early_end(send: Send) -> Notice | None:
    """Return an error whose code is the send's stop reason, unless the send ended normally or has not completed."""
    if send.stop_reason in (None, "deferred", *NORMAL_ENDINGS):
        return None
    return Notice(str(send.stop_reason), f"The reply is unfinished, because {_CAUSES[send.stop_reason]}.")
