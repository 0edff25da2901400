"""The interface of a tool set: a named group of tools that an agent's spec can list.

To add a built-in set, subclass `ToolSet` in a new file and pass an instance to `Toolbox.add`.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from everloop.domain.agent import AgentSpec
from everloop.domain.message import ToolCall
from everloop.domain.reminder import Briefing
from everloop.domain.session import Session
from everloop.domain.tenant import Grants
from everloop.tools.tool import Tool

Briefer = Callable[[Sequence[ToolCall], bool], Awaitable[Briefing]]
"""Is called before each round, with the send's calls to the set's tools so far, and whether the round is the first."""


@dataclass(frozen=True, slots=True)
class RoundInfo:
    """The round for which a set is asked to discover its tools."""

    session: Session
    send_index: int
    round: int
    """The round's number within its send, from 1. A background task has only round 1."""


class ToolSet:
    """A named group of tools, with the traits that the rest of the service needs to know about it.

    A set whose tools depend only on the agent's spec overrides `tools`. A set whose tools can change while the service
    runs sets `discovers` and overrides `discover`. A set may do both.
    """

    name: str
    """The name by which a spec lists the set."""
    unavailable: str | None = None
    """Why the set cannot be used in this process. None if it can."""
    discovers: Literal["never", "each_send", "each_round"] = "never"
    """How often the loop calls `discover`. It also calls it again whenever a process takes up a send in progress."""
    for_subagents: bool = True
    """Whether sub-agents and workflow steps may inherit the set's tools."""
    starts_background_work: bool = False
    """Whether the set's tools can start background work. An agent that has such a set also gets the `tasks` set."""
    keeps_entries: bool = False
    """Whether the model stores entries with this set. If so, the memory policy recalls entries and saves lessons."""
    supplies_urls: bool = False
    """Whether the set's results come from outside the model's control, so that a URL in one needs no approval."""
    command_tool: str | None = None
    """The name of the set's tool that runs the `verify.command` of a spec."""
    files_in_use: Callable[[Session, int], Awaitable[str]] | None = None
    """Returns the files that a session is working on, in at most that many characters. `slice` mode shows them."""
    briefer: Callable[[Session], Briefer] | None = None
    """Makes the briefer for one send, which tells the model about the set's surroundings."""

    def missing_grant(self, grants: Grants) -> str | None:
        """Name the grant that a tenant with these grants still needs for this set. Return None if it needs none."""
        return None

    def tools(self, agent: AgentSpec) -> list[Tool]:
        """Return the set's fixed tools. The result is cached with the agent's version."""
        return []

    async def discover(self, round_info: RoundInfo) -> list[Tool]:
        """Return the further tools that the set has in this round, or raise `NoSuchTool` to go on with a warning."""
        return []


@dataclass(frozen=True, slots=True)
class Discovery:
    """A set's `discover` method, wrapped so that it applies the policy of one agent to the tools that it finds."""

    find: Callable[[RoundInfo], Awaitable[list[Tool]]]
    each_round: bool
