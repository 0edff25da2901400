"""A document is read when its agent is saved. What cannot work is refused then, and nothing later needs it."""

import json

import pytest

from everloop import config
from tests.loop.children.test_subagents import SUBAGENTS
from tests.support.client import Session, ok, problem
from tests.support.model import calls, own_tools, script, unique
from tests.tools.echo import results, running_echo
from tests.tools.openapi.documents import TEXT, act, document, entry, object_of, parameter, ref

ORDERS = document(
    {"/orders": {"get": {"operationId": "orders.list"}, "post": act()}, "/orders/{id}": {"get": {}, "delete": {}}}
)
YAML = """
openapi: 3.0
servers: [{url: "/{base}/", variables: {base: {default: v2}}}]
x-shared: &shared {in: query, required: true}
paths:
  /x:
    parameters:
      - {<<: *shared, name: on, schema: {type: string, enum: [NO, 2030-01-31, 12:30, 007]}}
    get: {operationId: act, responses: {200: {description: Fine}}}
"""


def serve(echo, source, path="/openapi.json"):
    echo.pages[path] = 200, {}, (source if isinstance(source, str) else json.dumps(source)).encode()
    return echo.url + path


def save(api, *tools, name=None, **spec):
    return api.put(f"/agents/{name or unique()}", json={"tools": tools, **spec})


def test_yaml_keeps_its_text_and_a_relative_server_is_found_from_the_document_or_the_url(api, echo):
    values = ["NO", "2030-01-31", "12:30", "007"]
    results(api.session(entry(serve(echo, "\ufeff" + YAML), None)), "api_act", *({"on": each} for each in values))
    assert sorted(echo.lines[1:]) == sorted(f"GET /v2/x?on={each.replace(':', '%3A')}" for each in values)
    for url in (echo.url, f"{echo.url}/other"):
        results(api.session(entry(YAML, url)), "api_act", {"on": "NO"})
    assert echo.lines[-2:] == ["GET /v2/x?on=NO", "GET /other/x?on=NO"]


def test_a_version_its_copies_and_a_round_trip_never_need_the_document_again(api, echo):
    with running_echo() as docs:
        written = entry(serve(docs, ORDERS), echo.url, headers={"X-Key": "hush"})
        agent = ok(save(api, written))
        assert "hush" not in json.dumps(agent) and docs.seen[0].headers["x-key"] is None
        serve(docs, document({"/moved": {"post": act()}}))
        session = api.session(session={"agent": agent["name"]})
        results(session, "api_act", {})
        assert ok(save(api, *agent["spec"]["tools"], name=agent["name"]))["version"] == 1
        imported = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
        results(imported, "api_act", {})
        assert len(docs.seen) == 1
        assert ok(save(api, written, name=agent["name"]))["version"] == 2
        docs.pages["/openapi.json"] = 503, {}, b""
        assert "503" in problem(save(api, written, name=agent["name"]), 422, "invalid_request")["detail"]
        results(session, "api_act", {})
    assert [(seen.line, seen.headers["x-key"]) for seen in echo.seen] == [
        *[("POST /orders", "hush")] * 2,
        ("POST /moved", "hush"),
    ]


def test_an_inline_document_is_not_stored_and_is_needed_to_choose_again(api, echo):
    (stored,) = ok(save(api, entry(ORDERS, echo.url)))["spec"]["tools"]
    assert stored["document"] is None
    ok(save(api, stored | {"operations": [{"operation": "act", "approval": True}]}))
    assert "tools.0.document" in save(api, stored | {"operations": ["orders.list"]}).text


@pytest.mark.slow
def test_a_restart_does_not_fetch_the_document_of_a_configured_agent(launch, echo, tmp_path):
    def started(instructions):
        (file := tmp_path / "everloop.toml").write_text(
            f'[agents.shop]\ninstructions = "{instructions}"\n'
            f'tools = [{{type = "openapi", name = "api", document = "{url}", operations = ["act"]}}]\n'
        )
        return launch(config=file).api

    url = serve(echo, ORDERS)
    started("First.")
    echo.pages["/openapi.json"] = None
    results(started("Second.").session(session={"agent": "shop"}), "api_act", {})
    assert echo.lines == ["GET /openapi.json", "POST /orders"]


def test_a_config_file_can_name_a_document_beside_it(tmp_path):
    (tmp_path / "api.yaml").write_text(YAML)
    (file := tmp_path / "everloop.toml").write_text(
        '[[agents.shop.tools]]\ntype = "openapi"\nname = "api"\ndocument_file = "api.yaml"\noperations = ["act"]\n'
    )
    assert config.load(file).agents["shop"].tools[0].document == YAML


