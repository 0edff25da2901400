"""The arguments that an operation's tool takes, and the request that they make."""

import json
import socket
import threading
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import FastAPI, Form, Header, Query
from pydantic import BaseModel

from tests.support.client import ok
from tests.support.model import unique
from tests.support.waiting import until
from tests.tools.echo import results
from tests.tools.openapi.documents import NUMBER, TEXT, act, document, entry, object_of, parameter, ref

MISFIT = "do not fit"


def calling(api, echo, operation, *arguments, path="/x", method="post", **fields):
    return results(api.session(entry(document({path: {method: operation}}, **fields), echo.url)), "api_act", *arguments)


def test_each_style_is_written_as_the_specification_shows(api, echo):
    colours, rgb = ["blue", "a,b"], {"R": 1, "G": 2}
    in_path = {
        "a": ("simple", False, colours),
        "b": ("simple", True, rgb),
        "c": ("label", True, colours),
        "d": ("matrix", True, colours),
        "e": ("matrix", False, rgb),
    }
    in_query = {
        "f": ("form", True, colours),
        "g": ("form", False, colours),
        "h": ("form", True, rgb),
        "i": ("spaceDelimited", False, colours),
        "j": ("pipeDelimited", False, colours),
        "k": ("deepObject", True, {"R": 1, "in": [{"x": False}]}),
    }
    parameters = [
        parameter(name, place, style=style, explode=explode)
        for place, cases in (("path", in_path), ("query", in_query))
        for name, (style, explode, _) in cases.items()
    ]
    parameters.append({"name": "l", "in": "query", "content": {"application/json": {"schema": {}}}})
    arguments = {name: value for name, (*_, value) in (in_path | in_query).items()} | {"l": {"R": 1}}
    calling(api, echo, act(*parameters), arguments, path="/{a}/{b}/{c}/{d}/{e}", method="get")
    assert echo.lines == [
        "GET /blue,a%2Cb/R=1,G=2/.blue.a%2Cb/;d=blue;d=a%2Cb/;e=R,1,G,2?f=blue&f=a%2Cb&g=blue,a%2Cb&R=1&G=2"
        "&i=blue%20a%2Cb&j=blue%7Ca%2Cb&k%5BR%5D=1&k%5Bin%5D%5B0%5D%5Bx%5D=false&l=%7B%22R%22%3A1%7D"
    ]


def test_names_that_clash_or_that_providers_refuse_are_changed_only_for_the_model(api, echo):
    parameters = parameter("id"), parameter("id", "header"), parameter("$top"), parameter("page[size]")
    arguments = {"id": "p", "query_id": "q", "header_id": "h", "top": 1, "page_size": 2, "body": {"id": "b"}}
    calling(api, echo, act(*parameters, body=object_of(id=TEXT)), arguments, path="/x/{id}")
    (seen,) = echo.seen
    assert (seen.line, seen.headers["id"], seen.body) == ("POST /x/p?id=q&%24top=1&page%5Bsize%5D=2", "h", '{"id":"b"}')


def test_the_model_cannot_set_what_says_who_is_calling(api, echo):
    headers = ["Authorization", "Everloop-User", "X-HTTP-Method-Override", "Host", "x-shop", "X-Key"]
    operation = act(
        *(parameter(name, "header", required=True) for name in headers), parameter("user"), parameter("Tag", "header")
    )
    source = document({"/x": {"get": operation}})
    source["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
    session = api.session(entry(source, f"{echo.url}/v1/?user=7", headers={"X-Shop": "ours"}))
    *refused, broken, _ = results(
        session, "api_act", *({name: "x"} for name in [*headers, "user"]), {"Tag": "a\r\nb: c"}, {}
    )
    assert all(MISFIT in text for text in refused) and "printable ASCII" in broken
    assert (echo.lines, echo.seen[0].headers["x-shop"]) == (["GET /v1/x?user=7"], "ours")


@pytest.mark.parametrize("end", ["", "/"])
def test_a_path_argument_cannot_reach_an_operation_that_was_not_chosen(api, echo, end):
    others = "{id}/password", "export", "{id}:keys", "{id}/files/{path}", "{id}/{year}.csv"
    paths = {f"/users/{{id}}{end}": {"get": act()}} | {f"/users/{other}{end}": {"get": {}} for other in others}
    session = api.session(entry(document(paths), echo.url))
    refused = "1/password", "1//Password/", "export", "1:keys", "1/files/a/b", "1/2030.csv"
    told = results(session, "api_act", *({"id": id_} for id_ in (*refused, "..", "team/ann")))
    assert echo.lines == [f"GET /users/team%2Fann{end}"]
    assert all("another operation" in text for text in told[: len(refused)])


def test_schemas_of_3_0_mean_what_they_do_in_a_request(api, echo):
    schemas = {
        "Id": NUMBER | {"readOnly": True},
        "Base": object_of("id", id=ref("Id"), made=TEXT | {"readOnly": True}),
        "Node": {
            "allOf": [
                ref("Base"),
                object_of(
                    "made",
                    "size",
                    size=NUMBER | {"minimum": 0, "exclusiveMinimum": True, "required": True},
                    kind=TEXT | {"enum": ["a"], "nullable": True},
                    next={"allOf": [ref("Node")], "nullable": True},
                    more={"type": "array", "items": {"allOf": [ref("Node"), object_of("why", why=TEXT)]}},
                    pet=ref("Pet"),
                ),
            ]
        },
        "Pet": object_of(name=TEXT) | {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "name"}},
        "Cat": {"allOf": [ref("Pet"), object_of(lives=NUMBER)]},
        "Dog": {"allOf": [ref("Pet")]},
    }
    good = {"size": 1, "kind": None, "next": {"size": 2, "next": None}, "more": [{"size": 3, "why": "x"}], "pet": {}}
    bad = [{"size": 0}, {"size": 1, "id": 5}, {"size": 1, "next": {"size": 0}}, {"size": 1, "more": [{"size": 1}]}]
    told = calling(api, echo, act(body=ref("Node")), good, *bad, schemas=schemas)
    assert [json.loads(seen.body) for seen in echo.seen] == [good] and all(MISFIT in text for text in told[1:])


