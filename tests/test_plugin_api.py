"""`from everloop import tool, hook`: how little it imports, and how it reports a plugin's mistakes."""

import subprocess
import sys
from dataclasses import asdict

import pytest
from pydantic import ValidationError

from everloop import Inject, ModelBefore, hook, provider, tool
from everloop.domain.errors import SetupError
from everloop.hooks.event_validation import validate_event
from everloop.tools.plugins import load_plugins
from everloop.tools.tool import Tool

USES_THE_API = """
import sys
before = set(sys.modules)
from everloop import *

@tool(approval=True)
def add(context: ToolContext, a: int, b: int) -> int: ...

@hook
def guard(event: ToolBefore) -> None: ...

print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
MODEL_BEFORE = {
    "delivery_id": "hook_1",
    "tenant": "default",
    "session_id": "s",
    "user": None,
    "metadata": {},
    "agent": None,
    "send_index": 1,
    "round": 1,
    "input": "Hi",
    "model": "demo",
    "instructions": None,
    "tools": [],
    "settings": {},
    "inject": [{"name": "stock", "content": "Sold out."}],
}


@pytest.fixture
def plugin(tmp_path):
    def write(source, name="plugin.py"):
        (tmp_path / name).write_text(source)
        return str(tmp_path / name)

    return write


def test_declaring_a_tool_and_a_hook_imports_only_the_standard_library():
    assert subprocess.check_output([sys.executable, "-c", USES_THE_API], text=True).split() == ["everloop"]


def test_a_loaded_function_becomes_a_tool_and_can_still_be_called(plugin):
    source = "from everloop import tool\n@tool(approval=True)\ndef add(a: int): return a + 1\nassert add(1) == 2"
    added = load_plugins([plugin(source + "\nalias = add")]).tools["add"]
    assert isinstance(added, Tool) and added.approval


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: tool(name="a b")(lambda: None), "cannot name a tool"),
        (lambda: tool(lambda city: None), "A lambda has no name for the tool to take"),
        (lambda: tool("find"), "by keyword"),
        (lambda: tool(on_crash="ignore"), "on_crash is one of retry, report, pause"),
        (lambda: hook(lambda event: None), "A lambda has no name for the hook"),
        (lambda: provider("a/b"), "cannot name a provider"),
        (lambda: provider("mine")(lambda request: None), "a provider is an `async def`"),
    ],
)
def test_a_decorator_rejects_what_it_cannot_declare(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Odd: ...\n@tool\ndef take(odd: Odd): ...", "cannot write its parameter odd as JSON"),
        ("@provider('mine', profile='nope')\nasync def mine(request): yield", "there is no profile 'nope'"),
        ("@tool(name='a')\ndef one(): ...\n@tool(name='a')\ndef two(): ...", "uses the name a a second time"),
    ],
)
def test_a_declaration_that_cannot_be_built_stops_the_start(plugin, source, message):
    with pytest.raises(SetupError, match=message):
        load_plugins([plugin("from everloop import provider, tool\n" + source)])


def test_a_failed_import_is_quoted_with_the_right_way_to_import_the_api(plugin):
    with pytest.raises(SetupError) as raised:
        load_plugins([path := plugin("\nfrom app.plugin import tool\n")])
    assert f"{path}, line 2: from app.plugin import tool" in str(raised.value)
    assert "from everloop import tool, hook" in str(raised.value)


def test_an_event_accepts_changes_only_to_its_changeable_fields():
    event = validate_event(ModelBefore, MODEL_BEFORE)
    assert event.inject == [Inject(name="stock", content="Sold out.")] and asdict(event) == MODEL_BEFORE
    event.model = "other"
    for name in ("input", "modle"):
        with pytest.raises(AttributeError, match=name):
            setattr(event, name, "other")


@pytest.mark.parametrize(
    "change",
    [
        {"model": ""},
        {"settings": {"stream": False}},
        {"inject": [{"name": "", "content": ""}]},
        {"inject": [{"name": "a", "content": "", "role": "user"}]},
        {"inject": [{"name": "a", "content": ""}] * 101},
    ],
)
def test_an_event_with_a_bad_value_is_rejected(change):
    with pytest.raises(ValidationError):
        validate_event(ModelBefore, MODEL_BEFORE | change)
