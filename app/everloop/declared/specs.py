"""Turns an `Agent` into the spec that the same agent has in TOML or JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from everloop.config_file.text import read_instructions
from everloop.declared.agent import Agent
from everloop.domain import jsontext
from everloop.domain.agent import AgentSpec
from everloop.domain.declared_agent import DeclaredAgent, Source
from everloop.domain.errors import Invalid
from everloop.domain.fields import Name
from everloop.domain.jsontext import Json
from everloop.tools.plugin_types import declaration_for

_validate_name = TypeAdapter[str](Name).validate_python
_SPEC_FIELDS = [each.name for each in fields(Agent) if each.name in AgentSpec.model_fields]


def declare(agent: Agent) -> DeclaredAgent:
    """Return the agent with its spec. Raise `SetupError`, with the file and line, if it is not valid."""
    source = Source(agent.file, {"": agent.line})
    try:
        _validate_name(agent.name)
        spec = AgentSpec.model_validate(_as_json(agent))
    except ValidationError as error:
        faults = [(".".join(map(str, each["loc"])) or "name", each["msg"]) for each in error.errors()]
    except Invalid as error:
        faults = error.faults
    else:
        if not (faults := list(_unreachable_tools(agent))):
            file = agent.instructions if isinstance(agent.instructions, Path) else None
            return DeclaredAgent(agent.name, spec, source, file)
    raise source.error(*((f"agents.{agent.name}.{field}", message) for field, message in faults))


def _as_json(agent: Agent) -> Json:
    given = {name: value for name in _SPEC_FIELDS if (value := getattr(agent, name)) is not None}
    if agent.instructions is not None:
        given["instructions"] = _instructions(agent.instructions)
    if agent.tools is not None:
        given["tools"] = _tool_entries(agent)
    if agent.hooks is not None:
        given["hooks"] = [{"name": declaration_for(h, "hook").name} if callable(h) else h for h in agent.hooks]
    if agent.output is not None:
        given["output_schema"] = _output_schema(agent)
    # A wrong type in `subagents` is left for the spec's validation to report.
    if (names := [each.name for each in _subagents(agent)]) and isinstance(own := agent.subagents or {}, dict):
        listed: Any = own.get("agents") or []
        if isinstance(listed, list | tuple):
            given["subagents"] = {**own, "agents": [*listed, *(n for n in dict.fromkeys(names) if n not in listed)]}
    return {name: _plain(name, value) for name, value in given.items()}


def _plain(field: str, value: Any) -> Any:
    """Return the value as the API would read it from a request."""
    try:
        return jsontext.parse(jsontext.dump(value))
    except ValueError as error:
        raise Invalid((field, f"this cannot be written as JSON: {error}")) from None


def _instructions(given: str | Path) -> str:
    if isinstance(given, Path):
        try:
            return read_instructions(given)
        except ValueError as error:
            raise Invalid(("instructions", str(error))) from None
    if callable(given):
        raise Invalid(("instructions", "this takes text, which may hold {{ session.user }}, and not a function"))
    if isinstance(given, str) and given.endswith((".md", ".txt")) and len(given.split()) == 1:
        raise Invalid(("instructions", f"a string is the text itself; to read that file, give Path({given!r})"))
    return given


def _subagents(agent: Agent) -> list[Agent]:
    return [tool for tool in agent.tools or () if isinstance(tool, Agent)]


def _tool_entries(agent: Agent) -> list[Any]:
    """Return the spec's `tools`. The set `subagents` takes the place of the first sub-agent, unless it is listed."""
    tools = agent.tools or ()
    has_set = any(isinstance(tool, Mapping) and _key(tool) == ("builtin", "subagents") for tool in tools)
    entries: list[Any] = []
    for tool in tools:
        if not isinstance(tool, Agent):
            entries.append({"type": "python", "name": declaration_for(tool, "tool").name} if callable(tool) else tool)
        elif not has_set:
            entries.append({"type": "builtin", "name": "subagents"})
            has_set = True
    return entries


def _key(entry: Mapping[str, Any]) -> tuple[Any, Any]:
    return entry.get("type"), entry.get("name")


def _unreachable_tools(agent: Agent) -> Iterator[tuple[str, str]]:
    """Yield a fault for each sub-agent that lists a tool which it would silently go without.

    Giving that tool to the parent unasked would let the parent call it without the sub-agent's hooks and approvals.
    """
    own = [_key(entry) for entry in _tool_entries(agent)]
    for child in _subagents(agent):
        keys = [_key(entry) for entry in _tool_entries(child) if isinstance(entry, Mapping)]
        if missing := ", ".join(str(key[1]) for key in keys if key not in own):
            reason = f"a sub-agent can use only tools that its parent has, and {child.name} lists {missing}"
            yield "tools", f"{reason}; add {missing} to the tools of {agent.name}"


def _output_schema(agent: Agent) -> Json:
    if agent.output_schema is not None:
        raise Invalid(("output", "give output or output_schema, not both"))
    output: Any = agent.output
    if isinstance(output, Mapping):
        raise Invalid(("output", "this takes a class; give a JSON Schema as output_schema"))
    try:
        return TypeAdapter[Any](output).json_schema()
    except PydanticUserError as error:
        raise Invalid(("output", f"{output!r} has no JSON Schema: {error.message.splitlines()[0]}")) from None
