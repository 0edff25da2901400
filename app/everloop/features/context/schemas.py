"""The requests and responses of the routes that inspect a session's context."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, model_validator

from everloop.api.schemas.views import MessageView, UsageView, View, at, one_of
from everloop.domain.context import FoldStrategy, Mode
from everloop.domain.fields import StrictModel
from everloop.domain.jsontext import Json
from everloop.domain.search import Hit


class SearchQuery(StrictModel):
    q: str = Field(min_length=1, max_length=2000)
    limit: int = Field(10, ge=1, le=1000)


class ProjectionView(View):
    """The short form of a finished send, which is made without a model."""

    send_index: int
    version: int
    text: str


class FoldView(View):
    """A summary that replaces all the sends up to `through_send` in the prompt."""

    number: int
    through_send: int = at("last_send")
    strategy: str = one_of(FoldStrategy)
    model: str | None
    text: str
    usage: UsageView
    discarded: bool
    created_at: datetime


class HitView(MessageView):
    """A message that a search found, with its relevance."""

    session_id: str
    score: float

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, hit: object) -> object:
        if not isinstance(hit, Hit):
            return hit
        return dict(MessageView.model_validate(hit.message), session_id=hit.session.public_id, score=hit.score)


class BlockView(View):
    """One part of a prompt."""

    source: str = Field(
        description="`tools`, `instructions`, `fold`, `projections`, `slice.…`, `verbatim`, `current`, "
        "`folded_rounds`, or the name of something added at the tail, such as `entries`."
    )
    send_index: int | None
    tokens: int = Field(description="An estimate of the block's tokens.")
    text: str = Field(description="The block as readable text. `request` has the exact form.")


class PromptLimitsView(View):
    """The settings by which a round's prompt was shortened."""

    mode: Annotated[str, one_of(Mode)] = at("round", "plan", "mode")
    budget_tokens: int = at("policy", "budget", description="The tokens for the history.")
    window: int | None = at("round", "window", description="The model's window, if it was known.")
    spill_chars: int = at("round", "plan", "spill_chars", description="A longer tool result was cut to its ends.")
    projection_chars: int = at("policy", "projection_chars")
    keep_verbatim_sends: int | None = at("policy", "keep_verbatim_sends")
    keep_unfolded_sends: int = at("policy", "keep_unfolded_sends")


class ExplainedView(View):
    """The request that a provider was sent in one round, rebuilt from what is stored."""

    request: Json
    exact: bool = Field(description="True if the rebuilt request matches the hash of the one that was sent.")
    blocks: list[BlockView]
    first_changed_block: int | None = Field(
        description="The position of the first block that differs from the round before. Null in the first round."
    )
    limits: PromptLimitsView
    error: str | None = at("round", "error", description="An error code or `interrupted`, if no whole reply came.")
    model: str = at("round", "model")
    usage: UsageView = at("round", "usage")
