"""`examples/slack`, with a stand-in for Slack's Web API that Slack's own client calls."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.features.triggers.senders import SECRET, slack_event, slack_headers
from tests.support.client import Session, ok
from tests.support.model import calls, script
from tests.support.service import ROOT, environment

pytestmark = pytest.mark.slow


class WebApi(BaseHTTPRequestHandler):
    """Its answer has the fields of `ChatPostMessageResponse` in Slack's SDK for Node."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, self.headers["Authorization"], message))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"ok": True, "channel": message["channel"], "ts": "1595926231.000100"}).encode())


@pytest.fixture
def slack():
    with ThreadingHTTPServer(("127.0.0.1", 0), WebApi) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}/api/"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_bot_answers_each_mention_once_in_its_thread(launch, slack):
    settings = {"SLACK_BOT_TOKEN": "xoxb-test", "SLACK_API_URL": slack.url, "lease_seconds": 30}
    # Slack's client would use a proxy even for loopback.
    settings |= {"HTTPS_PROXY": " "}
    service = launch(plugins="examples.slack.bot", **settings)
    env = environment(EVERLOOP_URL=service.url, SLACK_SIGNING_SECRET=SECRET)
    path = subprocess.check_output([sys.executable, "-m", "examples.slack"], cwd=ROOT, env=env, text=True).strip()

    def post(payload):
        body = json.dumps(payload)
        return ok(
            httpx.post(service.url + path, content=body, headers=slack_headers(body), trust_env=False, timeout=40)
        )

    def mention(reply, **fields):
        return slack_event(text=script(calls("reply_in_thread", text=reply), {"text": "Done."}), **fields)

    assert post({"type": "url_verification", "challenge": "abc"}) == {"challenge": "abc"}
    first = mention("Hello <!channel>")
    session, thread = post(first)["session_id"], first["event"]["ts"]
    assert post(first)["status"] == "duplicate"
    assert post(mention("A loop.", bot_id="B1"))["status"] == "ignored"
    assert post(mention("Again.", ts="1595926299.000200", thread_ts=thread))["session_id"] == session
    assert Session(service.api, session).wait(2)["status"] == "completed"
    assert slack.posts == [
        ("/api/chat.postMessage", "Bearer xoxb-test", {"channel": "C111", "thread_ts": thread, "text": text})
        for text in ("Hello &lt;!channel&gt;", "Again.")
    ]
