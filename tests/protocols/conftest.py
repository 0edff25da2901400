from pathlib import Path

import openai
import pytest

from tests.support.client import Api, ok
from tests.support.frontends import chromium, node, site  # noqa: F401
from tests.support.model import unique

CLIENTS = Path(__file__).with_name("clients")


@pytest.fixture
def client(service):
    with openai.OpenAI(
        base_url=f"{service.url}/v1", api_key="none", http_client=openai.DefaultHttpxClient(trust_env=False)
    ) as opened:
        yield opened


@pytest.fixture
def agent(api):
    name = unique("agent")
    tools = [
        {"type": "python", "name": "add"},
        {"type": "python", "name": "guarded"},
        {"type": "python", "name": "make_report"},
        {"type": "builtin", "name": "ask_user"},
        {"type": "builtin", "name": "subagents"},
        {"type": "builtin", "name": "workflows"},
    ]
    ok(api.put(f"/agents/{name}", json={"instructions": "Be brief.", "tools": tools}))
    return name


@pytest.fixture
def as_user(service, api, agent):
    """Makes a client with the token of an end user who may talk to `agent`."""
    return lambda user: Api(service.url, ok(api.post("/tokens", json={"user": user, "agents": [agent]}), 201)["token"])
