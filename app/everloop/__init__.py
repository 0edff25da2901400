"""Everloop, a self-hosted agent service. This module is the API for writing plugins.

A plugin is a Python module that is named in `everloop.toml` or in `EVERLOOP_PLUGINS`:

    from everloop import tool

    @tool(read_only=True)
    def add(a: int, b: int) -> int:
        "Add two numbers."
        return a + b
"""

# Python runs this file before every other module of the package, so these imports must need only the standard library.
from everloop.declared.agent import Agent
from everloop.decorators import hook, lifespan, memory_provider, provider, sandbox_backend, sink, tool
from everloop.hooks.events import (
    Action,
    FoldAfter,
    FoldBefore,
    Inject,
    MemoryRecalled,
    MessageAppend,
    ModelAfter,
    ModelBefore,
    Respond,
    RoundEnd,
    RoundStart,
    SendEnd,
    SendFinishing,
    SendStart,
    Skip,
    Stop,
    TimerFire,
    ToolAfter,
    ToolBefore,
    ToolCall,
    ToolError,
)
from everloop.tools.plugin_entries import Entries, Entry
from everloop.tools.plugin_types import (
    File,
    Image,
    MemoryContext,
    MemoryProvider,
    ProviderContext,
    PublicError,
    ToolContext,
)
from everloop.workspace.sandboxes.backend import SandboxLimits, SandboxMount, SandboxRefused, SandboxSpec

__all__ = [
    "Action",
    "Agent",
    "Entries",
    "Entry",
    "File",
    "FoldAfter",
    "FoldBefore",
    "Image",
    "Inject",
    "MemoryContext",
    "MemoryProvider",
    "MemoryRecalled",
    "MessageAppend",
    "ModelAfter",
    "ModelBefore",
    "ProviderContext",
    "PublicError",
    "Respond",
    "RoundEnd",
    "RoundStart",
    "SandboxLimits",
    "SandboxMount",
    "SandboxRefused",
    "SandboxSpec",
    "SendEnd",
    "SendFinishing",
    "SendStart",
    "Skip",
    "Stop",
    "TimerFire",
    "ToolAfter",
    "ToolBefore",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "hook",
    "lifespan",
    "memory_provider",
    "provider",
    "sandbox_backend",
    "sink",
    "tool",
]
