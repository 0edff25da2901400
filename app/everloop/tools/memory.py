"""The `memory` tool set, with which the model writes, reads and edits entries."""

from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import get_args

from pydantic import ValidationError

from everloop.context import entries, ranking
from everloop.domain import offload
from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.entry import BY_MODEL, Entry, EntryEdit, Fidelity, Kind, NewEntry, Scope
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.memory import MemoryIdentity
from everloop.store import memory_identities
from everloop.store.agent_entries import AgentEntries
from everloop.store.database import Database
from everloop.tools.builtin import object_schema
from everloop.tools.python_arguments import invalid_arguments
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet

_MAX_LISTED, _MAX_FOUND = 100, 8
_TEXT: Json = {"type": "string"}
_LINE: Json = {"type": "integer", "minimum": 1}
_SCOPE: Json = {"enum": list(get_args(Scope))}
_COPIED = "Other agents share that entry, so it is unchanged. You now have your own copy, with the change."

Action = Callable[[AgentEntries, Json], Awaitable[str]]


class _Refusal(Exception):
    """A call cannot be carried out. The message is shown to the model."""


class MemoryToolSet(ToolSet):
    name = "memory"
    keeps_entries = True

    def __init__(self, db: Database) -> None:
        self._db = db

    def tools(self, agent: AgentSpec) -> list[Tool]:
        db = self._db
        return [
            memory_write_tool(db),
            Tool(
                "memory_read",
                "Read an entry by path, whole or by lines. "
                "Or list entries by a glob as the path, or search them by query.",
                object_schema(path=_TEXT, query=_TEXT, first_line=_LINE, last_line=_LINE, scope=_SCOPE),
                partial(_run, db, _read),
                read_only=True,
                ignores_blanks=True,
            ),
            Tool(
                "memory_edit",
                "Replace text that occurs once in an entry.",
                _entry_schema("old", "new", old=_TEXT, new=_TEXT),
                partial(_run, db, _edit),
            ),
            Tool("memory_move", "Give an entry another path.", _entry_schema("to", to=_TEXT), partial(_run, db, _move)),
            Tool("memory_delete", "Delete an entry.", _entry_schema(), partial(_run, db, _delete)),
            Tool(
                "memory_fidelity",
                "Set how much of an entry you see: all, its summary, its path, or nothing. "
                "Pinned ones are always shown whole.",
                _entry_schema(fidelity={"enum": list(get_args(Fidelity))}, pinned={"type": "boolean"}),
                partial(_run, db, _set_fidelity),
                on_crash="retry",
            ),
        ]


def memory_write_tool(db: Database, identity: MemoryIdentity | None = None) -> Tool:
    """Return the `memory_write` tool. An `agentic` fold belongs to no send, so it says which agent it writes as."""
    return Tool(
        "memory_write",
        "Keep an entry, which you will see in every later turn. It replaces any at that path. "
        "Scope user keeps it for this user's other conversations too.",
        _entry_schema(
            "body", body=_TEXT, summary=_TEXT, kind={"enum": list(get_args(Kind))}, pinned={"type": "boolean"}
        ),
        partial(_run, db, _write, identity=identity),
        ignores_blanks=True,
        on_crash="retry",
    )


def _entry_schema(*required: str, **properties: Json) -> Json:
    """Return the schema of a tool that names one entry by its path and scope, and also takes these arguments."""
    return object_schema("path", *required, path=_TEXT, **properties, scope=_SCOPE)


async def _run(db: Database, action: Action, call: Invocation, identity: MemoryIdentity | None = None) -> Result:
    """Run an action on the session's entries, and turn the errors that the model can fix into an error result."""
    try:
        # A child's tools are built from its parent's spec, so only the send can tell which agent is calling.
        identity = identity or await memory_identities.of_send(db, call.session.id, call.send_index)
        return Result(await action(AgentEntries(db, call.session, identity), call.arguments))
    except ValidationError as error:
        return invalid_arguments(error)
    except (Conflict, Invalid, NotFound, _Refusal) as error:
        return Result.error(str(error))


