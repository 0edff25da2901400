"""Decide how far to shorten a window so that its prompt fits the token budget.

The history is shortened seldom and by a lot at once, which is called a batch. Between batches a prompt only grows at
its end, which keeps the provider's cache valid.
"""

from dataclasses import replace

from everloop.context import layout, shortening, tokens
from everloop.context.window import Window
from everloop.domain.context import ContextPolicy, Plan, Projection

# All of these are shares of the budget. A batch starts when the prompt reaches SHORTEN_AT.
SHORTEN_AT = 0.75
# Folds run in the background, so once a session needs them, batches start earlier to give each fold time to finish.
SHORTEN_AT_ONCE_FOLDED = 0.5
# A batch projects sends until the history is this small.
SHORTEN_TO = 0.3
# A batch leaves the last send whole if it is no larger than this.
LAST_SEND_SHARE = 0.1
# A fold leaves about this much of the newest history unfolded.
UNFOLDED_SHARE = 0.1
# The running send may always use this share of the limit.
RUNNING_SHARE = 0.6

# These two are shares of the room for the running send's rounds. If shortening old results frees less than the first,
# the earlier rounds become a record too. Otherwise each batch would free less than the last, until every round had one.
MIN_FREED_SHARE = 1 / 3
RECORD_SHARE = 0.2
# The model's own request takes effect at once if it saves this many tokens for each that the provider must read again.
MIN_SAVED_PER_REREAD = 2

_MIN_SPILL_CHARS = 200
_MIN_RECORD_CHARS = 2000


