"""Turns a Python callable into a `Tool`."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from everloop.context.projection import ToolProjector
from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.domain.lenient_json import parse_object
from everloop.domain.log import log
from everloop.domain.permissions import Approval
from everloop.domain.text import clean
from everloop.store.database import Database
from everloop.tools.arguments import BadArguments
from everloop.tools.callables import docstring_of, is_context_manager, is_generator
from everloop.tools.docstrings import split_docstring
from everloop.tools.parameters import Parameters, Unusable
from everloop.tools.plugin_entries import Entries
from everloop.tools.plugin_types import File, ToolContext
from everloop.tools.python_arguments import PythonArguments
from everloop.tools.python_call import PythonCall
from everloop.tools.shared import SharedThings
from everloop.tools.stored_entries import StoredEntries
from everloop.tools.tool import Invocation, Tool


def python_tool(
    function: Callable[..., Any],
    name: str,
    shared: SharedThings,
    *,
    approval: bool | Json = False,
    project: Callable[[Any, str], str] | None = None,
    **policy: Any,
) -> Tool:
    """Build a tool from a callable and the options of `@tool`, or raise `Unusable`. `policy` has fields of `Tool`."""
    if is_context_manager(function):
        raise Unusable("it is a context manager, so calling it would run none of its code. Use it inside a tool")
    parameters = Parameters(function)
    arguments = PythonArguments(name, parameters, shared)
    names = {*parameters.bound, *(each.name for each in parameters.open)}
    description, descriptions = split_docstring(docstring_of(function), names)
    # The signature of a Pydantic model leaves out the descriptions of its fields.
    for field, info in getattr(function, "__pydantic_fields__", {}).items():
        descriptions[info.alias or field] = info.description or descriptions.get(field, "")
    yields_progress = is_generator(function)

    async def run(invocation: Invocation) -> Result:
        try:
            values = arguments.values(invocation.arguments)
        except BadArguments as fault:
            return Result.error(str(fault))
        call = PythonCall(yields_progress, invocation.progress)
        values |= {name: shared.get(kind) for name, kind in arguments.shared.items()}
        files: list[File] = []
        values |= {name: _context_of(invocation, call, files) for name in arguments.contexts}
        result = await call.run(parameters.bind(values))
        invocation.files[:] = files
        return result

    return Tool(
        name,
        description,
        arguments.schema(descriptions),
        run,
        approval=_approval_of(approval),
        project=_guarded_projector(project) if project else None,
        **policy,
    )


def _approval_of(option: bool | Json) -> Approval | None:
    if not isinstance(option, dict):
        return Approval() if option else None
    try:
        return Approval.model_validate(option)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Unusable(f"{'.'.join(map(str, ('approval', *fault['loc'])))}: {fault['msg']}") from None


def with_database(tool: Tool, db: Database) -> Tool:
    """Return a copy of a Python tool whose entries are stored. Plugins are loaded before there is a database."""
    run = tool.run
    assert run
    return replace(tool, run=lambda invocation: run(replace(invocation, db=db)))


def _context_of(invocation: Invocation, call: PythonCall, files: list[File]) -> ToolContext:
    session, db = invocation.session, invocation.db
    return ToolContext(
        session_id=session.public_id,
        user=session.user_id,
        # A tool that changed the loop's own dicts would have its changes stored with the next commit.
        metadata=deepcopy(session.metadata),
        send_metadata=deepcopy(invocation.send_metadata),
        send_index=invocation.send_index,
        idempotency_key=invocation.call_id,
        approved_by=invocation.approved_by,
        tenant=session.tenant_id,
        entries=StoredEntries(db, invocation, call.is_over) if db else Entries(),
        files=files,
    )


def _guarded_projector(project: Callable[[Any, str], str]) -> ToolProjector:
    """Wrap a user's `project` function, so that an exception in it is logged and the default projection is used."""

    def run(arguments: str, result: str) -> str | None:
        try:
            return clean(project(parse_object(arguments), result))
        except Exception as error:  # noqa: BLE001
            # The message is left out, because it may quote the arguments or the result of a private tool.
            log.warning(
                "a tool's projector failed", projector=getattr(project, "__name__", None), cause=type(error).__name__
            )
            return None

    return run
