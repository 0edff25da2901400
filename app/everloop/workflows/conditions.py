"""Compares a value with the cases of a `branch`, or with the values that end a `repeat`."""

from functools import cache
from typing import Any

from everloop.context.child_report import SEPARATOR
from everloop.workflows.references import as_text


class Matcher:
    """Finds the choice that a value stands for. It caches, since a loop may test one long text many times."""

    def __init__(self) -> None:
        self._readings = cache(_loose_readings)

    def case(self, keys: list[str], text: str) -> int:
        """Return the position of the key that matches the text, or `len(keys)` if none does."""
        if text in keys:
            return keys.index(text)
        loose = [_normalised(key) for key in keys]
        return next((loose.index(reading) for reading in self._readings(text) if reading in loose), len(keys))

    def is_among(self, value: Any, choices: list[Any]) -> bool:
        """Return whether the value is one of these texts, numbers, booleans and nulls."""
        if isinstance(value, dict | list):
            return False
        keys = [_scalar_text(choice) for choice in choices]
        return self.case(keys, _scalar_text(value)) < len(keys)


def _loose_readings(text: str) -> tuple[str, str]:
    # A leaf's output may begin with remarks that it made between tool calls, so its last paragraph is tried too.
    return _normalised(text), _normalised(text.strip().rpartition(SEPARATOR)[2])


def _normalised(text: str) -> str:
    """Remove the capital letter and the full stop that a model's one-word answer may come with."""
    return text.strip().removesuffix(".").casefold()


def _scalar_text(value: Any) -> str:
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
