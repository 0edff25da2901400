"""An HTTP tool's secrets live apart from the agent's versions, so a rotation reaches every session."""

from dataclasses import dataclass, field

from app.domain.agent import AgentSpec, HttpToolSpec

MASK = "********"


@dataclass(frozen=True, slots=True)
class ToolSecrets:
    url: str
    """They are sent to this URL and no other."""
    headers: dict[str, str] = field(default_factory=dict)
    secret: str | None = None


def for_tool(tool: HttpToolSpec, stored: dict[str, ToolSecrets]) -> ToolSecrets:
    found = stored.get(tool.name)
    return found if found and found.url == tool.url else ToolSecrets(tool.url)


def split(spec: AgentSpec, stored: dict[str, ToolSecrets]) -> tuple[AgentSpec, dict[str, ToolSecrets]]:
    """Take the secrets out of a spec. One that is left out or masked keeps its stored value."""
    spec, secrets = spec.model_copy(deep=True), {}
    for tool in spec.tools:
        if isinstance(tool, HttpToolSpec):
            old = for_tool(tool, stored)
            given = old.headers if tool.headers is None else tool.headers
            headers = {name: old.headers.get(name, MASK) if value == MASK else value for name, value in given.items()}
            secret = old.secret if tool.secret in (None, MASK) else tool.secret or None
            secrets[tool.name] = ToolSecrets(tool.url, {k: v for k, v in headers.items() if v != MASK}, secret)
            tool.headers = tool.secret = None
    return spec, secrets


def masked(spec: AgentSpec, stored: dict[str, ToolSecrets]) -> AgentSpec:
    """The spec as readers see it: which secrets are set, and none of their values."""
    spec = spec.model_copy(deep=True)
    for tool in spec.tools:
        if isinstance(tool, HttpToolSpec):
            secrets = for_tool(tool, stored)
            tool.headers, tool.secret = dict.fromkeys(secrets.headers, MASK), secrets.secret and MASK
    return spec
