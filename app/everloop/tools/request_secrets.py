"""Loads the URL, the headers and the signing secret for a request to a tool or hook.

They are read from the database for each request, so a change takes effect at once.
"""

from dataclasses import replace
from functools import partial

from everloop.domain.agent import HttpToolSpec, McpToolSpec, OpenApiToolSpec
from everloop.domain.endpoint import EndpointSpec, origin_of
from everloop.domain.secrets import ToolSecrets, find, missing_of
from everloop.domain.session import Session
from everloop.store import agents, credentials
from everloop.store.database import Database, retry_on_outage
from everloop.tools.outbound import OutboundError

ToolEndpoint = HttpToolSpec | OpenApiToolSpec | McpToolSpec


class SecretsMissing(OutboundError):
    """A request is not sent, because a secret or credential that it needs is not stored."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The request was not sent, because {reason}.", sent=False)


class RequestSecrets:
    """Looks up the secrets of one agent's tools and hooks. Raises `SecretsMissing` instead of returning too few."""

    def __init__(self, db: Database, agent_id: int) -> None:
        self._db = db
        self._agent_id = agent_id

    async def load_for_agent(self, name: str, url: str, spec: EndpointSpec) -> ToolSecrets:
        """Return the secrets that the agent has stored under this name, for this URL."""
        found = find(await agents.secrets(self._db, self._agent_id), name, url)
        if lacking := ", ".join(secret.description for secret in missing_of(spec, found)):
            raise SecretsMissing(f"the agent has no stored value for {lacking}")
        return found

    async def load_for_tool(self, spec: ToolEndpoint, session: Session) -> ToolSecrets:
        """Return a tool's secrets. The headers of the credential of the session's user override the agent's."""
        assert spec.url
        found = await retry_on_outage(partial(self.load_for_agent, spec.name, spec.url, spec))
        user_headers = await self._user_headers(spec, origin_of(spec.url), session)
        return replace(found, headers=merge_headers(found.headers, user_headers))

    async def _user_headers(self, spec: ToolEndpoint, origin: str, session: Session) -> dict[str, str]:
        name, stored = spec.credential or spec.name, None
        if session.user_id:
            stored = await retry_on_outage(partial(credentials.get, self._db, session.tenant_id, session.user_id, name))
        if stored and stored.headers and origin in stored.origins:
            return stored.headers
        if stored and not stored.origins:
            raise SecretsMissing(f"the user's credential {name} has no origins, and must be stored again with them")
        if spec.credential:
            raise SecretsMissing(f"the session's user has no credential {name} for {origin}")
        return {}


def merge_headers(headers: dict[str, str], overrides: dict[str, str]) -> dict[str, str]:
    """Combine two sets of headers. `overrides` replaces any header of the same name, ignoring case."""
    overridden = {name.lower() for name in overrides}
    return {name: value for name, value in headers.items() if name.lower() not in overridden} | overrides
