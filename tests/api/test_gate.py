import httpx
import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script
from tests.support.service import everloop


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "evil.example"}, "foreign_host"),
        ({"Host": "127.0.0.1.evil.example:8000"}, "foreign_host"),
        ({"Host": "[::1"}, "foreign_host"),
        ({"Origin": "https://evil.example"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
    ],
)
def test_with_no_key_foreign_hosts_and_pages_are_refused(api, headers, code):
    problem(api.post("/sessions", headers=headers), 403, code)


def test_with_no_key_the_services_own_pages_and_names_are_served(api, service):
    for headers in ({"Origin": service.url}, {"Host": "localhost:8000"}, {"Host": "[::1]:8000"}):
        ok(api.post("/sessions", headers=headers), 201)


def test_with_no_key_the_service_listens_on_loopback_only():
    refused = everloop("serve", "--host", "0.0.0.0")
    assert refused.returncode == 1 and "EVERLOOP_API_KEY" in refused.stderr


def test_with_a_key_every_route_needs_it_and_tools_cannot_reach_loopback(launch, model):
    service = launch(api_key="the-key")
    with httpx.Client(base_url=service.url, trust_env=False) as stranger:
        paths = ok(stranger.get("/openapi.json"))["paths"]
        for path, methods in paths.items():
            for method in methods if path.startswith("/v1") else ():
                for headers in ({}, {"Authorization": "Bearer other"}, {"Authorization": b"Bearer \xe9"}):
                    problem(stranger.request(method, path, headers=headers), 401, "unauthorized")
        assert ok(stranger.get("/healthz")) == ok(stranger.get("/readyz")) == {"status": "ok"}
    ok(service.api.get("/sessions", headers={"Host": "agents.example", "Origin": "https://app.example"}))

    act = model.endpoint()
    session = service.api.session(act.tool())
    session.send(script(calls("act")))
    assert act.calls() == [] and "EVERLOOP_OUTBOUND_ALLOW" in session.texts("tool")[0]
    assert "the-key" not in service.output
