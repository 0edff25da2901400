"""Loads a plugin from its source and calls its tools, with no service."""

import asyncio
import textwrap
from tempfile import NamedTemporaryFile
from types import SimpleNamespace

from everloop.domain.jsontext import dump
from everloop.tools.plugins import load_plugins
from everloop.tools.tool import Invocation, invoke

IMPORTS = """
import asyncio, contextlib, dataclasses, datetime, enum, functools, math, sys, threading, typing
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, NewType
from pydantic import BaseModel, ConfigDict, Field, model_validator
from everloop import ToolBefore, ToolContext, hook, lifespan, sink, tool

def wrapping(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

def hiding(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
"""
SESSION = SimpleNamespace(public_id="s", user_id="ann", metadata={}, tenant_id="acme")


def load(source, first_line=""):
    with NamedTemporaryFile("w", suffix=".py") as file:
        file.write(first_line + IMPORTS + textwrap.dedent(source))
        file.flush()
        return load_plugins([file.name])


async def call_async(tool, /, **arguments):
    return await invoke(tool, Invocation(SESSION, 1, "call_1", tool.check(dump(arguments)), None))


def call(tool, /, **arguments):
    """Check the arguments against the schema and run the tool, as the loop does."""
    return asyncio.run(call_async(tool, **arguments))