async def _write(agent_entries: AgentEntries, arguments: Json) -> str:
    return f"Kept {entries.label(await agent_entries.put(NewEntry.model_validate(arguments), BY_MODEL))}."


async def _read(agent_entries: AgentEntries, arguments: Json) -> str:
    """Return one entry's body if the path is exact. Otherwise list the entries that match the glob and the query."""
    matching = [entry for entry in await agent_entries.all() if arguments.get("scope") in (None, entry.scope)]
    path = arguments.get("path", "*")
    if any(entry.path == path for entry in matching):
        entry = await _named_entry(agent_entries, arguments)
        if entry.is_by_user:
            return f"{entries.label(entry)}: {entries.as_data(entry, entry.body)}"
        lines = entry.body.splitlines(keepends=True)
        return "".join(lines[int(arguments.get("first_line", 1)) - 1 : int(arguments.get("last_line", len(lines)))])
    matching = [entry for entry in matching if fnmatchcase(entry.path, path)]
    if query := arguments.get("query"):
        matching = await offload.in_thread(
            ranking.best_matches,
            query,
            matching,
            lambda entry: f"{entry.path} {entry.summary} {entry.body}",
            _MAX_FOUND,
        )
    lines = [
        f"{entries.label(entry)}, {entry.fidelity}: {entries.as_data(entry, entry.summary)}"
        for entry in matching[:_MAX_LISTED]
    ]
    return (
        "\n".join(lines + [f"…and {len(matching) - _MAX_LISTED} more"] * (len(matching) > _MAX_LISTED))
        or "No entry matches."
    )


async def _edit(agent_entries: AgentEntries, arguments: Json) -> str:
    def replaced(entry: Entry) -> EntryEdit:
        if (count := entry.body.count(arguments["old"])) != 1:
            raise _Refusal(f"The old text occurs {count} times in {entry.path}. It must occur exactly once.")
        return EntryEdit(body=entry.body.replace(arguments["old"], arguments["new"]))

    found = await _named_entry(agent_entries, arguments)
    return "Edited." if (await agent_entries.edit(found, replaced, BY_MODEL)).id == found.id else _COPIED


async def _move(agent_entries: AgentEntries, arguments: Json) -> str:
    found = await _named_entry(agent_entries, arguments)
    moved = await agent_entries.edit(found, lambda _: EntryEdit(path=arguments["to"]), BY_MODEL)
    return "Moved." if moved.id == found.id else _COPIED


async def _delete(agent_entries: AgentEntries, arguments: Json) -> str:
    await agent_entries.delete(found := await _named_entry(agent_entries, arguments))
    has_another = found.scope in await agent_entries.at_path(found.path)
    return "Deleted. An entry that other agents share remains at that path." if has_another else "Deleted."


async def _set_fidelity(agent_entries: AgentEntries, arguments: Json) -> str:
    edit = EntryEdit(fidelity=arguments.get("fidelity"), pinned=arguments.get("pinned"))
    entry = await agent_entries.edit(await _named_entry(agent_entries, arguments), lambda _: edit, BY_MODEL)
    return f"{entries.label(entry)} is now shown at fidelity {entry.fidelity}."


async def _named_entry(agent_entries: AgentEntries, arguments: Json) -> Entry:
    """Return the single entry that the call's path and scope name."""
    by_scope = await agent_entries.at_path(arguments["path"])
    found = [entry for scope, entry in by_scope.items() if arguments.get("scope") in (None, scope)]
    if len(found) > 1:
        raise _Refusal(f"That path is in several scopes: {', '.join(entry.scope for entry in found)}. Name one.")
    if not found:
        raise _Refusal("There is no entry at that path. memory_read with no arguments lists them.")
    return found[0]
