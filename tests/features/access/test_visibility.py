"""What an end user sees: their inputs, the replies and the calls that are theirs to answer, until more is made public.

Every text that must stay hidden contains `hush`. The model's scripts are registered apart from the inputs, since a user
sees their own input.
"""

import json
import re
from dataclasses import dataclass

import pytest

from everloop.api.schemas.views import MessageView, PendingView, SendView, SessionView, UsageView
from everloop.domain import visibility
from everloop.domain.call_outcome import UNKNOWN_OUTCOME
from everloop.domain.errors import Conflict
from everloop.domain.event import Event
from everloop.domain.send import Send
from tests.features.access.conftest import CONFIG
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.features.access.test_end_users import SUBAGENTS, ui_message
from tests.features.access.test_routes import FOR_SCOPE, FOR_USERS
from tests.support.client import Session, ok, problem, take_until
from tests.support.model import calls, chunk, unique
from tests.support.service import Service
from tests.support.waiting import until
from tests.workflows.runs import parallel, says

ASK_USER = {"type": "builtin", "name": "ask_user"}
THINKS = {"raw": [chunk({"reasoning_content": "hush-reasoning"}), chunk({"content": "All done."}), chunk({}, "stop")]}
# Each field of the API's main objects is either shown, in whole or in part, or always blank for an end user.
SHOWN_AND_BLANK = {
    SessionView: (
        "id status pending title preview last_send queued usage agent agent_version user remembered_approvals "
        "timezone created_at last_active_at last_reply_at unread read_through opened_by",
        "instructions replace_instructions metadata parent lineage hold project",
    ),
    SendView: (
        "session_id index status stop_reason source agent agent_version output_text output pending error abort_reason "
        "usage rounds superseded silent dismissed inbox created_at started_at ended_at phase parked last_progress_at "
        "files",
        "warnings metadata worker",
    ),
    MessageView: (
        "seq send_index round role source content text reasoning tool_calls tool_call_id outcome is_error partial "
        "superseded edit files created_at",
        "",
    ),
    PendingView: (
        "tool_call_id kind name arguments by preview expires_at remember interruption repeats child_id private public "
        "edit_by",
        "",
    ),
    UsageView: ("input_tokens output_tokens cached_tokens reasoning_tokens estimated", "cost"),
}


def python(name, **policy):
    return {"type": "python", "name": name, **policy}


@pytest.fixture(scope="module")
def shop(postgres, usual_settings, tmp_path_factory):
    (config := tmp_path_factory.mktemp("shop") / "everloop.toml").write_text(CONFIG)
    settings = usual_settings | {"plugins": "tests.features.access.shop", "config": config}
    settings |= {"api_key": ADMIN_KEY, "outbound_allow": "127.0.0.1"}
    with Service(database_url=postgres.migrated_database(), **settings) as service:
        yield service


@pytest.fixture
def tenant(shop):
    return Tenant(shop, grants={"plugins": ["*"], "models": ["*"]})


@pytest.fixture
def saying(model):
    """A function that returns an ordinary input, which the model answers with the given steps."""

    def register(*steps):
        model.http.post("/_script", json={"input": (text := unique("input")), "steps": steps})
        return text

    return register


def views(tenant, **session):
    """Create a session of the user `ann`, and return it as she and as an operator see it."""
    whole = tenant.api.session(session={"agent": "support", "user": "ann", **session})
    return Session(tenant.user(), whole.id), whole


def chats(session_id, text):
    """Return each request that sends an input, by its operation's id."""
    message = {"id": unique(), "role": "user", "content": text}
    return {
        "create_send": [{"input": text}, {"input": text, "stream": False}],
        "send_ui_message": [{"id": session_id, "messages": [ui_message(text)]}],
        "run_agent": [{"threadId": session_id, "runId": "1", "messages": sent} for sent in ([message], [])],
        "create_chat_completion": [{"model": "support", "messages": [message], "stream": on} for on in (True, False)],
        "create_response": [
            {"model": "support", "input": text, "conversation": session_id, "stream": on} for on in (True, False)
        ],
    }


def operations_of(service):
    document = ok(service.api.get(f"{service.url}/openapi.json"))
    return [(path, *item) for path, methods in document["paths"].items() for item in methods.items()]


