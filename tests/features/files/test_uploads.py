"""A file is counted, shortened, searched and recalled as what it holds."""

import gzip
import json

import pytest

from tests.support.client import Session, ok, problem
from tests.support.media import data_url, encoded, image_part, pdf, png, text_part, wav
from tests.support.model import calls, script, unique

NOTE = "name: Zoë\nsize: 12\n"


def upload(session, name, data, media_type="application/octet-stream"):
    response = session.api.post(
        f"{session.path}/files", content=data, params={"filename": name}, headers={"Content-Type": media_type}
    )
    return {"type": "file", "file": {"file_id": ok(response, 201)["id"]}}


def inline(_, name, data, media_type="application/octet-stream"):
    return {"type": "file", "file": {"filename": name, "file_data": data_url(data, media_type)}}


either_way = pytest.mark.parametrize("attach", [upload, inline])


def report(size, middle=""):
    half = ("The quarter went as planned in every region. " * size)[: size // 2]
    return f"{half} {middle} {half}".encode()


def as_sent(session, model, part):
    session.send([text_part(marker := unique()), part])
    return model.requests(marker)[0]["messages"][-1]["content"][1]


@pytest.mark.slow
@either_way
def test_a_large_text_file_does_not_break_later_sends_on_a_small_model(api, attach):
    session = api.session(model="scripted-32k")
    session.send([text_part("Read this."), attach(session, "report.txt", report(122_000))])
    assert [session.send(f"Question {n}.")["status"] for n in range(40)] == ["completed"] * 40


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "verbatim", "projected", "slice"])
def test_thanks_after_eight_large_uploads_is_within_the_budget_also_in_a_fork_and_an_import(api, model, mode):
    session = api.session(context={"mode": mode})
    for n in range(8):
        assert session.send([upload(session, f"{n}.txt", report(129_000))])["status"] == "completed"
    copies = ok(session.post("/fork"), 201), ok(api.post("/sessions/import", json=session.get("/export")), 201)
    for each in (session, *(Session(api, copy["id"]) for copy in copies)):
        thanks = f"Thanks. {unique()}"
        assert each.send(thanks)["status"] == "completed"
        assert len(json.dumps(model.requests(thanks)[0])) // 4 < 24_000 and each.prompt(9)["exact"]


@pytest.mark.slow
@either_way
def test_a_text_file_is_projected_searched_and_recalled_and_its_message_stays_as_given(api, attach):
    session = api.session(context={"mode": "projected"})
    parts = [text_part("See"), attach(session, "minutes.md", report(30_000, "Zanzibar ships on Friday."))]
    session.send(parts)
    [projection] = session.get("/projections")["data"]
    assert "See\nminutes.md:\nThe quarter" in projection["text"] and "[recall_message 1]" in projection["text"]
    assert "Zanzibar" not in projection["text"]
    hit = session.get("/search", q="zanzibar")["data"][0]
    assert (hit["seq"], hit["content"], hit["text"]) == (1, parts, "See")
    assert session.messages()[0]["content"] == parts and "quarter" not in str(session.events())

    steps = calls("recall", query="Zanzibar"), calls("recall_message", seq=1, offset=14_000)
    session.send(script(*steps, calls("recall_send", send_index=1, offset=14_000)))
    assert ["Zanzibar ships on Friday." in text for text in session.texts("tool")] == [True] * 3


def test_an_upload_that_steers_a_running_send_is_text_in_every_later_round(api, model):
    act = model.endpoint(hold=1)
    session = api.session(act.tool())
    session.start(asked := script(calls("act"), calls("act", again=True)))
    act.wait_for_call()
    session.start([upload(session, "a.txt", b"Use the blue one.")], on_busy="steer")
    act.release()
    assert session.wait()["status"] == "completed"
    second, third = (request["messages"] for request in model.requests(asked)[1:])
    assert second[-1]["content"] == [text_part("a.txt:\nUse the blue one.")] and third[: len(second)] == second


@pytest.mark.slow
@either_way
@pytest.mark.parametrize(
    ("name", "media_type"),
    [
        ("a.yaml", ""),
        ("a.md", "application/octet-stream"),
        ("a.ts", "video/mp2t"),
        ("a.csv", "application/vnd.ms-excel"),
        ("a.rs", "application/rls-services+xml"),
        ("go.mod", "audio/x-mod"),
        ("a.svg", "image/svg+xml"),
        ("Dockerfile", ""),
        ("a.txt", "text/plain;charset=utf-8"),
    ],
)
def test_text_is_sent_as_text_whatever_it_is_called(api, model, attach, name, media_type):
    session = api.session()
    part = attach(session, name, NOTE.encode("utf-8-sig"), media_type)
    assert as_sent(session, model, part) == text_part(f"{name}:\n{NOTE}")


