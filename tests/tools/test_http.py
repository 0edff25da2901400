"""HTTP tools with any method, whose arguments go in the URL. Every request goes to the tests' own server."""

import json
import random

import pytest

from everloop.domain.call_outcome import UNKNOWN_OUTCOME
from tests.support.client import ok, problem
from tests.support.media import png
from tests.support.model import calls, own_tools, script, unique
from tests.tools.echo import results, running_echo


@pytest.fixture
def echo():
    with running_echo() as echo:
        yield echo


def tool(url, method=None, names="", **more):
    parameters = {"type": "object", "properties": {name: {} for name in names.split()}}
    return {"type": "http", "name": "act", "url": url, "method": method, "parameters": parameters, **more}


def test_arguments_that_the_url_does_not_name_go_in_the_query_or_the_body(api, echo):
    for method in ("get", "HEAD", "DELETE", "POST", "PUT", "PATCH", None):
        session = api.session(tool(f"{echo.url}/orders/{{id}}?v=1", method, "id tags all none"))
        results(session, "act", {"id": 7.0, "tags": ["a", "b c"], "all": True, "none": None})
    assert echo.lines == [
        *(f"{method} /orders/7?v=1&tags=a&tags=b%20c&all=true" for method in ("GET", "HEAD", "DELETE")),
        *(f"{method} /orders/7?v=1" for method in ("POST", "PUT", "PATCH", "POST")),
    ]
    assert (echo.seen[0].body, echo.seen[0].headers["content-type"]) == ("", None)
    assert json.loads(echo.seen[-1].body) == {"tags": ["a", "b c"], "all": True, "none": None}


def test_a_value_stays_text_in_the_path_and_the_query(api, echo):
    written = {
        "a/b": "a%2Fb",
        "a?b=c&d#e": "a%3Fb%3Dc%26d%23e",
        "%2e%2e": "%252e%252e",
        "//other.example/": "%2F%2Fother.example%2F",
        "@:;+,\\": "%40%3A%3B%2B%2C%5C",
        "é \r\n": "%C3%A9%20%0D%0A",
        "{q}": "%7Bq%7D",
        "v1..2": "v1..2",
    }
    session = api.session(tool(f"{echo.url}/{{id}}/x?q={{q}}&in=title:{{q}}", "PUT", "id q"))
    results(session, "act", *({"id": value, "q": value} for value in written))
    assert echo.lines == [f"PUT /{text}/x?q={text}&in=title:{text}" for text in written.values()]


def test_a_value_that_would_name_another_resource_is_not_sent(api, echo):
    session = api.session(tool(f"{echo.url}/orders/{{id}}", "DELETE", "id"))
    values = ["..", ".", "", " ", "/", "\n", None, [], "../users", "1/..", "..\\x", "..;x", [".."]]
    told = results(session, "act", {}, *({"id": value} for value in values))
    assert echo.lines == [] and all("part of the URL's path" in text for text in told)
    (told,) = results(api.session(tool(f"{echo.url}/a/{{b}}{{c}}", "GET", "b c")), "act", {"b": ".", "c": "."})
    assert echo.lines == [] and "path" in told


def test_a_pattern_keeps_slashes_out_of_the_path(api, echo):
    parameters = {"properties": {"id": {"type": "string", "pattern": "^[^/]+$"}}}
    session = api.session(tool(f"{echo.url}/users/{{id}}", "GET", parameters=parameters))
    told = results(session, "act", {"id": "7/password"}, {"id": ["7/password", "8"]}, {"id": "7"})
    assert echo.lines == ["GET /users/7"] and "do not fit" in told[0]


def test_headers_can_name_the_kind_of_json_and_no_other_type(api, echo):
    for kind in ("application/merge-patch+json", "text/csv"):
        results(api.session(tool(echo.url, "PATCH", headers={"content-type": kind})), "act", {})
    sent = [seen.headers.get_all("content-type") for seen in echo.seen]
    assert sent == [["application/merge-patch+json"], ["application/json"]]


def test_a_missing_argument_does_not_take_the_rest_of_its_pair_with_it(api, echo):
    session = api.session(tool(f"{echo.url}/?q=owner:7+{{text}}&days={{first}}..{{last}}", "GET", "text first last"))
    told = results(
        session, "act", {"first": 1, "last": 2}, {"text": "a", "first": 1}, {"text": "", "first": 1, "last": 2}
    )
    assert [text.partition(" ")[0] for text in told] == ["text", "last", "ok"]
    assert echo.lines == ["GET /?q=owner:7+&days=1..2"]


def test_a_query_placeholder_is_left_out_or_repeated_and_is_no_secret(api, echo):
    url = f"{echo.url}/?page_token={{page}}&tag={{tags}}&api_key=hush"
    agent = ok(api.put(f"/agents/{(name := unique())}", json={"tools": [tool(url, "GET", "page tags")]}))
    assert agent["spec"]["tools"][0]["url"] == url.replace("hush", "********")
    session = api.session(session={"agent": name})
    results(session, "act", {"tags": [1, 2]})
    results(session, "act", {"page": ""})
    assert echo.lines == ["GET /?tag=1&tag=2&api_key=hush", "GET /?page_token=&api_key=hush"]


