"""`Agent` makes the spec that TOML makes, or an error with its file and line."""

import re
import subprocess
import sys
from dataclasses import fields
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from pydantic import BaseModel

from everloop import Agent
from everloop.domain.agent import AgentSpec
from everloop.domain.errors import SetupError
from everloop.domain.placeholders import expanded
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.service import ROOT, everloop

SHOP = '''
from pydantic import BaseModel

class Answer(BaseModel):
    total: int

def find(order: str) -> str:
    """Find an order."""
    return f"{order} is on its way."

@tool(name="refund", approval=True)
def give_back(order: str) -> str:
    """Refund an order."""

def guard(event: ToolBefore) -> None:
    if "order" in event.arguments:
        event.arguments["order"] = event.arguments["order"].upper()

finder = Agent("finder", tools=[find])
support = Agent(
    "support",
    instructions=Path("support.md"),
    tools=[find, give_back, finder, {"type": "builtin", "name": "timers"}],
    hooks=[guard],
    output=Answer,
    limits={"max_rounds": 5},
)
'''
SAME_IN_TOML = """
[agents.twin]
instructions_file = "support.md"
tools = [
    {type = "python", name = "find"},
    {type = "python", name = "refund"},
    {type = "builtin", name = "subagents"},
    {type = "builtin", name = "timers"},
]
hooks = [{name = "guard"}]
subagents.agents = ["finder"]
limits.max_rounds = 5
[agents.twin.output_schema]
title = "Answer"
type = "object"
required = ["total"]
properties.total = {title = "Total", type = "integer"}
"""


def test_code_and_toml_store_one_spec_whose_functions_run(project, launch, model):
    project.write("support.md", "Help {{ session.user }}.\n")
    specs = project.specs(SHOP, SAME_IN_TOML)
    assert list(specs) == ["finder", "twin", "support"]
    api = launch(config=project.toml).api
    stored = ok(api.get("/agents/support"))["spec"]
    assert stored == ok(api.get("/agents/twin"))["spec"]
    assert ok(api.put("/agents/support", json=specs["twin"].model_dump(exclude_unset=True)))["version"] == 1

    session = api.session(session={"agent": "support", "user": "ann"})
    task = script(calls("find", order="b2"), {"text": "Found."})
    steps = calls("find", order="a1"), calls("spawn_agent", agent="finder", task=task), {"text": '{"total": 2}'}
    assert session.send(text := script(*steps))["output"] == {"total": 2}
    assert session.texts("tool")[0] == "A1 is on its way."
    assert model.requests(text)[0]["messages"][0]["content"].startswith('Help <data>"ann"</data>.\n\n')


def test_a_sub_agent_runs_its_own_function(project, launch):
    project.specs('''
        def find(order: str) -> str:
            """Find an order."""
            return "Found."
        Agent("lead", tools=[find, Agent("finder", tools=[find])])
    ''')
    session = launch(config=project.toml).api.session(session={"agent": "lead"})
    session.send(script(calls("spawn_agent", agent="finder", task=script(calls("find", order="a"), {})), {}))
    assert session.children()[0].texts("tool") == ["Found."]


def test_an_agent_needs_no_variable_of_its_own(project):
    project.write("team/prompt.md", "Beside its module.")
    project.write(
        "team/members.py",
        "from pathlib import Path\nfrom everloop import Agent\n"
        'imported = Agent("imported", instructions=Path("prompt.md"))',
    )
    specs = project.specs("""
        from dataclasses import replace
        from team.members import imported
        def make(name):
            return Agent(name, model=name)
        Agent("bare")
        for name in "ab":
            agent = make(name)
        listed = [Agent(name) for name in "cd"]
        replace(imported, name="copy")
        alias = imported
    """)
    assert sorted(specs) == ["a", "b", "bare", "c", "copy", "d", "imported"]
    assert specs["copy"].instructions == specs["imported"].instructions == "Beside its module."


def test_sub_agents_join_those_that_are_listed(project):
    specs = project.specs("""
        own = {"type": "builtin", "name": "subagents", "approval": True}
        Agent("lead", tools=[Agent("a"), own, Agent("b")], subagents={"agents": ["b", "other"], "lifecycle": "linked"})
    """)
    assert specs["lead"].subagents.agents == ["b", "other", "a"]
    assert [bool(tool.approval) for tool in specs["lead"].tools] == [True]


def test_a_decorator_in_another_module_cannot_hide_an_approval(project):
    project.write("payments.py", f"from everloop import tool\n{LOGGED}@tool(approval=True)\ndef pay(n): pass")
    with pytest.raises(SetupError, match="a decorator above @tool hides it"):
        project.specs('import payments\nAgent("a", tools=[payments.pay])')


