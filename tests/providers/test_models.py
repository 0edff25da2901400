"""Model names, the config file, start-up checks, media, structured output and cost."""

import base64

import pytest

from everloop.config import Config
from everloop.loop.policies.output import find_json_answer
from everloop.providers.models import Models
from everloop.settings import Settings
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.service import everloop
from tests.support.vendor import Vendor, events, says, text_block

PNG = b"\x89PNG\r\n\x00\xff \n"
CITY = {"type": "object", "properties": {"city": {"type": "string", "minLength": 3}}, "required": ["city"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sent"), [("meta/llama:8b", "meta/llama:8b"), ("openai/gpt-x", "gpt-x"), ("priced", "scripted")]
)
def test_a_name_that_is_no_alias_or_provider_goes_to_the_default_provider_as_it_is(many, model, name, sent):
    many.session(model=name).send(marker := unique())
    assert model.requests(marker)[0]["model"] == sent


def test_another_vendors_prefix_goes_to_a_gateway_as_it_is(api, model):
    api.session(model="anthropic/claude-x").send(marker := unique())
    assert model.requests(marker)[0]["model"] == "anthropic/claude-x"


def test_agents_and_headers_come_from_the_file(many, vendor):
    vendor.expect()
    assert ok(many.get("/agents/filed"))["spec"]["instructions"] == "From the file."
    many.session(model="plain/m").send("Hello.")
    assert vendor.headers["X-Team"] == "a" and "for-openai" not in str(vendor.headers)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[models.a]\nwindow = 'big'\nwindwo = 1", ["models.a.window", "models.a.windwo"]),
        ("[models.a]\nprovider = 'nobody'", ["models.a.provider", "nobody"]),
        ("[providers.mine]\nprofile = 'mistrall'", ["providers.mine.profile", "mistral"]),
        ("[providers.mine]", ["providers.mine", "base_url"]),
        ("[providers.groq]\napi_key_env = 'MY_KEY'", ["MY_KEY"]),
        ("[models.a", ["TOML"]),
    ],
)
def test_a_bad_config_file_is_refused_by_place(tmp_path, text, named):
    (config := tmp_path / "everloop.toml").write_text(text)
    run = everloop("worker", config=config, data_dir=tmp_path)
    assert run.returncode == 1 and all(name in run.stderr for name in named) and "Traceback" not in run.stderr


@pytest.mark.slow
def test_start_up_learns_ollamas_loaded_window_and_reports_a_wrong_name(launch):
    ollama = Vendor()
    ollama.documents = {
        "/v1/models": {"data": [{"id": "qwen3:8b"}, {"id": "gemma:latest"}]},
        "/api/ps": {"models": [{"name": "qwen3:8b", "context_length": 4096}]},
    }
    local = {"OLLAMA_HOST": ollama.url, "OPENAI_BASE_URL": None, "wait": False}
    right, wrong = (launch("serve", "--model", f"ollama/{name}", **local) for name in ("qwen3:8b", "qwen3"))
    assert "with a window of 4096" in right.ready().output and "Warning" not in right.output
    assert "on offer: gemma:latest, qwen3:8b" in wrong.ready().output
    session = right.api.session(instructions="Hi.")
    assert (
        session.send("Hello.")["output_text"] == "Fine." and session.get("/sends/1/rounds")["data"][0]["context_fill"]
    )


def upload(session, **request):
    return ok(session.api.post(f"{session.path}/files", **request), 201)


def by_id(file):
    return [{"type": "text", "text": unique()}, {"type": "file", "file": {"file_id": file["id"]}}]


