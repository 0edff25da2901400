"""Gives new lines the file's indentation, when the model quoted the old lines with another."""

from bisect import bisect_left
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import chain, pairwise

_TAB_WIDTH = 4
# Any other step in the model's lines is alignment, which stays as it is.
_LEVEL_WIDTHS = (2, 4)
_SAMPLED_LINES = 1000


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


class Reindenter:
    """Learns from some lines, as the model quoted them and as the file has them, how the two indentations relate."""

    def __init__(self, file: list[str], quoted: list[str], actual: list[str], new: list[str]) -> None:
        """`quoted` and `actual` differ only in white space. `new` has the lines that will be indented."""
        self._sample = [line for line in file[:_SAMPLED_LINES] if line.strip()]
        self._quoted, self._actual = [*map(indent_of, quoted)], [*map(indent_of, actual)]
        self._filled = [index for index, line in enumerate(quoted) if line.strip()]
        self._by_indent: dict[str, list[int]] = defaultdict(list)
        for index in self._filled:
            self._by_indent[self._quoted[index]].append(index)
        theirs = sorted({*self._by_indent, *(indent_of(line) for line in new if line.strip())}, key=len)
        indents = chain((self._actual[index] for index in self._filled), map(indent_of, self._sample), theirs)
        self._fill = next(filter(None, indents), " ")[0]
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
        return self._guess_scale([*map(len, theirs)], "".join(theirs)[:1], *(levels or [(0, 0)])[0])

    def _guess_scale(self, widths: list[int], their_fill: str, quoted: int, actual: int) -> Fraction:
        """Compare one level of the file's with one of the model's, since the quoted lines are all at one depth."""
        ours = 1 if self._fill == "\t" else _level_width(self._sample)
        if their_fill == "\t":
            return Fraction(ours)
        steps = [(shallower, deeper - shallower) for shallower, deeper in pairwise(widths)]
        # A line that goes in goes by one level, but one that goes out may go by several.
        guesses = [step for shallower, step in steps if shallower >= quoted]
        guesses += [quoted // actual] if self._fill == "\t" and actual and not quoted % actual else []
        guesses += sorted(step for _, step in steps)
        usual = _LEVEL_WIDTHS if self._fill == " " else (*_LEVEL_WIDTHS, 8)
        default = ours if self._fill == " " else _TAB_WIDTH
        return Fraction(ours, next((guess for guess in guesses if guess in usual), default))


def _level_width(lines: list[str]) -> int:
    """Return the number of spaces by which a file's lines most often go in."""
    widths = (len(indent_of(line)) for line in lines)
    steps = Counter(deeper - width for width, deeper in pairwise(widths) if deeper > width + 1)
    return max(steps, key=lambda step: (steps[step], -step), default=_TAB_WIDTH)


def _nearest(indexes: list[int], near: int) -> int:
    at = bisect_left(indexes, near)
    return min(indexes[max(0, at - 1) : at + 1], key=lambda index: abs(index - near))