LOGGED = "def log(f):\n    def logged(n): return f(n)\n    return logged\n@log\n"
TWO_SEARCHES = '''
def first():
    def search(text: str) -> str:
        """Search orders."""
    return search
def search(text: str) -> str:
    """Search the manual."""
Agent("a", tools=[first()])
Agent("b", tools=[search])
'''


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('Agent("a", limits={"max_rounds": 0})', ["shop.py, line 2: agents.a.limits.max_rounds: "]),
        ('Agent("a b")', ["shop.py, line 2: agents.a b.name: "]),
        ('Agent("a", tools=["timers"])', ["shop.py, line 2", "tools lists an object of the class str"]),
        ('class Shop: pass\nAgent("a", tools=[Shop()])', ["shop.py, line 3", "methods such as shop.refund"]),
        ('Agent("a", instructions=lambda: "Hi")', ["shop.py, line 2: agents.a.instructions: ", "{{ session.user }}"]),
        ('def f(e: ToolBefore): pass\nAgent("a", tools=[f])', ["shop.py, line 2", "List it under `hooks`"]),
        (f'{LOGGED}def pay(n): pass\nAgent("a", tools=[pay])', ["shop.py, line 6", "replaces it with logged"]),
        ('Agent("a", tools=[{"type": "http", "name": "x"}])', ["shop.py, line 2: agents.a.tools.0.http.url: "]),
        ('Agent("a", instructions=Path("gone.md"))', ["shop.py, line 2", "gone.md cannot be read"]),
        ('Agent("a", instructions="prompt.md")', ["shop.py, line 2", "give Path('prompt.md')"]),
        ('Agent("a", model_settings={"x": object()})', ["shop.py, line 2: agents.a.model_settings: ", "as JSON"]),
        ('class C: pass\nAgent("a", output=C)', ["shop.py, line 3: agents.a.output: ", "has no JSON Schema"]),
        ('Agent("a", output=int, output_schema={})', ["shop.py, line 2", "not both"]),
        ('Agent("a", subagents=["b"], tools=[Agent("b")])', ["shop.py, line 2: agents.a.subagents: "]),
        ('Agent("a", modle="x")', ["shop.py, line 2", "modle"]),
        ('Agent("a", tools=print)', ["shop.py, line 2", "tools is a list"]),
        ('def f(x): pass\nAgent("a", hooks=[f])', ["shop.py, line 2", "a hook takes one event"]),
        ('Agent("a")\nAgent("a")', ["shop.py, line 2", "shop.py, line 3"]),
        (TWO_SEARCHES, ["search", "shop.py, line 3", "shop.py, line 6"]),
        ('Agent("in_toml")', ["everloop.toml, line 2: agents.in_toml: ", "shop.py, line 2"]),
        (
            'child = Agent("b", tools=[{"type": "builtin", "name": "web"}])\nAgent("a", tools=[child])',
            ["shop.py, line 3: agents.a.tools: ", "add web to the tools of a"],
        ),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_line(project, code, expected):
    with pytest.raises(SetupError) as caught:
        project.specs(code, "[agents.in_toml]")
    assert [part for part in expected if part not in str(caught.value)] == [], caught.value


def paths(annotation, prefix=""):
    """Yield the path of every key and literal in a type, in a form that is the same for models and typed dicts."""
    if annotation is Agent:
        return
    if get_origin(annotation) is Literal:
        yield from (f"{prefix}={value}" for value in get_args(annotation))
    elif is_typeddict(annotation) or (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        is_model = not is_typeddict(annotation)
        hints = (
            {n: f.annotation for n, f in annotation.model_fields.items()} if is_model else get_type_hints(annotation)
        )
        prefix += "".join(paths(hints.get("type")))
        for name, hint in hints.items():
            yield f"{prefix}.{name}"
            yield from paths(hint, f"{prefix}.{name}")
    else:
        for argument in get_args(annotation):
            yield from paths(argument, prefix)


def test_the_keywords_cover_the_whole_spec():
    hints = get_type_hints(Agent)
    keywords = [field.name for field in fields(Agent) if field.kw_only and field.init and field.name != "output"]
    typed = {path for name in keywords for path in (f".{name}", *paths(hints[name], f".{name}"))}
    # `resolved` is written by the service.
    assert {path for path in typed ^ set(paths(AgentSpec)) if ".resolved" not in path} == set()


@pytest.mark.slow
def test_mypy_finds_each_wrong_keyword_and_type(project):
    wrong = [
        'modle="x"',
        "instructions=3",
        'limits={"max_round": 3}',
        'limits={"max_rounds": "3"}',
        'permissions="all"',
        'fallback_models="gpt"',
        'tools=["timers"]',
        'tools=[{"type": "http", "name": "x"}]',
        'hooks=[{"url": "https://a.example", "point": "tool.befor"}]',
        "output=Answer(total=1)",
    ]
    right = "from pathlib import Path\nfrom everloop import Agent, ToolBefore, tool\n"
    right += SHOP.replace('"""Refund an order."""', 'return ""')
    path = project.write("typed.py", right + "".join(f'Agent("a", {keyword})\n' for keyword in wrong))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", path]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    lines = {int(line.split(":")[1]) for line in output.splitlines() if ": error:" in line}
    assert lines == {right.count("\n") + 1 + n for n in range(len(wrong))}, output


def test_the_guide_declares_what_it_says(project):
    guide = (ROOT / "docs/guides/agents.md").read_text(encoding="utf-8")
    code, toml, (instructions,) = (
        re.findall(f"```{kind}\n(.*?)```", guide, re.S) for kind in ("python", "toml", "markdown")
    )
    project.write("instructions.md", instructions)
    specs = project.specs("".join(code))
    assert specs["lead"].subagents.agents == ["researcher"]
    assert project.config(toml[1]).agents["support"] == specs["support"].model_copy(update={"output_schema": None})
    support = specs["support"].model_copy(update={"expand_instructions": True})
    assert expanded(support, {"user": '"ann"', "metadata.plan": '"pro"'}) in guide


@pytest.mark.slow
def test_the_doctor_checks_the_model_of_a_default_agent_in_code(project):
    project.specs('Agent("default", model="mistral/small")')
    with project.toml.open("a") as file:
        file.write('mcp_servers.db = {command = "db", env.URL = "${DATABASE_URL}"}')
    done = everloop("doctor", cwd=project.folder)
    assert done.returncode == 1 and "MISTRAL_API_KEY" in done.stdout + done.stderr
