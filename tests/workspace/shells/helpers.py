"""Helpers for tests of a session's shell and its background processes."""

from tests.support.model import script, unique
from tests.support.waiting import until
from tests.workspace.bench import Bench, running

SUPERVISOR = "$(cut -d' ' -f4 /proc/$PPID/stat)"
"""Expands to the id of the process that started the command's keeper."""


def start(bench, command):
    """Start a command in the background, and return its id."""
    return int(bench.do("bash", command=command, background=True).removeprefix("[Started as process ").rstrip(".]"))


def sleeper(bench):
    """Start a process that runs until it is ended, and return the name that `running` finds it by."""
    start(bench, f"exec -a {(name := unique())} sleep 600")
    until(lambda: running(name))
    return name


def moved(bench, service):
    """Return the same session as another service process sees it."""
    other = Bench.__new__(Bench)
    other.api, other.session = service.api, bench.session.through(service)
    return other


def next_prompt(bench, model):
    """Send something that calls no tool, and return the messages of its request."""
    text = script({"text": unique()})
    assert bench.session.send(text)["status"] == "completed"
    return model.requests(text)[-1]["messages"]
