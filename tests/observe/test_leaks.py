"""With no setting, neither a secret nor a private tool's data reaches the log, a sink or a span."""

import json

import pytest

from tests.observe.readings import json_lines
from tests.support.model import calls, unique
from tests.support.waiting import until
from tests.workflows.runs import Run, repeat, tool


def ask(model, session, *steps):
    """Send an input that does not quote its script, as the usual one does."""
    model.http.post("/_script", json={"input": (text := unique()), "steps": [*steps, {"text": "Done."}]})
    return session.send(text)


def written(observed, folder, session, index=1, end="send.completed"):
    """Return all that the service has written to its log and its sinks, once they have the end of this send."""

    def has_ended(path):
        events = json_lines(path.read_text() if path.exists() else "")
        return (end, session.id, index) in [(e["type"], e["session_id"], e["send_index"]) for e in events]

    paths = folder / "plugin.jsonl", folder / "events/all.jsonl"
    until(lambda: all(map(has_ended, paths)))
    return observed.output + "".join(path.read_text() for path in paths)


def test_a_tools_database_url_and_key_and_oddly_named_fields_are_masked(observed, folder, model):
    secret = unique()
    reply = json.dumps({"secret_value": secret, "authorization_header": secret})
    session = observed.api.session({"type": "python", "name": "connect"}, model.endpoint(reply=reply).tool())
    ask(model, session, calls("connect", password=secret), calls("act"))
    assert all(secret in text for text in session.texts("tool"))
    everything = written(observed, folder, session)
    assert secret not in everything and "postgres://********@db/shop" in observed.output


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("policy", [{}, {"approval": True}, {"background": True}, {"approval": {"background": True}}])
def test_a_private_tools_arguments_and_results_are_left_out(observed, folder, model, policy, fails):
    patient = unique()
    session = observed.api.session({"type": "python", "name": "diagnose", "private": True, **policy})
    ask(model, session, calls("diagnose", patient=patient, fails=fails))
    if "approval" in policy:
        session.approve(*until(lambda: session.get()["pending"]))
    index = session.woken()["index"] if session.children() else 1
    assert f"{patient} has" in "".join(session.texts())
    everything = written(observed, folder, session, index)
    assert patient not in everything and (not fails or "LookupError" in observed.output)


@pytest.mark.parametrize("on_limit", ["complete", "fail"])
def test_a_private_result_is_left_out_of_a_workflows_output_and_error(observed, folder, on_limit):
    patient = unique()
    step = tool({"type": "python", "name": "diagnose", "private": True}, {"patient": patient, "fails": False}, id="a")
    done = (run := Run(observed.api, repeat(step, "a", 1, on_limit=on_limit))).end()
    assert patient in (done["output"] or done["error"]["message"])
    assert patient not in written(observed, folder, run, end=f"send.{done['status']}")
