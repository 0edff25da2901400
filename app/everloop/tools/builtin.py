"""The simplest built-in tools, which need no database or client, and a helper for writing a tool's schema."""

from dataclasses import replace

from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.domain.permissions import Approval
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet


def object_schema(*required: str, **properties: Json) -> Json:
    """Return the JSON Schema of an object with these properties. The positional arguments name the required ones."""
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


async def _pass_turn(call: Invocation) -> Result:
    return Result("Passed.", ends_send=True)


async def _refuse_to_pass(call: Invocation) -> Result:
    return Result.error("This is no wake-up, and the user is waiting. Reply to them.")


async def _pretend_refund(call: Invocation) -> Result:
    return Result(f"Approved by {call.approved_by}. This tool is for practice, so no money moved.")


PASS_TURN = Tool(
    "pass_turn",
    "End your turn and say nothing. For a wake-up that needs no reply.",
    object_schema(),
    _pass_turn,
    read_only=True,
)
"""Lets the model end a wake-up, which is a send that a timer, a finished task or an event started, without replying."""

CANNOT_PASS = replace(PASS_TURN, run=_refuse_to_pass)
"""The form of `pass_turn` for a send that is not a wake-up. It tells the model to reply."""


class AskUserToolSet(ToolSet):
    """Lets the model ask the user a question. The send waits until the answer arrives."""

    name = "ask_user"

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [
            Tool(
                "ask_user",
                "Ask the user a question and wait for the answer.",
                object_schema(
                    "question", question={"type": "string"}, options={"type": "array", "items": {"type": "string"}}
                ),
                waits_as="question",
                read_only=True,
                ignores_blanks=True,
            )
        ]


class DemoToolSet(ToolSet):
    """A harmless tool that needs approval, so that a new user can try approvals."""

    name = "demo"

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [
            Tool(
                "pretend_refund",
                "Does nothing, once approved. For trying out approvals.",
                object_schema("amount", amount={"type": "number"}),
                _pretend_refund,
                approval=Approval(),
            )
        ]
