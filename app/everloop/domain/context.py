"""The settings and records that determine how much of a session's log goes into a prompt."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import Field

from everloop.domain.clock import now
from everloop.domain.fields import StrictModel
from everloop.domain.usage import Usage

Mode = Literal["auto", "verbatim", "projected", "slice"]
"""How finished sends appear in a prompt.

`auto` shortens them as the budget requires, `verbatim` never makes projections, `projected` makes them at once, and
`slice` shows a working set in place of the history.
"""
FoldStrategy = Literal["summary", "agentic", "extractive"]
"""How a fold is written: by a model, by a model that may also save entries (`agentic`), or without a model."""

BUDGET_TOKENS = 24_000
SPILL_CHARS = 16_000
"""The default length above which a prompt shows only the start and end of a tool result."""


class ContextPolicy(StrictModel):
    """Settings for how a session's history is shortened to fit in a prompt."""

    mode: Mode = "auto"
    budget_tokens: int | None = Field(
        None,
        ge=200,
        le=10**7,
        description="The tokens for everything except instructions, tools and output. If left out, finished sends "
        "get 24,000, and the running send gets half of the model's window if that is known, up to 128,000.",
    )
    keep_verbatim_sends: int | None = Field(
        None,
        ge=0,
        le=1000,
        description="How many of the newest sends are shown in full, as long as they fit. In `auto` mode the default "
        "is one, if that send is small.",
    )
    keep_unfolded_sends: int = Field(
        4, ge=0, le=1000, description="How many of the newest sends are left out of folds, as long as they fit."
    )
    fold_strategy: FoldStrategy = "summary"
    fold_model: str | None = Field(
        None, min_length=1, description="The model that writes folds. The default is the agent's model."
    )
    projection_chars: int = Field(
        300, ge=50, le=100_000, description="How many characters of a tool result or a reply a projection keeps."
    )
    spill_chars: int = Field(
        SPILL_CHARS,
        ge=500,
        le=10**7,
        description="A tool result with more characters than this is cut to its start and end.",
    )
    entries_tokens: int = Field(
        4000, ge=50, le=10**6, description="The tokens for entries. They never get more than a quarter of the budget."
    )
    timestamps: bool = Field(True, description="Whether the model is told when each input arrived.")
    briefing: bool = Field(
        True,
        description="Whether a model with a workspace is told its AGENTS.md, git state and file map.",
    )

    @property
    def budget(self) -> int:
        return self.budget_tokens or BUDGET_TOKENS

    @property
    def entries_budget(self) -> int:
        return min(self.entries_tokens, self.budget // 4)


@dataclass(frozen=True, slots=True)
class ContextHorizon:
    """The positions in a session's log up to which each kind of shortening applies.

    The positions move in large steps, so that consecutive prompts start the same and providers can cache them.
    """

    fold: int = 0
    """The number of the fold in use, or 0 if there is none."""
    last_fold: int = 0
    """A counter that each fold and each edit increments. A fold is stored only if this has not changed meanwhile."""
    projected: int = 0
    """Sends up to this `seq` are shown as projections."""
    shrunk: int = 0
    """Large tool results up to this `seq` are replaced by a short reference."""
    rounds_folded: int = 0
    """The running send's rounds up to this `seq` are shown as a digest."""
    record_chars: int = 0
    """The length to which that digest is cut, if it is not 0. It is chosen once, so that the digest stays the same."""
    requested: int = 0
    """The model's own requests to shorten results have taken effect up to this `seq`."""
    withdrawn: int = 0
    """Reminders up to this `seq` are no longer shown."""
    links_dropped: int = 0
    """Links to media up to this `seq` are shown as labels, since a provider could not use one."""
    media_dropped: int = 0
    """All media up to this `seq` are shown as labels."""
    token_ratio: float = 1
    """The provider's token count divided by our estimate of it."""
    windows: dict[str, int] = field(default_factory=dict)
    """The context window sizes that providers gave in overflow errors, by model name."""
    guessed_windows: dict[str, int] = field(default_factory=dict)
    """Estimated window sizes, by model name, for overflow errors that gave no size."""


HORIZON_POSITIONS = (
    "projected",
    "shrunk",
    "rounds_folded",
    "record_chars",
    "requested",
    "withdrawn",
    "links_dropped",
    "media_dropped",
)
"""The fields that are copied from a `Plan` back to the `ContextHorizon` once a provider accepts the prompt."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A description from which one round's prompt can be rebuilt. It refers to the log, so it is always small."""

    last_seq: int
    """The `seq` of the last message in the prompt."""
    mode: Mode = "auto"
    # The positions below mean the same as in `ContextHorizon`.
    fold: int = 0
    projected: int = 0
    shrunk: int = 0
    rounds_folded: int = 0
    record_chars: int = 0
    requested: int = 0
    withdrawn: int = 0
    links_dropped: int = 0
    media_dropped: int = 0
    spill_chars: int = SPILL_CHARS
    summary_chars: int | None = None
    """The length to which the fold or the slice is truncated, if it is too large itself."""
    numbered: bool = False
    """Whether large results are shown with their numbers, because the model may ask to shorten them."""
    texts: dict[str, str] = field(default_factory=dict)
    """The hashes of the texts that come from neither the log nor the agent spec, keyed by their part in the prompt."""


@dataclass(frozen=True, slots=True)
class Projection:
    """A short form of one finished send, made from its messages without a model."""

    send_index: int
    version: int
    first_seq: int
    last_seq: int
    text: str


@dataclass(frozen=True, slots=True)
class Fold:
    """A summary that replaces all the sends up to `last_send` in prompts."""

    number: int
    last_send: int
    last_seq: int
    """The `seq` of the last message that the fold covers."""
    strategy: FoldStrategy
    text: str
    model: str | None = None
    usage: Usage = Usage()
    discarded: bool = False
    """Whether the fold is out of date, because an edit superseded a send that it covers."""
    created_at: datetime = field(default_factory=now)


@dataclass(slots=True)
class WorkingSet:
    """The bounded summary of the log up to `last_seq` that `slice` mode shows. It can be rebuilt from the log."""

    version: int
    last_seq: int = 0
    sends: int = 0
    """How many sends the summary covers."""
    goal: str = ""
    requirements: list[str] = field(default_factory=list)
    plan: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    exchanges: list[str] = field(default_factory=list)
    """The input and the reply of each of the latest sends."""
    actions: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Recent calls, with how often each was made and how often it failed."""
    error: tuple[str, str] | None = None
    """The name of a tool whose last call failed, and its error text."""
    pointers: list[str] = field(default_factory=list)
    """One line for each recent send, with its index and a digest of its input."""
