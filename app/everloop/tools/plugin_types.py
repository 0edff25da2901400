"""The types that plugins share with the service. `import everloop` loads this module, so it must stay light."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MethodType
from typing import Any, Literal, Protocol

from everloop.domain.filetypes import MEDIA_TYPE_PATTERN, media_type_by_signature, media_type_of
from everloop.domain.reply_files import MAX_FILE_BYTES, TOO_LARGE, TOO_MANY, fits, safe_filename
from everloop.tools.callables import layers, name_of, own_attributes
from everloop.tools.plugin_entries import Entries

OnCrash = Literal["retry", "report", "pause"]
"""What happens to an interrupted call: it runs again, the model gets an error, or the send waits for a person."""

DECLARATION_ATTRIBUTE = "__everloop__"
"""The attribute of a decorated function or class that holds its `Declaration`."""


@dataclass(frozen=True, slots=True)
class File:
    """A file for the user. Its name is made safe to save under, and a missing media type is inferred."""

    filename: str
    data: bytes = field(repr=False)
    media_type: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.filename, str) and isinstance(self.data, bytes)):
            raise TypeError('Give a name and then bytes or text, as in attach("report.pdf", path.read_bytes())')
        name = safe_filename(self.filename)
        if len(self.data) > MAX_FILE_BYTES:
            raise ValueError(f"{name} is too large to attach: {TOO_LARGE}")
        media_type = media_type_of(name, self.media_type, self.data)
        if not re.fullmatch(MEDIA_TYPE_PATTERN, media_type):
            raise ValueError(f"{self.media_type[:80]!r} is not a media type, as text/csv is")
        object.__setattr__(self, "filename", name)
        object.__setattr__(self, "media_type", media_type)

    @classmethod
    def from_outside(cls, filename: str, data: bytes, declared_type: str | None) -> "File":
        """Make a file from a server's answer, ignoring a media type that cannot be read."""
        media_type = (declared_type or "").partition(";")[0].strip().lower()
        return cls(filename, data, media_type if re.fullmatch(MEDIA_TYPE_PATTERN, media_type) else "")


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Describes the current tool call. The service fills in a parameter of this type and hides it from the model.

    Every field has a default, so that a unit test can pass `ToolContext()` or `ToolContext(user="ann")`.
    """

    session_id: str = "test"
    user: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """The session's metadata."""
    send_index: int = 1
    idempotency_key: str = field(default_factory=lambda: f"call_{os.urandom(12).hex()}")
    """A key that is the same on every attempt of one call, so that the tool can avoid repeating its effect."""
    approved_by: str | None = None
    """Who approved the call, if it needed approval."""
    tenant: str = "default"
    """The session's tenant. The ids of users and sessions are unique only within a tenant."""
    send_metadata: dict[str, Any] = field(default_factory=dict)
    """The metadata of the send. A sub-agent or a task has that of the send which started it."""
    entries: Entries = field(default_factory=Entries, repr=False, compare=False)
    """Reads and writes the entries that the calling agent sees."""
    files: list[File] = field(default_factory=list, repr=False, compare=False)
    """The files that this call has attached so far."""

    def attach(self, filename: str, data: bytes | str, media_type: str | None = None) -> None:
        """Attach a file to the reply, for the user to download. Text is saved as UTF-8.

        The file is stored with the call's result, unless the call fails. Raise `ValueError` if it passes a limit.
        """
        file = File(filename, data.encode() if isinstance(data, str) else data, media_type or "")
        if not fits([len(each.data) for each in (*self.files, file)]):
            raise ValueError(f"{file.filename} cannot be attached: {TOO_MANY}")
        self.files.append(file)


class PublicError(Exception):
    """Raise this in a tool to fail the call with a message that the end user sees, as well as the model."""


@dataclass(frozen=True, slots=True)
class Image:
    """The bytes of a PNG, JPEG, GIF or WebP file. A tool returns one, or a list of text and images."""

    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise TypeError(f"Image takes the bytes of a file, as in Image(path.read_bytes()), not {type(self.data)}")

    @property
    def media_type(self) -> str | None:
        """The type detected from the bytes, or None if they are not an image that models accept."""
        detected = media_type_by_signature(self.data)
        return detected if detected and detected.startswith("image/") else None


