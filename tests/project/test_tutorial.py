"""Follows docs/tutorial.md from top to bottom: runs each command, makes each edit and compares each output."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.service import EVERLOOP, ROOT, Service, environment
from tests.support.waiting import until

pytestmark = pytest.mark.slow

BLOCK = re.compile(r"(.*?)```(\w+)\n(.*?)```", re.DOTALL)


class Reader:
    """Does what the page says, on a free port in place of 8000."""

    def __init__(self, folder, model, stack):
        self.cwd, self.image, self.model, self.stack = folder, folder / "image", model, stack
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.env = environment(dotenv="on", url=f"http://127.0.0.1:{self.port}", IMAGE=self.image, PORT=self.port)
        self.env["PATH"] = f"{EVERLOOP.parent}{os.pathsep}{self.env['PATH']}"
        self.printed = ""
        stack.callback(self.stop_container)

    def prose(self, text):
        if "fill in `OPENAI_API_KEY`" in text:
            filled = f"OPENAI_API_KEY=key\nOPENAI_BASE_URL={self.model.url}/v1"
            self.replace(".env", "OPENAI_API_KEY=", filled)
            self.replace(".env", "EVERLOOP_MODEL=", "EVERLOOP_MODEL=scripted")
        if "Stop `everloop dev`" in text:
            assert self.dev.stop() == 0

    def sh(self, commands, _):
        if commands == "everloop dev\n":
            dev = Service("dev", "--port", str(self.port), program=[EVERLOOP], cwd=self.cwd, dotenv="on")
            self.dev = self.stack.enter_context(dev)
            return
        commands = commands.replace("everloop chat", "everloop chat --url $EVERLOOP_URL")
        docker = f'docker() {{ python {Path(__file__).with_name("docker.py")} "$@"; }}'
        script = f"exec 2>&1\n{docker}\n{commands}pwd"
        done = subprocess.run(["bash", "-ec", script], cwd=self.cwd, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        self.printed, _, cwd = done.stdout.rstrip().rpartition("\n")
        self.cwd = Path(cwd)

    def text(self, expected, _):
        # An ellipsis on the first line stands for any number of lines, or none.
        pattern = re.sub(r"^…\\\n", r"(.*\\n)?", re.escape(expected.strip())).replace("…", ".*")
        assert re.fullmatch(pattern, self.printed, re.DOTALL), self.printed

    def python(self, code, introduction):
        if found := re.search(r"Save this as `(.+?)`", introduction):
            (self.cwd / found[1]).write_text(code)
        elif found := re.search(r"Add this \w+ to `(.+?)`, above `(.+?)`", introduction):
            self.replace(found[1], found[2], f"{code}\n\n{found[2]}")
        elif found := re.search(r"Add this \w+ to `(.+?)`", introduction):
            (path := self.cwd / found[1]).write_text(f"{path.read_text()}\n\n{code}")
        else:
            assert code in (self.cwd / "agent.py").read_text()

    def diff(self, lines, _):
        self.replace("agent.py", *(line[1:] for line in lines.splitlines()))

    def replace(self, name, old, new):
        text = (self.cwd / name).read_text()
        assert text.count(old) == 1
        (self.cwd / name).write_text(text.replace(old, new))

    def stop_container(self):
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            print((self.image / "log").read_text())
            (process := psutil.Process(int((self.image / "pid").read_text()))).terminate()
            until(lambda: process.status() == psutil.STATUS_ZOMBIE)


def test_the_tutorial_leads_from_an_empty_folder_to_a_deployed_agent(tmp_path, model):
    with ExitStack() as stack:
        reader = Reader(tmp_path, model, stack)
        for introduction, language, content in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
            reader.prose(introduction)
            getattr(reader, language)(content, introduction)
        assert "needs a key" in (reader.image / "log").read_text()

    in_development, deployed = model.requests("A-1002?")
    for request in (in_development, deployed):
        assert "kitchen shop" in request["messages"][0]["content"] and "track_parcel" in str(request["tools"])
    assert not [*(reader.image / "app").glob(".env*"), *(reader.image / "app").glob(".everloop")]
    assert (reader.cwd / ".everloop/postgres").is_dir() and (reader.image / "data/postgres").is_dir()
