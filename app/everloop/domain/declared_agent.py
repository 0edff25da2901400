"""An agent that a project declares, and the place in the project's files that an error about it names."""

from dataclasses import dataclass, field
from pathlib import Path

from everloop.domain.agent import AgentSpec
from everloop.domain.errors import SetupError


@dataclass(frozen=True, slots=True)
class Source:
    """A file, with the line of each key in it."""

    file: str
    lines: dict[str, int] = field(default_factory=dict)
    """The lines by dotted path, such as `agents.support.tools.0`. The empty path stands for any other key."""

    def describe(self, key: str, message: str) -> str:
        """Return a message about a key, with its line. A key that is not in the file gets its parent's line."""
        found = ""
        for part in key.split("."):
            # Pydantic puts a union's tag in an error's path, so a part that is not in the file is passed over.
            if (longer := f"{found}.{part}" if found else part) in self.lines:
                found = longer
        place = f"{self.file}, line {self.lines[found]}" if found in self.lines else self.file
        return f"{place}: {key}: {message.removeprefix('Value error, ')}"

    def error(self, *faults: tuple[str, str]) -> SetupError:
        """Return an error with a line for each key and message."""
        return SetupError("\n".join(self.describe(key, message) for key, message in faults))


@dataclass(frozen=True, slots=True)
class DeclaredAgent:
    """An `Agent` in a plugin, or an `[agents.NAME]` table."""

    name: str
    spec: AgentSpec = field(repr=False)
    """It holds the agent's secrets in clear."""
    source: Source
    instructions_file: Path | None = None

    def describe(self, field: str, message: str) -> str:
        """Return a message about a field of the spec, or about all of it if `field` is empty, with its place."""
        if field == "instructions" and self.instructions_file and message.startswith("line "):
            return f"{self.instructions_file}, {message}"
        return self.source.describe(f"agents.{self.name}.{field}".removesuffix("."), message)
