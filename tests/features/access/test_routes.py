"""Every route in the OpenAPI document, for each kind of caller. A route that is not listed must be for operators."""

import json
import re

import httpx

from tests.features.access.people import Tenant
from tests.features.triggers.senders import Sender
from tests.support.client import Api, ok, problem
from tests.support.model import script
from tests.workflows.runs import Run, says

OPEN = {"check_alive", "check_ready"}
FOR_ADMIN = {"create_key", "list_keys", "revoke_key", "put_tenant", "get_tenant", "list_tenants", "get_metrics"}
FOR_ADMIN |= {"list_set_aside_items", "retry_set_aside_item"}
FOR_READERS = {
    *("list_sessions", "get_session", "list_session_sends", "get_send", "list_messages", "download_file"),
    *("stream_session", "stream_send", "rejoin_ui_stream", "list_ui_messages", "list_models", "get_model"),
    *("get_file_link", "download_container_file"),
    *("list_approvals", "get_caller", "get_budget"),
}
FOR_READERS |= {"stream_user"}
FOR_USERS = FOR_READERS | {
    *("create_session", "update_session", "delete_session", "upload_file"),
    *("create_send", "resume", "abort", "abort_send", "withdraw_steers", "forget_approvals", "forget_approval"),
    *("send_ui_message", "run_agent", "create_chat_completion", "create_response"),
}
# The routes that each scope opens. A read-only token gets those of them that only read.
FOR_SCOPE = {
    "timers": {
        *("create_timer", "put_timer", "list_timers", "get_timer", "pause_timer", "unpause_timer", "delete_timer"),
        *("list_user_timers", "delete_user_timer"),
    },
    "tasks": {"list_tasks", "get_task", "abort_task"},
    "search": {"search_messages", "search_user_messages"},
    "memories": {"list_user_entries", "update_user_entry", "delete_user_entry"},
}
# To a chat client a session that is not there is an empty one.
NOTHING_RUNS = {"rejoin_ui_stream"}


def test_each_route_is_closed_to_whoever_it_is_not_for(guarded, tenant, model):
    tenant.agent()
    session = tenant.api.session(session={"agent": "support", "user": "ann", "title": "Of-the-owner"})
    session.send(script({"text": "Of-the-owner"}))
    own_url = model.endpoint().url
    item = {"id": "1", "role": "user", "content": "Of-the-owner"}
    ids = {
        "session_id": session.id,
        "chat_id": session.id,
        "container_id": session.id,
        "name": "support",
        "agent": "support",
        "run_id": Run(tenant.api, says("Of-the-owner")).id,
        "timer_id": ok(session.post("/timers", input="Of-the-owner", delay_seconds=9000), 201)["id"],
        "entry_id": ok(session.post("/entries", path="a", body="Of-the-owner", scope="user"), 201)["id"],
        "file_id": ok(tenant.api.post(f"{session.path}/files", content=b"Of-the-owner"), 201)["id"],
        "webhook_id": ok(tenant.api.post("/webhooks", json={"url": own_url, "events": ["send.failed"]}), 201)["id"],
        "conversation_id": ok(tenant.api.post("/conversations", json={"items": [item]}))["id"],
        "user": "ann",
    }
    workflow = ok(tenant.api.put("/workflows/support", json={"root": says("Of-the-owner")}))
    trigger = Sender(tenant, "support", session="Of-the-owner")
    ok(trigger.post({}, "Of-the-owner"))
    triggers_before = tenant.api.all("/triggers"), trigger.deliveries()
    before = session.get("/export"), tenant.api.all("/users/ann/entries")
    nobody, stranger = Api(guarded.url), Tenant(guarded).api
    other_user, reader = tenant.user("bob"), tenant.user("ann", read_only=True)
    with_scope = {scope: tenant.user("bob", scopes=[scope]) for scope in FOR_SCOPE}
    reader_with_scopes = tenant.user("ann", read_only=True, scopes=list(FOR_SCOPE))
    with httpx.Client(base_url=guarded.url, trust_env=False, timeout=60) as http:
        document = ok(http.get("/openapi.json"))
    operations = [(path, *item) for path, methods in document["paths"].items() for item in methods.items()]
    assert {operation["operationId"] for *_, operation in operations} >= FOR_USERS

    for template, method, operation in operations:
        name, url = operation["operationId"], guarded.url + re.sub(r"{(\w+)}", lambda m: ids.get(m[1], "1"), template)
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
        query = {"q": "owner"} if name.startswith("search_") else {"follow": False} if "stream_" in name else {}

        def ask(api, method=method, url=url, body=body, query=query):
            # The examples name other people's hosts, which a test must not call.
            content = re.sub(r'https://[^"]+', own_url, json.dumps(body or {})) if method != "get" else None
            return api.request(method, url, content=content, params=query)

        if name in OPEN:
            ok(ask(nobody))
            continue
        problem(ask(nobody), 401, "unauthorized")
        is_owned = re.search(
            r"{(session_id|chat_id|container_id|run_id|entry_id|webhook_id|conversation_id)}", template
        )
        refusal = {204} if name in NOTHING_RUNS else {404}

        answer = ask(stranger)
        assert "Of-the-owner" not in answer.text and answer.status_code < 500, name
        assert (answer.status_code == 403) == (name in FOR_ADMIN), name
        assert not is_owned or answer.status_code in refusal, (name, answer.text)

        answer = ask(other_user)
        assert "Of-the-owner" not in answer.text and answer.status_code < 500, name
        if name not in FOR_USERS or "{user}" in template:
            assert answer.status_code == 403, name
        else:
            assert not is_owned or answer.status_code in refusal, (name, answer.text)
        assert (ask(reader).status_code == 403) == (name not in FOR_READERS), name

        needed = next((scope for scope, names in FOR_SCOPE.items() if name in names), None)
        assert operation.get("x-end-user-scope") == needed, name
        if name in FOR_USERS:
            continue
        is_refused = ask(reader_with_scopes).status_code == 403
        assert is_refused == (not needed or method != "get"), name
        for scope, api in with_scope.items():
            answer = ask(api)
            assert "Of-the-owner" not in answer.text and answer.status_code < 500, name
            if scope == needed:
                assert answer.status_code == (403 if "{user}" in template else 404), (name, answer.text)
            elif needed:
                assert f"`{needed}`" in problem(answer, 403, "missing_scope")["detail"], name
            else:
                assert answer.status_code == 403, name

    assert (session.get("/export"), tenant.api.all("/users/ann/entries")) == before
    assert tenant.api.all("/workflows/support/versions") == [workflow]
    assert (tenant.api.all("/triggers"), trigger.deliveries()) == triggers_before
    # A trigger's URL is not in the document. Only a signature opens it, and no key does.
    for api in (nobody, stranger, other_user, tenant.api, guarded.api):
        problem(api.post(guarded.url + trigger.inbound, json={}), 401, "invalid_signature")
