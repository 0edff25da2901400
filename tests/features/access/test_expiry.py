"""What becomes of a stream whose caller loses access in mid-reply."""

import time
from contextlib import ExitStack

import pytest

from tests.features.access.test_jwts import provider  # noqa: F401
from tests.support.client import Api, Session, kinds
from tests.support.model import script, unique
from tests.support.waiting import until

pytestmark = pytest.mark.slow

LEEWAY_SECONDS, LIFE_SECONDS = 30, 5
# Each protocol has what marks a whole reply, and what marks an error.
ENDINGS = {
    "/ai-sdk/default": ('"type":"finish"', '"errorText":"unauthorized: '),
    "/ag-ui/default": ('"type":"RUN_FINISHED"', '"type":"RUN_ERROR","code":"unauthorized"'),
    "/chat/completions": ('"finish_reason":"stop"', '"code":"unauthorized"'),
    "/responses": ('"type":"response.completed"', '"message":"unauthorized: '),
}


def request(path, text):
    said = {"id": "m", "role": "user", "content": text}
    return {
        "/ai-sdk/default": {"id": unique(), "messages": [said | {"parts": [{"type": "text", "text": text}]}]},
        "/ag-ui/default": {"threadId": unique(), "runId": "r", "messages": [said]},
        "/chat/completions": {"model": "default", "messages": [said], "stream": True},
        "/responses": {"model": "default", "input": text, "stream": True},
    }[path]


@pytest.fixture
def outlast(guarded, model):
    """Begins a reply in each protocol, lets them go on once their callers are refused, and returns the streams."""

    def run(new_secret, meanwhile=lambda: None):
        with ExitStack() as stack:
            hold, users, streams = unique(), [], {}
            for path in ENDINGS:
                users.append(user := Api(guarded.url, new_secret()))
                body = request(path, script({"text": "One two three last.", "hold": [hold, 3]}))
                streams[path] = stack.enter_context(user.stream("POST", path, json=body)).raise_for_status()
            until(lambda: all(user.get("/sessions").status_code == 401 for user in users))
            meanwhile()
            model.release(hold)
            return {path: stream.read().decode() for path, stream in streams.items()}

    return run


def short_lived(issuer):
    return issuer.sign(exp=time.time() - LEEWAY_SECONDS + LIFE_SECONDS)


def assert_cut_with_an_error(streams, cause):
    for path, (whole, error) in ENDINGS.items():
        assert error in streams[path] and cause in streams[path]
        assert whole not in streams[path] and "last." not in streams[path]


def test_a_reply_outlasts_its_jwt(outlast, provider):  # noqa: F811
    streams = outlast(lambda: short_lived(provider))
    for path, (whole, error) in ENDINGS.items():
        assert "last." in streams[path] and whole in streams[path] and error not in streams[path]


def test_a_reply_does_not_outlast_its_jwts_provider(outlast, guarded, tenant, provider):  # noqa: F811
    def remove_provider():
        tenant.set(jwt=None)
        until(lambda: Api(guarded.url, provider.sign()).get("/sessions").status_code == 401)

    assert_cut_with_an_error(outlast(lambda: short_lived(provider), remove_provider), "no tenant")


def test_a_reply_whose_token_expires_ends_in_an_error_and_is_still_finished(outlast, tenant):
    assert_cut_with_an_error(outlast(lambda: tenant.token(agents=["default"], ttl_seconds=LIFE_SECONDS)), "expired")
    until(lambda: [send["status"] for send in tenant.api.all("/sends")] == ["completed"] * len(ENDINGS))


def test_a_sessions_stream_of_events_does_not_outlast_its_jwt(guarded, provider):  # noqa: F811
    session = Api(guarded.url, provider.sign()).session()
    ann = Api(guarded.url, short_lived(provider))
    with Session(ann, session.id).listening() as stream:
        until(lambda: ann.get("/sessions").status_code == 401)
        session.send("Hello")
        assert "send.completed" not in kinds(stream)
