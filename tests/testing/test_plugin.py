"""The plugin as pytest itself runs it, in projects made from the guides."""

import re
import select
import socket
import subprocess
import sys

import pytest

from tests.support.guides import write_examples
from tests.support.service import ROOT, environment

pytestmark = pytest.mark.slow

FAILING_TESTS = """
import agent
from everloop.testing import call

def test_no_step(everloop):
    everloop.send(everloop.create_session(agent="support"), "Anyone?")

def test_unused_step(everloop):
    everloop.model.script("Never said.")

def test_tool_raises(everloop):
    everloop.model.script(call(agent.refund, order_id="A1"), "Done.")
    everloop.send(everloop.create_session(agent="support"), "Refund.", on_approval=lambda call: True)

def test_bad_project(everloop):
    everloop.configure(plugins=["no_such_module"])
    everloop.create_session()
"""
LATE_TESTS = """
import threading, time
from everloop import Agent, tool
from everloop.testing import call

paid, has_ended = [], threading.Event()

def pay():
    paid.append("the bank")

@tool(timeout_seconds=0.05)
def refund() -> None:
    time.sleep(1)
    pay()
    has_ended.set()

def test_a_timeout(everloop, monkeypatch):
    monkeypatch.setitem(globals(), "pay", lambda: paid.append("the patch"))
    everloop.configure(agents=[Agent("slow", tools=[refund])])
    everloop.model.script(call(refund), "Sorry.")
    everloop.send(everloop.create_session(agent="slow"), "Refund.")

def test_who_was_paid():
    assert has_ended.wait(60) and paid == ["the patch"]

def test_a_clock_that_is_patched(everloop, monkeypatch):
    everloop.model.always("Hello.")
    everloop.start()
    with monkeypatch.context() as patch:
        # This is what freezegun does.
        patch.setattr(time, "monotonic", lambda: 1.6e9)
        everloop.send(everloop.create_session(), "Hi.")
        time.sleep(0.3)
"""


def run(folder, *arguments, **variables):
    command, env = [sys.executable, "-m", *arguments], environment(dotenv=None, **variables)
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300).stdout


@pytest.fixture
def decoy():
    """A port that stands for the developer's database and provider. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        assert not select.select([listener], [], [], 0)[0]


def test_the_guides_pass_under_xdist_whatever_the_environment_holds(tmp_path, decoy):
    write_examples("testing.md", tmp_path / "shop")
    write_examples("embedding.md", tmp_path / "host")
    variables = {
        "DATABASE_URL": f"postgres://{decoy}/mine",
        "EVERLOOP_VALKEY_URL": f"valkey://{decoy}",
        "EVERLOOP_DATA_DIR": tmp_path / "data",
        "OPENAI_BASE_URL": f"http://{decoy}/v1",
    }
    for folder in (tmp_path, tmp_path / "shop"):
        (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    output = run(tmp_path, "pytest", "-n2", "-p", "no:schemathesis", **variables)
    assert "= 13 passed in" in output, output
    assert not (tmp_path / "data").exists()


def test_the_guides_are_typed(tmp_path):
    write_examples("testing.md", tmp_path)
    write_examples("embedding.md", tmp_path)
    # In the repository, mypy is strict and has its cache.
    output = run(ROOT, "mypy", *tmp_path.glob("*.py"))
    assert output.startswith("Success"), output


def test_a_fault_in_the_service_is_the_tests_failure(tmp_path):
    write_examples("testing.md", tmp_path)
    (tmp_path / "test_agent.py").write_text(FAILING_TESTS)
    output = run(tmp_path, "pytest", "-p", "no:schemathesis")
    print(output)
    _, no_step, unused, raised, bad = re.split(r"\n_+ test_\w+ _+\n", output)
    assert "= 4 failed in" in output
    assert "The script has no step" in no_step and "Anyone?" in no_step
    assert "Never said." in unused
    assert re.search(r"agent\.py:\d+: NotImplementedError", raised) and "The tool refund raised this" in raised
    assert "no_such_module" in bad


def test_a_patch_outlasts_a_tools_thread_and_cannot_stop_the_services_clock(tmp_path):
    (tmp_path / "test_late.py").write_text(LATE_TESTS)
    output = run(tmp_path, "pytest", "-p", "no:schemathesis")
    assert "= 3 passed in" in output, output


def test_a_suite_that_does_not_use_the_fixture_imports_nothing_of_everloop(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_imports():\n"
        "    assert [name for name in sys.modules if name.startswith('everloop')] == ['everloop_pytest']\n"
        "    import everloop.hooks.events\n"
        "    assert '@py_builtins' not in vars(everloop.hooks.events)\n"
    )
    assert "= 1 passed in" in run(tmp_path, "pytest", "-p", "no:schemathesis")