def test_a_stray_nul_in_a_text_file_is_replaced_as_in_pasted_text(api, model):
    session = api.session()
    assert as_sent(session, model, upload(session, "a.log", b"a\0b\r\n")) == text_part("a.log:\na\ufffdb\r\n")


@pytest.mark.parametrize("source", ["data:text/plain,caf%C3%A9", "data:,café", "Y2Fmw6k=", "Y2Fm\r\nw6k="])
def test_file_data_may_be_any_data_url_or_bare_base64(api, model, source):
    part = {"type": "file", "file": {"filename": "a", "file_data": source}}
    assert as_sent(api.session(), model, part) == text_part("a:\ncafé")


@pytest.mark.slow
@either_way
@pytest.mark.parametrize(
    ("name", "declared", "data", "media_type"),
    [
        ("a.pdf", "application/pdf", b"%PDF-1.4 all in ASCII", "application/pdf"),
        ("scan", "", b"%PDF-1.4 all in ASCII", "application/pdf"),
        ("a.ts", "video/mp2t", b"G@\x00\x10\xff\xff", "video/mp2t"),
        ("a.xls", "application/vnd.ms-excel", b"\xd0\xcf\x11\xe0", "application/vnd.ms-excel"),
        ("a.csv.gz", "", gzip.compress(b"a,b", mtime=0), "application/octet-stream"),
        ("blob", "", b"\x01\x02\x03", "application/octet-stream"),
    ],
)
def test_binary_stays_binary(api, model, attach, name, declared, data, media_type):
    session = api.session()
    sent = as_sent(session, model, attach(session, name, data, declared))
    assert sent == {"type": "file", "file": {"filename": name, "file_data": data_url(data, media_type)}}


@pytest.mark.parametrize(("name", "declared"), [("shot", ""), ("shot.jpg", "image/jpeg")])
def test_an_image_has_the_type_that_its_bytes_show(api, model, name, declared):
    session = api.session()
    assert as_sent(session, model, upload(session, name, png(2, 2), declared)) == image_part(png(2, 2))


@pytest.mark.slow
@either_way
@pytest.mark.parametrize(
    ("name", "data", "tokens"),
    [
        ("a.pdf", pdf(12), 12 * 2300),
        ("damaged.pdf", b"%PDF-" + bytes(120_000), 3 * 2300),
        ("icon.png", png(16, 16), 258),
        ("a.png", png(1000, 750), 1000),
        ("poster.png", png(4000, 3000), 1600),
        ("a.wav", wav(10), 320),
        ("a.mp3", b"\xff" * 160_000, 320),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_media_are_counted_by_pages_pixels_or_seconds(api, attach, name, data, tokens):
    session = api.session(context={"timestamps": False})
    session.send([attach(session, name, data)])
    assert session.prompt(1)["blocks"][-1]["tokens"] == pytest.approx(tokens, abs=15)


@pytest.mark.slow
def test_a_long_pdf_leaves_the_prompt_once_its_send_is_over(api, model):
    session = api.session()
    session.send([upload(session, "a.pdf", pdf(12))])
    session.send(marker := unique())
    assert "<file>" in (request := str(model.requests(marker))) and "base64" not in request


def test_text_in_another_encoding_that_an_export_holds_is_a_label_and_cannot_be_sent_again(api, model):
    session = api.session()
    session.send([part := upload(session, "a.yaml", b"a: 1"), inline(session, "b.yaml", b"b: 2")])
    export = session.get("/export")
    export["files"][0]["data"] = encoded(b"caf\xe9")
    export["sends"][0]["messages"][0]["parts"][1] = inline(session, "b.yaml", b"caf\xe9")
    copy = Session(api, ok(api.post("/sessions/import", json=export), 201)["id"])
    copy.send(marker := unique())
    assert model.requests(marker)[0]["messages"][1]["content"] == [
        text_part(f"<file not shown: {name}: a text file must be in UTF-8, and byte 3 is not>")
        for name in ("a.yaml", "b.yaml")
    ]
    assert "UTF-8" in problem(copy.post("/sends", input=[part]), 422, "invalid_request")["detail"]
    assert copy.get("/export")["files"] == export["files"]


@pytest.mark.slow
def test_an_input_cannot_name_an_upload_without_limit(api):
    session = api.session()
    parts = [upload(session, "a.txt", report(10 * 2**20))] * 11
    assert "32 MB" in problem(session.post("/sends", input=parts), 422, "invalid_request")["detail"]
