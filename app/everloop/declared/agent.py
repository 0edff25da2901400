"""`Agent`, with which a plugin declares an agent. `import everloop` loads this module, so it must stay light."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, Literal

from everloop.declared import options
from everloop.tools.plugin_types import Declaration, declaration_for


@dataclass(frozen=True, eq=False)
class Agent:
    """An agent that the service stores when it starts. Create one at the top level of a plugin.

        support = Agent("support", instructions=Path("instructions.md"), tools=[find_order, refund])

    Each keyword but `output` is the field of that name in the agent spec, and None leaves the field out.
    """

    name: str
    _: KW_ONLY
    instructions: str | Path | None = None
    """The text, or the `Path` of a file that holds it. A relative path starts at the file that creates the agent."""
    expand_instructions: bool | None = None
    model: str | None = None
    tools: "Sequence[Callable[..., Any] | Agent | options.Tool] | None" = None
    """Functions, with or without `@tool`; other agents, which become sub-agents; and entries of the spec."""
    hooks: Sequence[Callable[..., Any] | options.Hook] | None = None
    """Functions, with or without `@hook`, and entries of the spec."""
    output: type[Any] | None = None
    """A Pydantic model, a dataclass or another type, whose JSON Schema becomes the `output_schema`."""
    output_schema: options.Json | None = None
    model_settings: options.Json | None = None
    fallback_models: options.Strings | None = None
    models: options.Strings | None = None
    limits: options.Limits | None = None
    context: options.Context | None = None
    memory: options.Memory | None = None
    memory_provider: str | None = None
    permissions: Literal["auto", "edit", "ask", "read_only"] | None = None
    allow: options.Strings | None = None
    deny: options.Strings | None = None
    approvals: options.Approval | None = None
    verify: options.Verify | None = None
    subagents: options.Subagents | None = None
    web: options.Web | None = None
    titles: options.Titles | None = None
    client_tools: bool | None = None
    public_tools: bool | None = None
    public_reasoning: bool | None = None
    hook_audit: Literal["off", "metadata", "full"] | None = None
    pool: str | None = None

    file: str = field(init=False, compare=False)
    line: int = field(init=False, compare=False)
    """With `file`, where the agent was created. Errors name that place."""

    def __post_init__(self) -> None:
        for name in ("tools", "hooks"):
            _check_list(name, getattr(self, name))
        callers = list(_callers(self))
        vars(self).update(file=callers[0].f_code.co_filename, line=callers[0].f_lineno)
        if isinstance(self.instructions, Path):
            vars(self)["instructions"] = Path(self.file).absolute().parent / self.instructions.expanduser()
        # The loader reads a plugin's variables, so it would miss an agent that is made in a loop or never assigned.
        module = next((frame.f_globals for frame in callers if frame.f_code.co_name == "<module>"), {})
        if module.get("__name__") != "__main__":
            module[f"__everloop_agent_{id(self)}__"] = self

    def __repr__(self) -> str:
        """Leave out the fields, since those of tools and hooks may hold secrets."""
        return f"Agent({self.name!r})"

    def __everloop_declarations__(self) -> list[Declaration]:
        """Return what the plugin loader has to register: this agent, its sub-agents, and their functions."""
        found = [declaration_for(hook, "hook") for hook in self.hooks or () if callable(hook)]
        for tool in self.tools or ():
            if isinstance(tool, Agent):
                found += tool.__everloop_declarations__()
            elif callable(tool):
                found.append(declaration_for(tool, "tool"))
        return [*found, Declaration("agent", self.name, self)]


def _check_list(name: str, items: object) -> None:
    if not isinstance(items, list | tuple | None):
        raise TypeError(f"{name} is a list, as in {name}=[a_function]")
    for item in items or ():
        if not (callable(item) or isinstance(item, Agent | Mapping)):
            raise TypeError(
                f"{name} lists an object of the class {type(item).__name__}. "
                "It takes functions, methods such as shop.refund, and dicts that are entries of the spec"
            )


def _callers(agent: Agent) -> Iterator[FrameType]:
    """Yield the frames of the code that is creating the agent, innermost first, without its constructors."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        is_constructor = frame.f_code.co_name.endswith("init__") and frame.f_locals.get("self") is agent
        if not is_constructor and frame.f_globals.get("__name__") not in ("dataclasses", "copy"):
            yield frame
