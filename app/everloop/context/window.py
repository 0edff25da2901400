"""The part of a session's log that is held in memory to build prompts."""

from dataclasses import dataclass, field
from typing import Any

from everloop.context import shortening
from everloop.context.projection import Projector, group_by_send
from everloop.domain.context import Fold, Projection, WorkingSet
from everloop.domain.message import Message


@dataclass(slots=True)
class Window:
    """The history that a prompt can use: a fold, then projections, then whole messages, from oldest to newest.

    In `slice` mode a working set replaces the history. A window's size depends on the token budget, and not on the
    session's length.
    """

    send_index: int
    """The index of the running send."""
    projector: Projector = field(default_factory=Projector)
    fold: Fold | None = None
    projections: list[Projection] = field(default_factory=list)
    working_set: WorkingSet | None = None
    messages: list[Message] = field(default_factory=list)
    """The messages that no fold, projection or working set replaces. The running send's messages come last."""
    pointers: dict[int, Message] = field(default_factory=dict)
    """A cache of shortened tool results by `seq`, so that each is shortened once and not in every round."""
    blocks: dict[tuple[int, ...], Any] = field(default_factory=dict)
    """A cache of the blocks that finished sends were last rendered as."""
    _requested: tuple[int, frozenset[int]] = (0, frozenset())
    """The last argument and result of `requested_results`."""

    @property
    def finished(self) -> list[list[Message]]:
        """The messages of finished sends, grouped by send."""
        return group_by_send([message for message in self.messages if message.send_index != self.send_index])

    @property
    def running(self) -> list[Message]:
        """The messages of the running send."""
        return [message for message in self.messages if message.send_index == self.send_index]

    def requested_results(self, up_to: int) -> frozenset[int]:
        """Return the `seq` of each result that the model had asked to shorten by message `up_to`."""
        if self._requested[0] != up_to:
            made = (seqs for seq, seqs in shortening.requests(self.messages).items() if seq <= up_to)
            self._requested = up_to, frozenset(seq for seqs in made for seq in seqs)
        return self._requested[1]

    def project(self, send: list[Message]) -> Projection:
        """Replace a send's messages with its projection, and return that. `send` must be the oldest finished send."""
        self.projections.append(projection := self.projector(send))
        del self.messages[: len(send)]
        return projection

    def apply_fold(self, fold: Fold) -> None:
        """Switch to a new fold, and drop the projections and messages that it covers."""
        self.fold = fold
        self.projections = [projection for projection in self.projections if projection.last_seq > fold.last_seq]
        self.messages = [message for message in self.messages if message.seq > fold.last_seq]
