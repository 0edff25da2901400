"""Works out how the files differ between two checkpoints, and who made each difference."""

from dataclasses import dataclass, field

from everloop.workspace.checkpoints.entry import Change, Entry, Reason, is_folder, parents, reason_of
from everloop.workspace.checkpoints.history import History


@dataclass(slots=True)
class Difference:
    """One path at an earlier and at a later checkpoint."""

    old: Entry | None
    new: Entry | None
    authors_by_state: dict[Entry | None, frozenset[int]]
    guessed: set[Entry | None] = field(default_factory=set)
    """The states that hold a change whose author is a guess."""

    @property
    def is_guess(self) -> bool:
        return self.new in self.guessed

    @property
    def authors(self) -> frozenset[int]:
        """Everyone whose work is in the later state and not in the earlier one."""
        return self.authors_by_state[self.new]

    @property
    def is_new_folder(self) -> bool:
        return is_folder(self.new) and not is_folder(self.old)

    def add(self, change: Change) -> None:
        # A restore brings back a state together with its authors.
        goes_back = change.after == self.old or (change.is_restore and change.after in self.authors_by_state)
        if not goes_back:
            self.authors_by_state[change.after] = self.authors | {change.author}
            if change.is_guess or self.is_guess:
                self.guessed.add(change.after)
        self.new = change.after


@dataclass(slots=True)
class Comparison:
    covered: dict[str, Difference] = field(default_factory=dict)
    """The paths that differ, and are covered at both checkpoints."""
    left_out: dict[str, Difference] = field(default_factory=dict)
    """The other paths that differ."""
    not_covered: dict[str, Reason] = field(default_factory=dict)
    """What to tell the user: the paths that may differ unseen. Hidden and read-only paths are not among them."""


def compare(history: History, earlier: int, later: int) -> Comparison:
    differences: dict[str, Difference] = {}
    for change in history.store.changes(earlier, later):
        if change.path not in differences:
            differences[change.path] = Difference(change.before, change.before, {change.before: frozenset()})
        differences[change.path].add(change)
    # Git's folders are in nearly every workspace, so one is worth a mention only if it has come or gone.
    reasons = {path: reason_of(entry) for path, entry in history.store.uncovered().items() if entry.reason != "git"}
    comparison, blocked = Comparison(), set[str]()
    for path, difference in sorted(differences.items()):
        if difference.old == difference.new:
            continue
        # The rules may have changed since either checkpoint.
        is_protected = any(history.is_protected(path, is_folder(e)) for e in (difference.old, difference.new) if e)
        if not blocked.isdisjoint(parents(path)):
            comparison.left_out[path] = difference
        elif reason := "protected" if is_protected else reason_of(difference.new, difference.old):
            comparison.left_out[path], reasons[path] = difference, reason
            blocked.add(path)
        else:
            comparison.covered[path] = difference
    comparison.not_covered = {path: why for path, why in sorted(reasons.items()) if why and why != "protected"}
    return comparison
