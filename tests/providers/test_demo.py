"""The demo model lets a user try their own tools."""

import pytest

ADD = {"type": "python", "name": "add"}


def test_the_greeting_shows_how_to_call_the_agents_first_tool(api):
    assert 'as in add {"a": "…", "b": "…"}.' in api.session(ADD, model="demo").send("Hello")["output_text"]


@pytest.mark.parametrize(
    ("message", "results"),
    [(' add {"a": 1, "b": 2}\n', ["3"]), ("add", []), ('add {"a": 1', []), ('subtract {"a": 1, "b": 2}', [])],
)
def test_a_tool_is_called_only_if_the_message_is_its_name_and_a_json_object(api, message, results):
    session = api.session(ADD, model="demo")
    assert session.send(message)["status"] == "completed"
    assert session.texts("tool") == results
