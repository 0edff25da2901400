"""The routes that manage triggers, and the public route that takes their deliveries."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request

from everloop.api.auth import INBOUND_PREFIX
from everloop.api.body import holding_room, read_body
from everloop.api.dependencies import CallerDep, service
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.caller import Caller, EndUser
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.page import Page, Paging
from everloop.domain.response_size import MB
from everloop.features.triggers.receiver import Challenge, TriggerReceiver
from everloop.features.triggers.schemas import InboundDeliveryQuery, InboundDeliveryView, NewTrigger, TriggerView
from everloop.features.triggers.service import TriggerService
from everloop.features.triggers.trigger import InboundDelivery, Trigger

MAX_DELIVERY_BYTES = 1 * MB

TriggerServiceDep = Annotated[TriggerService, service(TriggerService)]
Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,64}$")]

_managing = v1_router("triggers")
_NOT_FOUND = documented(NotFound)
_EXAMPLE = {
    "scheme": "github",
    "secret": "the webhook's secret",
    "agent": "default",
    "session": "issue-{{ payload.issue.id }}",
    "only": {"headers.x-github-event": ["issues"]},
}


@_managing.put(
    "/triggers/{name}",
    response_model=TriggerView,
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body(_EXAMPLE),
)
async def put_trigger(caller: CallerDep, triggers: TriggerServiceDep, name: Name, body: NewTrigger) -> Trigger:
    """Create or replace a trigger: a public URL at which each signed delivery becomes an event in a session."""
    return await triggers.put(caller, name, body.spec, body.secret, body.keep_old_secret_seconds)


@_managing.get("/triggers", response_model=PageView[TriggerView])
async def list_triggers(
    caller: CallerDep, triggers: TriggerServiceDep, paging: Annotated[Paging, Query()]
) -> Page[Trigger]:
    """List the tenant's triggers."""
    return await triggers.page(caller, paging)


@_managing.get("/triggers/{name}", response_model=TriggerView, responses=_NOT_FOUND)
async def get_trigger(caller: CallerDep, triggers: TriggerServiceDep, name: str) -> Trigger:
    """Get a trigger, with a mask for its secret."""
    return await triggers.get(caller, name)


@_managing.delete("/triggers/{name}", status_code=204, responses=_NOT_FOUND)
async def delete_trigger(caller: CallerDep, triggers: TriggerServiceDep, name: str) -> None:
    """Delete a trigger, and with it its URL. The sessions and events that it made stay."""
    await triggers.delete(caller, name)


@_managing.get("/triggers/{name}/deliveries", response_model=PageView[InboundDeliveryView], responses=_NOT_FOUND)
async def list_trigger_deliveries(
    caller: CallerDep, triggers: TriggerServiceDep, name: str, query: Annotated[InboundDeliveryQuery, Query()]
) -> Page[InboundDelivery]:
    """List what became of the last week's deliveries to a trigger, the newest first."""
    return await triggers.deliveries(caller, name, query.status, query)


router = APIRouter()
router.include_router(_managing)


# A sender decides what its requests look like, so the OpenAPI document and the clients leave this route out.
@router.post(INBOUND_PREFIX + "{trigger_id}", include_in_schema=False)
async def receive_delivery(
    receiver: Annotated[TriggerReceiver, service(TriggerReceiver)], request: Request, trigger_id: str
) -> Json:
    with holding_room(request):
        answer = await receiver.receive(trigger_id, request.headers, partial(_read_delivery, request))
    if isinstance(answer, Challenge):
        return {"challenge": answer.challenge}
    return {"status": answer.status, "session_id": answer.public_session_id, "send_index": answer.send_index}


async def _read_delivery(request: Request, trigger: Trigger) -> bytes:
    # Nothing is signed yet, so the URL gets no more of the room for bodies than one end user does.
    sender = Caller.of_user(trigger.tenant_id, EndUser(trigger.id, agents=()))
    return await read_body(request, sender, MAX_DELIVERY_BYTES)
