"""Hosts of several kinds, each served by the test kit."""

import asyncio
from contextvars import ContextVar
from typing import Annotated

import anyio.from_thread
import pytest
from fastapi import FastAPI, Header

from everloop import Agent, tool
from everloop.embedding import Operator, User, mount
from everloop.testing import call
from everloop_client import approve
from tests.support.client import ok

logged_in = ContextVar("logged_in", default="nobody")


@tool(approval=True)
def whoami() -> str:
    """Say whom the host's own code would take for the caller."""
    return logged_in.get()


support = Agent("support", tools=[whoami])


async def caller(login: Annotated[str, Header()] = "ann"):
    logged_in.set(login)
    return Operator(login) if login == "staff" else User(login, agents=[support])


def host(path="/agents", **options):
    app = FastAPI(**options)
    return app, mount(app, path, caller=caller, agents=[support])


def test_a_tool_does_not_run_as_whoever_made_the_last_request(everloop):
    web = everloop.serve(host()[0])
    everloop.model.script(call(whoami), "Done.")
    session = f"/agents/v1/sessions/{ok(web.post('/agents/v1/sessions', json={'agent': 'support'}), 201)['id']}"
    (pending,) = ok(web.post(f"{session}/sends", json={"input": "Hi", "stream": False}))["pending"]
    answer = {"answers": [approve(pending)], "stream": False}
    ok(web.post(f"{session}/resume", json=answer, headers={"Login": "staff"}))
    assert everloop.model.requests[-1].tool_results == ["nobody"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
@pytest.mark.parametrize(
    ("root_path", "mounted_at", "asked", "public"),
    [
        ("/api", "/agents", "/agents", "/api/agents"),
        ("/api", "/agents", "/api/agents", "/api/agents"),
        ("/a", "/agents/", "/agents", "/a/agents"),
        ("/", "/agents", "/agents", "/agents"),
        ("/api", "/", "", "/api"),
    ],
)
def test_a_proxy_may_strip_the_hosts_root_path_or_keep_it(everloop, root_path, mounted_at, asked, public):
    web = everloop.serve(host(mounted_at, root_path=root_path)[0])
    everloop.model.script("Hello.")
    part = {"type": "file", "mediaType": "text/plain", "url": "data:text/plain;base64,VGVh"}
    chat = {"id": "chat", "messages": [{"id": "one", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}
    session = web.post(f"{asked}/v1/ai-sdk/support", json=chat).headers["everloop-session"]
    upload = ok(web.post(f"{asked}/v1/sessions/{session}/files", files={"file": ("a.txt", b"Tea.")}), 201)
    link = f"{public}/v1/sessions/{session}/files/{upload['id']}"

    everloop.model.script("Tea.")
    chat["messages"] = [{"id": "two", "role": "user", "parts": [part | {"url": link}]}]
    web.post(f"{asked}/v1/ai-sdk/support", json=chat)
    assert f'"{link}"' in web.get(f"{asked}/v1/ai-sdk/support/chat/messages").text
    signed = ok(web.get(f"{asked}/v1/sessions/{session}/files/{upload['id']}/link"))["url"]
    own_address, _, rest = signed.partition("/v1/downloads/")
    assert own_address == str(web.base_url).rstrip("/") + public
    assert web.get(f"{asked}/v1/downloads/{rest}", headers={"Login": "bob"}).content == b"Tea."
    assert web.get(f"{asked}/console/main.js").status_code == 200


def test_no_shared_cache_may_keep_what_a_login_was_shown(everloop):
    assert everloop.serve(host()[0]).get("/agents/v1/sessions").headers["cache-control"] == "private"


def test_the_hosts_client_works_only_on_the_hosts_loop(everloop):
    app, agents = host()

    @app.get("/plain")
    def plain():
        return anyio.from_thread.run(agents.client.get_agent, "support")["name"]

    assert ok(everloop.serve(app).get("/plain")) == "support"
    with pytest.raises(RuntimeError, match=r"anyio\.from_thread\.run"):
        asyncio.run(agents.client.get_agent("support"))
