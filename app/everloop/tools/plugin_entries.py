"""`ToolContext.entries`, as plugins see it. `import everloop` loads this module, so it must stay light."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Scope = Literal["session", "board", "user"]
Kind = Literal["note", "fact", "question", "requirement", "plan", "lesson"]
Fidelity = Literal["full", "summary", "index", "archive"]


@dataclass(frozen=True, slots=True)
class Entry:
    """A note that the agent keeps outside the conversation."""

    path: str
    body: str
    scope: Scope = "session"
    kind: Kind = "note"
    pinned: bool = False
    fidelity: Fidelity = "full"

    def __post_init__(self) -> None:
        if not isinstance(self.body, str):
            raise TypeError(f"An entry's body is text, as from json.dumps, and not {type(self.body).__name__}.")
        if self.scope not in get_args(Scope):
            raise ValueError(f"An entry's scope is one of {', '.join(get_args(Scope))}, and not {self.scope!r}.")


class Entries:
    """The entries that the calling agent sees. An `async def` tool uses the methods whose names start with `a`.

    This class keeps them in memory, for unit tests. The service gives tools a subclass that stores them.
    """

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> dict[str, object]:
        """Let pydantic read a `ToolContext`, so that one inside a tool's arguments is found, and refused as such."""
        return {"type": "is-instance", "cls": cls}

    def __init__(self) -> None:
        self._kept: dict[tuple[str, Scope], Entry] = {}

    def read(self, path: str, *, scope: Scope = "session") -> str | None:
        """Return the body of the entry at this path, or None if there is none."""
        return entry.body if (entry := self._kept.get((path, scope))) else None

    def write(
        self,
        path: str,
        body: str,
        *,
        scope: Scope = "session",
        kind: Kind = "note",
        pinned: bool = False,
        fidelity: Fidelity = "full",
    ) -> None:
        """Create or replace the entry at this path. The model sees it from its next turn, unless it is `archive`."""
        self._put(Entry(path, body, scope, kind, pinned, fidelity))

    def delete(self, path: str, *, scope: Scope = "session") -> bool:
        """Delete the entry at this path, and return whether there was one."""
        return self._kept.pop((path, scope), None) is not None

    def list(self, prefix: str = "", *, scope: Scope = "session") -> Sequence[Entry]:
        """Return the entries whose paths start with `prefix`, ordered by path."""
        return [e for _, e in sorted(self._kept.items()) if e.scope == scope and e.path.startswith(prefix)]

    async def aread(self, path: str, *, scope: Scope = "session") -> str | None:
        """Return the body of the entry at this path, or None if there is none."""
        return self.read(path, scope=scope)

    async def awrite(
        self,
        path: str,
        body: str,
        *,
        scope: Scope = "session",
        kind: Kind = "note",
        pinned: bool = False,
        fidelity: Fidelity = "full",
    ) -> None:
        """Create or replace the entry at this path. The model sees it from its next turn, unless it is `archive`."""
        await self._aput(Entry(path, body, scope, kind, pinned, fidelity))

    async def adelete(self, path: str, *, scope: Scope = "session") -> bool:
        """Delete the entry at this path, and return whether there was one."""
        return self.delete(path, scope=scope)

    async def alist(self, prefix: str = "", *, scope: Scope = "session") -> Sequence[Entry]:
        """Return the entries whose paths start with `prefix`, ordered by path."""
        return self.list(prefix, scope=scope)

    def _put(self, entry: Entry) -> None:
        self._kept[entry.path, entry.scope] = entry

    async def _aput(self, entry: Entry) -> None:
        self._put(entry)
