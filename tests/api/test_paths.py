"""An id in a path stays one id, whatever it holds."""

from urllib.parse import quote

import pytest

from tests.support.client import ok, problem
from tests.support.model import unique

ROUTES = "/budget", "/timers", "/timers/daily", "/events", "/search", "/entries", "/entries/a", "/credentials/mail"


@pytest.mark.parametrize("ending", [*ROUTES, "/", "%2Fbudget", "\n"])
def test_a_user_whose_id_ends_like_a_route_is_not_taken_for_another(api, ending):
    other = api.session(session={"user": (name := unique("team"))})
    session, path = api.session(session={"user": name + ending}), f"/users/{quote(name + ending, safe='')}"
    assert ok(api.get(f"{path}/budget"))["user"] == name + ending
    assert api.get(path).status_code == 405
    ok(api.delete(path), 204)
    problem(api.get(session.path), 404, "session_not_found")
    ok(api.get(other.path))


def test_a_slash_in_a_users_id_may_be_unescaped_or_escaped_in_lower_case(api):
    for written, user in (("a/b", "a/b"), ("a%2fbudget", "a/budget"), ("a/b%2Fc/100%25", "a/b/c/100%")):
        assert ok(api.get(f"/users/{written}/budget"))["user"] == user


def test_an_escaped_slash_in_any_other_id_leads_to_no_other_route(api):
    session = api.session()
    problem(api.get(f"{session.path}%2Fmessages"), 404, "session_not_found")
    problem(api.delete("/users/ann/entries/a%2Fb"), 404, "entry_not_found")
    problem(api.put("/agents/a%2Fb", json={}), 422, "invalid_request")
    problem(api.put(f"{session.path}/timers/a%2Fb", json={"input": "Hi", "cron": "@daily"}), 422, "invalid_request")
