"""The requests and responses of the trigger routes."""

from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from everloop.api.auth import INBOUND_PREFIX
from everloop.api.schemas.views import View, at, one_of
from everloop.domain.fields import Seconds
from everloop.domain.page import Paging
from everloop.domain.secrets import MASK
from everloop.features.triggers.schemes import SchemeName
from everloop.features.triggers.trigger import DeliveryStatus, TriggerSpec


class NewTrigger(TriggerSpec):
    secret: Annotated[str, StringConstraints(strip_whitespace=True, min_length=8, max_length=1000)] | None = Field(
        None, description="The sender's signing secret. It is write-only. If left out, the stored one is kept."
    )
    keep_old_secret_seconds: Seconds | None = Field(
        None, description="If `secret` is new, how long the one that it replaces stays valid. A 0 ends that time now."
    )

    @property
    def spec(self) -> TriggerSpec:
        return TriggerSpec(**{name: getattr(self, name) for name in TriggerSpec.model_fields})


class TriggerView(View):
    name: str
    path: Annotated[str, BeforeValidator(INBOUND_PREFIX.__add__)] = at(
        "id", description="Where the sender posts, after the service's URL. It needs no key."
    )
    scheme: Annotated[str, one_of(SchemeName)] = at("spec", "scheme")
    secret: str = MASK
    old_secret_expires_at: datetime | None
    agent: str = at("spec", "agent")
    session: str = at("spec", "session")
    user: str | None = at("spec", "user")
    input: str = at("spec", "input")
    title: str | None = at("spec", "title")
    timezone: str | None = at("spec", "timezone")
    metadata: dict[str, str] = at("spec", "metadata")
    unattended: bool = at("spec", "unattended")
    only: dict[str, list[str]] = at("spec", "only")
    ignore: dict[str, list[str]] = at("spec", "ignore")
    created_at: datetime
    updated_at: datetime


class InboundDeliveryQuery(Paging):
    status: DeliveryStatus | None = None


class InboundDeliveryView(View):
    status: str = one_of(DeliveryStatus)
    sender_id: str | None = Field(description="The sender's id for the delivery, if its signature covers one.")
    code: str | None = Field(description="If it was refused, the error's code.")
    reason: str | None = Field(description="Why it was refused or ignored.")
    session_id: str | None = at("public_session_id")
    send_index: int | None
    created_at: datetime
