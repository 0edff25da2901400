"""The hook that tells the model what state its shell is in, and which of its processes have ended."""

from functools import partial

from everloop.domain.errors import Problem
from everloop.domain.log import log
from everloop.domain.reminder import BriefingItem, Reminder
from everloop.domain.session import Session
from everloop.domain.text import clean, shorten
from everloop.hooks.points import ModelBeforePoint
from everloop.store import messages
from everloop.store.database import Database, retry_on_outage
from everloop.workspace.shells.pool import Shells
from everloop.workspace.shells.record import Process, Record

_NAME = "shell"
_FRESH = "The shell is in the workspace's folder, with no exported variables or background processes of yours."
# Between the message that a prompt ends with and the reply to it, only a few can come.
_SEARCHED_MESSAGES = 20


async def remind_of_shell(db: Database, shells: Shells, point: ModelBeforePoint) -> None:
    session = point.context.session
    try:
        record = await shells.current(session)
        if untold := [process for process in record.processes if process.ending and not process.is_told]:
            told = {process.id for process in untold if await _was_shown(db, session, process)}
            point.reminders += [_ending(process) for process in untold if process.id not in told]
            await shells.change(session, partial(_note_offer, {each.id for each in untold}, told, session.last_seq))
    except Problem as problem:
        # The conversation can go on, and the next command will say what is wrong.
        log.warning("a shell's record could not be used", session=session.public_id, cause=problem.detail)
        return
    # A fresh shell is mentioned only to correct what the prompt says, as in a fork.
    summary = _summary(record)
    item = BriefingItem(Reminder(_NAME, "state", summary or _FRESH), "changed" if summary else "outdated")
    point.briefings.append(lambda _: [item])


def _summary(record: Record) -> str:
    facts = {
        "Working folder": record.state.folder and record.state.quoted_folder,
        "Exported": ", ".join(sorted(record.state.exported.keys() - {"OLDPWD"})),
        "Running": ", ".join(f"process {process.label}" for process in record.running),
    }
    return clean(" ".join(f"{name}: {shorten(text, 1600)}." for name, text in facts.items() if text))


def _ending(process: Process) -> Reminder:
    # A fork's history may hold the ending of another process with the same id.
    return Reminder(_NAME, f"{process.id} {process.started_at.isoformat()}", clean(process.status))


async def _was_shown(db: Database, session: Session, process: Process) -> bool:
    """Return whether a stored reply has followed the ending. The round that offered it may have failed or crashed."""
    if (after := process.offered_after) is None:
        return False
    later = await retry_on_outage(partial(messages.between, db, session.id, after, after + _SEARCHED_MESSAGES))
    return any(_ending(process) in (message.reminders or ()) for message in later)


def _note_offer(offered: set[int], told: set[int], last_seq: int, record: Record) -> None:
    for process in record.processes:
        if process.id in offered:
            process.is_told, process.offered_after = process.is_told or process.id in told, last_seq
