"""`Tool`, the one form that every kind of tool takes inside the service, and the function that runs a call."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from traceback import format_tb

from everloop.context.projection import ToolProjector
from everloop.context.slice import NOTE_SCHEMA
from everloop.domain.agent import AgentSpec, OnCrash
from everloop.domain.call import Call, PendingKind, Result
from everloop.domain.errors import DatabaseUnavailable, describe_error
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.domain.permissions import Approval, Permissions, Remember, strictest
from everloop.domain.prompt import ToolDefinition
from everloop.domain.session import Session
from everloop.store.database import Database, retry_on_outage
from everloop.tools.arguments import ArgumentCheck
from everloop.tools.lost_answers import lost_an_answer
from everloop.tools.offered_schema import offered_schema
from everloop.tools.plugin_types import File, PublicError
from everloop.tools.progress import ProgressListener
from everloop.workspace.commands.script import Script


@dataclass(frozen=True, slots=True)
class Invocation:
    """One call of a tool, as its `run` function receives it."""

    session: Session
    send_index: int
    call_id: str
    """The idempotency key: the call's id, or the id of the interrupted call that it repeats."""
    arguments: Json
    approved_by: str | None
    send_metadata: Json = field(default_factory=dict)
    claim: tuple[int, int] | None = None
    """The id and the epoch of the session that runs the call. By default they are those of `session`."""
    progress: ProgressListener | None = None
    db: Database | None = None
    """Where a Python tool's entries are stored. The `Toolbox` fills it in."""
    files: list[File] = field(default_factory=list)
    """The tool sets this list's content to the files that it attaches. It may run again, so it must not add to it."""
    is_check: bool = False
    """Whether this is an agent's `verify` check, which the state of the model's shell must not affect."""


@dataclass(frozen=True, slots=True)
class Review:
    """What a call would do, as far as `allow`, `deny` and the floor need to know."""

    script: Script | None = None
    """The shell commands that it runs."""
    irreparable: str | None = None
    """If undo could not repair its effect, a sentence that says so."""


@dataclass(frozen=True)
class Tool:
    """A tool's definition and its policy. One of `run`, `waits_as` and `delegate` says where its result comes from."""

    name: str
    description: str
    parameters: Json
    """The JSON Schema of the arguments."""
    run: Callable[[Invocation], Awaitable[Result]] | None = None
    waits_as: PendingKind | None = None
    """For a tool that a person or a client answers, the kind of pending call that it becomes."""
    read_only: bool = False
    approval: Approval | None = None
    remember: Remember = False
    """The most that an approval of the tool may remember, unless the approval's own settings say."""
    on_crash: OnCrash | None = None
    """The policy that was set for the tool, if any. `crash_policy` applies the default."""
    timeout_seconds: float = 300
    group: str | None = None
    """The name of the tool set that the tool belongs to."""
    for_subagents: bool = True
    """Whether sub-agents and workflow steps may inherit the tool. It is copied from the tool's set."""
    project: ToolProjector | None = None
    """Shortens a call of this tool for a projection, in place of the default way."""
    private: bool = False
    """Whether the call's arguments and result are hidden from end users, whatever else would show them."""
    public: bool | None = None
    """Whether end users see the tool's calls and results. If it is None, the agent's `public_tools` decides."""
    background: bool = False
    """Whether a call runs as a background task, while the model gets the task's id at once."""
    delegate: str | None = None
    """For a tool whose work a child session does, the kind of that child."""
    edits_files: bool = False
    """Whether the tool changes only the workspace's files, so that the permission mode `edit` lets it run."""
    url_argument: str | None = None
    """The argument with a URL that the tool requests. A URL that the model made up then needs an approval."""
    trusted_hosts: tuple[str, ...] = ()
    """The hosts for which `url_argument` needs no approval."""
    preview: Callable[[Invocation], Awaitable[str | Result]] | None = None
    """Describes what a call would do, for the approver. It returns a `Result` if the call is bound to fail."""
    review: Callable[[Invocation, Sequence[Call]], Awaitable[Review]] | None = None
    """Works out what a call would do, given the unfinished calls that come before it in its round."""
    allow_lists: tuple[Sequence[str], ...] = ()
    """In a child, the lists of patterns that must all allow a command. By default, only the agent's own must."""
    guidance: str | None = None
    """Text that is added to the instructions of an agent that has the tool. Tools may share one text."""
    takes_note: bool = False
    """Whether the model may add a `note` argument, which `slice` mode keeps and the tool never sees."""
    ignores_blanks: bool = False
    """Whether a blank value for an optional argument is dropped, even where the schema accepts it."""
    may_be_empty: tuple[str, ...] = ()
    """The arguments for which an empty list or object has a meaning, and is kept despite `ignores_blanks`."""

    @property
    def crash_policy(self) -> OnCrash:
        """What happens to a call that was running when its process stopped. By default, only reads are retried."""
        return self.on_crash or ("retry" if self.read_only else "report")

    @cached_property
    def definition(self) -> ToolDefinition:
        """The definition that the model is shown."""
        parameters = offered_schema(self.parameters)
        if self.takes_note:
            parameters = parameters | {"properties": parameters["properties"] | {"note": NOTE_SCHEMA}}
        return ToolDefinition(self.name, self.description, parameters)

    def with_note(self) -> "Tool":
        """Return a copy that takes a `note` argument, unless the tool already has an argument of that name."""
        return replace(self, takes_note="note" not in offered_schema(self.parameters)["properties"])

    def approval_under(self, agent: AgentSpec, permissions: Permissions | None) -> Approval | None:
        """Return the approval that a call needs, because of the tool or the permission mode of its agent or send."""
        mode = strictest(agent.permissions, permissions)
        by_mode = not self.read_only and (mode == "ask" or (mode == "edit" and not self.edits_files))
        return self.approval or (agent.approvals if by_mode else None)

    @cached_property
    def check(self) -> ArgumentCheck:
        """A function that parses and validates a call's arguments, and raises `BadArguments` if they do not fit."""
        return ArgumentCheck(
            self.parameters, "note" if self.takes_note else None, self.ignores_blanks, self.may_be_empty
        )


async def invoke(tool: Tool, call: Invocation) -> Result:
    """Run a call within the tool's timeout. Any failure of the tool is returned as an error result."""
    assert tool.run
    try:
        async with asyncio.timeout(tool.timeout_seconds) as deadline:
            run = partial(tool.run, call)
            return await (retry_on_outage(run) if tool.crash_policy == "retry" else run())
    except PublicError as error:
        return public_error(str(error), may_have_worked=not tool.read_only and lost_an_answer(error))
    except DatabaseUnavailable:
        return Result.interrupted("The service lost its database while this call was running.", tool.read_only)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        if deadline.expired():
            return Result.interrupted(f"The call timed out after {tool.timeout_seconds:g} seconds.", tool.read_only)
        # A private tool's exception may quote its arguments or its result, so the log gets only where it was raised.
        trace = "".join([*format_tb(error.__traceback__), type(error).__name__])
        details = {"exception": trace} if tool.private else {"exc_info": error}
        log.warning("tool failed", session=call.session.public_id, tool=tool.name, **details)
        if lost_an_answer(error):
            return Result.interrupted(f"{describe_error(error).rstrip('.')}.", tool.read_only)
        return Result.error(describe_error(error))


def public_error(message: str, may_have_worked: bool) -> Result:
    """Make the error result that both the model and the end user see."""
    message = message.strip() or "The call failed."
    return replace(Result.interrupted(message, read_only=not may_have_worked), public=True)


class NoSuchTool(Exception):
    """A tool or a tool set cannot be provided. The message tells the agent's author why."""