def test_no_operation_shows_an_end_user_anything_hidden(shop, tenant, model, saying):
    down = model.endpoint("down", status=500, reply="hush-trace").tool(public=True)
    later = model.endpoint("hush_later", reply="hush-task").tool(background=True)
    gated = model.endpoint("hush_gated").tool(approval=True)
    tools = python("hush_lookup"), python("crash"), down, later, gated, SUBAGENTS
    tenant.agent(*tools, instructions="hush-policy", memory_provider="broken", fallback_models=["hush-model"])
    session, whole = views(tenant, instructions="hush-instructions", metadata={"note": "hush-metadata"})
    child = saying(calls("hush_lookup", why="hush-child-argument"), {"text": "hush-child-reply"})
    looks_up = calls("hush_lookup", why="hush-argument")
    work = saying(looks_up, calls("crash", "down"), calls("spawn_agent", task=child), THINKS)
    waits = saying(calls("hush_gated", why="hush-pending"))
    fails = saying({"status": 400, "body": {"error": {"message": "hush-provider"}}})

    whole.send(saying(calls("hush_later", why="hush-task-argument")), metadata={"note": "hush-send"})
    whole.woken()
    timer = ok(whole.post("/timers", input="hush-timer", delay_seconds=0), 201)
    whole.woken(3)
    entry = ok(whole.post("/entries", path="a", body="hush-entry"), 201)
    whole.approve(*whole.send(waits)["pending"])
    whole.send(waits)
    whole.abort(reason="hush-abort")
    assert whole.send(fails)["status"] == "failed"
    whole.send("hush-event", source="event")
    whole.send(work)
    (image,) = re.findall(r'"file_id": "(\w+)"', json.dumps(whole.messages()))
    planted = json.dumps([whole.get("/export"), whole.events()])
    places = "argument result password trace task timer entry reasoning child-reply memory provider abort send pending"
    assert [place for place in (*places.split(), "event") if f"hush-{place}" not in planted] == []

    ids = {"session_id": whole.id, "chat_id": whole.id, "name": "support", "agent": "support", "user": "ann"}
    ids |= {"container_id": whole.id, "file_id": image, "timer_id": timer["id"], "entry_id": entry["id"]}
    ids["task_id"] = whole.get("/tasks")["data"][0]["id"]
    session = Session(tenant.user(scopes=list(FOR_SCOPE)), whole.id)
    operations = operations_of(shop)
    answered = set()

    def ask(template, method, operation, body):
        name = operation["operationId"]
        query = {"follow": False} if name.startswith("stream_") else {"q": "hush"} if "search" in name else {}
        for index in range(1, 9) if "{index}" in template else [1]:
            path = re.sub(r"{(\w+)}", lambda found, index=index: ids.get(found[1], str(index)), template)
            headers = {"Everloop-Session": whole.id}
            answer = session.api.request(method, shop.url + path, json=body, params=query, headers=headers)
            assert "hush" not in f"{answer.headers} {answer.text}" and answer.status_code != 500, (name, answer.text)
            # A 404 repeats the id that it was asked for.
            assert answer.status_code == 404 if "{file_id}" in template else image not in answer.text
            answered.update([name] * answer.is_success)
        return answer

    def read_everything():
        for template, method, operation in operations:
            if method == "get":
                ask(template, method, operation, None)

    # Each way to send an input meets a reply that works, one that fails, one that waits, and then a waiting session.
    for template, method, operation in operations:
        for way in range(len(chats("", "").get(operation["operationId"], ()))):
            for text in (work, fails, waits, unique()):
                answer = ask(template, method, operation, chats(whole.id, text)[operation["operationId"]][way])
                assert text != work or way or "All done." in answer.text
            whole.abort(reason="hush-abort")
    (pending,) = whole.send(waits)["pending"]
    read_everything()
    approval = {"tool_call_id": pending["tool_call_id"], "approve": True}
    for wrong in (approval | {"remember": True}, approval | {"tool_call_id": "other"}):
        assert "hush" not in session.post("/resume", answers=[wrong]).text
    bodies = {"resume": {"answers": [approval]}}
    bodies |= {"create_session": {}, "update_session": {"title": "Mine"}}
    for template, method, operation in sorted(operations, key=lambda item: item[2]["operationId"] == "delete_session"):
        if method != "get" and operation["operationId"] not in chats("", ""):
            ask(template, method, operation, bodies.get(operation["operationId"], {}))
    assert FOR_SCOPE["tasks"] | FOR_SCOPE["search"] <= answered
    of_hidden_file = {"download_file", "download_container_file", "get_file_link"}
    assert FOR_USERS - answered - of_hidden_file <= {"resume", "forget_approval", "withdraw_steers"}