def test_a_body_that_is_not_a_plain_object_is_one_argument(api, echo):
    calling(api, echo, act(body={"type": "array"}, kind="application/json-patch+json"), {"body": [1]})
    calling(api, echo, act(body=object_of("a", a=TEXT), required=False), {}, {"body": {"a": "x"}})
    calling(api, echo, act(body=object_of(a=TEXT)), {})
    calling(api, echo, act(body=TEXT, kind="text/markdown"), {"body": "# é"})
    form = act(
        body={"type": "object"}, kind="application/x-www-form-urlencoded", encoding={"m": {"style": "deepObject"}}
    )
    calling(api, echo, form, {"body": {"m": {"a": "&"}, "n": [1, 2]}})
    assert [(seen.headers["content-type"], seen.body) for seen in echo.seen if seen.body] == [
        ("application/json-patch+json", "[1]"),
        ("application/json", '{"a":"x"}'),
        ("application/json", "{}"),
        ("text/markdown; charset=utf-8", "# é"),
        ("application/x-www-form-urlencoded", "m%5Ba%5D=%26&n=1&n=2"),
    ]


class Line(BaseModel):
    sku: str
    parts: list["Line"] = []
    size: Literal["s", "l"] | None = None


def shop():
    app = FastAPI()

    @app.put("/orders/{order}")
    def change(order: str, line: Line, tag: Annotated[list[int], Query()], if_match: Annotated[str, Header()]):
        return [order, line, tag, if_match]

    @app.post("/notes")
    def note(text: Annotated[str, Form()], urgent: Annotated[bool, Form()] = False):
        return [text, urgent]

    @app.post("/parts")
    def parts(text: Annotated[list[str], Form(media_type="multipart/form-data")]):
        return text

    return app


def test_a_fastapi_application_understands_the_tools_that_its_document_makes(api):
    server = uvicorn.Server(uvicorn.Config(shop(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            until(lambda: server.started)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json"
            chosen = [
                {"operation": route, "name": route.split("/")[1]}
                for route in ("PUT /orders/{order}", "POST /notes", "POST /parts")
            ]
            session = api.session(entry(url, None, *chosen))
            line = {"sku": "Ж", "parts": [{"sku": "b", "parts": [], "size": "s"}], "size": None}
            (changed,) = results(session, "orders", line | {"order": "a b?#%", "tag": [1, 2], "if-match": '"7"'})
            assert json.loads(changed) == ["a b?#%", line, [1, 2], '"7"']
            assert results(session, "notes", {"text": "a&b=é+", "urgent": True}) == ['["a&b=é+",true]']
            assert results(session, "parts", {"text": ["é\r\n--", "b"]}) == ['["é\\r\\n--","b"]']
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.slow
def test_everloops_own_document_makes_tools_that_work(api, service):
    own = entry(f"{service.url}/openapi.json", None, "GET *", {"operation": "POST /v1/sessions", "name": "create"})
    ok(api.put(f"/agents/{(name := unique())}", json={"tools": [own]}))
    (created,) = results(api.session(session={"agent": name}), "create", {"id": name, "title": "Made by a tool"})
    assert json.loads(created)["title"] == ok(api.get(f"/sessions/{name}"))["title"] == "Made by a tool"
