"""The steps of a script. Each one is the model's answer to one request."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from pydantic_core import to_json

from everloop.testing.requests import ModelRequest
from everloop.tools.plugin_types import declaration_for

ModelErrorCode = Literal["auth", "quota", "invalid_request", "rate_limit", "server", "timeout", "connection"]


class ScriptError(AssertionError):
    """The script does not match what the agent did."""


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: str
    is_checked: bool

    def __repr__(self) -> str:
        return f"call({self.name!r}, {self.arguments})"


@dataclass(frozen=True, slots=True)
class ModelError:
    code: ModelErrorCode
    message: str

    def __repr__(self) -> str:
        return f"error({self.code!r})"


Reply: TypeAlias = str | Call | Sequence[str | Call] | ModelError
Step: TypeAlias = Reply | Callable[[ModelRequest], Reply | Awaitable[Reply]]
"""Text, a call, a list of text and calls that make one reply, an error, or a function that returns one of those."""


def call(tool: str | Callable[..., Any], /, **arguments: Any) -> Call:
    """Call a tool, given as its function or its name. The test fails if it is not offered or the arguments misfit."""
    return Call(_name_of(tool), to_json(arguments).decode(), is_checked=True)


def bad_call(tool: str | Callable[..., Any], arguments: str = "{}") -> Call:
    """Make a model's mistake: call a tool that may not exist, with any text as its arguments."""
    return Call(_name_of(tool), arguments, is_checked=False)


def output(value: Any) -> str:
    """Answer with structured output, such as a pydantic model, a dataclass or a dict."""
    return to_json(value).decode()


def error(code: ModelErrorCode, message: str = "The script made the provider fail.") -> ModelError:
    """Fail as a provider does. After an error that may pass, the service tries again, which takes the next step."""
    if code not in get_args(ModelErrorCode):
        raise ValueError(f"An error's code is one of {', '.join(get_args(ModelErrorCode))}, not {code!r}.")
    return ModelError(code, message)


def parts_of(reply: object) -> list[str | Call]:
    """Return the text and the calls of a reply. Raise TypeError for anything that is not one."""
    parts = list(reply) if isinstance(reply, list | tuple) else [reply]
    if not all(isinstance(part, str | Call) for part in parts):
        raise TypeError(
            f"{reply!r} is not a step. Give text, call(...), a list of those, output(...), error(...) or a function."
        )
    return [part for part in parts if isinstance(part, str | Call)]


def _name_of(tool: str | Callable[..., Any]) -> str:
    return tool if isinstance(tool, str) else declaration_for(tool, "tool").name
