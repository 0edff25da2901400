"""Images that tools return."""

import asyncio
import json
from dataclasses import replace

import pytest
from mcp import types
from mcp.server.mcpserver import Image as McpImage

from everloop import Image
from everloop.context import layout
from everloop.context.projection import Projector
from everloop.domain.context import Plan
from everloop.domain.model import Model, Profile
from everloop.domain.prompt import Prompt
from everloop.loop.prompt.media import media_budget, with_media
from everloop.store import sessions, windows
from everloop.store.database import Database
from everloop.tools.images import MAX_BYTES, MAX_IMAGES, result_of_output
from everloop.tools.mcp.results import convert_result
from tests.support.client import Api, Session, ok
from tests.support.media import data_url, encoded, image_part, png, text_part
from tests.support.model import calls, script, unique, untimed
from tests.support.waiting import until

SHOT = png(8, 8)
SCREENSHOT = {"type": "python", "name": "screenshot"}
MCP_IMAGE = types.ImageContent(type="image", data=encoded(SHOT), mime_type="image/png")
LABEL = result_of_output(SHOT).text


def take_screenshot(session, **arguments):
    send = session.send(script(calls("screenshot", **arguments), {"text": "Seen."}))
    assert (send["status"], send["error"]) == ("completed", None)
    return session.messages("tool")[-1]


def stored_images(session, message):
    ids = [part["file"]["file_id"] for part in message["content"] if part["type"] == "file"]
    return [session.api.get(f"{session.path}/files/{id_}").content for id_ in ids]


def results_in_prompt(service, session, profile=None, **plan):
    """Return the tool messages of send 1, as a provider receives them."""

    async def build():
        async with Database(service.settings["database_url"], pool_size=1, lease_seconds=60) as db:
            stored = await sessions.find(db, "default", session.id)
            whole = replace(Plan(stored.last_seq), **plan)
            window = (await windows.load(db, stored.id, 1, whole, Projector())).window
            prompt = Prompt(None, layout.messages(layout.running_blocks(window, whole)), [])
            model = Model("m", "p", "m", profile or Profile())
            async with with_media(db, stored, prompt, model, 1, media_budget(64)) as inlined:
                return inlined

    return [(message.text, message.parts) for message in asyncio.run(build()).messages if message.role == "tool"]


class Drawing:
    def _repr_png_(self):
        return SHOT


@pytest.mark.parametrize(
    "image",
    [
        Image(SHOT),
        SHOT,
        bytearray(SHOT),
        image_part(SHOT),
        {"type": "input_image", "image_url": data_url(SHOT)},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(SHOT)}},
        MCP_IMAGE,
        MCP_IMAGE.model_dump(by_alias=True),
        McpImage(data=SHOT),
        Drawing(),
    ],
    ids=lambda image: type(image).__name__,
)
def test_each_way_to_return_an_image_gives_the_same_result(image):
    for output, text in (
        (image, LABEL),
        (["Before:", image, text_part("After."), {"n": 1}], f'Before:\n{LABEL}\nAfter.\n{{"n":1}}'),
        ({"title": "Home", "shots": [image]}, f"title:\nHome\nshots:\n{LABEL}"),
    ):
        result = result_of_output(output)
        assert (result.text, result.parts) == (text, [image_part(SHOT)])


@pytest.mark.parametrize(
    "output",
    [["a", "b"], {"type": "image", "data": "cats"}, {"type": "image_url", "image_url": {"url": "https://a.example/b"}}],
)
def test_an_output_with_no_image_in_it_stays_json(output):
    result = result_of_output(output)
    assert (json.loads(result.text), result.parts) == (output, None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"BM a bitmap", "it is not PNG, JPEG, GIF or WebP"),
        (SHOT[:10], "it is damaged"),
        (png(8, 8, note=bytes(MAX_BYTES)), "it is over 3750000 bytes"),
        (png(8001, 1), "it is over 8000 pixels on a side"),
    ],
    ids=["format", "damage", "bytes", "pixels"],
)
def test_an_image_that_a_provider_would_refuse_is_a_label_with_the_cause(data, cause):
    result = result_of_output(Image(data))
    assert (result.text, result.parts, result.is_error) == (f"<image not shown: {cause}>", None, False)