def test_a_user_sees_what_they_must_answer_and_their_own_answers(tenant, model, saying):
    share = model.endpoint("share", reply="hush-result").tool(approval={"by": "user"})
    tenant.agent(share, {"type": "client", "name": "locate"}, ASK_USER)
    session, whole = views(tenant)
    steps = calls("share", to="Bob"), calls("ask_user", question="Tea?"), *[calls("locate", within=n) for n in (5, 6)]

    (approval,) = session.send(saying(*steps))["pending"]
    (question,) = session.approve(approval)["pending"]
    (first,) = session.resume({"tool_call_id": question["tool_call_id"], "output": "Yes."})["pending"]
    (second,) = session.resume({"tool_call_id": first["tool_call_id"], "output": "Paris"})["pending"]
    whole.resume({"tool_call_id": second["tool_call_id"], "output": "hush-from-the-operator"})

    asked = [(step["tools"][0]["name"], step["tools"][0]["args"]) for step in steps]
    stored = [call for message in session.messages("assistant") for call in message["tool_calls"]]
    for shown in ([approval, question, first, second], stored):
        assert [(call["name"], json.loads(call["arguments"])) for call in shown] == asked
    assert session.texts("tool") == ["<private>", "Yes.", "Paris", "<private>"]


def test_a_call_that_the_permission_mode_puts_to_the_user_stays_in_their_history(tenant, model, saying):
    tenant.agent(model.endpoint("share").tool(), permissions="ask", approvals={"by": "user"})
    session, _ = views(tenant)
    session.approve(*session.send(saying(calls("share", to="Bob")))["pending"])
    assert "Bob" in session.messages("assistant")[0]["tool_calls"][0]["arguments"]


def test_what_a_guard_takes_out_of_a_client_tools_arguments_stays_hidden(tenant, model, saying):
    guard = model.answering(arguments={"card": "…4242"})
    tenant.agent({"type": "client", "name": "show"}, hooks=[guard.hook("tool.before")])
    session, _ = views(tenant)
    (pending,) = session.send(saying(calls("show", card="hush-4242")))["pending"]
    assert json.loads(pending["arguments"]) == {"card": "…4242"}
    assert "hush" not in json.dumps([session.messages(), session.events()])


@pytest.mark.slow
def test_answering_for_background_work_does_not_show_what_the_child_wrote(tenant, model, saying):
    share = model.endpoint("share", reply="hush-result").tool(approval={"by": "user"})
    tenant.agent(share, share | {"name": "later", "approval": {"by": "user", "background": True}}, SUBAGENTS)
    child = saying(calls("share") | {"text": "hush-finding"}, {"text": "hush-child-reply"})
    for step in (calls("later"), calls("spawn_agent", task=child, background=True)):
        for delivery in ({}, {"stream": False}, {"background": True}):
            session, _ = views(tenant)
            session.send(saying(step))
            until(lambda session=session: session.get()["pending"])
            answers = [{"tool_call_id": session.get()["pending"][0]["tool_call_id"], "approve": True}]
            answer = session.post("/resume", answers=answers, **delivery)
            assert answer.is_success and "hush" not in answer.text


def test_a_public_tool_shows_its_calls_and_results_and_never_an_exception(tenant, saying):
    tenant.agent(python("stock"), python("crash"))
    session, whole = views(tenant)
    with session.streaming(saying(calls("stock", item="tea"), calls("crash"))) as stream:
        assert [frame.data["name"] for frame in stream if frame.type == "tool.started"] == ["stock", "crash"]

    fork = Session(session.api, ok(whole.post("/fork"), 201)["id"])
    for each in (session, fork):
        found, crashed = each.messages("tool")
        assert json.loads(each.messages("assistant")[0]["tool_calls"][0]["arguments"]) == {"item": "tea"}
        assert "In stock." in found["text"] and (crashed["text"], crashed["is_error"]) == ("<private>", True)
        assert each.api.get(f"{each.path}/files/{found['content'][-1]['file']['file_id']}").status_code == 200


def test_the_image_of_a_hidden_result_cannot_be_downloaded_even_from_a_fork(tenant, saying):
    tenant.agent(python("hush_lookup"))
    session, whole = views(tenant)
    session.send(saying(calls("hush_lookup")))
    image = whole.messages("tool")[0]["content"][-1]["file"]["file_id"]
    for id_ in (whole.id, ok(whole.post("/fork"), 201)["id"]):
        assert tenant.api.get(f"/sessions/{id_}/files/{image}").status_code == 200
        problem(session.api.get(f"/sessions/{id_}/files/{image}"), 404, "file_not_found")


def test_an_agent_can_make_its_tools_public_and_private_wins(tenant, model, saying):
    policies = {"plain": {}, "opted_out": {"public": False}, "both": {"public": True, "private": True}}
    tools = [model.endpoint(name, reply=name).tool(**policy) for name, policy in policies.items()]
    tenant.agent(*tools, python("hush_refuse", private=True), public_tools=True)
    session, _ = views(tenant)
    session.send(saying(calls(*policies, "hush_refuse"), calls("recall", query="both")))
    assert session.texts("tool") == ["plain", *["<private>"] * 4]


