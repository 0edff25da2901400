"""The one list of what an end user may see.

`shown` builds a new object from the fields that are listed here, so a new field, event or type is hidden until someone
lists it. `api/visibility.py` applies it to whatever a route returns, and `SessionStream` to every event.
"""

from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, TypeVar, cast, get_origin, get_type_hints

from everloop.domain.call import Pending, Result
from everloop.domain.caller import USER_PREFIX, Caller
from everloop.domain.edit import Edit
from everloop.domain.entry import Entry
from everloop.domain.errors import Problem
from everloop.domain.event import Channel, Event
from everloop.domain.file import Upload
from everloop.domain.jsontext import Json
from everloop.domain.message import Message, ToolCall
from everloop.domain.page import Page
from everloop.domain.permissions import Ask, RememberedApproval
from everloop.domain.search import Hit
from everloop.domain.send import InboxItem, Notice, Options, Parking, Send
from everloop.domain.session import OpenedBy, Session
from everloop.domain.task import Task
from everloop.domain.timer import Timer, TimerInSession
from everloop.domain.usage import Usage
from everloop.domain.user_budget import BUDGET_SPENT, BudgetStatus

T = TypeVar("T")

HIDDEN = "<private>"
"""Stands in for a hidden text or name, so that a client still sees that something happened there."""

# The timer routes give an end user no hidden timer, and `_shown` refuses one.
_TIMER_FIELDS = (
    *("id", "name", "input", "next_at", "cron", "timezone", "follows_session", "every_seconds", "jitter_seconds"),
    *("new_session", "cancel_on_user_input", "public", "created_by", "paused_by", "last_send", "last_session"),
    *("created_at", "ended_at", "options"),
)

# These fields are copied as they are. The functions below add those that depend on their content.
_FIELDS: dict[type, tuple[str, ...]] = {
    Session: (
        *("public_id", "status", "title", "preview", "agent", "pinned_version", "user_id"),
        *("timezone", "created_at", "active_at", "restored_at", "last_reply_at", "unread", "read_through"),
    ),
    Send: (
        *("public_session_id", "index", "source", "status", "ending", "phase", "rounds"),
        *("agent_id", "first_event", "settled_event", "superseded_at", "dismissed", "silent"),
        *("created_at", "started_at", "last_progress_at", "ended_at"),
    ),
    Parking: ("since", "retry_at", "deadline", "child_id"),
    Options: ("client_id", "unattended"),
    InboxItem: ("content", "source"),
    Usage: ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "estimated"),
    Message: (
        *("seq", "send_index", "round", "role", "source", "tool_call_id", "is_error", "partial", "superseded"),
        *("outcome", "public", "private", "created_at"),
    ),
    ToolCall: ("id", "public", "for_user", "private"),
    Pending: ("tool_call_id", "kind", "child_id", "public", "private"),
    Ask: ("by", "expires_at", "remember", "interruption", "repeats", "edit_by"),
    Edit: ("before", "after", "public"),
    RememberedApproval: ("id", "tool", "scope", "granted_by"),
    Event: ("number", "attempt", "type", "send_index"),
    Upload: ("id", "filename", "media_type", "data", "created_at"),
    OpenedBy: ("session_id", "timer_id"),
    Timer: _TIMER_FIELDS,
    TimerInSession: (*_TIMER_FIELDS, "public_session_id", "agent", "user_id"),
    Hit: ("score",),
    Entry: (
        *("id", "path", "body", "summary", "kind", "scope", "pinned", "fidelity", "agent", "author"),
        *("noted_by", "created_at", "updated_at"),
    ),
    BudgetStatus: ("user", "source", "max_cost", "period", "spent", "resets_at"),
    Page: ("next_cursor",),
}

# A child's reply is a tool result of its parent, so these are copied only from a send of the user's own session.
_FIELDS_OF_OWN_SEND = ("agent", "agent_version", "output_text", "output", "files")

# An event of any other type is not sent. Each type lists the keys of its data that are copied.
_EVENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("send.queued", "send.started", "send.resumed", "send.waiting"), ()),
    **dict.fromkeys(("send.parked", "send.unparked"), ()),
    **dict.fromkeys(("send.completed", "send.failed", "send.aborted", "message.created"), ()),
    "draft.reset": ("reason",),
    "tool.started": ("tool_call_id", "public"),
    "tool.progress": ("tool_call_id", "name", "text", "data", "public", "private"),
    "call.answered": ("tool_call_id",),
    "model.retrying": ("reason", "delay_seconds"),
    "child.started": ("child_id", "kind", "background", "tool_call_id"),
    "child.waiting": ("child_id", "kind"),
    "child.parked": ("child_id", "kind", "reason"),
    "child.ended": ("child_id", "kind", "status", "stop_reason"),
}

