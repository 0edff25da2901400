"""A trigger, and the record of a delivery to it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from everloop.domain.clock import now
from everloop.domain.fields import StrictModel
from everloop.domain.timezones import clean_timezone
from everloop.features.triggers import templates
from everloop.features.triggers.schemes import SchemeName

DeliveryStatus = Literal["accepted", "duplicate", "ignored", "refused"]

_Template = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(templates.check)]
_FilterPath = Annotated[str, Field(max_length=200, pattern=rf"^({templates.PATH}|headers\.[A-Za-z0-9-]+)$")]
_FilterValues = Annotated[list[Annotated[str, Field(max_length=200)]], Field(min_length=1, max_length=100)]
Filter = Annotated[dict[_FilterPath, _FilterValues], Field(max_length=20)]


def _check_timezone(template: str) -> str:
    return template if "{{" in template else clean_timezone(template)


class TriggerSpec(StrictModel):
    """Which deliveries become events, and in which sessions."""

    scheme: SchemeName = Field(description="How the sender signs. `standard` is Standard Webhooks.")
    agent: str = Field(
        pattern=r"^[A-Za-z0-9_-]{1,64}(@[0-9]{1,9})?$", description="The agent that the chosen session must have."
    )
    session: Annotated[str, Field(max_length=1000), AfterValidator(templates.check_session)] = Field(
        description="A template of the session's id, such as `order-{{ payload.id }}`. A missing session is created."
    )
    user: _Template | None = Field(None, description="A template of the user that the chosen session must have.")
    input: _Template = Field("{{ payload }}", description="A template of the event's input.")
    title: _Template | None = Field(None, description="A template of a new session's title, which its user sees.")
    timezone: Annotated[_Template, AfterValidator(_check_timezone)] | None = Field(
        None, description="The IANA name of a new session's time zone, or a template of it. By default, UTC."
    )
    metadata: dict[Annotated[str, Field(max_length=200)], _Template] = Field(
        default_factory=dict, max_length=20, description="Templates of a new session's metadata."
    )
    unattended: bool = Field(False, description="Decline the questions and approvals of its sends at once.")
    only: Filter = Field(
        default_factory=dict,
        description="A delivery is ignored unless each of these paths has one of its values. `*` is any value.",
    )
    ignore: Filter = Field(
        default_factory=dict, description="A delivery is ignored if any of these paths has one of its values."
    )


@dataclass(frozen=True, slots=True)
class Trigger:
    id: str
    """A random id, which is the end of the trigger's public URL."""
    tenant_id: str
    name: str
    spec: TriggerSpec
    secrets: list[str]
    """The secret, and then the one that it replaced, if that was kept."""
    old_secret_expires_at: datetime | None
    created_at: datetime
    updated_at: datetime

    @property
    def valid_secrets(self) -> list[str]:
        keeps_old = self.old_secret_expires_at and now() < self.old_secret_expires_at
        return self.secrets if keeps_old else self.secrets[:1]


@dataclass(frozen=True, slots=True)
class InboundDelivery:
    """What became of one request to a trigger's URL. It holds nothing of the payload but the sender's id for it."""

    status: DeliveryStatus
    sender_id: str | None = None
    code: str | None = None
    reason: str | None = None
    public_session_id: str | None = None
    send_index: int | None = None
    created_at: datetime | None = None