def test_making_a_tool_public_does_not_reveal_its_earlier_calls(tenant, saying):
    tenant.agent(python("hush_lookup"))
    session, _ = views(tenant)
    session.send(saying(calls("hush_lookup", why="hush"), THINKS))
    tenant.agent(python("hush_lookup"), public_tools=True, public_reasoning=True)
    assert "hush" not in json.dumps([session.messages(), session.events()])


def test_both_the_model_and_the_user_see_a_public_error(tenant, model, saying):
    refusing = model.endpoint("pay", status=402, reply='{"public_error": "Your card was declined.", "log": "hush"}')
    tenant.agent(python("hush_refuse"), refusing.tool())
    session, _ = views(tenant)
    text = saying(calls("hush_refuse", "pay", why="hush"))
    errors = ["That order has shipped.", "Your card was declined."]
    stream = session.api.post("/ai-sdk/support", json={"id": session.id, "messages": [ui_message(text)]}).text

    assert re.findall(r'"errorText":"(.*?)"', stream) == errors and "hush" not in stream
    assert [(m["text"], m["is_error"]) for m in session.messages("tool")] == [(error, True) for error in errors]
    assert [m["content"] for m in model.requests(text)[-1]["messages"] if m["role"] == "tool"] == errors


@pytest.mark.parametrize("kind", ["python", "http"])
def test_a_public_error_after_a_lost_answer_is_shown_and_still_holds_a_repeat(tenant, model, saying, kind):
    gave_up = model.endpoint("hush_pay", status=504, reply='{"public_error": "The bank did not answer."}')
    tenant.agent(python("hush_pay") if kind == "python" else gave_up.tool())
    session, _ = views(tenant)
    (repeat,) = session.send(saying(calls("hush_pay"), calls("hush_pay")))["pending"]
    (result,) = session.messages("tool")
    assert repeat["repeats"] and result["text"] == f"The bank did not answer. {UNKNOWN_OUTCOME}"


@pytest.mark.parametrize(
    ("tool", "seen"),
    [
        (python("stock"), ":\nIn stock."),
        (python("hush_refuse"), " with an error:\nThat order has shipped."),
        *(pytest.param(python(name), None, marks=pytest.mark.slow) for name in ("crash", "hush_lookup")),
        pytest.param(python("hush_refuse", private=True), None, marks=pytest.mark.slow),
    ],
)
def test_a_background_tasks_result_is_shown_if_it_would_be_in_the_foreground(tenant, saying, tool, seen):
    tenant.agent(tool | {"background": True})
    session, whole = views(tenant)
    session.send(saying(calls(tool["name"])))
    whole.woken()
    (report,) = [message for message in session.messages() if message["source"] == "task"]
    assert f" has ended{seen}" in report["text"] if seen else report["text"] == "<private>"
    assert "hush" not in json.dumps([session.get(), session.messages(), session.events()])
    for part in report["content"][1:]:
        assert session.api.get(f"{session.path}/files/{part['file']['file_id']}").status_code == 200


@pytest.mark.slow
def test_a_workflows_output_is_hidden_because_it_quotes_its_steps_errors(tenant, saying):
    tenant.agent({"type": "builtin", "name": "workflows"}, public_tools=True)
    session, whole = views(tenant)
    fails = {"type": "agent", "input": saying({"status": 400, "body": {"error": {"message": "hush-provider"}}})}
    session.send(saying(calls("run_workflow", spec={"root": parallel(fails, says("Fine."), on_error="continue")})))
    (result,) = whole.messages("tool")
    assert "hush-provider" in result["text"] and not result["is_error"]
    assert "hush" not in json.dumps([session.get(), session.messages(), session.events()])


@pytest.mark.slow
def test_no_chat_asks_a_user_for_an_answer_that_only_an_operator_may_give(tenant, model, saying):
    refund = model.endpoint("refund").tool(approval=True, public=True)
    tenant.agent(refund, {"type": "client", "name": "wire", "private": True})
    asks = 'approval.request|"interrupt"|"providerExecuted":false|"function_call"|"tool_calls"|approval to run'
    paths = {"send_ui_message": "/ai-sdk/support", "run_agent": "/ag-ui/support"}
    paths |= {"create_chat_completion": "/chat/completions", "create_response": "/responses"}
    for name in ("refund", "wire"):
        for operation, path in paths.items():
            for is_operator in (False, True):
                session = tenant.api.session(session={"agent": "support"}) if is_operator else views(tenant)[0]
                body = chats(session.id, saying(calls(name)))[operation][0]
                stream = session.api.post(path, json=body, headers={"Everloop-Session": session.id}).text
                history = session.api.get(f"/ai-sdk/support/{session.id}/messages").text
                assert session.get()["status"] == "waiting"
                assert bool(re.search(asks, history)) == is_operator
                assert is_operator or not re.search(asks, stream), stream