# Any other reason was written by an operator.
_ABORT_REASONS = (None, "stopped by request", "interrupted by a new send", "superseded", "withdrawn")

# The detail of these errors speaks only of the request, and of what the user can already see.
_DETAILED_ERRORS = frozenset(
    {
        *("bad_request", "invalid_json", "invalid_cursor", "invalid_request", "body_too_large", "operators_only"),
        *("agent_not_found", "session_not_found", "send_not_found", "file_not_found", "approval_not_found"),
        *("session_exists", "session_busy", "session_waiting", "nothing_to_resume", "send_superseded"),
        *("nothing_to_withdraw", "timer_not_found", "timer_ambiguous", "too_many_timers"),
        *("agent_mismatch", "idempotency_conflict", "queue_full", "rate_limited", "database_unavailable", "detached"),
        *("session_held", "missing_scope", BUDGET_SPENT, "task_not_found", "entry_not_found", "precondition_failed"),
    }
)
_ERROR_MEMBERS = ("errors", "session_id", "send_index")
_PAGE_MEMBERS = ("next_cursor", "event_cursor")


class NotListed(TypeError):
    """A value is of a kind that this module cannot filter, so none of it may be shown."""


def for_caller(caller: Caller, value: T) -> T:
    """Return the value whole to an operator, and its listed parts to an end user."""
    return shown(value) if caller.user else value


def shown(value: T) -> T:
    """Return a copy with only what an end user may see. Raise `NotListed` for a value that has no fields to list."""
    return cast(T, _shown(value))


def shown_send(send: Send, of_child: bool) -> Send:
    """Return the send as an end user sees it. They get a child's send when they answer a call of background work."""
    # The chat protocols need to know that there is a schema, and not what it says.
    schema: Json | None = None if send.options.output_schema is None else {}
    return _copy(
        send,
        _FIELDS[Send] + (() if of_child else _FIELDS_OF_OWN_SEND),
        options=_copy(send.options, _FIELDS[Options], output_schema=schema),
        inbox=[_copy(item, _FIELDS[InboxItem]) for item in send.inbox if item.source == "user" and not of_child],
        pending=shown(send.pending),
        usage=shown(send.usage),
        error=send.error and _error(send.error),
        parked=send.parked and _parking(send.parked),
        abort_reason=send.abort_reason if send.abort_reason in _ABORT_REASONS else HIDDEN,
    )


def shown_event(event: Event, of_child: bool) -> Event | None:
    """Return the event as an end user sees it, or None if it is not sent. Of a child they see only its status."""
    is_input_of_event = event.message and event.message.source == "event"
    if event.type not in _EVENTS or is_input_of_event or (of_child and not event.send):
        return None
    data = {key: event.data[key] for key in _EVENTS[event.type] if key in event.data}
    match event.type:
        case "tool.started":
            data["name"] = event.data["name"] if event.data.get("public") else HIDDEN
        case "tool.progress" if data["private"] or not data["public"]:
            return None
        case "model.retrying":
            data["model"] = HIDDEN
        case "child.started":
            data |= {"node": None, "title": None}
        case "child.waiting":
            data |= {"node": None, "pending": _pending_as_data(event.data["pending"])}
        case "child.ended" | "child.parked":
            data["node"] = None
    send = event.send and shown_send(event.send, of_child)
    return _copy(event, _FIELDS[Event], data=data, message=shown(event.message), send=send)


def shows_channel(channel: Channel, public_reasoning: bool, of_child: bool) -> bool:
    """Return whether an end user is streamed this channel of a draft."""
    return not of_child and (channel == "text" or (channel == "reasoning" and public_reasoning))


def dialogue_text(message: Message) -> str:
    """Return the text of a user's own input or of a reply, which is all that an end user's search may know of."""
    return message.text if message.role == "assistant" or (message.role, message.source) == ("user", "user") else ""


def shows_file(upload: Upload) -> bool:
    """Return whether an end user may download a file of their session."""
    return not upload.hidden


def trim_problem(problem: Problem) -> None:
    """Remove from an error what an end user may not see. Its status and its code stay."""
    extra = {key: problem.extra[key] for key in _ERROR_MEMBERS if key in problem.extra}
    if "pending" in problem.extra:
        extra["pending"] = _pending_as_data(problem.extra["pending"])
    problem.extra = extra
    if problem.code not in _DETAILED_ERRORS:
        problem.detail = f"The request could not be carried out: {problem.code.replace('_', ' ')}."


