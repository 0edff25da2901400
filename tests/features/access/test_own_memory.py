"""An end user reaches no other agent's memory, through a route or through their own agent."""

from tests.context.test_memory import MEMORY
from tests.support.client import problem
from tests.support.model import calls, script


def test_an_end_user_cannot_reach_a_back_office_agents_note(tenant):
    for name in ("office", "support"):
        tenant.agent(MEMORY, name=name)
    note = calls("memory_write", path="notes", body="suspected fraud", scope="user")
    tenant.api.session(session={"agent": "office", "user": "ann"}).send(script(note))
    ann = tenant.user("ann", agents=["support", "office"])
    session = ann.session(session={"agent": "support"})
    session.send(script(calls("recall", query="fraud", scope="user"), calls("memory_delete", path="notes")))

    assert "suspected" not in str(tenant.api.all(f"{session.path}/messages"))
    [entry] = tenant.api.all("/users/ann/entries")
    for path, code in (("/users/ann/entries", "missing_scope"), (f"{session.path}/entries", "operators_only")):
        problem(ann.get(path), 403, code)
        problem(ann.delete(f"{path}/{entry['id']}"), 403, code)
