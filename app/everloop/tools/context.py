"""The `context` tool set, with which the model shortens the results that it no longer needs."""

from functools import partial

from everloop.context import shortening
from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.fields import MAX_INDEX
from everloop.store import messages
from everloop.store.database import Database
from everloop.tools.builtin import object_schema
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet

_MAX_AT_ONCE = 50
_NUMBERS = {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": MAX_INDEX}}


class ContextToolSet(ToolSet):
    """An agent with this set is also told how full its context is, and sees a number on each large result."""

    name = "context"

    def __init__(self, db: Database) -> None:
        self._db = db

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [
            Tool(
                shortening.TOOL_NAME,
                "Free room in your context by shortening tool results that you no longer need. A large result begins "
                "with [result N]. Once your context is full, all older results are shortened, needed or not.",
                object_schema(
                    "results",
                    results=_NUMBERS | {"minItems": 1, "maxItems": _MAX_AT_ONCE, "description": "Each one's N."},
                    keep={"type": "string", "description": "Anything from them that you want to remember."},
                ),
                partial(_shorten, self._db),
                read_only=True,
                # `keep` may quote the result of any other tool.
                private=True,
                ignores_blanks=True,
            )
        ]


async def _shorten(db: Database, call: Invocation) -> Result:
    """Check the numbers. The answer is the only record of the request."""
    seqs = sorted({int(number) for number in call.arguments["results"]})
    found = await messages.by_seqs(db, call.session.id, seqs)
    known = {message.seq for message in found if shortening.can_be_shortened(message) and not message.superseded}
    if unknown := ", ".join(str(seq) for seq in seqs if seq not in known):
        return Result.error(f"Nothing was shortened. Give only the N of a [result N], which these are not: {unknown}.")
    return Result(shortening.acceptance(seqs))
