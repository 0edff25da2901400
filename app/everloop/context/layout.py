"""Render a window as the messages of a prompt, shortened as a plan says.

The same window and plan always give the same messages, so a past prompt can be rebuilt from its stored plan.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from everloop.context import reminders, shortening, tokens
from everloop.context import slice as slices
from everloop.context.digest import HEAD_SHARE, head_and_tail
from everloop.context.edits import with_note
from everloop.context.projection import Projector, input_text, recall_pointer, shorten_message
from everloop.context.repair import valid_history
from everloop.context.window import Window
from everloop.domain.content import text_of, text_parts
from everloop.domain.context import Plan
from everloop.domain.file import is_link, medium
from everloop.domain.message import Message
from everloop.domain.prompt import Injection

VERSION = 2
"""The renderer's version, which each round records. Raise it when the same window and plan would render differently."""

_POINTER_CHARS = 300
_OUR_CLOSING_TAGS = re.compile(r"</(?=\s*(?:record|notice)\b)", re.IGNORECASE)


@dataclass(slots=True)
class Block:
    """One section of a prompt, such as the fold or one send, with its estimated token count."""

    source: str
    """The name of the section, as shown when a prompt is explained."""
    messages: list[Message]
    send_index: int | None = None
    omits_content: bool = False
    """Whether the block omits something that the log holds."""
    tokens: int = field(init=False)

    def __post_init__(self) -> None:
        self.tokens = tokens.of_messages(self.messages)


def total_tokens(blocks: Sequence[Block]) -> int:
    """Return the estimated tokens of all the blocks."""
    return sum(block.tokens for block in blocks)


def input_tokens(window: Window) -> int:
    """Return the estimated tokens of the running send's inputs, with what the service adds to them."""
    return tokens.of_messages(valid_history([message for message in window.running if message.role == "user"]))


def history_blocks(window: Window, plan: Plan) -> list[Block]:
    """Render the finished sends: the working set or fold, then the projections, then the sends that are still whole."""
    blocks = []
    if window.working_set:
        for name, text in slices.sections(window.working_set, plan.summary_chars):
            blocks.append(_record_block(f"slice.{name}", name, text))
    if fold := window.fold:
        text = fold.text if plan.summary_chars is None else head_and_tail(fold.text, plan.summary_chars, "…")
        blocks.append(_record_block("fold", f"sends up to #{fold.last_send}, summarised", text))
    if window.projections:
        text = "\n".join(projection.text for projection in window.projections)
        blocks.append(_record_block("projections", "earlier sends, shortened", text))
    positions = plan.shrunk, plan.requested, plan.withdrawn, plan.links_dropped, plan.media_dropped
    # A send's key holds only the parts of the plan that affect it, so its block is reused until one of them changes.
    sends = {
        (send[0].seq, plan.spill_chars, plan.numbered, *(seq if seq >= send[0].seq else 0 for seq in positions)): send
        for send in window.finished
    }
    window.blocks = {key: window.blocks.get(key) or verbatim_block(window, plan, send) for key, send in sends.items()}
    return blocks + list(window.blocks.values())


def running_blocks(window: Window, plan: Plan) -> list[Block]:
    """Render the running send. Its rounds up to `plan.rounds_folded` are replaced by a short record."""
    send = window.running
    folded = [message for message in send if message.seq <= plan.rounds_folded and message.role != "user"]
    if not folded:
        return [verbatim_block(window, plan, send, "current")]
    inputs = [message for message in send if message.seq <= plan.rounds_folded and message.role == "user"]
    text = "\n".join(Projector(_POINTER_CHARS).lines(folded))
    gap = f"\n… [recall_send {window.send_index}]\n"
    chars = min(plan.spill_chars, plan.record_chars or plan.spill_chars)
    return [
        verbatim_block(window, plan, inputs, "current"),
        _record_block("folded_rounds", "your work so far on this send", head_and_tail(text, chars, gap)),
        verbatim_block(window, plan, [message for message in send if message.seq > plan.rounds_folded], "current"),
    ]


def notice_blocks(items: Sequence[Injection], source: str = "tail") -> list[Block]:
    """Render each injected item as a notice block for the end of the prompt.

    With the source "tail" a notice is for one call only. With "reminder" it also appears in later prompts.
    """
    return [Block(item.name, [_notice_message(item, source)]) for item in items]


