"""The OpenTelemetry spans that a collector receives."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from everloop.observe.masking import Masker
from everloop.observe.setup import _spans
from tests.observe.readings import spans
from tests.support.client import ok
from tests.support.logs import capture_logs
from tests.support.model import calls, script, unique
from tests.support.waiting import until
from tests.workflows.runs import Run, says


def exported(collector, session_id, count):
    until(lambda: len(spans(collector, session_id)) >= count)
    return spans(collector, session_id)


def test_a_send_is_a_trace_of_its_model_calls_and_tool_calls(observed, collector):
    ok(observed.api.put("/agents/sums", json={"tools": [{"type": "python", "name": "add"}]}))
    session = observed.api.session(session={"agent": "sums"})
    usage = session.send(script(calls("add", a=1, b=2), {"text": "Three."}))["usage"]
    root, first, tool, second = found = exported(collector, session.id, 4)
    assert [(span.name, span.kind) for span in found] == [
        ("invoke_agent sums", Span.SPAN_KIND_INTERNAL),
        ("chat scripted", Span.SPAN_KIND_CLIENT),
        ("execute_tool add", Span.SPAN_KIND_INTERNAL),
        ("chat scripted", Span.SPAN_KIND_CLIENT),
    ]
    assert not root.parent_span_id and root.attributes["service.name"] == "everloop"
    for step in (first, tool, second):
        assert (step.trace_id, step.parent_span_id) == (root.trace_id, root.span_id)
        assert step.end_time_unix_nano <= root.end_time_unix_nano
    assert tool.attributes["gen_ai.tool.call.id"] == session.messages("tool")[0]["tool_call_id"]
    assert first.attributes["gen_ai.provider.name"] == "openai"
    assert [span.attributes["gen_ai.response.finish_reasons"] for span in (first, second)] == [["tool_call"], ["stop"]]
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in found) == usage["input_tokens"]
    assert second.attributes["gen_ai.response.time_to_first_chunk"] > 0


@pytest.mark.slow
def test_a_failed_and_resumed_send_has_a_span_for_each_period_of_work_and_no_message_text(observed, collector, model):
    words = unique("private")
    act = model.endpoint(status=500, reply=words)
    session = observed.api.session(act.tool(), instructions=words)
    refusal = {"status": 401, "body": {"error": {"message": words}}}
    assert session.send(script(calls("act", note=words), {"text": words, "fail": [refusal]}))["status"] == "failed"
    assert session.resume()["output_text"] == words
    failed, _, tool, refused, resumed, last = found = exported(collector, session.id, 6)
    assert [span.attributes.get("error.type") for span in found] == ["auth", None, "tool_error", "auth", None, None]
    assert [span.status.code == Status.STATUS_CODE_ERROR for span in (failed, resumed)] == [True, False]
    assert tool.parent_span_id == refused.parent_span_id == failed.span_id != resumed.span_id == last.parent_span_id
    assert len({span.trace_id for span in found}) == 1
    assert not any(words.encode() in body for _, _, body in collector.posts)


@pytest.mark.slow
def test_a_child_is_a_trace_of_its_own_linked_to_the_call_that_made_it(observed, collector):
    run = Run(observed.api, says("A leaf."))
    run.wait()
    root, call = exported(collector, run.id, 2)
    leaf, _ = exported(collector, observed.api.all(f"/sessions/{run.id}/children")[0]["id"], 2)
    assert root.name == "invoke_workflow" and leaf.trace_id != root.trace_id
    assert [(link.trace_id, link.span_id) for link in leaf.links] == [(call.trace_id, call.span_id)]


@pytest.mark.slow
def test_a_summary_for_a_fold_is_a_model_call_too(observed, collector):
    session = observed.api.session(context={"budget_tokens": 1000})
    session.add_history(*[{"role": r, "content": f"said {n} " * 40} for n in range(30) for r in ("user", "assistant")])
    session.send("And now?")
    apart = until(
        lambda: [span for span in spans(collector, session.id) if "everloop.send.index" not in span.attributes]
    )
    assert (apart[0].name, apart[0].parent_span_id) == ("chat scripted", b"")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "warns"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": " "}, False),
        ({"OTEL_SDK_DISABLED": "True\r"}, False),
        ({"OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, True),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, True),
    ],
)
def test_traces_stay_off_unless_they_are_asked_for_in_a_way_that_works(collector, variables, warns):
    with capture_logs() as lines:
        assert _spans({"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url} | variables, Masker()) is None
    assert bool(lines) == warns
