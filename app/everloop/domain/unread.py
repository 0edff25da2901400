"""Which of a session's replies its user has yet to read.

Sends can run out of index order, and one that has waited replies again. So a send's index is only how a client says
what it has read. Each send records the event of its latest reply, and is unread while that is after the session's
`read_event`.
"""

from collections.abc import Iterable, Mapping

from everloop.domain.call import Pending
from everloop.domain.message import Message
from everloop.domain.send import Send
from everloop.domain.session import Session

REMEMBERED_REQUESTS = 100


def is_reply(message: Message) -> bool:
    return message.role == "assistant" and bool(message.text.strip() or message.files)


def new_requests(send: Send, pending: Iterable[Pending]) -> list[str]:
    """Return the ids of the calls that the user is to answer and has not been told of. A client answers its tools."""
    for_user = (call.tool_call_id for call in pending if call.is_for_user and call.kind != "client_tool")
    return [id_ for id_ in for_user if id_ not in send.marks.asked]


def count_reply(session: Session, send: Send) -> None:
    """Record that the session's last event is a reply or a request of this send."""
    if session.lineage or send.superseded:
        return
    session.unread += (send.reply_event or 0) <= session.read_event
    send.reply_event = session.last_event


def unread_replies(session: Session, stored: Mapping[int, int], changed: Iterable[Send]) -> dict[int, int]:
    """Return the `reply_event` of each unread send by its index, given the stored ones and the uncommitted sends."""
    replies = dict(stored) | {send.index: 0 if send.superseded else send.reply_event or 0 for send in changed}
    return {index: event for index, event in replies.items() if event > session.read_event}


def mark_read(session: Session, through: int, replies: Mapping[int, int]) -> None:
    """Mark as read what the sends up to this index have said so far, and all that was said before it.

    The mark never moves back, so a tab that is out of date undoes nothing.
    """
    session.read_through = max(session.read_through, min(through, session.last_send))
    session.read_event = max([session.read_event, *(event for index, event in replies.items() if index <= through)])
    session.unread = sum(event > session.read_event for event in replies.values())
