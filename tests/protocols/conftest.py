from pathlib import Path

import pytest

from tests.support.client import ok
from tests.support.frontends import chromium, node, site  # noqa: F401
from tests.support.model import unique

CLIENTS = Path(__file__).with_name("clients")


@pytest.fixture
def agent(api):
    name = unique("agent")
    tools = [
        {"type": "python", "name": "add"},
        {"type": "python", "name": "guarded"},
        {"type": "builtin", "name": "ask_user"},
        {"type": "builtin", "name": "subagents"},
        {"type": "builtin", "name": "workflows"},
    ]
    ok(api.put(f"/agents/{name}", json={"instructions": "Be brief.", "tools": tools}))
    return name
