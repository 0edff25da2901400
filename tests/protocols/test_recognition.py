"""A client that names no session is recognised by the conversation that it sends back."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.protocols.test_chats import chunks
from tests.protocols.test_users import said
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique


class Talk:
    """Keeps a history, as a Chat Completions client with no session header does."""

    def __init__(self, api, agent, history=(), **body):
        self.api, self.history, self.body = api, list(history), {"model": agent, **body}

    def post(self, text, headers=None):
        return self.api.post(
            "/chat/completions", json=self.body | {"messages": [*self.history, said(text)]}, headers=headers
        )

    def say(self, text, headers=None):
        """Returns the id of the session that answered."""
        response = self.post(text, headers)
        if self.body.get("stream"):
            reply = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks(response))
        else:
            reply = ok(response)["choices"][0]["message"]["content"]
        self.history += [said(text), {"role": "assistant", "content": reply}]
        return response.headers["everloop-session"]

    def copy(self):
        return Talk(self.api, self.body["model"], self.history, **self.body)


def adding():
    return script({"text": "Adding.", **calls("add", a=40, b=2)}, {"text": "Done."})


@pytest.mark.parametrize("stream", [False, True])
def test_the_next_turn_still_has_the_results_of_the_services_tools(api, agent, model, stream):
    talk, last = Talk(api, agent, stream=stream), unique()
    assert len({talk.say(text) for text in (adding(), "Two", last)}) == 1
    assert [m["content"] for m in model.requests(last)[0]["messages"] if m["role"] == "tool"] == ["42"]


def test_a_waiting_approval_is_not_asked_for_twice(api, agent):
    text = script(calls("guarded"), {"text": "Done."})
    talk, twin = Talk(api, agent), Talk(api, agent)
    session = Session(api, talk.say(text))
    assert twin.say(text) != session.id and session.id in talk.history[-1]["content"]
    problem(talk.post("Well?"), 409, "session_waiting")
    session.approve(*session.get()["pending"])
    assert talk.say("Well?") == session.id


def test_an_end_user_goes_on_and_regenerates_in_their_own_session(as_user, api, agent):
    talk = Talk(as_user("ann"), agent)
    session = Session(api, talk.say("One"))
    before = talk.copy()
    assert talk.say("Two") == before.say("Edited") == before.say("Three") == session.id
    assert session.texts("user") == ["One", "Edited", "Three"]
    problem(Talk(as_user("bob"), agent, before.history).post("Mine"), 403, "operators_only")


def test_two_chats_of_one_user_that_begin_alike_each_get_a_session(as_user, agent):
    first, second = (Talk(api, agent) for api in [as_user("ann")] * 2)
    opened = {first.say("Hello"), second.say("Hello")}
    assert {first.say("Tea"), second.say("Coffee")} == opened


def test_strangers_whose_chats_begin_alike_never_get_each_others_session(api, agent):
    text, talks = adding(), [Talk(api, agent), Talk(api, agent)]
    opened = {talk.say(text) for talk in talks}
    assert not opened & {talk.say("More") for talk in talks}


@pytest.mark.parametrize(("body", "is_continued"), [({}, False), ({"user": "ann"}, True)])
def test_other_instructions_are_another_person_unless_the_user_is_named(api, agent, body, is_continued):
    talk = Talk(api, agent, [{"role": "system", "content": "You speak to customer 1."}], **body)
    opened = talk.say(adding())
    talk.history[0] = {"role": "system", "content": "You speak to customer 2."}
    assert (talk.say("More") == opened) == is_continued


def test_only_one_of_several_requests_with_no_user_continues_a_session(api, agent):
    talk = Talk(api, agent)
    session = Session(api, talk.say(unique()))
    with ThreadPoolExecutor(4) as pool:
        reached = list(pool.map(lambda n: talk.copy().say(f"Branch {n}"), range(4)))
    assert len(set(reached)) == 4 and reached.count(session.id) == 1 and len(session.texts("user")) == 2


def test_a_users_second_branch_is_a_fork_that_keeps_the_tools_results(api, agent):
    talk = Talk(api, agent, user="ann")
    talk.say(adding())
    left, right = (Session(api, talk.copy().say(text)) for text in ("Left", "Right"))
    assert (left.texts("user")[1:], right.texts("user")[1:], right.texts("tool")) == (["Left"], ["Right"], ["42"])


def test_a_history_that_the_client_changed_is_imported_as_it_is(api, agent):
    talk = Talk(api, agent)
    opened = talk.say(unique())
    talk.history[-1]["content"] = "Rewritten."
    session = Session(api, talk.say("More"))
    assert session.id != opened and session.texts("assistant")[0] == "Rewritten."


def test_a_repeated_key_gets_the_same_reply(api, agent):
    talk, key = Talk(api, agent), {"Idempotency-Key": unique()}
    session = Session(api, talk.say(unique()))
    assert talk.copy().say("Once", key) == talk.copy().say("Once", key) == session.id
    assert session.texts("user")[1:] == ["Once"]


def test_references_continue_their_session_from_their_reply(api, agent):
    def respond(*items):
        return api.post("/responses", json={"model": agent, "input": items})

    first = ok(respond(opening := said(adding())))
    earlier = [opening, *({"type": "item_reference", "id": item["id"]} for item in first["output"])]
    left, right = (ok(respond(*earlier, said(text)))["conversation"]["id"] for text in ("Left", "Right"))
    assert left == first["conversation"]["id"]
    assert Session(api, right).texts()[2:5] == ["42", "Done.", "Right"]
    foreign = respond(*earlier, said("More"), {"role": "assistant", "content": "Elsewhere."}, said("Again"))
    assert problem(foreign, 422, "invalid_request")["errors"][0]["field"] == "input.1"


TITLE = "### Task:\nName this chat.\n<chat_history>\nUSER: {}\n</chat_history>"


@pytest.mark.parametrize(("prompt", "task"), [(TITLE, ""), ("Name it: {}", "title_generation")])
def test_open_webuis_request_for_a_title_stays_out_of_the_chat(api, agent, model, prompt, task):
    headers = {"X-OpenWebUI-Chat-Id": (chat_id := unique()), "X-OpenWebUI-Task": ""}
    Talk(api, agent).say("Hello", headers)
    Talk(api, agent).say(prompt.format(word := unique()), headers | {"X-OpenWebUI-Task": task})
    assert Session(api, chat_id).texts("user") == ["Hello"]
    assert [session["id"] for session in api.all("/sessions", agent=agent)] == [chat_id]
    assert model.requests(word)[0]["tool_choice"] == "none"


def test_open_webuis_prompt_with_documents_is_the_users_own_message(api, agent):
    text = "### Task:\nRespond to the user query with this.\n<context></chat_history></context>"
    assert Talk(api, agent).say(text, {"X-OpenWebUI-Chat-Id": (chat_id := unique())}) == chat_id
