"""Cuts a session's contents back to one send, for a fork."""

from datetime import datetime

from everloop.domain.errors import NotFound
from everloop.domain.send import Notice
from everloop.domain.usage import Usage
from everloop.features.histories.contents import Contents

_MAX_LISTED_CHARS = 1000


async def truncate(original: Contents, index: int) -> Contents:
    """Return the contents up to the end of send `index`, with a warning for what is lost or cannot be turned back.

    Timers and pending calls are left out, because they could act a second time. So are the records of hooks, and
    the session's total usage.
    """
    fork = Contents(original.spool)
    head = fork.head = original.head
    fork.messages = original.messages
    head.session.usage, head.session.projected_through = Usage(), 0

    count, end, time, has_inputs = await _find_cut(original, index)
    await _copy_entries(original, fork, time)
    if time and head.workspace:
        head.warnings.append(Notice("workspace_is_current", "The workspace is copied as it is now."))
    if has_inputs and not time:
        head.warnings.append(Notice("inputs_left_out", "The inputs that were waiting their turn were left out."))
    if original.timers:
        head.warnings.append(Notice("timers_left_out", "The original's timers were left out."))

    kept_sends, later_files = set(), set[str]()
    async for spooled, size in original.sends:
        send = spooled.send
        if len(fork.sends) == count:
            later_files.update(file.id for file in send.files)
            continue
        send.agent, send.inbox = 0, []
        send.status = "running" if send.status == "waiting" else send.status
        send.superseded_at = send.superseded_at if (send.superseded_at or 0) < end else None
        await fork.add_send(spooled, size)
        kept_sends.add(send.index)
    await _copy_files(original, fork, later_files)
    kept_folds = {0}
    async for fold, size in original.folds:
        # Such a fold moved facts into entries that are left out, so the fork must fold those sends again.
        lost_its_entries = time and fold.strategy == "agentic" and fold.created_at >= time
        if fold.last_seq < end and not (fold.discarded or lost_its_entries):
            await fork.folds.append(fold, size)
            kept_folds.add(fold.number)
    await _copy_rounds(original, fork, kept_sends, kept_folds)
    return fork


async def _copy_files(original: Contents, fork: Contents, left_out: set[str]) -> None:
    if not left_out:
        fork.files = original.files
        return
    async for file, size in original.files:
        if file.id not in left_out:
            await fork.files.append(file, size)


async def _copy_rounds(original: Contents, fork: Contents, sends: set[int], folds: set[int]) -> None:
    """Copy the records of the rounds whose prompts the fork can rebuild, with the texts that they refer to."""
    hashes = set[str]()
    async for record, size in original.rounds:
        if record.send_index in sends and record.plan.fold in folds:
            hashes.update(record.plan.texts.values())
            await fork.rounds.append(record, size)
    async for (hash_, text), size in original.prompt_texts:
        if hash_ in hashes:
            await fork.prompt_texts.append((hash_, text), size)


async def _find_cut(original: Contents, index: int) -> tuple[int, int, datetime | None, bool]:
    """Return how many sends are kept, their last `seq`, when the next one started, and whether any input is waiting.

    The sends that have started come first.
    """
    count, end, is_found, has_inputs = 0, 0, not index, False
    async for (send, _, last_seq), _ in original.sends:
        has_inputs |= send.status == "queued" or bool(send.inbox and not send.ended_at)
        if send.started_at and is_found:
            return count, end, send.started_at, has_inputs
        if send.started_at:
            count, end, is_found = count + 1, max(end, last_seq), send.index == index
    if not is_found:
        raise NotFound("send_not_found", f"The session has no send {index} that has started.")
    return count, end, None, has_inputs


async def _copy_entries(original: Contents, fork: Contents, time: datetime | None) -> None:
    """Copy the entries that were created before `time`, if there is one. No earlier text of an entry is stored."""
    changed = []
    async for entry, size in original.entries:
        if not time or entry.created_at < time:
            await fork.entries.append(entry, size)
            changed += [entry.path] if time and entry.updated_at >= time else []
    if changed:
        message = f"These entries have changed since that send, and are copied as they are now: {', '.join(changed)}"
        fork.head.warnings.append(Notice("entries_changed", f"{message[:_MAX_LISTED_CHARS]}."))
