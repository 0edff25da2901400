"""What a send costs the database, in counts that do not depend on the machine."""

import pytest

from tests.support.model import calls, script, words
from tests.support.service import Service

ADD = {"type": "python", "name": "add"}


@pytest.fixture(scope="module")
def counted(postgres, usual_settings, tmp_path_factory):
    noted = tmp_path_factory.mktemp("counts") / "statements"
    own = {"plugins": "tests.support.plugin,tests.support.counting", "STATEMENTS": noted}
    with Service(database_url=postgres.migrated_database(), **usual_settings | own) as service:

        def cost(session, text):
            """Statements, the commits among them, and rows read."""
            noted.write_text("")
            assert session.send(text)["status"] == "completed"
            lines = [line.split() for line in noted.read_text().splitlines()]
            return len(lines), sum(kind == "commit" for kind, _ in lines), sum(int(rows) for _, rows in lines)

        yield service.api, cost


@pytest.mark.parametrize(("tool_rounds", "statements", "commits"), [(0, 6, 2), (1, 8, 4), (3, 12, 8)])
def test_a_reply_is_two_commits_and_a_round_with_a_call_adds_two(counted, tool_rounds, statements, commits):
    api, cost = counted
    session = api.session(ADD)
    session.send("The first send also loads the agent.")
    steps = [calls("add", a=n, b=1) for n in range(tool_rounds)]
    assert cost(session, script(*steps, {"words": 500}))[:2] == (statements, commits)


def test_a_user_adds_no_statement_for_a_budget_while_the_tenant_has_none(counted):
    api, cost = counted
    session = api.session(session={"user": "ann"})
    session.send("The first send also loads the agent.")
    # The one statement more than for a session with no user reads the user's entries.
    assert cost(session, script({"words": 5}))[:2] == (7, 2)


def test_a_users_feed_adds_no_statement(counted):
    api, cost = counted
    session = api.session(session={"user": "ann"})
    session.send("The first send also loads the agent.")
    # The one more than for a session with no user reads their memories.
    assert cost(session, script({"words": 5}))[:2] == (7, 2)


def test_a_first_send_does_not_read_back_its_input(counted):
    api, cost = counted
    api.session().send("The first send also loads the agent.")
    assert cost(api.session(), script({"words": 5}))[:2] == (5, 2)


@pytest.mark.slow
def test_send_1000_reads_no_more_than_its_budget_holds(counted):
    api, cost = counted
    session = api.session(ADD, context={"budget_tokens": 4000, "fold_strategy": "extractive"})
    exchange = {"role": "user", "content": words(20)}, {"role": "assistant", "content": words(100)}
    session.add_history(*exchange * 997)
    for _ in range(2):
        session.send("This one folds what was brought.")
    statements, _, rows = cost(session, script({"words": 100}))
    assert session.get()["last_send"]["index"] == 1000 and statements <= 8 and rows <= 50
