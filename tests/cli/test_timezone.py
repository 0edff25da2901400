"""`everloop chat` gives a new session the machine's time zone."""

import re

import pytest

from tests.support.client import ok

pytestmark = pytest.mark.slow


def test_a_new_chat_gets_the_machines_time_zone_and_a_continued_one_keeps_its_own(api, run):
    session_id = re.search(r"Session (\S+)", run("chat", "Hello.", TZ="Asia/Tokyo").stderr)[1]
    assert run("chat", "--session", session_id, "Again.", TZ="Europe/Paris").returncode == 0
    assert ok(api.get(f"/sessions/{session_id}"))["timezone"] == "Asia/Tokyo"
