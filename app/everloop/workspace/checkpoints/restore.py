"""Puts a workspace's files back as they were at a checkpoint. Everything here blocks."""

import os
from dataclasses import dataclass, field
from stat import S_IWUSR
from typing import Literal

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

Force = bool | Literal["all"]
"""Whether to discard others' changes where they conflict with the session's. `all` discards the rest of them too."""


@dataclass(slots=True)
class Plan:
    """What a restore does. Each list of paths is sorted."""

    entries: dict[str, Entry | None] = field(default_factory=dict)
    """The paths to change, and what each will hold."""
    kept: list[str] = field(default_factory=list)
    """The paths that only somebody else has changed, which stay as they are."""
    overwritten: list[str] = field(default_factory=list)
    """The paths to change that hold somebody else's work, which only a forced restore discards."""
    during_commands: list[str] = field(default_factory=list)
    """The files to change that were written in a person's folder while a command ran, perhaps by that person."""
    not_covered: dict[str, Reason] = field(default_factory=dict)
    before: int | None = None
    """The checkpoint that has the files as they were just before the restore, once it has been made."""


def plan_restore(history: History, session: int, target: Target, force: Force) -> Plan:
    """Scan the files, and work out a restore. Raise `Conflict` if it would lose a change that is not the session's."""
    latest = history.record()
    comparison = compare(history, resolve(history, session, target), latest)
    covered, plan = comparison.covered, Plan(not_covered=comparison.not_covered)
    paths = {path for path, each in covered.items() if force == "all" or each.authors & {session, UNSURE}}
    others = covered.keys() - paths
    paths -= _folders_with_uncovered(paths, comparison, plan)
    paths |= _in_the_way(paths, others, comparison)
    plan.kept = sorted(others - paths)
    # A new folder stays if somebody else has put something in it.
    paths -= {parent for path in plan.kept for parent in parents(path) if parent in paths and not covered[parent].old}
    plan.entries = {path: covered[path].old for path in sorted(paths)}
    plan.overwritten = [path for path in plan.entries if covered[path].authors != {session}]
    if plan.overwritten and not force:
        raise _conflict(plan.overwritten, plan.kept)
    plan.during_commands = [path for path in plan.entries if covered[path].is_guess]
    return plan


def restore(history: History, label: Label, target: Target, force: Force) -> Plan:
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

    with swept_afterwards(history.workspace):
        entries = _read_only_parents(plan, store) | plan.entries
        history.workspace.unguarded_journal.apply({path: _content(store, e) for path, e in entries.items()}, begin)
    history.record()
    return plan


def _folders_with_uncovered(paths: set[str], comparison: Comparison, plan: Plan) -> set[str]:
    """Return the folders that cannot go, since they hold something that is not covered. Note them in the plan."""
    with_uncovered = {parent for path, each in comparison.left_out.items() if each.new for parent in parents(path)}
    with_reported = {parent for path in plan.not_covered for parent in parents(path)}
    folders = {path for path in with_uncovered & paths if comparison.covered[path].is_new_folder}
    for path in sorted(folders):
        if comparison.covered[path].old or path not in with_reported:
            plan.not_covered[path] = "not_empty"
    return folders


def _in_the_way(paths: set[str], others: set[str], comparison: Comparison) -> set[str]:
    """Return which of the others' changes have to be undone too, so that the paths can go back."""
    covered = comparison.covered
    needed = {parent for path in paths if covered[path].old for parent in parents(path)}
    removed_folders = {path for path in needed & others if not is_folder(covered[path].new)}
    replaced = {path for path in paths if covered[path].old and covered[path].is_new_folder}
    return removed_folders | {path for path in others if not replaced.isdisjoint(parents(path))}


def _read_only_parents(plan: Plan, store: Store) -> dict[str, Entry | None]:
    """Return the folders that the journal has to make writable for a moment, as it does with those that it is given."""
    entries = {path: store.entry(os.fsencode(path)) for path in {path.rpartition("/")[0] for path in plan.entries}}
    return {path: entry for path, entry in entries.items() if entry and is_folder(entry) and not entry.mode & S_IWUSR}


def _content(store: Store, entry: Entry | None) -> File | Link | Folder | None:
    if entry is None:
        return None
    if entry.kind == "folder":
        return Folder(entry.mode)
    if entry.kind == "link":
        return Link(os.fsdecode(b"".join(store.content(entry))))
    return File(store.content(entry), entry.mode)


def _conflict(paths: list[str], kept: list[str]) -> Conflict:
    detail = (
        f"Somebody else has changed {named(paths)}, so nothing was restored. "
        "Forcing the restore discards their changes to these paths, and keeps the rest."
    )
    return Conflict("workspace_changed", detail, paths=listed(paths), kept=listed(kept))


def _notice(plan: Plan, target: Target) -> str:
    if not plan.entries:
        return ""
    notice = f"The user has restored the workspace's files to {target}. This changed {named(list(plan.entries))}."
    if plan.kept:
        notice += f" Their own changes to {named(plan.kept)} were kept."
    if plan.not_covered:
        notice += f" Checkpoints do not cover {named(list(plan.not_covered))}, so the restore left them."
    return f"{notice} Git's history was not restored. Read a file again before you rely on it."


def listed(paths: list[str]) -> list[str]:
    """Return as many paths as a response lists, as text that JSON can hold."""
    return [clean(path) for path in paths[:MAX_LISTED]]


def named(paths: list[str]) -> str:
    """Return the first few paths for a sentence. They are quoted, since a name may hold any text."""
    names = ", ".join(dump(clean(path)[:200]) for path in paths[:_MAX_NAMED])
    return names if len(paths) <= _MAX_NAMED else f"{names} and {len(paths) - _MAX_NAMED:,} more"
