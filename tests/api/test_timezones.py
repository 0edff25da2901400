"""A session's time zone."""

from datetime import datetime, timedelta

import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script, unique

TIMERS = {"type": "builtin", "name": "timers"}


def test_a_time_zone_is_set_changed_and_cleared_and_current_time_follows_it(api):
    session = api.session(TIMERS, session={"timezone": " asia/tokyo"})
    assert session.get()["timezone"] == "Asia/Tokyo"
    session.send(script(calls("current_time")))
    assert ok(api.patch(session.path, json={"title": "Kept"}))["timezone"] == "Asia/Tokyo"
    assert ok(api.patch(session.path, json={"timezone": "America/New York"}))["timezone"] == "America/New_York"
    assert ok(api.patch(session.path, json={"timezone": None}))["timezone"] is None
    session.send(script(calls("current_time")))
    in_tokyo, in_utc = (datetime.fromisoformat(text.split()[0]) for text in session.texts("tool"))
    assert (in_tokyo.utcoffset(), in_utc.utcoffset()) == (timedelta(hours=9), timedelta(0))
    assert session.texts("tool")[0].endswith(f"({in_tokyo:%A}, Asia/Tokyo)")


@pytest.mark.parametrize("name", ["Tokyo", "+09:00", "", "Asia", "localtime", "../UTC"])
def test_a_name_that_is_no_time_zone_is_refused(api, name):
    for response in (
        api.post("/sessions", json={"timezone": name}),
        api.patch(api.session().path, json={"timezone": name}),
    ):
        [error] = problem(response, 422, "invalid_request")["errors"]
        assert "timezone" in str(error) and f"{name!r} is no IANA time zone" in error["message"]


def test_forks_and_exports_keep_the_time_zone(api):
    session = api.session(session={"timezone": "Asia/Tokyo"})
    session.send("Hello.")
    for copy in (session.post("/fork"), api.post("/sessions/import", json=session.get("/export"))):
        assert ok(copy, 201)["timezone"] == "Asia/Tokyo"


@pytest.mark.parametrize("protocol", ["completions", "responses", "ai-sdk", "ag-ui"])
def test_a_chat_request_sets_its_sessions_time_zone(api, model, protocol):
    id_ = unique()
    for given, kept in (("asia/tokyo", "Asia/Tokyo"), (None, "Asia/Tokyo"), ("Europe/Paris", "Europe/Paris")):
        text, zone = unique(), {"timezone": given}
        message = {"id": text, "role": "user", "content": text}
        path, body = {
            "completions": ("/chat/completions", {"model": "default", "messages": [message], **zone}),
            "responses": ("/responses", {"model": "default", "input": text, "conversation": id_, **zone}),
            "ai-sdk": (
                "/ai-sdk/default",
                {"id": id_, "messages": [message | {"parts": [{"type": "text", "text": text}]}], **zone},
            ),
            "ag-ui": (
                "/ag-ui/default",
                {"threadId": id_, "runId": text, "messages": [message], "forwardedProps": zone},
            ),
        }[protocol]
        response = api.post(path, json=body, headers={"Everloop-Session": id_})
        assert response.status_code == 200, response.text
        assert ok(api.get(f"/sessions/{id_}"))["timezone"] == kept
        assert kept in model.requests(text)[0]["messages"][-2]["content"]
