"""Checks a `tool` node against the tool that it names, before the run starts."""

from collections.abc import Mapping

from everloop.domain.jsontext import Json, dump
from everloop.tools.arguments import BadArguments
from everloop.tools.tool import Tool
from everloop.workflows import references
from everloop.workflows.validation import Fault


def tool_faults(path: str, leaf: Json, tools: Mapping[str, Tool]) -> list[Fault]:
    """Return what is wrong with a node's call. A tool that is not among `tools` is left to the caller to judge."""
    name, arguments = leaf["tool"], leaf.get("arguments", {})
    if not (tool := tools.get(name)):
        members = ", ".join(tool.name for tool in tools.values() if tool.group == name)
        return [(f"{path}.tool", f"{name} is a set; name one of its tools: {members}")] if members else []
    if tool.delegate:
        return [(f"{path}.tool", f"{name} starts agents; use an agent node for that")]
    if not tool.for_subagents:
        return [(f"{path}.tool", f"{name} works only in a conversation")]
    fault = _arguments_fault(tool, arguments) if isinstance(arguments, dict) else None
    return [(f"{path}.arguments", fault)] if fault else []


def _arguments_fault(tool: Tool, arguments: Json) -> str | None:
    """Check the arguments whole if they have no references, and otherwise only their names."""
    if not references.in_template(arguments):
        try:
            tool.check(dump(references.fill(arguments, {})[0]))
        except BadArguments as fault:
            return str(fault).removesuffix(" Fix them and call again.")
        return None
    schema = tool.parameters
    if missing := [name for name in schema.get("required", ()) if name not in arguments]:
        return f"{tool.name} needs {', '.join(missing)}"
    known = schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if is_closed and (unknown := next((name for name in arguments if name not in known), None)):
        return f"{tool.name} takes no {unknown[:80]}; it takes: {', '.join(known) or 'nothing'}"
    return None
