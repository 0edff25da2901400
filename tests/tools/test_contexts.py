"""The contexts that plugins get: the model cannot supply one, and each names its tenant."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from everloop.domain.errors import SetupError
from everloop.tools.plugins import load_plugins
from everloop.tools.tool import Invocation
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.model import calls, script
from tests.support.waiting import until

DECLARATIONS = """
import dataclasses, functools, typing
from typing import Annotated, NewType, Optional, TypeVar
from pydantic import BaseModel, SkipValidation
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType, TypedDict
from everloop import MemoryContext, ToolContext, tool
if typing.TYPE_CHECKING:
    from everloop import ToolContext as OnlyForMypy

class Mine(ToolContext): ...
class Order(BaseModel):
    context: SkipJsonSchema[ToolContext | None] = None
class Later(BaseModel):
    inner: "Inner"
class Inner(TypedDict):
    context: ToolContext
Alias = TypeAliasType("Alias", ToolContext)
"""
TENANT_PLUGIN = """
import json
from everloop import Inject, ModelBefore, ProviderContext, ToolContext, hook, memory_provider, provider, sink, tool

@tool
def whose(context: ToolContext | None = None) -> str:
    return f"tool of {context.tenant}/{context.user}"

@hook
def note(event: ModelBefore) -> None:
    event.inject.append(Inject(name="note", content=f"hook of {event.tenant}/{event.user}"))

@memory_provider("notes")
class Notes:
    async def recall(self, context, query):
        return [f"memory of {context.tenant}/{context.user}"]

    async def remember(self, context, messages): ...

@provider("mine")
async def mine(request, context: ProviderContext):
    yield f"provider of {context.tenant}/{context.user}"

@sink
def show(events):
    print(*{f"sink of {event['tenant']}/{event['user']}" for event in events}, flush=True)
"""


def load(tmp_path, parameters):
    source = f"{DECLARATIONS}\n@tool\nasync def act({parameters}): return context.user"
    (path := tmp_path / "contexts.py").write_text(source)
    return load_plugins([str(path)]).tools["act"]


@pytest.mark.parametrize(
    "parameter",
    [
        "context: ToolContext",
        "context: ToolContext | None = None",
        "*, context: Optional[ToolContext] = None",
        "context: Optional['ToolContext'] = None",
        "context: 'ToolContext | None' = None",
        "context: Annotated[ToolContext, 'given'] = None",
        "context: Annotated[ToolContext | None, 'given'] = None",
        "context: SkipValidation[ToolContext] | None = None",
        "context: 'OnlyForMypy'",
        "context: ToolContext, /",
    ],
)
def test_the_service_fills_in_the_context_and_the_model_cannot(tmp_path, parameter):
    act = load(tmp_path, parameter)
    session = SimpleNamespace(public_id="s", user_id="ann", metadata={}, tenant_id="acme")

    def run(**arguments):
        return asyncio.run(act.run(Invocation(session, 1, "call_1", arguments, None)))

    assert act.definition.parameters["properties"] == {}
    assert run().text == "ann"
    assert run(context={"user": "bob"}).is_error


@pytest.mark.parametrize(
    "annotation",
    [
        "Mine",
        "Mine | None",
        "ToolContext | str",
        "list[ToolContext]",
        "dict[str, tuple[int, Optional[ToolContext]]]",
        "Order",
        "Later",
        "Alias",
        "NewType('Own', ToolContext)",
        "TypeVar('C', bound=ToolContext)",
        "MemoryContext",
    ],
)
def test_a_tool_whose_arguments_hold_a_context_stops_the_start(tmp_path, annotation):
    with pytest.raises(
        SetupError, match=r"act cannot be used: its arguments contain \w+, which the model would then supply"
    ):
        load(tmp_path, f"context: {annotation}")


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("context: 'Misspelt'", "the annotation of context cannot be resolved .*Misspelt"),
        ("**context: ToolContext", "its arguments contain ToolContext"),
        ("*context: ToolContext", "its arguments contain ToolContext"),
    ],
)
def test_a_parameter_that_might_be_a_context_stops_the_start(tmp_path, parameter, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, parameter)


def test_one_plugin_can_tell_apart_two_tenants_users_of_the_same_name(launch, model, tmp_path):
    (plugin := tmp_path / "tenants.py").write_text(TENANT_PLUGIN)
    service = launch(plugins=plugin, api_key=ADMIN_KEY, outbound_allow="127.0.0.1")
    for _ in range(2):
        tenant = Tenant(service, grants={"plugins": ["*"], "models": ["*"]})
        whose, lookup, guard = f"of {tenant.id}/u1", model.endpoint("lookup"), model.answering()
        hooks = [{"name": "note"}, guard.hook("send.start")]
        tools = {"type": "python", "name": "whose"}, lookup.tool()
        session = tenant.api.session(*tools, hooks=hooks, memory_provider="notes", session={"user": "u1"})
        session.send(text := script(calls("whose", "lookup"), {"text": "Done."}))

        prompt = json.dumps(model.requests(text)[-1])
        assert [kind for kind in ("tool", "hook", "memory") if f"{kind} {whose}" not in prompt] == []
        assert lookup.calls()[0]["headers"]["everloop-tenant"] == guard.bodies()[0]["tenant"] == tenant.id
        own_model = tenant.api.session(model="mine/any", session={"user": "u1"})
        assert own_model.send("Hello")["output_text"] == f"provider {whose}"
        until(lambda whose=whose: f"sink {whose}" in service.output)