def test_an_argument_cannot_compete_with_the_urls_own_query_or_be_made_up(api, echo):
    session = api.session(tool(f"{echo.url}/?user_id=7&page[size]=5", "GET"))
    told = results(session, "act", *({name: 8} for name in ("user_id", "USER.ID", "user_id[]", "page", "page[at]")))
    assert ["itself" in text for text in told] == [True] * 4 + [False]
    assert "no argument admin" in results(api.session(tool(echo.url, "GET", "q")), "act", {"admin": True})[0]
    assert echo.lines == ["GET /?user_id=7&page%5Bsize%5D=5&page%5Bat%5D=8"]


def test_a_placeholder_that_cannot_work_is_refused_when_the_agent_is_saved(api, echo):
    urls = [
        "http://{id}.example/",
        "http://shop.example{id}",
        *(echo.url + end for end in ("/{di}", "/?{id}=1", "/#{id}")),
    ]
    for url in urls:
        refusal = problem(api.put("/agents/never", json={"tools": [tool(url, "GET", "id")]}), 422, "invalid_request")
        assert "tools.0" in refusal["detail"]


def test_a_tool_of_release_0_2_keeps_its_braces_its_body_and_its_empty_answer(api, echo):
    echo.pages["/%7Bx%7D"] = 204, {}, b""
    assert results(api.session(tool(f"{echo.url}/{{x}}?f={{y}}", names="id")), "act", {"id": 1, "x": 2}) == [""]
    assert (echo.lines, echo.seen[0].body) == (["POST /%7Bx%7D?f=%7By%7D"], '{"id":1,"x":2}')
    assert results(api.session(tool(f"{echo.url}/%7Bx%7D", "DELETE")), "act", {}) == ["HTTP 204"]


def test_only_a_safe_method_is_read_only_by_default(api, model, echo):
    tools = [tool(echo.url, method, name=method) for method in ("GET", "HEAD", "PUT", "DELETE")]
    session = api.session(*tools, tool(echo.url, "GET", read_only=False), permissions="read_only")
    session.send(input_ := script({"text": "Hi."}))
    assert own_tools(model.requests(input_)[0]) == ["GET", "HEAD"]


@pytest.mark.parametrize("method", ["PUT", "DELETE", "GET"])
def test_a_changing_request_that_loses_its_connection_is_not_sent_again(api, echo, method):
    echo.pages["/"] = None
    session = api.session(tool(echo.url, method, read_only=False))
    assert UNKNOWN_OUTCOME in results(session, "act", {})[0] and len(echo.seen) == 1
    assert session.send(script(calls("act")))["pending"][0]["repeats"]


def answered(api, echo, *pages):
    """Return what the model is told of each page, which is a body, its type and optionally a status."""
    for number, (body, kind, *status) in enumerate(pages):
        echo.pages[f"/{number}"] = *(status or [200]), {"Content-Type": kind} if kind else {}, body
    return results(api.session(tool(f"{echo.url}/{{n}}", "GET", "n")), "act", *({"n": n} for n in range(len(pages))))


def test_a_binary_answer_is_a_label_or_an_image(api, echo):
    noise = random.Random(1).randbytes(20_000)
    pdf = b"%PDF-1.7\n" + noise
    pages = [(pdf, "application/pdf"), (pdf, "text/html"), (noise, "application/zip"), (noise, "text/plain")]
    *labels, image = answered(api, echo, *pages, (noise, None, 500), (png(8, 8, 1), "application/octet-stream"))
    assert [label.partition(" of ")[0] for label in labels] == [
        *("<application/pdf", "<application/pdf", "<application/zip", "<binary data", "HTTP 500: <binary data")
    ]
    assert image.startswith("<image ") and "not shown" not in image


def test_escaped_json_reaches_the_model_as_letters_with_its_value_unchanged(api, echo):
    value = {"Жук": '😀 é "q" \\u0416 \n\u202e <a/b>', "id": 10**30}
    body = json.dumps(value).replace("/", "\\/").replace("<", "\\u003c").replace('\\"', "\\u0022").encode()
    plain = '{"Жук": "😀 é \\"q\\" \\\\u0416 \\n\\u202e <a/b>", "id": 1000000000000000000000000000000}'
    pages = [(body, "application/json"), (body, "text/html"), (body, "application/problem+json", 400)]
    told = answered(api, echo, *pages, (b'["\\ud83d", 1.10]', None), (b"C:\\u0416\\/", "text/plain"))
    assert told == [plain, plain, f"HTTP 400: {plain}", '["\\ud83d", 1.10]', "C:\\u0416\\/"]
    assert json.loads(plain) == value


def test_text_is_read_in_its_own_encoding_whatever_its_type(api, echo):
    xml = '<?xml version="1.0" encoding="windows-1251"?><a>Жук</a>'
    pages = [("é€".encode("utf-16"), "text/csv"), ("é€".encode("cp1252"), "text/plain; charset=iso-8859-1")]
    pages += [("é€".encode("utf-8-sig"), "application/octet-stream"), ("é€".encode(), "text/plain; charset=hex")]
    assert answered(api, echo, *pages, (xml.encode("cp1251"), "application/xml")) == [*["é€"] * 4, xml]
