"""Tests the outbound guard, the pool and servers that break the protocol, using only the tests' own servers."""

import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager, suppress

import pytest

from everloop.domain.addresses import AddressPolicy
from everloop.domain.agent import McpToolSpec
from everloop.domain.secrets import ToolSecrets
from everloop.tools.mcp import McpServers
from everloop.tools.mcp.listing import offered_name
from everloop.tools.outbound import OutboundClient
from everloop.tools.tool import NoSuchTool
from tests.support.model import unique
from tests.support.waiting import until
from tests.tools.peers import HttpMcp, invocation, running_site


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with HttpMcp(tmp_path_factory.mktemp("http")) as server:
        yield server


class Keys:
    def __init__(self, user="nobody"):
        self.user = user

    async def load_for_tool(self, spec, session):
        return ToolSecrets(spec.url, {"X-User": self.user})


@asynccontextmanager
async def lister(url, allow=("127.0.0.1",), **limits):
    outbound = OutboundClient(AddressPolicy(allow))
    servers = McpServers(outbound, {}, **{"http_wait_seconds": 60} | limits)

    async def tools(keys=None):
        found = await servers.tools(McpToolSpec(type="mcp", name="s", url=url), keys or Keys(), invocation().session)
        return {tool.name: tool for tool in found}

    try:
        yield tools
    finally:
        await servers.close()
        await outbound.close()


def listed(url, **options):
    async def scenario():
        async with lister(url, **options) as tools:
            return await tools()

    return asyncio.run(scenario())


def ended(remote):
    return [entry["user"] for entry in remote.seen("session ended")]


@pytest.mark.slow
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_private_server_is_not_reached_unless_it_is_allowed(remote, host):
    with pytest.raises(NoSuchTool, match="EVERLOOP_OUTBOUND_ALLOW"):
        listed(f"http://{host}:{remote.port}/mcp", allow=())


@pytest.mark.slow
def test_a_server_on_the_older_transport_is_refused_with_what_to_change(remote):
    with pytest.raises(NoSuchTool, match=r"HTTP 405.*older HTTP\+SSE transport.*ends in /mcp"):
        listed(f"{remote.url}/sse")


def test_a_redirect_is_followed_only_within_its_origin(remote, model):
    assert "s_act" in listed(f"{remote.url}/moved?/mcp")
    elsewhere = model.endpoint()
    with pytest.raises(NoSuchTool, match="not followed"):
        listed(f"{remote.url}/moved?{elsewhere.url}")
    assert elsewhere.calls() == []


@pytest.mark.slow
def test_headers_are_read_at_each_call_and_no_session_serves_two_users_or_tenants(remote):
    async def scenario():
        async with lister(f"{remote.url}/old") as tools:
            act = (await tools(keys := Keys()))["s_act"]
            for keys.user, tenant in [("ann", "a"), ("bob", "a"), ("ann", "b"), ("ann", "a")]:
                await act.run(invocation(tenant, tag=tag))

    tag = unique()
    asyncio.run(scenario())
    headers = [call["headers"] for call in remote.seen("act", tag)]
    sessions = [sent["mcp-session-id"] for sent in headers]
    assert [sent["x-user"] for sent in headers] == ["ann", "bob", "ann", "ann"]
    assert [sent["everloop-tenant"] for sent in headers] == ["a", "a", "b", "a"]
    assert len(set(sessions)) == 3 and sessions[0] == sessions[3]


@pytest.mark.slow
def test_the_least_recently_used_connection_is_evicted_and_the_rest_close_at_shutdown(remote):
    async def scenario():
        async with lister(f"{remote.url}/old", max_connections=2) as tools:
            for user in (first, second, first, third):
                await tools(Keys(user))
            await asyncio.to_thread(until, lambda: second in ended(remote))
            assert first not in ended(remote)

    first, second, third = unique(), unique(), unique()
    asyncio.run(scenario())
    until(lambda: {first, third} <= set(ended(remote)))


@pytest.mark.slow
def test_a_connection_in_use_is_never_evicted(remote):
    async def scenario():
        async with lister(f"{remote.url}/old", max_connections=1) as tools:
            meet = (await tools())["s_meet"]
            waiting = asyncio.create_task(meet.run(invocation(tag=tag)))
            await asyncio.to_thread(until, lambda: remote.seen("meet", tag))
            with pytest.raises(NoSuchTool, match="are in use"):
                await tools(Keys("other"))
            await meet.run(invocation(tag=tag))
            return await waiting

    tag = unique()
    assert asyncio.run(scenario()).text == "ran meet"


@pytest.mark.slow
def test_an_idle_connection_is_closed_and_its_tools_still_work(remote):
    async def scenario():
        async with lister(f"{remote.url}/old", idle_seconds=0.01) as tools:
            act = (await tools(Keys(user)))["s_act"]
            await asyncio.to_thread(until, lambda: user in ended(remote))
            return await act.run(invocation())

    user = unique()
    assert asyncio.run(scenario()).text == "ran act"


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/mcp", "/old"])
def test_a_list_is_cached_until_the_server_reports_a_change(remote, monkeypatch, path):
    async def scenario():
        async with lister(remote.url + path) as tools, asyncio.timeout(60):
            asked = None
            while asked != (asked := len(remote.seen("list"))):
                await tools()
            # A change made before the notification stream opens is never reported, so repeat until one is.
            tag = first = unique()
            while f"s_{first}" not in (found := await tools()):
                await found["s_grow"].run(invocation(tag=tag))
                tag = unique()

    monkeypatch.setattr("everloop.tools.mcp.connection._LIST_TTL_SECONDS", 3600)
    asyncio.run(scenario())


