"""Puts a workspace's files back as they were at a checkpoint. Everything here blocks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from stat import S_IWUSR

from msgspec.structs import replace

from everloop.domain.errors import Conflict
from everloop.domain.jsontext import dump
from everloop.domain.text import clean
from everloop.workspace.checkpoints.comparison import Comparison, compare
from everloop.workspace.checkpoints.entry import UNSURE, Entry, Reason, is_folder, parents
from everloop.workspace.checkpoints.history import History
from everloop.workspace.checkpoints.store import Intent, Label, Store
from everloop.workspace.checkpoints.targets import Target, resolve
from everloop.workspace.git.sandboxed import swept_afterwards
from everloop.workspace.journal import File, Folder, Link

MAX_LISTED = 1000
_MAX_NAMED = 20


@dataclass(slots=True)
class Plan:
    """What a restore does. Each list of paths is sorted."""

    entries: dict[str, Entry | None] = field(default_factory=dict)
    """The paths to change, and what each will hold."""
    kept: list[str] = field(default_factory=list)
    """The paths that only somebody else has changed, which stay as they are."""
    conflicts: list[str] = field(default_factory=list)
    """The paths where the session's work cannot be undone without losing somebody else's."""
    overwritten: list[str] = field(default_factory=list)
    """The paths where a forced restore discards somebody else's work."""
    not_covered: dict[str, Reason] = field(default_factory=dict)
    before: int | None = None
    """The checkpoint that has the files as they were just before the restore, once it has been made."""


def plan_restore(history: History, session: int, target: Target, force: bool) -> Plan:
    """Scan the files, and work out a restore. Raise `Conflict` if it would lose a change that is not the session's."""
    latest = history.record()
    comparison = compare(history, resolve(history, session, target), latest)
    plan = Plan(not_covered=comparison.not_covered)
    for path, difference in comparison.covered.items():
        if force or difference.authors == {session}:
            plan.entries[path] = difference.old
        elif difference.authors.isdisjoint({session, UNSURE}):
            plan.kept.append(path)
        else:
            plan.conflicts.append(path)
    _keep_folders_in_use(plan, comparison)
    if not plan.conflicts:
        plan.conflicts = [
            path for path, entry in plan.entries.items() if entry and _has_no_place(path, plan, comparison)
        ]
    if plan.conflicts:
        raise _conflict(sorted(plan.conflicts), plan.kept)
    plan.overwritten = [path for path in plan.entries if comparison.covered[path].authors != {session}]
    return plan


def restore(history: History, label: Label, target: Target, force: bool) -> Plan:
    """Restore the files, whole or not at all, between two new checkpoints. `label` is that of the second."""
    plan, store = plan_restore(history, label.session, target, force), history.store
    plan.before = store.add(Label(label.session, "before_restore", label.send_index), [])
    store.commit()
    label = replace(label, notice=_notice(plan, target))

    def begin() -> None:
        # Copying the contents takes time, in which somebody may have saved a file.
        assert plan.before
        changed = {change.path for change in store.changes(plan.before, history.record())}
        if overtaken := sorted(changed & plan.entries.keys()):
            raise _conflict(overtaken, plan.kept)
        store.intend(Intent(label, {os.fsencode(path): entry for path, entry in plan.entries.items()}))
        store.commit()

    with _staging_folder(history) as folder, swept_afterwards(history.workspace):
        stage = partial(_stage, store, folder)
        entries = _read_only_parents(plan, store) | plan.entries
        contents = {path: stage(number, entry) for number, (path, entry) in enumerate(entries.items())}
        history.workspace.unguarded_journal.apply(contents, begin)
    history.record()
    return plan


def _keep_folders_in_use(plan: Plan, comparison: Comparison) -> None:
    """Take out of the plan the removal of each folder in which something stays."""
    with_kept = {parent for path in plan.kept for parent in parents(path)}
    with_uncovered = {parent for path, each in comparison.left_out.items() if each.new for parent in parents(path)}
    with_reported = {parent for path in plan.not_covered for parent in parents(path)}
    for path in sorted((with_kept | with_uncovered) & plan.entries.keys()):
        difference = comparison.covered[path]
        if not is_folder(difference.new) or is_folder(difference.old):
            continue
        del plan.entries[path]
        if path in with_uncovered:
            if difference.old or path not in with_reported:
                plan.not_covered[path] = "not_empty"
        elif difference.old:
            plan.conflicts.append(path)


def _has_no_place(path: str, plan: Plan, comparison: Comparison) -> bool:
    """Return whether somebody has removed the folder that a path would go back into."""
    parent = path.rpartition("/")[0]
    return parent in comparison.covered and parent not in plan.entries and not is_folder(comparison.covered[parent].new)


def _read_only_parents(plan: Plan, store: Store) -> dict[str, Entry | None]:
    """Return the folders that the journal has to make writable for a moment, as it does with those that it is given."""
    entries = {path: store.entry(os.fsencode(path)) for path in {path.rpartition("/")[0] for path in plan.entries}}
    return {path: entry for path, entry in entries.items() if entry and is_folder(entry) and not entry.mode & S_IWUSR}


@contextmanager
def _staging_folder(history: History) -> Iterator[Path]:
    folder = history.workspace.path / "checkpoints" / "staging"
    # A process that died may have left one.
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _stage(store: Store, folder: Path, number: int, entry: Entry | None) -> File | Link | Folder | None:
    if entry is None:
        return None
    if entry.kind == "folder":
        return Folder(entry.mode)
    if entry.kind == "link":
        return Link(os.fsdecode(b"".join(store.content(entry))))
    with (folder / str(number)).open("xb") as file:
        file.writelines(store.content(entry))
    return File(folder / str(number), entry.mode)


def _conflict(paths: list[str], kept: list[str]) -> Conflict:
    detail = (
        f"Somebody else has changed {named(paths)}, so nothing was restored. "
        "Forcing the restore discards their changes, there and in any other file."
    )
    return Conflict("workspace_changed", detail, paths=listed(paths), kept=listed(kept))


def _notice(plan: Plan, target: Target) -> str:
    if not plan.entries:
        return ""
    notice = f"The user has restored the workspace's files to {target}. This changed {named(list(plan.entries))}."
    if plan.kept:
        notice += f" Their own changes to {named(plan.kept)} were kept."
    return f"{notice} Git's history was not restored. Read a file again before you rely on it."


def listed(paths: list[str]) -> list[str]:
    """Return as many paths as a response lists, as text that JSON can hold."""
    return [clean(path) for path in paths[:MAX_LISTED]]


def named(paths: list[str]) -> str:
    """Return the first few paths for a sentence. They are quoted, since a name may hold any text."""
    names = ", ".join(dump(clean(path)[:200]) for path in paths[:_MAX_NAMED])
    return names if len(paths) <= _MAX_NAMED else f"{names} and {len(paths) - _MAX_NAMED:,} more"
