"""Validates the tools that an MCP server lists, and gives them names that model providers accept."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from everloop.domain import jsontext
from everloop.domain.jsontext import Json
from everloop.tools.arguments import parameters_fault

MAX_TOOLS = 1000
MAX_DESCRIPTION_CHARS = 8000

_MAX_NAME_CHARS = 64
_MAX_SCHEMA_CHARS = 100_000
_INVALID_NAME_CHAR = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True, slots=True)
class ListedTool:
    """A tool as its server describes it."""

    name: str
    description: str
    parameters: Json
    claims_read_only: bool
    """The server's `readOnlyHint`. The agent's spec decides whether to trust it."""
    server_instructions: str
    """What the server says about using its tools, which may be nothing."""


def offered_name(server: str, tool: str) -> str:
    """Return the name under which the model sees a server's tool.

    An invalid or long name is cleaned and given a hash. The result depends on no other tool, so a name keeps its
    meaning when the server's list changes.
    """
    name = f"{server}_{tool}"
    if len(name) <= _MAX_NAME_CHARS and not _INVALID_NAME_CHAR.search(name):
        return name
    digest = hashlib.sha256(f"{server}/{tool}".encode()).hexdigest()[:8]
    return f"{_INVALID_NAME_CHAR.sub('_', name)[: _MAX_NAME_CHARS - len(digest) - 1]}_{digest}"


def validate_listed_tool(entry: Any) -> Json:
    """Return the fields that we use from one entry of `tools/list`, normalised. Raise ValueError if it is invalid."""
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str) or not name:
        raise ValueError("it has no name")
    if len(text := jsontext.dump(entry.get("inputSchema") or {})) > _MAX_SCHEMA_CHARS:
        raise ValueError(f"its schema is over {_MAX_SCHEMA_CHARS} characters")
    if not isinstance(schema := jsontext.parse(text), dict):
        raise ValueError("its schema is not an object")
    # For a tool with no arguments, servers omit these keys or send null. Providers require `type` and `properties`.
    schema = {"type": "object", "properties": {}} | {
        key: value for key, value in schema.items() if value is not None or key not in ("properties", "required")
    }
    if fault := parameters_fault(schema):
        raise ValueError(fault)
    if isinstance(execution := entry.get("execution"), dict) and execution.get("taskSupport") == "required":
        raise ValueError("it runs only as an MCP task, which the service does not support")
    hints = entry.get("annotations")
    return {
        "name": name,
        "description": str(entry.get("description") or entry.get("title") or "")[:MAX_DESCRIPTION_CHARS],
        "inputSchema": schema,
        "annotations": {"readOnlyHint": isinstance(hints, dict) and hints.get("readOnlyHint") is True},
    }
