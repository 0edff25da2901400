"""Shows the model the text or the file that it probably meant, so that it can correct itself in one call."""

from itertools import islice
from pathlib import PurePosixPath

from rapidfuzz import fuzz, process

from everloop.domain.errors import NotFound
from everloop.workspace.folder import MOUNT, ConfinedFolder
from everloop.workspace.globs import SKIPPED_BY_GLOBSTAR

_MIN_SCORE = 60
_MIN_NAME_SCORE = 70
_PROBES, _PLACES_PER_PROBE = 3, 20
_COMPARED_LINE_CHARS, _COMPARED_CHARS = 200, 4000
_SHOWN_LINES, _SHOWN_LINE_CHARS = 30, 300
_SEARCHED_NAMES, _SHOWN_NAMES = 20_000, 3


def nearest_lines(lines: list[str], wanted: list[str]) -> str | None:
    """Return a sentence with the numbered lines that are most like `wanted`, or None if none are close."""
    filled = [index for index, line in enumerate(wanted) if line.strip()]
    if not filled:
        return None
    have, want = (
        [line.strip()[:_COMPARED_LINE_CHARS] for line in each] for each in (lines, wanted[filled[0] : filled[-1] + 1])
    )

    def likeness(start: int) -> float:
        return fuzz.ratio(*("\n".join(each)[:_COMPARED_CHARS] for each in (have[start : start + len(want)], want)))

    starts = {
        max(0, index - offset)
        for offset in sorted(range(len(want)), key=lambda offset: -len(want[offset]))[:_PROBES]
        for _, _, index in process.extract(want[offset], have, scorer=fuzz.ratio, limit=_PLACES_PER_PROBE)
    }
    start = max(sorted(starts), key=likeness, default=0)
    if likeness(start) < _MIN_SCORE:
        # The model may have quoted only a part of a line.
        longer = {index: line for index, line in enumerate(have) if len(line) > len(want[0]) and len(want) == 1}
        if not (part := process.extractOne(want[0], longer, scorer=fuzz.partial_ratio, score_cutoff=_MIN_NAME_SCORE)):
            return None
        start = part[2]
    found = lines[start : start + len(want)]
    # In a long passage, the part to show is where the difference is.
    differs = next(
        (offset for offset, pair in enumerate(zip(have[start:], want, strict=False)) if len(set(pair)) > 1), 0
    )
    skipped = max(0, min(differs - 2, len(found) - _SHOWN_LINES))
    rows = enumerate(found[skipped : skipped + _SHOWN_LINES], start + skipped + 1)
    return "The nearest text is:\n" + "\n".join(f"{number}\t{line[:_SHOWN_LINE_CHARS]}" for number, line in rows)


def require_path(folder: ConfinedFolder, path: str) -> None:
    """Raise `missing_file` unless there is a file or folder at the path."""
    with folder.locate(path) as resolved:
        if not resolved.status:
            raise missing_file(folder, path)


def missing_file(folder: ConfinedFolder, path: str) -> NotFound:
    """Return the error for a path that does not exist, with the nearest paths that do."""
    found = islice(folder.walk("", lambda parts: parts[-1] not in SKIPPED_BY_GLOBSTAR), _SEARCHED_NAMES)
    wanted = PurePosixPath(path.removeprefix(f"{MOUNT}/").casefold())
    scores = {}
    for other in (resolved.path for resolved in found):
        if (score := fuzz.ratio(wanted.name, other.casefold().rpartition("/")[2])) >= _MIN_NAME_SCORE:
            scores[other] = score + fuzz.ratio(str(wanted), other.casefold())
    nearest = sorted(scores, key=lambda other: -scores[other])[:_SHOWN_NAMES]
    advice = f" The nearest: {', '.join(nearest)}" if nearest else ""
    return NotFound("file_not_found", f"The workspace has no {path}.{advice}")
