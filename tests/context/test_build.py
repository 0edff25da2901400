import json

from hypothesis import given
from hypothesis import strategies as st

from app import context
from app.domain.jsontext import dump
from app.domain.message import Message, ToolCall
from app.providers.openai.request import request_body
from app.providers.provider import ModelCall
from tests.support.scripted_model import rejection

ARGUMENTS = st.sampled_from(["{}", "", "null", "[1]", '{"a": "cut', '{"a": NaN}'])


@st.composite
def logs(draw):
    """Any messages in any order, with results missing, late or stray."""
    calls = draw(st.lists(st.builds(ToolCall, st.text(max_size=70), ARGUMENTS), max_size=6))
    answered = [call.id for call in calls if draw(st.booleans())] + ["stray"]
    log = [Message("tool", "tool", "result", tool_call_id=id_) for id_ in answered]
    log += [Message("assistant", "model", "", tool_calls=calls[n : n + 2]) for n in range(0, len(calls), 2)]
    log += [Message("assistant", "model", text) for text in ("", "said")]
    return draw(st.permutations([*log, Message("user", "user", "hi"), Message("user", "timer", "tick")]))


@given(logs())
def test_any_log_gives_a_prompt_that_a_strict_provider_accepts(log):
    request = json.loads(dump(request_body(ModelCall("m", {}, context.build(log, "Be kind.", []), 1, 1), "p")))
    assert rejection(request) is None
    assert {"role": "user", "content": "hi"} in request["messages"]
