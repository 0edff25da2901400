"""An approver's edit of a call's arguments."""

import json
from dataclasses import dataclass
from typing import Any

from everloop.domain.jsontext import Json, dump
from everloop.domain.lenient_json import parse_object


@dataclass(frozen=True, slots=True)
class Edit:
    """Both versions of a call's arguments, as JSON text, and who changed them."""

    by: str
    before: str
    """The arguments that the first approver was shown. Hooks may have made them differ from the model's."""
    after: str
    public: bool = False
    """Whether end users may see the edit."""

    def applied_to(self, written: Json) -> Json:
        """Return the model's own arguments with the same changes. What hooks added is not the model's to know."""
        changed, removed = self._difference()
        return {name: value for name, value in written.items() if name not in removed} | changed

    @property
    def note(self) -> str:
        """What the model is told, ahead of the call's result."""
        changed, removed = self._difference()
        changes = [f"set {dump(changed)}"] * bool(changed) + [f"removed {', '.join(removed)}"] * bool(removed)
        if not changes:
            return ""
        return (
            f"<An approver changed your arguments: they {' and '.join(changes)}. The result is the changed call's.>\n"
        )

    def _difference(self) -> tuple[Json, list[str]]:
        before, after = parse_object(self.before) or {}, parse_object(self.after) or {}
        changed = {name: new for name, new in after.items() if name not in before or not is_same(before[name], new)}
        return changed, [name for name in before if name not in after]


def is_same(one: Any, other: Any) -> bool:
    """Return whether two JSON values are equal. Python alone would count true as equal to 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