def test_images_past_the_limit_are_labels():
    result = result_of_output([SHOT] * (MAX_IMAGES + 1))
    assert len(result.parts) == MAX_IMAGES and result.text.endswith("at most 8 images>")


def test_an_mcp_result_keeps_its_images_and_those_of_its_resources():
    blob = types.BlobResourceContents(uri="a:b", blob=encoded(SHOT))
    content = [types.TextContent(type="text", text="Two:"), MCP_IMAGE, types.EmbeddedResource(resource=blob)]
    result = convert_result(types.CallToolResult(content=content))
    assert (result.text, result.parts) == (f"Two:\n{LABEL}\n{LABEL}", [image_part(SHOT)] * 2)


@pytest.mark.slow
def test_the_prompt_has_the_image_for_a_model_that_takes_it_and_a_label_for_any_other(service, api):
    take_screenshot(session := api.session(SCREENSHOT))
    text = f"The page:\n{LABEL}"
    assert results_in_prompt(service, session) == [(text, [text_part(text), image_part(SHOT)])]
    for profile in (Profile(media=[]), Profile(formats=["image/jpeg"])):
        [(shown, parts)] = results_in_prompt(service, session, profile)
        assert shown.startswith(f"{text}\n<image not shown: the model m takes no image") and parts is None
    assert results_in_prompt(service, session, shrunk=3) == [(f"{text} [recall_message 3]", None)]


@pytest.mark.slow
def test_a_long_result_is_spilled_and_keeps_its_image(service, api):
    take_screenshot(session := api.session(SCREENSHOT), caption="word " * 1000)
    [(text, parts)] = results_in_prompt(service, session, spill_chars=500)
    assert len(text) < 600 and parts == [text_part(text), image_part(SHOT)]


def test_chat_completions_gets_the_image_in_a_user_message_after_the_rounds_results(api, model):
    session = api.session(SCREENSHOT, {"type": "python", "name": "add"})
    both = {"tools": [{"name": "screenshot", "args": {}}, {"name": "add", "args": {"a": 1, "b": 2}}]}
    asked = script(both, calls("add", a=2, b=2))
    assert session.send(asked)["status"] == "completed"
    second, third = (untimed(request["messages"]) for request in model.requests(asked)[1:])
    assert [message["role"] for message in second] == ["user", "assistant", "tool", "tool", "user"]
    assert LABEL in second[2]["content"] and image_part(SHOT) in second[4]["content"]
    assert third[:5] == second and session.prompt(1, 2)["exact"]


@pytest.mark.slow
def test_a_model_that_takes_no_images_gets_a_label(launch, model, tmp_path):
    (config := tmp_path / "everloop.toml").write_text("[models.blind]\nmedia = []")
    take_screenshot(launch(config=config).api.session(SCREENSHOT, model="blind"), caption=(marker := unique()))
    request = model.requests(marker)[-1]
    assert "takes no image input" in request["messages"][-1]["content"] and encoded(SHOT) not in str(request)


@pytest.mark.slow
def test_the_bytes_stay_out_of_lists_and_events_and_survive_a_crash_a_fork_and_an_export(launch, model):
    service, gate = launch(), unique()
    api = service.api
    session = api.session(SCREENSHOT)
    session.start(asked := script(calls("screenshot"), {"words": 5, "hold": [gate, 1]}))
    until(lambda: len(model.requests(asked)) == 2)
    service.kill()
    model.release(gate)
    service.start()
    assert session.wait()["status"] == "completed"
    assert encoded(SHOT) not in str([session.messages(), session.events()])
    copies = ok(session.post("/fork"), 201), ok(api.post("/sessions/import", json=session.get("/export")), 201)
    for each in (session, *(Session(api, copy["id"]) for copy in copies)):
        assert stored_images(each, *each.messages("tool")) == [SHOT]
        assert results_in_prompt(service, each)[0][1][1] == image_part(SHOT)


