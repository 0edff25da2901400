"""The `slice` context mode, which replaces a session's history with a working set of bounded size.

The working set holds the goal, requirements, plan, recent findings and the last few exchanges. It is updated from each
finished send, and from the `note` argument that the model may add to a tool call.
"""

import re
from collections.abc import Iterator, Sequence

from everloop.context import dates
from everloop.context.child_report import build_child_report
from everloop.context.digest import digest, head_and_tail
from everloop.context.edits import as_run
from everloop.context.projection import input_text, shorten_message
from everloop.domain import jsontext, lenient_json
from everloop.domain.context import WorkingSet
from everloop.domain.message import Message, ToolCall
from everloop.domain.text import shorten

VERSION = 3
"""The version of the working set's format. Raise it when the output changes, so that stored sets are rebuilt."""

NOTE_SCHEMA = {
    "type": "string",
    "description": "Optional, kept for later turns: a finding, or lines that begin goal:, require:, plan: or done:",
}
"""The schema of the `note` argument that tools gain in this mode."""

_GOAL_CHARS, _MESSAGE_CHARS, _ERROR_CHARS, _FINDING_CHARS, _ITEM_CHARS = 500, 800, 3000, 600, 200
_MAX_ITEMS, _MAX_FINDINGS, _MAX_EXCHANGES, _MAX_ACTIONS, _MAX_POINTERS = 20, 8, 4, 12, 12
_TRACKED_ACTIONS = 50
_NOTE_DIRECTIVE = re.compile(r"\s*(goal|require|plan|done)\s*:\s*(.+)", re.IGNORECASE)


def absorb_all(working_set: WorkingSet, sends: Sequence[Sequence[Message]]) -> None:
    """Update the working set in place from several finished sends, oldest first."""
    for send in sends:
        absorb(working_set, send)


def absorb(working_set: WorkingSet, send: Sequence[Message]) -> None:
    """Update the working set in place from one finished send."""
    tag = f"[#{send[0].send_index}]"
    results = {message.tool_call_id: message for message in send if message.role == "tool"}
    for call in (call for message in send for call in message.tool_calls or ()):
        _absorb_call(working_set, tag, call, results.get(call.id))
    inputs = [message for message in send if message.role == "user"]
    asked = " / ".join(input_text(message, _MESSAGE_CHARS) for message in inputs)
    replies = [message for message in send if message.role == "assistant" and message.text]
    answered = build_child_report(send, replies[-1].text) if replies else "(nothing)"
    if len(answered) > _MESSAGE_CHARS:
        answered = f"{digest(answered, _MESSAGE_CHARS)} [recall_send {send[0].send_index}]"
    source, date = (inputs[0].source, dates.label_of(inputs[0])) if inputs else ("user", "")
    if source == "user":
        working_set.goal = working_set.goal or shorten(asked, _GOAL_CHARS)
    exchange = f"{tag} {date}{source}: {head_and_tail(asked, _MESSAGE_CHARS + 50, '…')}\nassistant: {answered}"
    working_set.exchanges = [*working_set.exchanges, exchange][-_MAX_EXCHANGES:]
    pointer = f"{tag} {date}{digest(shorten(asked, 2000), 100)}"
    working_set.pointers = [*working_set.pointers, pointer][-_MAX_POINTERS - _MAX_EXCHANGES :]
    working_set.sends, working_set.last_seq = working_set.sends + 1, send[-1].seq


def sections(working_set: WorkingSet, limit: int | None) -> list[tuple[str, str]]:
    """Return the name and text of each non-empty section of the working set.

    If their total exceeds `limit` characters, the least important sections are truncated first.
    """
    repeated_or_failed = [
        f"{action}: made {made} times, failed {failed}"
        for action, (made, failed) in working_set.actions.items()
        if made > 1 or failed
    ]
    texts = {
        "goal": working_set.goal,
        "requirements": "\n".join(working_set.requirements),
        "plan": "\n".join(working_set.plan),
        "findings": "\n".join(working_set.findings),
        "exchanges": "\n".join(working_set.exchanges),
        "actions": "\n".join(repeated_or_failed[-_MAX_ACTIONS:]),
        "error": f"{working_set.error[0]}: {working_set.error[1]}" if working_set.error else "",
        "earlier": "\n".join(_earlier_send_lines(working_set)),
    }
    excess = sum(map(len, texts.values())) - limit if limit is not None else 0
    for name in ("earlier", "actions", "findings", "error", "exchanges", "plan", "requirements", "goal"):
        if excess > 0:
            texts[name], excess = texts[name][excess:], excess - len(texts[name])
    return [(name, text) for name, text in texts.items() if text]


def _earlier_send_lines(working_set: WorkingSet) -> Iterator[str]:
    if earlier := working_set.pointers[:-_MAX_EXCHANGES]:
        yield f"{working_set.sends - _MAX_EXCHANGES} earlier sends; recall searches them. The latest:"
        yield from earlier


def _absorb_call(working_set: WorkingSet, tag: str, call: ToolCall, result: Message | None) -> None:
    arguments = lenient_json.parse_object(as_run(call, result).arguments)
    note = arguments.pop("note", None) if arguments else None
    action = f"{call.name}({digest(jsontext.dump(call.arguments if arguments is None else arguments), _ITEM_CHARS)})"
    failed = result is None or result.is_error
    made, failures = working_set.actions.pop(action, (0, 0))
    working_set.actions = dict(
        [*working_set.actions.items(), (action, (made + 1, failures + failed))][-_TRACKED_ACTIONS:]
    )
    if result and failed:
        working_set.error = call.name, head_and_tail(result.text, _ERROR_CHARS - 1, "…")
    elif result:
        working_set.error = None if working_set.error and working_set.error[0] == call.name else working_set.error
        _add_finding(working_set, f"observed {tag} {action} → {shorten_message(result, _FINDING_CHARS, action)}")
    if isinstance(note, str):
        _absorb_note(working_set, tag, note)


def _absorb_note(working_set: WorkingSet, tag: str, note: str) -> None:
    """Apply a note's `goal:`, `require:`, `plan:` and `done:` lines, and keep its other lines as a finding."""
    claims = []
    for line in note.splitlines():
        if not (directive := _NOTE_DIRECTIVE.fullmatch(line)):
            claims.append(line)
            continue
        item = shorten(directive[2], _ITEM_CHARS)
        match directive[1].lower():
            case "goal":
                working_set.goal = shorten(directive[2], _GOAL_CHARS)
            case "require":
                working_set.requirements = list(dict.fromkeys([*working_set.requirements, item]))[-_MAX_ITEMS:]
            case "plan":
                working_set.plan = list(dict.fromkeys([*working_set.plan, item]))[-_MAX_ITEMS:]
            case _:
                working_set.plan = [step for step in working_set.plan if not step.lower().startswith(item.lower())]
                working_set.requirements = [
                    need for need in working_set.requirements if not need.lower().startswith(item.lower())
                ]
    if claim := shorten(" ".join(claims), _FINDING_CHARS):
        _add_finding(working_set, f"claimed {tag} {claim}")


def _add_finding(working_set: WorkingSet, finding: str) -> None:
    working_set.findings = [*working_set.findings, finding][-_MAX_FINDINGS:]
