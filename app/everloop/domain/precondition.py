"""Entity tags, and the conditions that keep a change from overwriting one that its author has not seen."""

from dataclasses import dataclass
from hashlib import sha256

from everloop.domain.errors import Problem

_ANY = "*"


class PreconditionFailed(Problem):
    """`If-Match` or `If-None-Match` does not hold, so nothing was changed."""

    status = 412

    def __init__(self, detail: str) -> None:
        super().__init__("precondition_failed", detail)


def entity_tag(*identity: object) -> str:
    """Return a quoted tag that differs whenever one of these values does."""
    return f'"{sha256(repr(identity).encode()).hexdigest()[:20]}"'


@dataclass(frozen=True, slots=True)
class Precondition:
    """A request's `If-Match` and `If-None-Match` headers."""

    if_match: str | None = None
    if_none_match: str | None = None

    def check(self, current: str | None, what: str) -> None:
        """Raise unless the change may go on. `current` is the resource's tag, or None if it does not exist."""
        if self.if_match is not None and not _matches(self.if_match, current):
            raise PreconditionFailed(f"{what} has been {'changed' if current else 'deleted'} since it was read.")
        if self.if_none_match is not None and _matches(self.if_none_match, current):
            raise PreconditionFailed(f"{what} exists already.")


UNCONDITIONAL = Precondition()


def _matches(header: str, current: str | None) -> bool:
    # A proxy that compresses a response marks its tag as weak, and a shell may drop the quotes.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
    return current is not None and bool(tags & {_ANY, current.strip('"')})