def test_a_server_that_hangs_delays_only_the_first_send():
    async def scenario(port):
        async with lister(f"http://127.0.0.1:{port}/mcp", http_wait_seconds=0.1) as tools:
            with pytest.raises(NoSuchTool, match="did not answer within"):
                await tools()
            # The call gets only one step, so it cannot have waited for anything.
            with pytest.raises(NoSuchTool, match="did not answer within"):
                tools().send(None)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        asyncio.run(scenario(silent.getsockname()[1]))


class Loose:
    """A server with sessions, written without the SDK so that it can break the protocol."""

    def __init__(self, *tools, cursor=None):
        self.listing = {"tools": tools, "nextCursor": cursor} if cursor else {"tools": tools}
        self.session, self.heard = unique(), []

    def __call__(self, request, headers):
        if request["method"] != "initialize" and headers["mcp-session-id"] != self.session:
            return 400, {}, b"Bad Request: No valid session ID provided"
        self.heard.append(request["method"])
        if "id" not in request:
            return 202, {}, b""
        about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "n", "version": "1"}}
        results = {"initialize": about, "tools/list": self.listing, "tools/call": {"content": []}}
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]})
        return 200, {"Content-Type": "application/json", "Mcp-Session-Id": self.session}, body.encode()


@pytest.fixture
def site():
    with running_site() as site:
        site.put("", status=405, path="/")
        yield site


def test_one_malformed_tool_spoils_no_other_and_a_missing_schema_means_no_arguments(site):
    site.on_post = Loose(
        7,
        {"inputSchema": {}},
        {"name": "array", "inputSchema": {"type": "array"}},
        {"name": "bare"},
        {"name": "nulls", "description": None, "inputSchema": {"properties": None, "required": None}},
    )
    schemas = {name: tool.parameters for name, tool in listed(site.url).items()}
    assert schemas == {name: {"type": "object", "properties": {}} for name in ("s_bare", "s_nulls")}


def test_a_tool_that_runs_only_as_a_task_is_not_offered(site):
    kinds = "forbidden", "optional", "required"
    site.on_post = Loose(*({"name": kind, "execution": {"taskSupport": kind}} for kind in kinds))
    assert list(listed(site.url)) == ["s_forbidden", "s_optional"]


@pytest.mark.slow
def test_a_list_that_never_ends_is_given_up(site):
    site.on_post = Loose({"name": "act"}, cursor="more")
    with pytest.raises(NoSuchTool, match="past 200 pages"):
        listed(site.url)


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({None: ("a", ""), "": ("b", None)}, "ab"),
        ({None: ("a", ""), "": ("", "2"), "2": ("b", None)}, "ab"),
        ({None: ("a", ""), "": ("a", "")}, "a"),
        ({None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}, "ab"),
        ({None: ("a", ""), "": ("", "")}, "a"),
        ({None: ("a", "")}, "a"),
    ],
)
def test_an_empty_cursor_is_followed_unless_the_server_meant_the_end(site, pages, names):
    server = Loose()

    def answer(request, headers):
        if request["method"] == "tools/list":
            if not (page := pages.get(request.get("params", {}).get("cursor"))):
                body = {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32602, "message": "Bad cursor"}}
                return 200, {"Content-Type": "application/json"}, json.dumps(body).encode()
            server.listing = {"tools": [{"name": name} for name in page[0]], "nextCursor": page[1]}
        return server(request, headers)

    site.on_post = answer
    assert list(listed(site.url)) == [f"s_{name}" for name in names]


def test_a_lost_session_that_is_answered_with_400_is_opened_again(site):
    async def scenario():
        async with lister(site.url) as tools:
            act = (await tools())["s_act"]
            site.on_post = Loose()
            return await act.run(invocation())

    site.on_post = Loose({"name": "act"})
    assert not asyncio.run(scenario()).is_error and site.on_post.heard.count("tools/call") == 1


def test_sends_that_open_together_share_one_connection_and_one_listing(site):
    async def scenario():
        async with lister(site.url) as tools:
            await tools(Keys("warms the import"))
            site.on_post = Loose({"name": "act"})
            return await asyncio.gather(*(tools() for _ in range(20)))

    site.on_post = Loose()
    assert all(list(tools) == ["s_act"] for tools in asyncio.run(scenario()))
    assert site.on_post.heard == ["initialize", "notifications/initialized", "tools/list"]


def test_a_server_that_is_slow_to_list_keeps_its_last_list(site, monkeypatch):
    async def scenario():
        async with lister(site.url, http_wait_seconds=0.2) as tools:
            known = None
            while not known:
                with suppress(NoSuchTool):
                    known = await tools()
                await asyncio.sleep(0.01)
            site.on_post = lambda *request: released.wait() and loose(*request)
            try:
                return await tools()
            finally:
                released.set()

    monkeypatch.setattr("everloop.tools.mcp.connection._LIST_TTL_SECONDS", 0)
    site.on_post = loose = Loose({"name": "act"})
    released = threading.Event()
    assert list(asyncio.run(scenario())) == ["s_act"]


def test_a_changed_name_is_the_same_in_every_release():
    assert offered_name("docs", "files.read") == "docs_files_read_da8bec51"
