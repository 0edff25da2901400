"""Recognises a call that repeats one whose outcome is unknown.

A session and its descendants share what they know, since a model can repeat a call through a task or a sub-agent.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from everloop.domain.call import Call
from everloop.domain.jsontext import Json
from everloop.domain.session import Session

_DIGEST_LENGTH = 32


@dataclass(frozen=True, slots=True)
class UnknownOutcome:
    """A call that may or may not have taken effect."""

    tool_call_id: str
    name: str
    key: str
    """The idempotency key that the call ran with."""
    fingerprint: str


def fingerprint(session: Session, name: str, arguments: Json) -> str:
    """Return the text that calls share if they have the same root session, tool and arguments, as JSON values."""
    text = json.dumps([name, _without_needless_fractions(arguments)], sort_keys=True)
    return moved_to(session, sha256(text.encode()).hexdigest())


def moved_to(session: Session, fingerprint: str) -> str:
    """Return the fingerprint that the same call has in this session, which may be a fork or an import."""
    return f"{session.workspace_name} {fingerprint[-_DIGEST_LENGTH:]}"


def _without_needless_fractions(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_needless_fractions(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_needless_fractions(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def visible_id(session: Session, call: Call) -> str:
    """Return the call id that tools and hooks see. In a background task, that is the id of the parent's call."""
    lineage = session.lineage
    return lineage.call_id if lineage and lineage.kind == "task" and not lineage.deferred else call.id


def step_key(session: Session) -> str:
    """Return the id of a `tool` node's first call, which is the idempotency key of all its attempts."""
    return f"call_{session.public_id.partition('_')[2]}"


def new_key(session: Session, call: Call) -> str:
    """Return the idempotency key of a call that repeats no interrupted one."""
    # A tool may fail after part of its work, such as a charge, which the node's next attempt must not do again.
    return step_key(session) if session.lineage and session.lineage.kind == "tool" else visible_id(session, call)


def still_unknown(calls: Iterable[Call]) -> list[UnknownOutcome]:
    """Return the interrupted calls among these, except those whose key has since been given a result."""
    calls = list(calls)
    known_keys = {call.key for call in calls if call.outcome == "known"}
    return [
        UnknownOutcome(call.id, call.name, call.key, call.fingerprint)
        for call in calls
        if call.key and call.fingerprint and call.key not in known_keys
    ]
