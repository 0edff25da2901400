"""Work that did not finish never looks like a success to `useChat` or to AG-UI."""

from typing import get_args

import pytest

from everloop.domain.send import StopReason
from tests.protocols.test_chats import Chat, chunks
from tests.protocols.test_users import SAYS
from tests.support.client import ok
from tests.support.model import calls, chunk, script, unique

FINISH_REASONS = {"length": "length", "content_filter": "content-filter"}
NOT_EARLY = ("end_turn", "passed", "deferred")
ADD = calls("add", a=1, b=2)


def ending_by(reason, model):
    """Return an agent's settings and the model's steps that end a send for this reason."""
    match reason:
        case "length" | "content_filter":
            return {}, [{"raw": [chunk({"content": "Take two"}), chunk(finish=reason)]}]
        case "max_rounds":
            return {"limits": {"max_rounds": 1}}, [ADD] * 3
        case "budget":
            return {"limits": {"max_total_tokens": 1}}, [ADD] * 3
        case "session_budget":
            return {"limits": {"max_session_tokens": 1}}, [ADD] * 3
        case "stuck":
            return {}, [ADD] * 20
        case "hook":
            return {"hooks": [model.answering(action="stop").hook("model.after")]}, [{"text": "Take two"}]


@pytest.mark.parametrize("reason", [reason for reason in get_args(StopReason) if reason not in NOT_EARLY])
def test_a_send_that_ends_early_says_why(api, model, reason):
    spec, steps = ending_by(reason, model)
    ok(api.put(f"/agents/{(agent := unique())}", json={"tools": [{"type": "python", "name": "add"}], **spec}))

    last = chunks(SAYS["ag_ui"](Chat(api, agent), script(*steps)))[-1]
    assert (last["type"], last["code"]) == ("RUN_ERROR", reason)

    last = chunks(SAYS["ai_sdk"](chat := Chat(api, agent), script(*steps)))[-1]
    if reason in FINISH_REASONS:
        assert last == {"type": "finish", "finishReason": FINISH_REASONS[reason]}
    else:
        assert last["type"] == "error" and last["errorText"].startswith(f"{reason}: The reply is unfinished")
    assert chat.ui_messages()[-1]["metadata"]["stopReason"] == reason
