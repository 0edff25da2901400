import json

import pytest

from tests.support.client import problem
from tests.support.model import calls, script, undated, unique

TEXTS = [
    "Your flight is HAT136, not HAT137.",
    "The account of mia_li_3668 is locked.",
    "我想预订明天去北京的火车票。",
    "東京のホテルを予約しました",
    "ฉันต้องการจองโรงแรมที่เชียงใหม่",
    "Мы забронировали гостиницу в Казани.",
    "मुझे दिल्ली की टिकट चाहिए",
    "Le café était très bon à Besançon.",
    "She was painting sunrises all summer.",
    "Write to ana.ruiz@example.com, then read src/app/main.py.",
    "It is what it is",
    "서울에서 만나요",
]


@pytest.fixture(scope="module")
def searched(service):
    session = service.api.session()
    filler = [{"role": "assistant", "content": f"A flight, an account and other things, number {n}."} for n in range(3)]
    call = {
        "role": "assistant",
        "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": {"ref": "ZX-9000"}}}],
    }
    result = {"role": "tool", "tool_call_id": "a", "content": json.dumps({"city": "上海", "lines": "one\nzebra"})}
    session.add_history(*(m for text in TEXTS for m in [{"role": "user", "content": text}, *filler]), call, result)
    return session


@pytest.mark.parametrize(
    ("query", "position"),
    [
        *(
            ("hat136", 0),
            ("which flight is HAT136?", 0),
            ("mia_li_3668", 1),
            ("3668", 1),
            ("北京", 2),
            ("火车", 2),
            ("ホテル", 3),
        ),
        *(("เชียงใหม่", 4), ("гостиница", 5), ("दिल्ली", 6), ("CAFE besancon", 7), ("who painted a sunrise", 8)),
        *(("ana.ruiz@example.com", 9), ("main.py", 9), ("what is it", 10), ("서울", 11), ("ＨＡＴ１３６", 0)),  # noqa: RUF001
    ],
)
def test_identifiers_and_words_in_any_script_are_found_first(searched, query, position):
    assert searched.get("/search", q=query)["data"][0]["text"] == TEXTS[position]


def test_calls_and_escaped_results_are_found(searched):
    assert searched.get("/search", q="ZX-9000")["data"][0]["tool_calls"]
    assert [searched.get("/search", q=query)["data"][0]["role"] for query in ("上海", "zebra")] == ["tool"] * 2


def test_a_query_is_only_text_and_the_limit_holds(searched):
    for query in ("nowhere", "'; DROP TABLE x; --", "%", "\x00", "\\"):
        assert searched.get("/search", q=query)["data"] == []
    scores = [hit["score"] for hit in searched.get("/search", q="flight", limit=5)["data"]]
    assert len(scores) == 5 and scores == sorted(scores, reverse=True)
    problem(searched.api.get(f"{searched.path}/search"), 422, "invalid_request")


def test_what_was_said_since_the_last_search_is_found_and_what_recall_returned_is_not(api):
    session = api.session()
    assert session.get("/search", q="okapi")["data"] == []
    session.send("An okapi.")
    session.send('@@[{"tools": [{"name": "recall", "args": {"query": "ok\\u0061pi"}}]}]')
    assert "An okapi." in session.texts("tool")[0]
    assert [hit["seq"] for hit in session.get("/search", q="okapi")["data"] if "okapi" in str(hit)] == [1]


def test_recall_reaches_the_same_users_other_sessions_and_nobody_elses(api):
    user = unique()
    earlier, strangers, current = (api.session(session={"user": name}) for name in (user, unique(), user))
    earlier.send("My bicycle is green.")
    strangers.send("My bicycle is stolen.")
    searches = calls("recall", query="bicycle"), calls("recall", query="bicycle", scope="user")
    current.send(script(*searches, *(calls("recall_message", seq=1, session=s.id) for s in (earlier, strangers))))
    here, everywhere, own, foreign = current.texts("tool")
    assert "green" not in here and "stolen" not in everywhere + foreign
    assert f"[session {earlier.id}, #1, message 1] user: {own}" in undated(everywhere) and own == "My bicycle is green."
