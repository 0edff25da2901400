"""What a process keeps in memory about the send that it is running."""

from typing import Any

from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.loop.agent import Agent
from everloop.loop.prompt.window_cache import WindowCache
from everloop.loop.tool_discovery import DiscoveredTools
from everloop.tools.tool import Tool


class ActiveSend:
    """The loaded agent, the tools and the caches of one send. None of it is stored, and a new run builds it again."""

    def __init__(self, send: Send, agent: Agent, window_cache: WindowCache, acting_for: Session | None) -> None:
        self.index = send.index
        self.agent = agent
        self.window_cache = window_cache
        self.acting_for = acting_for
        """The parent session, if this send only runs one of the parent's tool calls."""
        self.tools = agent.tools_for(send)
        """The tools of the current round, by name. Hooks hold on to this dict, so it is updated in place."""
        self._client_tools = send.options.client_tools
        self.discovered = DiscoveredTools(agent)
        self.scratch: dict[str, Any] = {}
        """A place where policies cache values for the length of the send."""
        self.grants_checked = False
        # A send is parked on its own model only after the hooks between its rounds have run.
        # If it has an ending, it waits for its judge, and no further round has started.
        is_retry = bool(send.parked and not send.parked.child_id)
        self.started_rounds = send.rounds + (is_retry and not send.ending)
        """The last round for which the `round.start` hooks have run."""
        self.ended_rounds = send.rounds if is_retry else max(0, send.rounds - 1)
        """The last round for which the `round.end` hooks have run. It is not stored, so a new run repeats them."""

    def matches(self, send: Send) -> bool:
        """Return whether this object was built for that send. A resume can change its agent version or its tools."""
        built_for = self.index, self.agent.id, self.agent.version, self._client_tools
        return (send.index, send.agent_id, send.agent_version, send.options.client_tools) == built_for

    def use_discovered(self, send: Send, discovered: list[Tool]) -> None:
        """Offer these tools from now on, in place of any that were discovered before."""
        self.tools.clear()
        self.tools.update(self.agent.tools_for(send, discovered))
