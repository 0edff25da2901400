"""The routes for webhooks and their deliveries."""

from typing import Annotated

from fastapi import Query

from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    IsRepeatDep,
    service,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.webhook import Delivery, Webhook
from everloop.features.webhooks.schemas import CreatedWebhookView, DeliveryQuery, DeliveryView, NewWebhook, WebhookView
from everloop.features.webhooks.service import WebhookService

router = v1_router("webhooks")

WebhookServiceDep = Annotated[WebhookService, service(WebhookService)]

_WEBHOOK = "/webhooks/{webhook_id}"
_NOT_FOUND = documented(NotFound)


@router.post(
    "/webhooks",
    status_code=201,
    response_model=CreatedWebhookView,
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body({"url": "https://shop.example/everloop", "events": ["send.waiting", "send.failed"]}),
)
async def create_webhook(
    caller: CallerDep, webhooks: WebhookServiceDep, key: IdempotencyKeyDep, body: NewWebhook
) -> Webhook:
    """Register a URL. From now on it gets a request for each of these events, in all the tenant's sessions."""
    return await webhooks.create(caller, body.url, list(dict.fromkeys(body.events)), body.include_silent, key)


@router.get("/webhooks", response_model=PageView[WebhookView])
async def list_webhooks(
    caller: CallerDep, webhooks: WebhookServiceDep, paging: Annotated[Paging, Query()]
) -> Page[Webhook]:
    """List the tenant's webhooks, without their secrets."""
    return await webhooks.page(caller, paging)


@router.get(_WEBHOOK, response_model=WebhookView, responses=_NOT_FOUND)
async def get_webhook(caller: CallerDep, webhooks: WebhookServiceDep, webhook_id: str) -> Webhook:
    """Get a webhook, without its secret."""
    return await webhooks.get(caller, webhook_id)


@router.delete(_WEBHOOK, status_code=204, responses=_NOT_FOUND)
async def delete_webhook(caller: CallerDep, webhooks: WebhookServiceDep, webhook_id: str) -> None:
    """Delete a webhook, with its past and pending deliveries."""
    await webhooks.delete(caller, webhook_id)


@router.post(_WEBHOOK + "/enable", response_model=WebhookView, responses=_NOT_FOUND)
async def enable_webhook(
    caller: CallerDep, webhooks: WebhookServiceDep, webhook_id: str, is_repeat: IsRepeatDep
) -> Webhook:
    """Deliver to a webhook again that was disabled, or that asked for a pause."""
    return await (webhooks.get if is_repeat else webhooks.enable)(caller, webhook_id)


@router.get(_WEBHOOK + "/deliveries", response_model=PageView[DeliveryView], responses=_NOT_FOUND)
async def list_deliveries(
    caller: CallerDep, webhooks: WebhookServiceDep, webhook_id: str, query: Annotated[DeliveryQuery, Query()]
) -> Page[Delivery]:
    """List a webhook's deliveries, the newest first."""
    return await webhooks.deliveries(caller, webhook_id, query.status, query)


@router.post(
    _WEBHOOK + "/deliveries/{delivery_id}/redeliver",
    status_code=202,
    response_model=DeliveryView,
    responses=documented(NotFound, Conflict),
)
async def redeliver(
    caller: CallerDep, webhooks: WebhookServiceDep, webhook_id: str, delivery_id: str, is_repeat: IsRepeatDep
) -> Delivery:
    """Send a delivery again now, under the same id and with a fresh set of retries."""
    return await webhooks.redeliver(caller, webhook_id, delivery_id, is_repeat)
