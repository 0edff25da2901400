"""Start the scripted model server, write scripts for it, and read what it has received."""

import json
import re
import secrets
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import httpx

from tests.support.waiting import until


def unique(prefix="x"):
    return f"{prefix}_{secrets.token_hex(6)}"


def script(*steps):
    """Build an input that scripts the model's replies, one step for each model call.

    The input ends in a unique word, so the server counts the failed attempts of each script separately.
    """
    return f"@@{json.dumps(steps)} {unique()}"


def calls(*names, **arguments):
    """Build a script step in which the model calls the named tools, each with the same arguments."""
    return {"tools": [{"name": name, "args": arguments} for name in names]}


def words(count):
    """Return the text that the model writes for the step `{"words": count}`."""
    return "".join(f"w{n} " for n in range(count))


def chunk(delta=None, finish=None, **extra):
    """Build one chunk of a Chat Completions stream."""
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **extra}


STANDING_TOOLS = ["recall", "recall_send", "recall_message", "pass_turn"]


def own_tools(request):
    """Return the names of the tools in a request, without the built-in ones that every agent with tools has."""
    names = [tool["function"]["name"] for tool in request.get("tools", [])]
    return [name for name in names if name not in STANDING_TOOLS]


def untimed(messages):
    """Return a request's messages without the notices that say when each input arrived."""
    return [message for message in messages if not str(message.get("content")).startswith('<notice name="time">')]


def undated(text):
    """Return a projection or a result of recall without its dates."""
    return re.sub(r"\(\w{3} \d{4}-\d\d-\d\d \d\d:\d\d UTC\) ", "", text)


class Model:
    """A running `scripted_model.py`, which plays the model and also any HTTP tools, hooks and webhook targets."""

    def __init__(self):
        server = Path(__file__).with_name("scripted_model.py")
        self.process = subprocess.Popen([sys.executable, "-I", server], stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().strip()
        self.http = httpx.Client(base_url=self.url, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.kill()
        self.process.communicate()

    def requests(self, containing=""):
        """Return the request bodies that contain the last word of `containing`, oldest first."""
        return self.http.get("/_requests", params={"has": containing.rpartition(" ")[2]}).json()

    def stats(self):
        return self.http.get("/_stats").json()

    def limit(self, per_second):
        """Take only this many calls a second: none with 0, and any number with None."""
        self.http.post("/_capacity", json={"per_second": per_second})

    def release(self, name):
        """Let the replies that are held under this name continue."""
        self.http.post(f"/_release/{name}")

    def answering(self, **answer):
        """Create an endpoint for a hook that always gives this JSON answer."""
        return self.endpoint("hook", reply=json.dumps(answer))

    def endpoint(self, name="act", **behaviour):
        """Create an endpoint. `behaviour` takes the options of `/_effect`, which `scripted_model.py` lists."""
        return Endpoint(self, name, behaviour)


class Endpoint:
    """A URL on the scripted server that records its calls. It can serve as an HTTP tool or as a hook."""

    def __init__(self, model, name, behaviour):
        self.model, self.name, self.id = model, name, unique(name)
        self.url = f"{model.url}/_effect/{self.id}?{urlencode(behaviour)}"

    def tool(self, **policy):
        return {"type": "http", "name": self.name, "url": self.url, **policy}

    def hook(self, point, **policy):
        return {"point": point, "url": self.url, **policy}

    def bodies(self):
        return [json.loads(call["body"]) for call in self.calls()]

    def calls(self):
        return self.model.http.get(f"/_effect/{self.id}").json()

    def wait_for_call(self, count=1):
        until(lambda: len(self.calls()) >= count)

    def release(self):
        self.model.release(self.id)