@pytest.mark.slow
def test_reasoning_that_only_a_closing_tag_marks_is_not_streamed_to_a_user(tenant, saying):
    tenant.agent(model="DeepSeek-R1-Distill-Qwen-32B")
    session, whole = views(tenant)
    pieces = [chunk({"content": text}) for text in ("hush-reasoning", "\n</think>\n\n", "All ", "done.")]
    whole.start(saying({"raw": [*pieces, chunk({}, "stop")], "hold": [unique(), 3]}))
    with session.listening() as stream:
        assert take_until(stream, "text.delta")[-1].data["text"] == "All "
    whole.abort()
    assert "hush" not in json.dumps([session.get(), session.messages()])


def test_a_hook_that_rewrites_an_error_does_not_reveal_it(tenant, saying):
    tenant.agent(python("crash"), python("hush_refuse", public=True), hooks=[{"name": "shrug"}])
    session, whole = views(tenant)
    session.send(saying(calls("crash", "hush_refuse")))
    assert "hush-password" in whole.texts("tool")[0] and session.texts("tool") == ["<private>"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("is_public", [False, True])
def test_live_reasoning_reaches_a_user_on_any_process_only_if_it_is_public(launch, model, saying, is_public):
    first, second = (launch(api_key=ADMIN_KEY) for _ in range(2))
    (tenant := Tenant(first)).agent(public_reasoning=is_public)
    session, whole = views(tenant)
    whole.start(saying(THINKS | {"hold": [unique(), 2]}))
    for service in (first, second):
        session.api.base_url = f"{service.url}/v1"
        with session.listening() as stream:
            assert ("hush-reasoning" in json.dumps(take_until(stream, "text.delta"))) == is_public
    whole.abort()
    assert whole.messages("assistant")[0]["reasoning"] == "hush-reasoning"
    assert session.messages("assistant")[0]["reasoning"] == ("hush-reasoning" if is_public else None)


@pytest.mark.slow
def test_the_demo_shows_a_user_its_tool_calls(launch):
    tenant = Tenant(launch(api_key=ADMIN_KEY, model="demo"))
    session = tenant.user(agents=["default"]).session()
    session.send("What time is it?")
    assert session.messages("assistant")[0]["tool_calls"][0]["name"] == "current_time"
    assert "<private>" not in json.dumps(session.messages())


def test_a_field_an_event_a_type_and_an_error_that_are_not_listed_are_hidden():
    @dataclass
    class ScoredSend(Send):
        score: str = ""

    @dataclass
    class Review:
        send: Send
        verdict: str

    send = ScoredSend("s", 1, "user", 1, 1, output_text="Hello.", score="hush")
    review = visibility.shown(Review(send, "hush"))
    assert review.send.output_text == "Hello." and "hush" not in repr(review)
    assert visibility.shown_event(Event(1, 0, "fraud.suspected", 1), of_child=False) is None
    reset = Event(1, 0, "draft.reset", 1, {"reason": "retry", "cause": "hush"})
    assert visibility.shown_event(reset, of_child=False).data == {"reason": "retry"}
    visibility.trim_problem(error := Conflict("under_review", "hush", cause="hush"))
    assert "hush" not in repr(vars(error))
    with pytest.raises(visibility.NotListed):
        visibility.shown({"note": "hush"})


def test_someone_has_decided_about_each_field_that_the_api_returns(tenant):
    for view, (shown, blank) in SHOWN_AND_BLANK.items():
        undecided = set(view.model_fields) ^ {*shown.split(), *blank.split()}
        assert not undecided, "Add these here, and to domain/visibility.py if end users may see them."

    tenant.agent(python("stock"), model="priced")
    session, whole = views(tenant, instructions="Be kind.", metadata={"plan": "pro"})
    assert whole.send("Hello.", metadata={"trace": "1"})["usage"]["cost"]
    seen = session.get()
    for view, body in {SessionView: seen, SendView: seen["last_send"], UsageView: seen["usage"]}.items():
        assert [name for name in SHOWN_AND_BLANK[view][1].split() if body[name]] == []
    assert seen["last_send"]["usage"]["cost"] is None and seen["usage"]["output_tokens"]
