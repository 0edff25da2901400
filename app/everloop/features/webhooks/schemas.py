"""The requests and responses of the webhook routes."""

from datetime import datetime
from typing import Annotated, get_args

from pydantic import AfterValidator, Field
from yarl import URL

from everloop.api.schemas.views import View, at, one_of
from everloop.domain.fields import StrictModel
from everloop.domain.page import Paging
from everloop.domain.secrets import MASK
from everloop.domain.webhook import DeliveryStatus, WebhookEvent


def _validate_url(text: str) -> str:
    url = URL(text := text.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("give a URL that begins with http:// or https:// and names a host")
    if url.user or url.password:
        raise ValueError("the URL is shown in lists, so leave credentials out and check the signature instead")
    if MASK in text:
        raise ValueError(f"{MASK} stands for a stored value; give the key itself")
    return text


class NewWebhook(StrictModel):
    url: Annotated[str, Field(max_length=2048), AfterValidator(_validate_url)]
    events: list[WebhookEvent] = Field(list(get_args(WebhookEvent)), min_length=1, max_length=100)
    include_silent: bool = Field(False, description="If true, `send.completed` is sent for silent wake-ups too.")


class WebhookView(View):
    id: str
    url: str
    events: list[str]
    include_silent: bool
    created_at: datetime
    disabled_at: datetime | None = Field(description="When its URL answered 410. It gets nothing until it is enabled.")
    throttled_until: datetime | None = Field(description="The end of the last pause that its URL asked for.")


class CreatedWebhookView(WebhookView):
    secret: str = Field(
        description="The key that signs deliveries, as Standard Webhooks defines. No other route shows it."
    )


class DeliveryQuery(Paging):
    status: DeliveryStatus | None = None


class DeliveryView(View):
    id: str = Field(description="Its `webhook-id` header, the same on every attempt.")
    type: str = one_of(WebhookEvent)
    session_id: str = at("public_session_id")
    send_index: int
    status: str = one_of(DeliveryStatus)
    attempts: int
    next_attempt_at: datetime | None = at("due_at")
    last_attempt_at: datetime | None = at("attempted_at")
    response_status: int | None = Field(description="The HTTP status of the last attempt, if it was answered.")
    error: str | None = Field(description="Why the last attempt failed.")
    created_at: datetime
