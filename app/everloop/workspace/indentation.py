"""Gives new lines the file's indentation, when the model quoted the old lines with another."""

from bisect import bisect_left
from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

_TAB_WIDTH = 4


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


class Reindenter:
    """Learns from some lines, as the model quoted them and as the file has them, how the two indentations relate."""

    def __init__(self, quoted: list[str], actual: list[str], new: list[str]) -> None:
        """`quoted` and `actual` differ only in white space. `new` has the lines that will be indented."""
        self._quoted, self._actual = [*map(indent_of, quoted)], [*map(indent_of, actual)]
        self._filled = [index for index, line in enumerate(quoted) if line.strip()]
        self._by_indent: dict[str, list[int]] = defaultdict(list)
        for index in self._filled:
            self._by_indent[self._quoted[index]].append(index)
        theirs = sorted({*self._by_indent, *(indent_of(line) for line in new if line.strip())}, key=len)
        self._fill = "".join([*(self._actual[index] for index in self._filled), *theirs, " "])[0]
        self._scale = self._find_scale(theirs)

    def indent(self, line: str, near: int) -> str:
        """Return a new line as the file would have it. It takes the place of, or follows, the quoted line `near`."""
        if not (line.strip() and self._filled):
            return line
        own = indent_of(line)
        index = _nearest(self._by_indent.get(own) or self._filled, near)
        base, steps = self._actual[index], (len(own) - len(self._quoted[index])) * self._scale
        indent = base + self._fill * int(steps) if steps >= 0 else base[: max(0, len(base) + round(steps))]
        # What is left of a step is alignment, such as the space before the `*` of a comment.
        alignment = " " * int(steps % 1 / self._scale) if steps > 0 else ""
        return indent + alignment + line[len(own) :]

    def _find_scale(self, theirs: list[str]) -> Fraction:
        """Return how many characters of the file's indentation stand for one of the model's."""
        levels = sorted((len(indent), len(self._actual[indexes[0]])) for indent, indexes in self._by_indent.items())
        for (quoted, actual), (deeper_quoted, deeper_actual) in reversed([*pairwise(levels)]):
            if deeper_quoted > quoted + (self._fill == "\t") and deeper_actual > actual:
                return Fraction(deeper_actual - actual, deeper_quoted - quoted)
        if "".join(theirs)[:1] in ("", self._fill):
            return Fraction(1)
        if levels and all(levels[0]):
            return Fraction(levels[0][1], levels[0][0])
        steps = [len(deeper) - len(indent) for indent, deeper in pairwise(theirs) if len(deeper) > len(indent) + 1]
        return Fraction(1, min(steps, default=_TAB_WIDTH)) if self._fill == "\t" else Fraction(_TAB_WIDTH)


def _nearest(indexes: list[int], near: int) -> int:
    at = bisect_left(indexes, near)
    return min(indexes[max(0, at - 1) : at + 1], key=lambda index: abs(index - near))
