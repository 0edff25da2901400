"""What every route is given: the services, and who is asking."""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Request

from app.api.body import JsonRoute
from app.api.permits import GuardedRoute
from app.api.problems import documented
from app.domain.caller import Caller, IdempotencyKey
from app.domain.errors import BadRequest, DatabaseUnavailable, Forbidden, Invalid, TooLarge, TooMany, Unauthorized
from app.domain.fields import MAX_INDEX
from app.services import Services


@dataclass(frozen=True, slots=True)
class Scope:
    services: Services
    caller: Caller


async def _scope(request: Request) -> Scope:
    return Scope(request.app.state.services, request.scope["caller"])


async def _idempotency_key(
    request: Request,
    idempotency_key: Annotated[
        str | None, Header(description="A repeat with this key and body gets the first outcome, for a day.")
    ] = None,
) -> IdempotencyKey | None:
    if not idempotency_key:
        return None
    fingerprint = sha256(json.dumps(await request.json(), sort_keys=True).encode()).hexdigest()
    return IdempotencyKey(request.scope["caller"], request.scope["path"], idempotency_key, fingerprint)


Asking = Annotated[Scope, Depends(_scope)]
Key = Annotated[IdempotencyKey | None, Depends(_idempotency_key)]
Index = Annotated[int, Path(ge=0, le=MAX_INDEX)]


def router(tag: str, route_class: type[GuardedRoute] = JsonRoute) -> APIRouter:
    anywhere = documented(BadRequest, Unauthorized, Forbidden, TooLarge, Invalid, TooMany, DatabaseUnavailable)
    return APIRouter(prefix="/v1", tags=[tag], route_class=route_class, responses=anywhere)