def _shown(value: Any) -> Any:
    match value:
        case None:
            return None
        case list():
            return [_shown(item) for item in value]
        case {"data": list(items)}:
            return {"data": _shown(items)} | {key: value[key] for key in _PAGE_MEMBERS if key in value}
        case Session():
            return _session(value)
        case Send():
            return shown_send(value, of_child=value.source == "parent")
        case Message():
            return _message(value)
        case ToolCall():
            return _tool_call(value)
        case Pending():
            return _pending(value)
        case Task():
            return _task(value)
        case Entry() if not value.public:
            raise NotListed("a hidden entry")
        case Timer() if value.is_hidden:
            raise NotListed("a hidden timer")
        case _ if is_dataclass(value):
            # Any other dataclass shows its listed fields, if it has any, and the objects that it holds.
            held = {f.name: _shown(part) for f in fields(value) if _holds_objects(part := getattr(value, f.name))}
            return _copy(value, _FIELDS.get(type(value), ()), **held)
    raise NotListed(type(value).__name__)


def _session(session: Session) -> Session:
    own = {key: by for key, by in session.remembered.items() if by == f"{USER_PREFIX}{session.user_id}"}
    return _copy(
        session,
        _FIELDS[Session],
        status=session.status_for_user,
        queued=session.queued_for_user,
        usage=shown(session.usage),
        remembered=own,
        opened_by=shown(session.opened_by),
    )


def _task(task: Task) -> Task:
    """A task's title holds its arguments as hooks left them, so a public tool's name stands in for it."""
    call, answer, lineage = task.call, task.answer, task.session.lineage
    session = _copy(
        task.session,
        ("public_id", "created_at"),
        title=call.name if call and call.public and not call.private else HIDDEN,
        lineage=lineage and _copy(lineage, ("kind", "send_index", "call_id")),
        usage=shown(task.session.usage),
    )
    result = task.result and Result(task.result.text if answer and answer.public else HIDDEN, task.result.is_error)
    return Task(session, shown_send(task.send, of_child=True), task.outcome, result)


def _error(error: Notice) -> Notice:
    """Trying again does not help a user whose budget is spent, so they are told when it resets."""
    return error if error.code == BUDGET_SPENT else Notice(error.code, "The reply could not be made. Try again.")


def _parking(parking: Parking) -> Parking:
    error = Notice(parking.error.code, "The model cannot answer just now. The reply will follow when it can.")
    return _copy(parking, _FIELDS[Parking], error=error, model=HIDDEN)


def _message(message: Message) -> Message:
    listed, is_public = _FIELDS[Message], message.public and not message.private
    if message.role == "assistant":
        reasoning = message.reasoning if is_public else None
        return _copy(message, (*listed, "text", "files"), reasoning=reasoning, tool_calls=shown(message.tool_calls))
    edit = _edit(message.edit) if message.edit and message.edit.public else None
    if (message.role, message.source) == ("user", "user") or (message.is_from_tool and is_public):
        return _copy(message, (*listed, "text", "parts"), edit=edit)
    return _copy(message, listed, text=HIDDEN, edit=edit)


def _edit(edit: Edit) -> Edit:
    return _copy(edit, _FIELDS[Edit], by=edit.by if edit.by.startswith(USER_PREFIX) else HIDDEN)


def _tool_call(call: ToolCall) -> ToolCall:
    if (call.public or call.for_user) and not call.private:
        return _copy(call, (*_FIELDS[ToolCall], "name", "arguments"))
    return _copy(call, _FIELDS[ToolCall], name=HIDDEN, arguments="{}")


def _pending(call: Pending) -> Pending:
    if (call.public or call.is_for_user) and not call.private:
        ask = call.ask and _copy(call.ask, (*_FIELDS[Ask], "preview"))
        return _copy(call, (*_FIELDS[Pending], "name", "arguments"), ask=ask)
    # A user who must approve a private call is told which tool it is.
    name = call.name if call.is_for_user else HIDDEN
    return _copy(call, _FIELDS[Pending], name=name, arguments="{}", ask=shown(call.ask))


def _pending_as_data(calls: list[Json]) -> list[Json]:
    return [_pending(Pending.from_event_data(call)).as_event_data() for call in calls]


def _holds_objects(value: Any) -> bool:
    return all(map(is_dataclass, value)) if isinstance(value, list) else is_dataclass(value)


def _copy(original: T, listed: tuple[str, ...], **given: Any) -> T:
    """Build a new object from the listed fields and the given values. Any other field is blank, or has its default."""
    kind: type = type(original)
    blanks = {name: blank() for name, blank in _required_fields(kind).items()}
    copied = {name: getattr(original, name) for name in listed}
    return cast(T, kind(**blanks | copied | given))


@cache
def _required_fields(kind: type) -> dict[str, Callable[[], Any]]:
    """Return a function that makes an empty value for each field that has no default."""
    types = {name: get_origin(hint) or hint for name, hint in get_type_hints(kind).items()}
    required = (each.name for each in fields(kind) if each.default is MISSING and each.default_factory is MISSING)
    return {name: types[name] if types[name] in (str, int, float, bool, list, dict) else NoneType for name in required}
