"""Stand-in results for the tool calls of sub-agents.

A client is shown a child's pending call as if the send had made it, but the real result goes to the child's log.
"""

from collections.abc import Iterable

from everloop.domain.call import Answer
from everloop.domain.call_outcome import DENIED
from everloop.features.chats.logs import ChatReply
from everloop.protocols.pieces import ToolReturned

_ANSWERED = "Answered. The result goes to the sub-agent or the task."


def stand_in_results(reply: ChatReply, answers: Iterable[Answer]) -> list[ToolReturned]:
    """Make a stand-in result for each answered call of a child, which the client would otherwise show as running."""
    if not reply.answered_message:
        return []
    own = {call.id for call in reply.answered_message.tool_calls or ()}
    return [_stand_in(answer) for answer in answers if answer.tool_call_id not in own]


def _stand_in(answer: Answer) -> ToolReturned:
    if answer.approve is False:
        return ToolReturned(answer.tool_call_id, DENIED, True, "denied")
    return ToolReturned(answer.tool_call_id, _ANSWERED, False, None)
