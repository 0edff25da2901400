"""A project under `everloop dev`, whose agent reports what its code, instructions and environment now say."""

import json

from tests.support.model import calls, script
from tests.support.service import EVERLOOP, Service

AGENT = """\
import os
import time
from pathlib import Path

from everloop import Agent, tool

import words

PRICES = Path("prices.txt").read_text()
Path("started.md").write_text(str(time.monotonic()))


@tool(read_only=True)
def report() -> dict:
    return {"code": "first", "module": words.WORD, "env": os.environ.get("SHOP"), "data": PRICES, "pid": os.getpid()}


@tool
def slow() -> str:
    with open("effects.log", "a") as log:
        log.write("ran\\n")
    while not Path("go.log").exists():
        time.sleep(0.02)
    return "finished"


agent = Agent("default", instructions=Path("instructions.md"), tools=[report, slow], model="ours")
"""
CONFIG = """\
plugins = ["agent.py"]
data_dir = "data"

[models.ours]
provider = "openai"
model = "first"
"""
FILES = {
    "agent.py": AGENT,
    "words.py": 'WORD = "first"\n',
    "instructions.md": "first",
    "prices.txt": "first",
    "everloop.toml": CONFIG,
    ".env": "SHOP=first\n",
}
SOURCE_OF = {
    "code": "agent.py",
    "module": "words.py",
    "instructions": "instructions.md",
    "data": "prices.txt",
    "config": "everloop.toml",
    "env": ".env",
}
"""The file in which each of the reported values is written."""


class DevProject:
    """Writes the project's files, with any `changes`, and starts `everloop dev` on them."""

    def __init__(self, folder, model, changes=None, port=0, **settings):
        self.folder, self.model = folder, model
        for name, text in (FILES | (changes or {})).items():
            (folder / name).write_text(text)
        settings |= {"dotenv": "on", "OPENAI_BASE_URL": f"{model.url}/v1", "model": "scripted"}
        self.service = Service("dev", "--port", str(port), program=[EVERLOOP], cwd=folder, **settings)

    def close(self):
        # After a kill, its children would still be stopping when the test ends.
        self.service.stop()
        self.service.close()

    def edit(self, what, value):
        name = SOURCE_OF[what]
        (self.folder / name).write_text(FILES[name].replace("first", value))

    def restore(self):
        for name, text in FILES.items():
            if not (path := self.folder / name).exists() or path.read_text() != text:
                path.write_text(text)

    def report(self, session):
        """Make one send, and return the values that it met."""
        send = session.send(input_ := script(calls("report"), {"text": "Done."}))
        assert send["status"] == "completed", send
        request = self.model.requests(input_)[-1]
        seen = {"instructions": request["messages"][0]["content"].partition("\n")[0], "config": request["model"]}
        return json.loads(session.texts("tool")[-1]) | seen