class Planner:
    """Shortens a window step by step, and records the steps in `plan`. All sizes are in estimated tokens."""

    def __init__(
        self,
        window: Window,
        policy: ContextPolicy,
        start: Plan,
        budget: int,
        limit: int,
        for_running: int = 0,
        max_total: int = 0,
    ) -> None:
        """Start from the plan `start`, aiming for `budget` and allowing up to `limit`.

        The running send may use `for_running` on top of a history that is within the budget, up to `max_total` in all.
        """
        self.plan = start
        self.new_projections: list[Projection] = []
        """The projections that planning has made, which the caller must store."""
        self.fold_soon = False
        """Whether a background fold should start, because projecting no longer makes the history small enough."""
        self._window = window
        self._policy = policy
        self._budget = budget
        self._limit = limit
        self._for_running = for_running
        self._max_total = max_total
        self._render()

    @property
    def blocks(self) -> list[layout.Block]:
        """The prompt's blocks under the current plan."""
        return self._history + self._running

    @property
    def limit(self) -> int:
        """The size that the blocks may reach before the running send is shortened. Read it after `fit`."""
        history = min(layout.total_tokens(self._history), self._budget)
        return max(self._limit, min(self._max_total, history + self._for_running))

    def fit(self) -> int | None:
        """Apply every shortening that needs no fold. If a fold is still needed, return the `seq` that it must reach."""
        self._keep_history_short()
        if self.plan.numbered:
            self._apply_requests()
        allowed = min(layout.total_tokens(self._running), self._for_running)
        self._limit = max(
            self._limit, min(self._max_total, min(layout.total_tokens(self._history), self._budget) + allowed)
        )
        if not self._is_over_limit():
            return None
        share = max(self._limit - layout.total_tokens(self._history), int(self._limit * RUNNING_SHARE), allowed)
        self._make_room_in_running(share)
        if self._is_over_limit():
            self._project(keep=0, down_to=(self._limit - layout.total_tokens(self._running)) * SHORTEN_TO)
        self._fold_rounds(max(self._limit - layout.total_tokens(self._history), share))
        if self._is_over_limit() and (self._window.projections or self._window.finished):
            room = self._limit - layout.total_tokens(self._running)
            return fold_point(self._window, self._policy.keep_unfolded_sends, self._budget, room)
        if self._is_over_limit():
            self._truncate_summary(max(0, self._limit - layout.total_tokens(self._running)))
        return None

    def _keep_history_short(self) -> None:
        """Project a batch of finished sends if the prompt has passed the threshold, even though it may still fit."""
        mode, keep = self._policy.mode, self._policy.keep_verbatim_sends
        if mode == "projected":
            self._project(keep := keep or 0, down_to=0)
        threshold = SHORTEN_AT_ONCE_FOLDED if self._window.fold else SHORTEN_AT
        size = layout.total_tokens(self.blocks)
        if self._for_running:
            # The running send has its own allowance, so its rounds do not start a batch. A batch would invalidate the
            # provider's cache and the model's earlier reasoning.
            size = layout.total_tokens(self._history) + layout.input_tokens(self._window)
        if mode == "slice" or not self._history or size < self._budget * threshold:
            return
        if keep is None:
            # The next input most often refers to the last reply.
            keep = int(self._history[-1].tokens <= self._budget * LAST_SEND_SHARE)
        self._project(keep, down_to=self._budget * SHORTEN_TO)
        self.fold_soon = layout.total_tokens(self._history) > self._budget * SHORTEN_TO

    def _project(self, keep: int, down_to: float) -> None:
        """Project the oldest sends until the history is `down_to` tokens, leaving the newest `keep` sends whole."""
        if self._policy.mode not in ("auto", "projected"):
            return
        finished, size = self._window.finished, layout.total_tokens(self._history)
        for send in finished[: max(0, len(finished) - keep)]:
            if size <= down_to:
                break
            size -= layout.verbatim_block(self._window, self.plan, send).tokens
            self.new_projections.append(projection := self._window.project(send))
            size += tokens.of_text(projection.text)
            self.plan = replace(self.plan, projected=projection.last_seq)
        if len(finished) != len(self._window.finished):
            self._render()

    def _apply_requests(self) -> None:
        """Shorten the results that the model asked to have shortened, if that is cheap or a batch is due anyway."""
        latest, earlier = max(shortening.requests(self._window.messages), default=0), self.plan.requested
        if latest <= earlier:
            return
        before = layout.messages(self.blocks)
        is_batch = self.new_projections or layout.total_tokens(self.blocks) > self.limit
        self._update_plan(requested=latest)
        after = layout.messages(self.blocks)
        pairs = enumerate(zip(before, after, strict=True))
        reread = tokens.of_messages(after[next((n for n, (old, new) in pairs if old.text != new.text), len(after)) :])
        saved = tokens.of_messages(before) - tokens.of_messages(after)
        if not is_batch and saved < reread * MIN_SAVED_PER_REREAD:
            self._update_plan(requested=earlier)

    def _make_room_in_running(self, share: int) -> None:
        """If the running send exceeds `share`, shorten it by enough for many more rounds to fit."""
        if layout.total_tokens(self._running) <= share or not (ends := self._round_ends()[:-1]):
            return
        self._shorten_old_results(share)
        room = share - layout.input_tokens(self._window)
        is_tight = share - layout.total_tokens(self._running) < room * MIN_FREED_SHARE
        if is_tight and self._tokens_of_rounds_up_to(ends[-1]) > room * MIN_FREED_SHARE:
            self._fold_rounds_up_to(ends[-1], share)

    def _fold_rounds_up_to(self, end: int, share: int) -> None:
        if end > self.plan.rounds_folded:
            chars = int((share - layout.input_tokens(self._window)) * RECORD_SHARE) * tokens.CHARS_PER_TOKEN
            self._update_plan(rounds_folded=end, record_chars=max(chars, _MIN_RECORD_CHARS))

    def _shorten_old_results(self, share: int) -> None:
        """If the running send exceeds `share`, shorten the large results of all but its last round."""
        if layout.total_tokens(self._running) > share and (ends := self._round_ends()[:-1]):
            self._update_plan(shrunk=max(self.plan.shrunk, ends[-1]))

    def _fold_rounds(self, share: int) -> None:
        """Shorten the running send until it fits in `share`.

        First the earlier rounds are replaced by a record, then the last round's results are truncated further, and
        finally the last round is replaced too.
        """
        ends = self._round_ends()
        self._shorten_old_results(share)
        if (
            layout.total_tokens(self._running) > share
            and ends[:-1]
            and self._tokens_of_rounds_up_to(ends[-2]) > share // 2
        ):
            self._fold_rounds_up_to(ends[-2], share)
        spill_chars = self.plan.spill_chars
        while ends and layout.total_tokens(self._running) > share and self.plan.spill_chars > _MIN_SPILL_CHARS:
            self._update_plan(spill_chars=max(_MIN_SPILL_CHARS, self.plan.spill_chars * 2 // 3))
        if ends and layout.total_tokens(self._running) > share and self.plan.rounds_folded < ends[-1]:
            self._update_plan(rounds_folded=ends[-1], spill_chars=spill_chars)
            self._fold_rounds(share)

    def _tokens_of_rounds_up_to(self, end: int) -> int:
        shown = (message for block in self._running for message in block.messages)
        return tokens.of_messages(message for message in shown if message.role != "user" and message.seq <= end)

    def _truncate_summary(self, room: int) -> None:
        """Truncate the fold or working set until the prompt fits. This is the last resort."""
        chars = room * tokens.CHARS_PER_TOKEN
        while self._is_over_limit() and self.plan.summary_chars != 0:
            self._update_plan(summary_chars=chars)
            chars = chars * 2 // 3

    def _round_ends(self) -> list[int]:
        """Return the last `seq` of each round of the running send.

        A cut there never separates a call from its result.
        """
        return list({m.round: m.seq for m in self._window.running if m.role != "user"}.values())

    def _is_over_limit(self) -> bool:
        return layout.total_tokens(self.blocks) > self._limit

    def _update_plan(self, **changes: int) -> None:
        self.plan = replace(self.plan, **changes)  # type: ignore[arg-type]
        self._render()

    def _render(self) -> None:
        self._history = layout.history_blocks(self._window, self.plan)
        self._running = layout.running_blocks(self._window, self.plan)


def fold_point(window: Window, keep: int, budget: int, room: int | None = None) -> int | None:
    """Return the `seq` that a fold should reach, or None if no send needs folding.

    The newest `keep` sends stay unfolded, unless they are too large for `room` tokens.
    """
    sends = [(projection.last_seq, tokens.of_text(projection.text)) for projection in window.projections]
    sends += [(send[-1].seq, tokens.of_messages(send)) for send in window.finished]
    unfolded_tokens = 0
    for kept, (last_seq, size) in enumerate(reversed(sends)):
        unfolded_tokens += size
        too_large = room is not None and (unfolded_tokens > room * SHORTEN_AT or kept == len(sends) - 1)
        if too_large or (kept >= keep and unfolded_tokens > budget * UNFOLDED_SHARE):
            return last_seq
    return None