def test_an_upload_comes_back_exactly_and_reaches_the_model_as_its_kind_of_part(api, model):
    session, encoded = api.session(), base64.b64encode(PNG).decode()
    for request, part in (
        ({"files": {"file": ("é.png", PNG)}}, {"image_url": {"url": f"data:image/png;base64,{encoded}"}}),
        (
            {"content": PNG, "headers": {"Content-Type": "audio/mpeg"}},
            {"input_audio": {"data": encoded, "format": "mp3"}},
        ),
        (
            {"content": PNG, "params": {"filename": "a.pdf"}},
            {"file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{encoded}"}},
        ),
    ):
        file = upload(session, **request)
        download = api.get(f"{session.path}/files/{file['id']}")
        assert download.content == PNG and download.headers["content-disposition"].startswith("attachment")
        send = session.send(parts := by_id(file))
        assert model.requests(parts[0]["text"])[0]["messages"][-1]["content"][1] == {"type": next(iter(part)), **part}
        assert session.messages("user")[-1]["content"] == parts and session.prompt(send["index"])["exact"]
    assert encoded not in str(session.events())
    for copy in (ok(session.post("/fork"), 201), ok(api.post("/sessions/import", json=session.get("/export")), 201)):
        assert api.get(f"{Session(api, copy['id']).path}/files/{file['id']}").content == PNG
    assert "no such file" in problem(api.session().post("/sends", input=parts), 422, "invalid_request")["detail"]
    problem(api.post(f"{session.path}/files"), 422, "invalid_request")


@pytest.mark.slow
def test_media_that_a_model_cannot_take_is_refused_in_an_input_and_a_label_in_history(many, vendor, model):
    session = many.session(model="claude")
    vendor.expect()
    image, sound = (upload(session, files={"file": (name, PNG)}) for name in ("a.png", "a.wav"))
    assert "takes no audio" in problem(session.post("/sends", input=by_id(sound)), 422, "invalid_request")["detail"]
    drawing = by_id(upload(session, files={"file": ("a.svg", PNG)}))
    assert "no image/svg" in problem(session.post("/sends", input=drawing), 422, "invalid_request")["detail"]
    session.send(by_id(image))
    source = vendor.requests[0]["messages"][0]["content"][-1]["source"]
    assert (source["media_type"], base64.b64decode(source["data"])) == ("image/png", PNG)
    ok(many.patch(session.path, json={"agent": {"model": "blind"}}))
    session.send(marker := unique())
    assert model.requests(marker)[0]["messages"][1]["content"][1] == {"type": "text", "text": "<image>"}


@pytest.mark.parametrize(
    "text",
    [
        '{"a": ["},]"]}',
        '```json\n{"a": ["},]"]}\n```',
        'See [1] or [this]:\r\n```\r\n{"a": ["},]",],}\r\n``` Enjoy.',
        '```json\n{"a": []}\n```\nOr rather {"a": ["},]"]}, for {name} [1].',
        '```json\n{"a": ["},]"]}\n```\nIf nothing applied, I would give {}.',
        'A draft is {"a": [1]}. My answer: {"a": ["},]"]}.',
    ],
)
def test_output_is_read_leniently(text):
    assert find_json_answer(text, {"type": "object", "required": ["a"], "properties": {"a": {"minItems": 1}}}) == (
        {"a": ["},]"]},
    )


@pytest.mark.parametrize(
    "text",
    [
        *("No.", '{"a": [1, {"b": 2}', "", "I cannot [do that].", '{"a": }', '{"a": [1, ...]}'),
        *('The form is {"a": true}. So: {"a": fa', '```json\n{"a": true}\n```\nSo: {"a": nope}'),
        *('```json\n{"a": true}\n```\nIf nothing applied, I would give {}.', 'It is {"a": 1}, and not {"a": 2}.'),
    ],
)
def test_output_that_is_absent_or_broken_is_not_guessed(text):
    assert find_json_answer(text, {"type": "object"}) is None


@pytest.mark.slow
def test_output_is_checked_against_the_whole_schema_and_asked_for_twice_more(many, vendor):
    vendor.expect(says('{"city": "X"}'), says("Paris!"), says('{"town": 1}'), says('```json\n{"city": "Paris",}\n```'))
    session = many.session(model="strict", output_schema=CITY)
    failed = session.send("Capital?")
    assert (failed["error"]["code"], failed["rounds"], failed["output"]) == ("invalid_output", 3, None)
    assert vendor.requests[0]["response_format"]["json_schema"]["schema"] == CITY
    assert "$.city: 'X' is too short" in vendor.requests[1]["messages"][-1]["content"]
    assert session.resume()["output"] == session.events()[-1].data["send"]["output"] == {"city": "Paris"}
    assert session.prompt(1, 4)["exact"]