def messages(blocks: Sequence[Block]) -> list[Message]:
    """Flatten blocks into the prompt's messages.

    Consecutive messages of one kind from the service are merged, because some chat templates require roles to
    alternate.
    """
    joined: list[Message] = []
    for message in (message for block in blocks for message in block.messages):
        if joined and message.source == joined[-1].source and message.source in ("record", "reminder", "tail"):
            joined[-1] = replace(message, text=f"{joined[-1].text}\n{message.text}")
        else:
            joined.append(message)
    return joined


def verbatim_block(window: Window, plan: Plan, send: list[Message], source: str = "verbatim") -> Block:
    """Render one send message by message, with its large results and dropped media shortened as the plan says."""
    send = [with_note(message) for message in send]
    shown = list(_shorten_results(window, plan, [_without_dropped_media(message, plan) for message in send]))
    omits_content = any(rendered is not original for rendered, original in zip(shown, send, strict=True))
    if plan.numbered:
        shown = [shortening.with_number(m) if shortening.can_be_shortened(m) else m for m in shown]
    valid = [each for message in valid_history(shown) for each in _with_reminders(message, plan)]
    return Block(source, valid, send[0].send_index if send else window.send_index, omits_content)


def _is_shrunk(window: Window, plan: Plan, message: Message) -> bool:
    return message.seq <= plan.shrunk or message.seq in window.requested_results(plan.requested)


def _with_reminders(message: Message, plan: Plan) -> list[Message]:
    """Return the reminders that were stored on a reply, followed by the reply."""
    if not message.reminders or message.seq <= plan.withdrawn:
        return [message]
    return [*(_notice_message(item, "reminder") for item in reminders.as_notices(message.reminders)), message]


def _without_dropped_media(message: Message, plan: Plan) -> Message:
    if not message.parts or message.seq > max(plan.links_dropped, plan.media_dropped):
        return message
    drops_all = message.seq <= plan.media_dropped
    parts = [
        {"type": "text", "text": f"\n<{medium(part)} that can no longer be shown>"}
        if medium(part) and (drops_all or is_link(part))
        else part
        for part in message.parts
    ]
    if parts == message.parts:
        return message
    return replace(message, text=text_of(parts), parts=parts if any(map(medium, parts)) else None)


def _shorten_results(window: Window, plan: Plan, send: list[Message]) -> Iterator[Message]:
    """Yield the send's messages, with long tool results truncated or replaced by a digest and a pointer."""
    last_reply_seq = max((message.seq for message in send if message.role == "assistant"), default=0)
    for message in send:
        length = len(message.text) if message.role == "tool" else 0
        # Media that no model has answered may be what the provider refused. Keeping it would fail every later prompt.
        is_unanswered = message.parts and message.seq > last_reply_seq and message.send_index != window.send_index
        if length and message.parts and (_is_shrunk(window, plan, message) or is_unanswered):
            text = shorten_message(message, _POINTER_CHARS).removesuffix(recall_pointer(message)) + recall_pointer(
                message
            )
            yield replace(message, text=text, parts=None)
        elif length > shortening.LARGE_RESULT_CHARS and _is_shrunk(window, plan, message):
            if message.seq not in window.pointers:
                window.pointers[message.seq] = replace(message, text=shorten_message(message, _POINTER_CHARS))
            yield window.pointers[message.seq]
        elif length > plan.spill_chars:
            start = int(plan.spill_chars * HEAD_SHARE)
            gap = f"\n…{length - plan.spill_chars} characters from offset {start}{recall_pointer(message)}…\n"
            text = head_and_tail(message.text, plan.spill_chars, gap)
            images = [part for part in message.parts or () if part["type"] != "text"]
            yield replace(message, text=text, parts=[*text_parts(text), *images] if images else None)
        elif is_unanswered:
            yield replace(message, text=input_text(message, len(message.text)), parts=None)
        else:
            yield message


def _notice_message(item: Injection, source: str) -> Message:
    return Message("user", source, _wrap_in_tag("notice", "name", item.name, item.content))


def _record_block(source: str, label: str, text: str) -> Block:
    """Return a block of shortened history, wrapped in a `<record>` tag."""
    return Block(source, [Message("user", "record", _wrap_in_tag("record", "of", label, text))], omits_content=True)


def _wrap_in_tag(tag: str, attribute: str, label: str, text: str) -> str:
    """Wrap text in a tag, escaped so that text from users and tools cannot close the tag."""
    label, text = re.sub(r'["<>]', "_", label), _OUR_CLOSING_TAGS.sub(r"<\\/", text)
    return f'<{tag} {attribute}="{label}">\n{text}\n</{tag}>'
