"""With `attach`, what an HTTP endpoint or an MCP server returns is a file for the user, and not for the model."""

import json
from base64 import b64encode

import pytest

from tests.features.files.reports import download, names
from tests.support.media import png
from tests.support.model import calls, script
from tests.tools.peers import HttpMcp, running_site

PDF = b"%PDF-1.7 of the invoice"


@pytest.fixture(scope="module")
def site():
    with running_site() as running:
        yield running


def fetched(api, url):
    session = api.session({"type": "http", "name": "invoice", "method": "GET", "url": url, "attach": True})
    return session.send(script(calls("invoice"), {"text": "Here."})), session.texts("tool")[0]


@pytest.mark.parametrize(
    ("kind", "disposition", "name"),
    [
        ("application/pdf", "attachment; filename*=UTF-8''Zo%C3%AB.pdf", "Zoë.pdf"),
        ("application/octet-stream", None, "invoice.pdf"),
        ("not a/type", 'attachment; filename="a/b.pdf"', "a_b.pdf"),
    ],
)
def test_an_http_tools_body_is_attached_under_the_name_that_it_gives(api, site, kind, disposition, name):
    send, told = fetched(api, site.put(PDF, kind, **({"Content-Disposition": disposition} if disposition else {})))
    [file] = send["files"]
    assert (file["filename"], file["media_type"], download(api, file).content) == (name, "application/pdf", PDF)
    assert told == f"HTTP 200\n<attached to your reply, for the user to download: {name}, 23 bytes>"


@pytest.mark.slow
def test_an_error_an_empty_body_and_one_that_is_too_large_are_told_to_the_model(api, site):
    for url, expected in (
        (site.put("No such invoice.", "text/plain", 404), "HTTP 404: No such invoice."),
        (site.put(b""), "HTTP 200\n<not attached: the body is empty>"),
        (site.put(bytes(20 * 2**20 + 1)), "HTTP 200\n<not attached: a file may have at most 20 MB>"),
    ):
        send, told = fetched(api, url)
        assert (send["files"], told) == ([], expected)


@pytest.mark.slow
def test_an_operation_of_an_api_can_attach(api, site):
    site.put(PDF, "application/pdf", path="/invoice")
    document = {"openapi": "3.1.0", "info": {}, "paths": {"/invoice": {"get": {"operationId": "invoice"}}}}
    operations = [{"operation": "invoice", "name": "bill", "attach": True}]
    session = api.session(
        {"type": "openapi", "name": "shop", "document": document, "url": site.url, "operations": operations}
    )
    assert names(session.send(script(calls("bill"), {"text": "Here."}))) == ["bill.pdf"]


@pytest.mark.slow
def test_the_resources_and_images_of_the_named_mcp_tools_are_attached(api, model, tmp_path):
    blob, image = b64encode(PDF).decode(), b64encode(png(8, 8)).decode()
    content = [
        {"type": "text", "text": "Made three."},
        {"type": "resource", "resource": {"uri": "file:///out/Zo%C3%AB.pdf", "blob": blob}},
        {"type": "resource", "resource": {"uri": "sheet://prices", "mimeType": "text/csv", "text": "tea,3"}},
        {"type": "image", "data": image, "mimeType": "image/png"},
    ]
    step = calls("office_give", result={"content": content, "structuredContent": {"pdf": blob, "pages": 1}})
    with HttpMcp(tmp_path) as server:
        spec = {"type": "mcp", "name": "office", "url": f"{server.url}/mcp"}
        other = api.session(spec | {"attach": ["act"]}).send(script(step, {"text": "Here."}))
        session, asked = api.session(spec | {"attach": ["give"]}), script(step, {"text": "Here."})
        send = session.send(asked)
    assert (other["files"], names(send)) == ([], ["Zoë.pdf", "prices.csv", "give.png"])
    assert [download(api, file).content for file in send["files"]] == [PDF, b"tea,3", png(8, 8)]
    told = json.dumps(model.requests(asked)[-1]["messages"][-1])
    assert "Made three." in told
    assert not any(data in told for data in (blob, image, "tea,3"))