@pytest.mark.slow
def test_native_output_is_used_where_it_works(many, vendor):
    def request(name, *tools, answer=says('{"city": "Rome"}'), rule=lambda _: None):  # noqa: B008
        vendor.expect(answer, rule=rule)
        assert many.session(*tools, model=name).send("City?", output_schema=CITY)["output"] == {"city": "Rome"}
        assert "minLength" in str(vendor.requests[-1]["messages"])
        return vendor.requests[-1]

    assert request("deepseek/m")["response_format"] == {"type": "json_object"}
    assert "response_format" not in request("llamacpp/m", {"type": "python", "name": "add"})
    assert "response_format" not in request("groq/old", rule=lambda r: "response_format" in r and "no json_schema here")
    assert "response_format" in request("groq/old")
    vendor.expect(events(text_block('{"a": 1}')))
    assert many.session(model="claude").send("Map?", output_schema={"type": "object"})["output"] == {"a": 1}
    assert "output_config" not in vendor.requests[-1]
    native = request("claude", answer=events(text_block('{"city": "Rome"}')))["output_config"]["format"]
    assert (native["type"], native["schema"]["required"]) == ("json_schema", ["city"])


@pytest.mark.slow
def test_cost_is_kept_for_each_round_and_adds_up(many):
    ok(
        many.put(
            f"/agents/{(name := unique())}", json={"model": "priced", "tools": [{"type": "python", "name": "add"}]}
        )
    )
    session = many.session(session={"agent": name, "user": name})
    send = session.send(script(calls("add", a=1, b=1), {"words": 10}))
    first, second = rounds = session.get("/sends/1/rounds")["data"]
    assert second["usage"]["cost"] == pytest.approx(second["usage"]["input_tokens"] / 1000 + 10 * 0.002)
    assert first["context_fill"] == first["usage"]["input_tokens"] / 10000 and first["latency_ms"] >= 0
    assert (
        send["usage"]["cost"] == pytest.approx(sum(r["usage"]["cost"] for r in rounds))
        and session.get()["usage"] == send["usage"]
    )

    ok(many.post("/sessions/import", json=session.get("/export")), 201)
    for by, key in (("agent", name), ("user", name), ("session", session.id)):
        groups = many.all("/usage", group_by=by, limit=7)
        (own,) = (group for group in groups if group["key"] == key)
        assert own == pytest.approx(send["usage"] | {"key": key, "calls": 2, "unpriced_calls": 0})
        assert (costs := [group["cost"] or 0 for group in groups]) == sorted(costs, reverse=True)
    for by, key in (("day", send["created_at"][:10]), ("model", "priced"), ("source", "user")):
        assert [(g["key"], g["calls"]) for g in many.all("/usage", group_by=by, since=send["created_at"])] == [(key, 2)]
    assert many.all("/usage", since="2999-01-01T00:00:00Z") == []


@pytest.mark.slow
def test_cost_limits_stop_a_send_and_an_agents_day(many):
    add, busy = {"type": "python", "name": "add"}, script(*[calls("add", a=1, b=1)] * 9)
    send = many.session(add, model="priced", limits={"max_cost": 0.5}).send(busy)
    assert send["stop_reason"] == "budget" and 1 < send["rounds"] < 9 and send["usage"]["cost"] >= 0.5

    ok(many.put(f"/agents/{(name := unique())}", json={"model": "priced", "limits": {"max_cost_per_day": 0.1}}))
    sends = [many.session(session={"agent": name}).send(script({"words": 10})) for _ in range(4)]
    assert [(send["stop_reason"], send["rounds"]) for send in (sends[0], sends[-1])] == [("end_turn", 1), ("budget", 0)]
    unpriced = {"model": "priced", "fallback_models": ["other"], "limits": {"max_cost": 1}}
    assert "give other one" in problem(many.put("/agents/a", json=unpriced), 422, "invalid_request")["detail"]


def test_a_mistyped_local_provider_is_not_sent_to_a_vendor():
    models = Models(Settings(), Config(), environment={"OPENAI_API_KEY": "k"})
    assert "ollama" in models.missing_provider(models.describe("Ollama/qwen3"))
    assert "ANTHROPIC_API_KEY" in models.missing_provider(models.describe("anthropic/claude-x"))