def test_secrets_go_only_to_an_origin_that_the_agents_author_named(api, echo):
    with running_echo() as docs:
        url = serve(docs, ORDERS | {"servers": [{"url": echo.url}]})
        assert "another origin" in save(api, entry(url, None, headers={"X-Key": "hush"})).text
        assert "in headers" in save(api, entry(f"{url}?token=hush", None)).text
    name, url = (
        ok(save(api, entry(serve(echo, ORDERS), echo.url, headers={"X-Key": "hush"})))["name"],
        serve(echo, ORDERS),
    )
    ok(save(api, entry(url, echo.url, credential=name), name=name))
    ok(api.put(f"/users/ann/credentials/{name}", json={"headers": {"X-User": "ann"}}))
    results(api.session(session={"agent": name, "user": "ann"}), "api_act", {})
    assert [(seen.headers["x-key"], seen.headers["x-user"]) for seen in echo.seen] == [
        *[("hush", None)] * 2,
        ("hush", "ann"),
    ]


@pytest.mark.slow
def test_the_outbound_guard_covers_the_document_and_its_server(launch, echo):
    api = launch(api_key="the-key").api
    assert "EVERLOOP_OUTBOUND_ALLOW" in save(api, entry(serve(echo, ORDERS), None)).text
    session = api.session(entry(ORDERS | {"servers": [{"url": echo.url}]}, None))
    assert "EVERLOOP_OUTBOUND_ALLOW" in results(session, "api_act", {})[0] and echo.seen == []


def test_a_changing_operation_that_only_a_pattern_chose_needs_an_approval(api, model, echo):
    session = api.session(entry(ORDERS, echo.url, "*", "act"))
    step = {"tools": [*calls("api_act", "api_orders_list")["tools"], *calls("api_delete_orders_id", id="1")["tools"]]}
    (pending,) = session.send(script(step))["pending"]
    assert (pending["name"], echo.lines) == ("api_delete_orders_id", ["POST /orders", "GET /orders"])
    api.session(entry(ORDERS, echo.url, "*"), permissions="read_only").send(input_ := script({"text": "Hi."}))
    assert own_tools(model.requests(input_)[0]) == ["api_orders_list", "api_get_orders_id"]


def test_options_hooks_and_sub_agents_treat_an_entry_as_a_set(api, model, echo):
    guard = model.answering()
    tools = entry(ORDERS, echo.url, {"operation": "act", "approval": True}, "orders.list"), SUBAGENTS
    session = api.session(*tools, hooks=[guard.hook("tool.after", tools=["api"])])
    send = session.send(script(calls("spawn_agent", task=script(calls("api_orders_list", "api_act")))))
    assert [call["name"] for call in send["pending"]] == ["api_act"]
    assert [body["name"] for body in guard.bodies()] == ["api_orders_list"]


def test_a_sub_agent_gets_only_its_own_operations_with_its_own_approvals(api, echo):
    child = ok(save(api, entry(ORDERS, echo.url, {"operation": "orders.list", "approval": True})))["name"]
    session = api.session(entry(ORDERS, echo.url, "act", "orders.list"), SUBAGENTS, subagents={"agents": [child]})
    send = session.send(script(calls("spawn_agent", agent=child, task=script(calls("api_act", "api_orders_list")))))
    assert ([call["name"] for call in send["pending"]], echo.lines) == (["api_orders_list"], [])


def posting(operation, **fields):
    return document({"/x": {"post": operation}}, **fields)


BOMB = "openapi: 3.1.0\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
REFUSED = {
    "version 2.0": {"swagger": "2.0"},
    "no `openapi` field": "<html>Swagger UI</html>",
    "not a file name": "openapi.yaml",
    "not valid JSON": '{"openapi": ',
    "not valid YAML": "openapi: [3",
    "aliases expand": BOMB,
    "nested at most": "a: " + "[" * 100,
    "must come after": "a: &a [*a]",
    "no operations": document({}),
    "no operation act; among its 1 are acts": posting({"operationId": "acts"}),
    "2 operations have the id": document({"/a": {"get": act()}, "/b": {"get": act()}}),
    "bundle the document": posting(act(body={"$ref": "common.yaml#/Order"})),
    "points to nothing": posting(act(body=ref("Absent"))),
    "leads back to itself": posting(act(ref("Loop")), schemas={"Loop": ref("Loop")}),
    "its body is application/xml": posting(act(body=TEXT, kind="application/xml")),
    "needs the file scan": posting(
        act(body=object_of("scan", scan=TEXT | {"format": "binary"}), kind="multipart/form-data")
    ),
    "not for a query": posting(act(parameter("q", style="matrix"))),
    "not a JSON Schema": posting(act(parameter("q", schema={"type": "int"}))),
    "does not follow OpenAPI": posting(act(body={"properties": ["a"]})),
    "base URL": posting(act()),
}


def test_what_cannot_work_is_refused_with_the_reason(api):
    for reason, source in REFUSED.items():
        refusal = problem(save(api, entry(source, None)), 422, "invalid_request")
        assert reason in refusal["errors"][0]["message"]


def test_an_operation_that_was_not_chosen_may_be_unusable(api, echo):
    broken = {"requestBody": {"$ref": "other.yaml"}, "parameters": 7}
    ok(save(api, entry(document({"/x": {"get": act(), "post": broken}, "/y": None}), echo.url)))
