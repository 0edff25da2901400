import pytest

from tests.support.client import Api, Session, ok
from tests.support.model import unique


@pytest.fixture
def both_sides(service, api):
    """Makes a session of a new agent, and returns it as its operator and as its end user reach it."""
    clients = []

    def make(*tools, **spec):
        agent, user = unique("agent"), unique("user")
        ok(api.put(f"/agents/{agent}", json={"tools": tools, **spec}))
        clients.append(Api(service.url, ok(api.post("/tokens", json={"user": user, "agents": [agent]}), 201)["token"]))
        id_ = ok(api.post("/sessions", json={"agent": agent, "user": user}), 201)["id"]
        return Session(api, id_), Session(clients[-1], id_)

    yield make
    for client in clients:
        client.close()
