"""How a model call travels: proxies, logins, redirects and compression."""

import asyncio
import json
import os
import ssl
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from yarl import URL

from app.config import Config
from app.domain.errors import SendFailed
from app.providers import wire
from app.providers.endpoints import endpoints
from app.providers.remote import RemoteProvider

REPLY = "data: " + json.dumps({"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}) + "\n\n"


def certified(host, file):
    """TLS contexts for a server of that name, and for a client that trusts it."""
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string(f"CN={host}")
    lifetime = datetime(2000, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, *lifetime).sign(key, None)
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file.write_bytes(signed.public_bytes(Encoding.PEM) + secret)
    (server := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    return server, ssl.create_default_context(cafile=file)


@pytest.fixture
def call(monkeypatch):
    """Calls `url` with two servers up, which any text can name as {a} and {b}. Gives who heard what."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    async def run(url, variables):
        heard, hosts = [], {}

        def server(name):
            async def answer(request):
                heard.append((name, request.headers.copy(), await request.read()))
                if request.path.startswith("/moved"):
                    return web.Response(status=307, headers={"Location": f"http://{hosts['b']}/chat/completions"})
                if request.method == "CONNECT":
                    return web.Response(status=407)
                if request.path.startswith("/circle"):
                    return web.Response(status=307, headers={"Location": request.path})
                response = web.Response(text=REPLY, content_type="text/event-stream")
                response.enable_compression()
                return response

            return RawTestServer(answer)

        async with AsyncExitStack() as stack:
            for name in "ab":
                hosts[name] = f"127.0.0.1:{(await stack.enter_async_context(server(name))).port}"
            for name, value in variables.items():
                monkeypatch.setenv(name, value.format(**hosts))
            config = Config.model_validate({"providers": {"groq": {"base_url": url.format(**hosts), "api_key": "k"}}})
            provider = RemoteProvider(endpoints(config, {})["groq"], 30, 30)
            stack.push_async_callback(provider.close)
            assert (await provider.complete(None, b"{}", lambda *_: None)).text == "Hello."
        assert {(headers["content-type"], body) for _, headers, body in heard} == {("application/json", b"{}")}
        return [(name, headers.get("authorization"), headers.get("proxy-authorization")) for name, headers, _ in heard]

    return lambda url, **variables: asyncio.run(run(url, variables))


@pytest.mark.parametrize(
    ("variables", "heard_by", "proxy_login"),
    [
        ({}, "a", None),
        ({"HTTP_PROXY": "http://{b}"}, "b", None),
        ({"all_proxy": "{b}"}, "b", None),
        ({"http_proxy": "http://me:p%40ss@{b}"}, "b", "Basic bWU6cEBzcw=="),
        ({"HTTPS_PROXY": "http://{b}"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "localhost, 127.0.0.1"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "{a}"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "*"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "localhost,*"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "::1,127.0.0.0/8"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "http://{a}"}, "a", None),
        ({"HTTP_PROXY": "http://{b}", "NO_PROXY": "https://{a},{b},10.0.0.0/8,"}, "b", None),
    ],
)
def test_the_usual_proxy_variables_apply(call, variables, heard_by, proxy_login):
    assert call("http://{a}", **variables) == [(heard_by, "Bearer k", proxy_login)]


@pytest.mark.parametrize(
    ("url", "listed", "is_direct"),
    [
        ("https://models.corp.test", "*.corp.test", True),
        ("https://models.corp.test", ".corp.test", True),
        ("https://models.corp.test", "Corp.test:443", True),
        ("https://models.megacorp.test", "corp.test", False),
        ("https://[::1]:8001", "::1", True),
        ("https://[::1]:8001", "[::1]:8001", True),
    ],
)
def test_no_proxy_names_domains_and_addresses(monkeypatch, url, listed, is_direct):
    monkeypatch.setenv("https_proxy", "http://proxy.test")
    monkeypatch.setenv("no_proxy", listed)
    assert (wire.proxy_for(URL(url)) is None) == is_direct


def test_a_redirect_takes_the_proxy_of_where_it_leads(call):
    heard = call("http://{a}/moved", HTTP_PROXY="http://me:p%40ss@{a}", NO_PROXY="{b}")
    assert heard == [("a", "Bearer k", "Basic bWU6cEBzcw=="), ("b", None, None)]


@pytest.mark.parametrize("header", ["authorization", "x-api-key"])
@pytest.mark.parametrize(("target", "gets_key"), [("models.test", True), ("other.test", False)])
def test_a_redirect_to_https_keeps_the_key_on_the_same_host(monkeypatch, tmp_path, header, target, gets_key):
    """Only the usual ports count, so a proxy stands in for both: it redirects, and then tunnels to itself."""
    inside, outside = certified(target, tmp_path / "server.pem")

    async def proxy(reader, writer):
        status, headers, body = "308 Moved", f"location: https://{target}/\r\n", ""
        if (await reader.readuntil(b"\r\n\r\n")).startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(inside)
            status, headers, body = "200 OK", "", (await reader.readuntil(b"\r\n\r\n")).decode()
        writer.write(f"HTTP/1.1 {status}\r\n{headers}content-length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    async def heard():
        async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
            for scheme in ("http", "https"):
                monkeypatch.setenv(f"{scheme}_proxy", f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
            monkeypatch.setenv("no_proxy", "")
            way = wire.Wire("http://models.test/", {header: "Bearer k"}, outside)
            try:
                return await (await way.post(b"")).text()
            finally:
                await way.close()

    assert ("Bearer k" in asyncio.run(heard())) == gets_key


def test_a_login_in_the_url_is_sent_in_place_of_the_key(call):
    assert call("http://me:p%40ss@{a}") == [("a", "Basic bWU6cEBzcw==", None)]
    assert call("http://:pw@{a}") == [("a", "Basic OnB3", None)]


def test_a_redirect_to_another_origin_is_followed_without_the_key(call):
    assert call("http://{a}/moved") == [("a", "Bearer k", None), ("b", None, None)]


@pytest.mark.parametrize(
    ("url", "variables", "said"),
    [
        ("https://{a}", {"HTTPS_PROXY": "http://me:hunter2@{b}"}, "407"),
        ("http://{a}/circle?key=hunter2", {}, "TooManyRedirects"),
    ],
)
def test_a_failure_shows_no_secret_of_a_url(call, url, variables, said):
    with pytest.raises(SendFailed) as failure:
        call(url, **variables)
    assert said in failure.value.message and "hunter2" not in failure.value.message


@pytest.mark.parametrize(
    ("url", "variables"), [("http://127.0.0.1:99999", {}), ("http://{a}", {"HTTP_PROXY": "127.0.0.1:99999"})]
)
def test_a_port_that_cannot_be_fails_the_call(call, url, variables):
    with pytest.raises(SendFailed) as failure:
        call(url, **variables)
    assert "Port out of range" in failure.value.message