@pytest.mark.slow
def test_old_images_shrink_to_labels_and_recall_brings_one_back(api):
    session = api.session(SCREENSHOT, context={"budget_tokens": 5000})
    steps = [calls("screenshot", shade=n, side=1200) for n in range(6)]
    assert session.send(script(*steps, calls("recall_message", seq=3)))["status"] == "completed"
    prompt = session.prompt(1, 7)
    first = next(message for message in prompt["request"]["messages"] if message["role"] == "tool")
    assert first["content"].endswith("> [recall_message 3]")
    assert 1600 < sum(block["tokens"] for block in prompt["blocks"] if block["source"] == "current") < 5000
    assert stored_images(session, session.messages("tool")[-1]) == [png(1200, 1200)]


def test_a_call_that_brings_a_new_image_each_time_is_not_refused_as_a_repeat(api):
    session = api.session({"type": "python", "name": "watch"})
    session.send(script(*[calls("watch")] * 6))
    assert [message["is_error"] for message in session.messages("tool")] == [False] * 6


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "kept"), [({}, True), ({"is_error": True}, True), ({"output": "Withheld."}, False)])
def test_a_hook_that_rewrites_the_output_drops_its_images(api, model, answer, kept):
    hook = model.answering(**answer)
    session = api.session(SCREENSHOT, hooks=[hook.hook("tool.after")])
    assert stored_images(session, take_screenshot(session)) == [SHOT] * kept
    assert len(session.get("/export")["files"]) == kept and hook.bodies()[0]["output"] == f"The page:\n{LABEL}"


@pytest.mark.slow
@pytest.mark.parametrize(("caption", "kept"), [("Public", True), ("\\u0073ecret", False)])
def test_a_hook_that_rewrites_the_message_drops_its_images(api, caption, kept):
    session = api.session(SCREENSHOT, hooks=[{"name": "redact"}])
    # The escape keeps the hook from redacting the script itself.
    session.send(script(calls("screenshot", caption="CAPTION")).replace("CAPTION", caption))
    assert stored_images(session, *session.messages("tool")) == [SHOT] * kept
    assert len(session.get("/export")["files"]) == kept


@pytest.mark.slow
def test_an_end_user_is_not_told_of_a_private_tools_image(launch):
    service = launch(api_key="the-admins-key", secret_key="a key for the tests only")
    ok(service.api.put("/agents/desk", json={"tools": [SCREENSHOT | {"private": True}]}))
    session = service.api.session(session={"agent": "desk", "user": "ann"})
    file_id = take_screenshot(session)["content"][1]["file"]["file_id"]
    token = ok(service.api.post("/tokens", json={"user": "ann", "agents": ["desk"]}), 201)["token"]
    with Api(service.url, token) as user:
        own = Session(user, session.id)
        assert file_id not in str([own.messages(), own.events(), user.all(f"/ai-sdk/desk/{own.id}/messages")])
        assert [user.get(own.path + path).status_code for path in ("/export", "/search?q=page")] == [403, 403]


@pytest.mark.slow
def test_the_image_of_a_task_comes_with_the_input_that_wakes_its_parent(api, model):
    session = api.session(SCREENSHOT | {"background": True})
    take_screenshot(session, caption=(marker := unique()))
    assert session.woken()["status"] == "completed"
    assert image_part(SHOT) in model.requests(marker)[-1]["messages"][-1]["content"]
    fork = Session(api, ok(session.post("/fork"), 201)["id"])
    assert stored_images(fork, fork.messages("user")[-1]) == [SHOT]
