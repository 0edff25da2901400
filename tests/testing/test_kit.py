"""The `everloop` fixture, used as a project's tests use it."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import suppress

import httpx
import pytest

from everloop import Agent, PublicError, ToolBefore, ToolContext, lifespan, tool
from everloop.domain.errors import SetupError
from everloop.hooks.events import BY_POINT
from everloop.testing import bad_call, call, error
from everloop.testing.steps import ScriptError
from everloop_client import SendFailed
from tests.support.model import script


class Basket(list):
    pass


@lifespan
def open_basket() -> Iterator[Basket]:
    yield Basket()


def add(item: str, basket: Basket) -> int:
    """Add an item, and count the items."""
    if item == "secret":
        raise PublicError("That is not for sale.")
    if item == "bomb":
        pytest.fail("Not that.")
    basket.append(item)
    return len(basket)


@tool(background=True)
async def bake() -> str:
    """Bake a cake."""
    await asyncio.sleep(0.05)
    return "A cake."


def guard(event: ToolBefore) -> None:
    assert event.arguments.get("item") != "knife"


shop = Agent("shop", tools=[add, bake], hooks=[guard], model="anthropic/claude-sonnet-4-5", limits={"max_cost": 5})


@pytest.fixture
def kit(everloop):
    everloop.configure(agents=[shop], plugins=[__name__])
    return everloop


def say(kit, text="Hi", **options):
    return kit.send(kit.create_session(agent="shop"), text, **options)


@pytest.mark.parametrize("turn", range(2))
def test_each_test_has_its_own_sessions_and_lifespans(kit, turn):
    kit.model.script(["Adding.", call(add, item="tea"), call(add, item="jam")], "Added.")
    kit.send(kit.create_session(id="the-same", agent="shop"), "Tea and jam.")
    assert kit.model.requests[-1].tool_results == ["1", "2"]
    assert len(kit.list_sessions().all()) == 1


def test_it_works_from_an_event_loop_and_from_other_clients(kit):
    async def converse():
        session = await kit.aio.create_session(agent="shop")
        return [text async for text in kit.aio.stream(session, "Hi").texts()][-1], say(kit)["output_text"]

    async def later(request):
        return "Two."

    kit.model.script("One and one.", later)
    assert asyncio.run(converse()) == ("One and one.", "Two.")
    headers = {"Authorization": f"Bearer {kit.admin_key}"}
    assert len(httpx.get(f"{kit.url}/v1/sessions", headers=headers, trust_env=False).json()["data"]) == 2


def test_the_most_specific_step_answers(kit):
    kit.model.always("First fallback.")
    kit.model.always("Fallback.")
    kit.model.script("Any.")
    kit.model.script("Of tea.", when="tea")
    assert [say(kit, text)["output_text"] for text in ("tea", "tea", "tea")] == ["Of tea.", "Any.", "Fallback."]


def test_settle_waits_for_a_background_task_and_the_send_that_it_wakes(kit):
    kit.model.script(call(bake), "It is in the oven.", "It is ready.")
    send = say(kit)
    kit.settle()
    assert "A cake." in kit.model.requests[-1].text and kit.get_session(send["session_id"])["status"] == "idle"


def test_fire_timers_ends_a_workflows_wait(everloop):
    run = everloop.create_run(spec={"root": {"type": "wait", "id": "pause", "seconds": 86400}}, input="")
    everloop.fire_timers()
    assert everloop.get_run(run)["status"] == "completed"


def test_fire_timers_ends_each_wait_of_a_loop_once_and_leaves_a_question(everloop):
    nap = {"type": "wait", "seconds": 60}
    loop = {"type": "repeat", "body": nap, "until": "input", "max_iterations": 2, "on_limit": "complete"}
    many = {"type": "foreach", "items": list(range(21)), "max_concurrency": 21, "body": nap}
    branches = [loop, many, {"type": "wait", "question": "Go?", "timeout_seconds": 60}]
    everloop.create_run(spec={"root": {"type": "parallel", "branches": branches}}, input="")
    for left in (["question", "timer"], ["question"]):
        everloop.fire_timers()
        assert [pending["kind"] for pending in everloop.list_pending()] == left


def test_fire_timers_ends_the_shortest_wait_first_and_skips_one_that_this_aborts(everloop):
    fails = {"type": "foreach", "items_from": "input", "body": {"type": "agent"}}
    short = {"type": "sequence", "steps": [{"type": "wait", "seconds": 60}, fails]}
    branches = [{"type": "wait", "seconds": 600}, short, {"type": "wait", "seconds": 900}]
    halves = [{"type": "parallel", "branches": branches}, {"type": "wait", "question": "Go?"}]
    root = {"type": "parallel", "branches": halves, "on_error": "continue"}
    run = everloop.create_run(spec={"root": root}, input="No list.")
    everloop.fire_timers()
    waits = [node["status"] for node in everloop.get_run(run)["nodes"] if node["type"] == "wait"]
    assert waits == ["running", "aborted", "aborted", "completed"]


def test_settle_gives_up_on_work_that_hangs(kit):
    hold = threading.Event()
    kit.model.script(lambda request: asyncio.to_thread(lambda: hold.wait() and "Late."))
    say(kit, background=True)
    with pytest.raises(AssertionError, match="still working"):
        kit.settle(timeout=0.1)
    hold.set()
    kit.settle()


def test_mistakes_that_are_meant_fail_nothing(kit):
    kit.model.script([bad_call("steal"), bad_call(add, "{}"), call(add, item="secret")], "Sorry.")
    say(kit)
    assert [message.is_error for message in kit.model.requests[-1].messages if message.role == "tool"] == [True] * 3


def test_an_outage_ends_in_a_failure_and_not_in_a_wait(kit):
    kit.model.always(error("server"))
    with pytest.raises(SendFailed) as failure:
        say(kit)
    assert failure.value.code == "server" and len(kit.model.requests) == 4


def test_a_summary_takes_no_step(everloop):
    everloop.model.always("word " * 300)
    session = everloop.create_session(agent={"context": {"budget_tokens": 1000}})
    for _ in range(5):
        everloop.send(session, "word " * 300)
    assert len(everloop.model.requests) == 5 and "writes no summary" in everloop.model.requests[-1].text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "kind", "text"),
    [
        ([call(add, item="tea")], ScriptError, r"(?s)no step for request 2, from the agent shop.*tool message: '1'"),
        (["One.", call(add, item="tea")], ScriptError, r"not used:\n  call\('add', "),
        ([call("ad")], ScriptError, "calls ad, but the agent shop offers .*add"),
        ([call(add, thing="tea")], ScriptError, "'item' is a required property"),
        ([lambda request: None], TypeError, "None is not a step"),
        ([lambda request: 1 / 0], ZeroDivisionError, "division"),
        ([call(add, item="knife")], AssertionError, "The hook guard raised this"),
        ([call(add, item="bomb"), "Oh."], RuntimeError, "(?s)Not that.*The tool add raised this"),
    ],
)
def test_a_fault_explains_itself(kit, steps, kind, text):
    kit.model.script(*steps)
    with suppress(SendFailed):
        say(kit)
    with pytest.raises(kind, match=text):
        kit.check()


def test_an_expected_exception_must_come(kit):
    with pytest.raises(AssertionError, match="No tool or hook raised KeyError"), kit.raises(KeyError):
        pass


def test_a_choice_that_comes_too_late_or_is_misspelt_is_refused(kit):
    kit.configure(model_retrys=0)
    with pytest.raises(SetupError, match="model_retrys is not a setting"):
        kit.start()
    with pytest.raises(RuntimeError, match="before the test's first request"):
        kit.configure(model_retries=0)


def test_a_real_model_is_called_only_on_request(everloop, model, monkeypatch):
    monkeypatch.setenv("EVERLOOP_DOTENV", "off")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("EVERLOOP_MODEL", "openai/scripted")
    everloop.configure(real_model=True)
    assert everloop.send(everloop.create_session(), script({"text": "Real."}))["output_text"] == "Real."
    assert len(everloop.model.requests) == 1


def test_a_projects_variables_need_not_be_set(everloop, tmp_path):
    (config := tmp_path / "everloop.toml").write_text("""
        [providers.gateway]
        base_url = "${NO_SUCH_URL}/v1"
        api_key_env = "NO_SUCH_KEY"
        [agents.shop]
        model = "gateway/large"
        tools = [{type = "http", name = "find", url = "${NO_SUCH_URL:-http://127.0.0.1}", secret = "${NO_SUCH_SECRET}"}]
    """)
    everloop.configure(config=config)
    everloop.model.script("Hello.")
    assert say(everloop)["output_text"] == "Hello."
    assert everloop.get_agent("shop")["spec"]["tools"][0]["url"].startswith("http://127.0.0.1")


@pytest.mark.parametrize("event_type", BY_POINT.values())
def test_a_hooks_event_needs_no_arguments(event_type):
    event = event_type()
    assert event.metadata == {} and event.metadata is not event_type().metadata
    with pytest.raises(AttributeError, match="cannot change"):
        event.user = "ann"


def test_a_tools_file_can_be_downloaded(everloop):
    def receipt(context: ToolContext) -> None:
        """Give the user a receipt."""
        context.attach("receipt.txt", "Paid.")

    everloop.configure(agents=[Agent("till", tools=[receipt])])
    everloop.model.script(call("receipt"), "Here.")
    [file] = everloop.send(everloop.create_session(agent="till"), "A receipt, please.")["files"]
    assert everloop.download(file) == b"Paid."
