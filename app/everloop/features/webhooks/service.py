"""Registering webhooks, and listing and repeating their deliveries."""

import secrets
from base64 import b64encode

from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.webhook import MAX_WEBHOOKS, Delivery, DeliveryStatus, Webhook, WebhookWithSecret
from everloop.features.webhooks import queries
from everloop.store import idempotency
from everloop.store.database import Database, Executor


class WebhookService:
    """Manages a tenant's webhooks for the API. `WebhookSender` makes the requests."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def create(
        self, caller: Caller, url: str, events: list[str], include_silent: bool, key: IdempotencyKey | None
    ) -> WebhookWithSecret:
        """Register a webhook, and return it with its new signing secret."""
        async with self._db.transaction() as tx:
            if not (webhook_id := await idempotency.reserve_or_get_outcome(tx, key)):
                if await queries.count_locked(tx, caller.tenant_id) >= MAX_WEBHOOKS:
                    raise Conflict("too_many_webhooks", f"A tenant may have {MAX_WEBHOOKS} webhooks. Delete one first.")
                webhook_id = f"wh_{secrets.token_hex(12)}"
                secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
                await queries.add(tx, caller.tenant_id, webhook_id, url, events, include_silent, secret)
                await idempotency.record(tx, key, None, webhook_id)
            return await _existing(tx, caller, webhook_id)

    async def get(self, caller: Caller, webhook_id: str) -> Webhook:
        return await _existing(self._db, caller, webhook_id)

    async def page(self, caller: Caller, paging: Paging) -> Page[Webhook]:
        return await queries.page(self._db, caller.tenant_id, paging)

    async def delete(self, caller: Caller, webhook_id: str) -> None:
        if not await queries.delete(self._db, caller.tenant_id, webhook_id):
            raise _no_webhook(webhook_id)

    async def enable(self, caller: Caller, webhook_id: str) -> Webhook:
        await queries.enable(self._db, caller.tenant_id, webhook_id)
        return await self.get(caller, webhook_id)

    async def deliveries(
        self, caller: Caller, webhook_id: str, status: DeliveryStatus | None, paging: Paging
    ) -> Page[Delivery]:
        return await queries.delivery_page(self._db, (await self.get(caller, webhook_id)).id, status, paging)

    async def redeliver(self, caller: Caller, webhook_id: str, delivery_id: str, is_repeat: bool) -> Delivery:
        """Make a delivery due now, with a fresh set of retries. A repeat only reads it."""
        act = queries.get_delivery if is_repeat else queries.redeliver
        if (webhook := await self.get(caller, webhook_id)).disabled_at and not is_repeat:
            raise Conflict("webhook_disabled", f"The webhook is disabled. POST /v1/webhooks/{webhook.id}/enable first.")
        if delivery := await act(self._db, webhook.id, delivery_id):
            return delivery
        raise NotFound(
            "delivery_not_found",
            f"The webhook has no delivery {delivery_id[:64]!r}. It is deleted with its session, or when old.",
        )


async def _existing(db: Executor, caller: Caller, webhook_id: str) -> WebhookWithSecret:
    if webhook := await queries.get(db, caller.tenant_id, webhook_id):
        return webhook
    raise _no_webhook(webhook_id)


def _no_webhook(webhook_id: str) -> NotFound:
    return NotFound("webhook_not_found", f"There is no webhook {webhook_id[:64]!r}. GET /v1/webhooks lists them.")
