"""The few lines of client that the examples share. The service is at $EVERLOOP, by default on port 8000."""

import json
import os
from pathlib import Path

import httpx2

key = os.environ.get("EVERLOOP_API_KEY")
http = httpx2.Client(
    base_url=f"{os.environ.get('EVERLOOP', 'http://127.0.0.1:8000')}/v1",
    headers={"Authorization": f"Bearer {key}"} if key else {},
    timeout=None,
)


def call(method, path, body=None, **request):
    response = http.request(method, path, json=body, **request)
    if response.is_error:
        raise SystemExit(response.json()["detail"])
    return response.json()


def put_agent(name):
    call("PUT", f"/agents/{name}", json.loads((Path(__file__).parent / name / "agent.json").read_text()))


def new_session(agent, **fields):
    """Stores the example's agent, and gives the path of a session with it."""
    put_agent(agent)
    return f"/sessions/{call('POST', '/sessions', {'agent': agent, **fields})['id']}"


def events(method, path, body=None):
    with http.stream(method, path, json=body) as response:
        yield from (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))


def show(stream):
    """Prints the messages of one send, and gives the send once it ends or waits."""
    for event in stream:
        if message := event.get("message"):
            calls = [f"{call['name']}({call['arguments']})" for call in message["tool_calls"]]
            print(f"{message['source']:>6}:", " ".join([message["text"], *calls]).strip())
        elif event["type"] in ("send.completed", "send.waiting", "send.failed", "send.aborted"):
            return event["send"]


def send(session, text):
    return show(events("POST", f"{session}/sends", {"input": text}))
