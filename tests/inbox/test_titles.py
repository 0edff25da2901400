"""Titles that a model writes."""

import pytest

from everloop.features.titles.wording import title_from
from tests.inbox.feeds import Feed, wake
from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until

TITLES = {"model": "scripted-cheap"}


class Asking:
    """Scripts one exchange, and the model's answer when it is asked for that exchange's title."""

    def __init__(self, model, **step):
        self.model, self.reply, self.input = model, unique("reply"), unique("input")
        self.prompt = f"<conversation>\n\nuser: {self.input}\n\nassistant: {self.reply}\n\n</conversation>"
        for text, steps in ((self.input, [{"text": self.reply}]), (self.prompt, [step])):
            model.http.post("/_script", json={"input": text, "steps": steps})

    def requests(self):
        return requests_for_title(self.model, self.input)


def requests_for_title(model, containing):
    return [request for request in model.requests(containing) if request["model"] == TITLES["model"]]


def wait_until_done(service, session):
    due = "SELECT 1 FROM everloop.title_requests JOIN everloop.sessions ON id = session_id WHERE public_id = $1"
    until(lambda: not sql(service.settings["database_url"], due, session.id))


def test_a_title_is_written_once_in_the_background_and_reaches_the_stream_and_the_bill(service, api, model):
    asking, feed = (
        Asking(model, text='Title: "A trip to Oslo."\nI hope it fits!', hold=[gate := unique(), 0]),
        Feed(api),
    )
    session = feed.session(titles=TITLES)
    session.send(asking.input)
    until(asking.requests)
    assert session.send("This does not wait.")["status"] == "completed" and session.get()["title"] == asking.input
    with feed.listening(feed.cursor()) as stream:
        model.release(gate)
        assert next(stream).data["session"]["title"] == session.get()["title"] == "A trip to Oslo"
    session.send("Nor is it asked again.")
    wait_until_done(service, session)
    sources = [charge["source"] for charge in api.all("/usage/charges", user=feed.user)]
    assert sorted(sources) == ["title", "user", "user", "user"]


@pytest.mark.slow
def test_a_persons_title_is_kept(service, api, model):
    named, renamed = api.session(titles=TITLES, session={"title": "Mine"}), api.session(titles=TITLES)
    named.send((unasked := Asking(model, text="Theirs")).input)
    renamed.send((asking := Asking(model, text="Theirs", hold=[gate := unique(), 0])).input)
    until(asking.requests)
    # Even choosing the plain title is a choice.
    ok(api.patch(renamed.path, json={"title": asking.input}))
    model.release(gate)
    for session in (named, renamed):
        wait_until_done(service, session)
    assert (named.get()["title"], renamed.get()["title"], unasked.requests()) == ("Mine", asking.input, [])

    ok(api.patch(named.path, json={"title": None}))
    named.send(Asking(model, text="Asked for").input)
    until(lambda: named.get()["title"] == "Asked for")


@pytest.mark.slow
def test_the_model_sees_only_what_the_user_may(api, model):
    session = Feed(api).session(model.endpoint(reply="Secret").tool(), titles=TITLES, instructions="Secret")
    wake(session, script(calls("pass_turn")))
    wake(session, script(calls("act", of="Secret"), {"text": (said := unique())}))
    [request] = until(lambda: requests_for_title(model, said))
    assert "Secret" not in str(request) and until(lambda: session.get()["title"])


@pytest.mark.slow
def test_a_title_is_written_from_the_reply_to_an_event_and_not_from_its_input(api, model):
    session = Feed(api).session(titles=TITLES)
    session.send(script({"text": (said := unique())}) + " Secret", source="event")
    [request] = until(lambda: requests_for_title(model, said))
    assert "Secret" not in str(request) + until(lambda: session.get()["title"])


@pytest.mark.slow
@pytest.mark.parametrize("step", [{"fail": [{"status": 401}] * 9}, {"text": "**...**"}])
def test_a_lasting_failure_keeps_the_plain_title(service, api, model, step):
    (session := api.session(titles=TITLES)).send((asking := Asking(model, **step)).input)
    session.send("Again.")
    wait_until_done(service, session)
    assert session.get()["title"] == asking.input and len(asking.requests()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("failures", "is_written"), [(3, True), (4, False)])
def test_an_outage_is_waited_out_for_four_attempts(service, api, model, failures, is_written):
    asking = Asking(model, text="At last", fail=[{"status": 503}] * failures)
    (session := api.session(titles=TITLES)).send(asking.input)
    # The process that has a request skips it, so making it due cuts short only the waits between attempts.
    make_due = """
    UPDATE everloop.title_requests SET due_at = now() FROM everloop.sessions
    WHERE id = session_id AND public_id = $1 RETURNING 1
    """
    until(lambda: not sql(service.settings["database_url"], make_due, session.id))
    assert (session.get()["title"], len(asking.requests())) == ("At last" if is_written else asking.input, 4)


@pytest.mark.slow
def test_a_title_survives_a_crash(launch, model):
    asking = Asking(model, text="Survived", hold=[gate := unique(), 0])
    (session := (first := launch()).api.session(titles=TITLES)).send(asking.input)
    until(asking.requests)
    first.kill()
    model.release(gate)
    session = session.through(launch())
    until(lambda: session.get()["title"] == "Survived")


@pytest.mark.parametrize(
    ("reply", "title"),
    [
        ("\n\n# **Title:** «Réserver un vol»\r\n", "Réserver un vol"),
        ("Here is a title:\n```text\nC# and  F#\n```", "C# and F#"),
        ("「東京の天気」。", "東京の天気"),
        ("What's 'new'?\x07\u202e", "What's 'new'?"),
        ("word " * 100, "word " * 15 + "word…"),
        (' "" ', None),
    ],
)
def test_an_answer_becomes_one_short_line(reply, title):
    assert title_from(reply) == title