@dataclass(frozen=True, slots=True)
class MemoryContext:
    """Identifies the session and the send for which a `MemoryProvider` is called."""

    session_id: str = "test"
    user: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """The session's metadata."""
    send_index: int = 1
    tenant: str = "default"
    """The session's tenant. The ids of users and sessions are unique only within a tenant."""
    agent: str = "default"
    """The agent that runs the send. Recall only the memories that it stored, and those that were shared."""
    shared: bool = False
    """Whether the agent shares what it remembers with other agents."""


@dataclass(frozen=True, slots=True)
class ProviderContext:
    """Identifies the session for which a `@provider` function is called. It is the optional second argument."""

    session_id: str = "test"
    user: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """The session's metadata."""
    tenant: str = "default"
    """The session's tenant. The ids of users and sessions are unique only within a tenant."""


class MemoryProvider(Protocol):
    """Long-term memory that an agent uses in place of the built-in one.

    It should also have `async def forget(self, tenant: str, user: str)`, which is called when a user is deleted.
    """

    async def recall(self, context: MemoryContext, query: str) -> Sequence[str]:
        """Return the memories that are relevant to `query`, which is the send's input.

        This is called once for each send. The memories are shown to the model and are not stored in the log.
        """

    async def remember(self, context: MemoryContext, messages: Sequence[dict[str, Any]]) -> None:
        """Save what is worth keeping from a send that has ended. Each message has a `role` and a `text`."""


@dataclass(frozen=True, slots=True, eq=False)
class Declaration:
    """Records what a decorator such as `@tool` was applied to, and with which options."""

    kind: Literal["tool", "hook", "sink", "lifespan", "memory_provider", "provider", "sandbox_backend", "agent"]
    name: str
    target: Any
    """The callable or the class to use. It includes any decorators that were applied after the declaration."""
    options: dict[str, Any] = field(default_factory=dict)

    def attach(self) -> Any:
        """Store this declaration where the plugin loader looks for it, and return the callable that holds it.

        That is the target itself, unless it takes no attributes, as a bound method does, or is already declared.
        """
        holder = self.target.__func__ if isinstance(self.target, staticmethod | classmethod) else self.target
        _check_callable(holder, self.kind)
        if not ((earlier := attached_to(holder)) and earlier.target is holder):
            try:
                setattr(holder, DECLARATION_ATTRIBUTE, replace(self, target=holder))
                return self.target
            except (AttributeError, TypeError, ValueError):
                pass
        return replace(self, target=partial(holder)).attach()


def attached_to(value: Any) -> Declaration | None:
    """Return the declaration that a value holds itself. A subclass or an instance does not have that of its class."""
    found = own_attributes(value.__func__ if type(value) is MethodType else value).get(DECLARATION_ATTRIBUTE)
    return found if isinstance(found, Declaration) else None


def declaration_for(target: Callable[..., Any], kind: Literal["tool", "hook"]) -> Declaration:
    """Declare any callable as a tool or a hook. A decorated one keeps its name and options, also in a partial."""
    _check_callable(target, kind)
    if not (found := next(filter(None, map(attached_to, layers(target))), None)):
        return Declaration(kind, checked_name(name_of(target), kind), target)
    if found.kind != kind:
        raise ValueError(f"{found.name} is declared as a {found.kind}, so it cannot be a {kind}")
    return replace(found, target=target)


def _check_callable(target: Any, kind: str) -> None:
    if not callable(target):
        raise ValueError(f"A {kind} is a function or another callable, and not {type(target).__name__}")


def checked_name(name: str, kind: str) -> str:
    """Return the name, or raise `ValueError` if an agent's spec or a model could not use it."""
    if name == "<lambda>":
        advice = 'name it, as in `find = tool(name="find")(lambda city: ...)`' if kind == "tool" else "use `def`"
        raise ValueError(f"A lambda has no name for the {kind} to take: {advice}")
    if kind != "hook" and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"{name!r} cannot name a {kind}: use up to 64 letters, digits, _ and -")
    return name
