"""The route that deletes an end user's data."""

from typing import Annotated

from fastapi import Request

from everloop.api.dependencies import (
    CallerDep,
    service,
)
from everloop.api.idempotency import Recovery, recovers
from everloop.api.paths import route_path
from everloop.api.routing import UserId, v1_router
from everloop.domain.errors import Invalid
from everloop.features.erasure.service import ErasureService

router = v1_router("access")

ErasureServiceDep = Annotated[ErasureService, service(ErasureService)]

_OTHER_ROUTES = "/budget", "/credentials", "/entries", "/events", "/search", "/timers"


@router.delete("/users/{user:path}", status_code=204)
@recovers(Recovery.RUN_AGAIN)
async def delete_user(caller: CallerDep, erasure: ErasureServiceDep, request: Request, user: UserId) -> None:
    """Delete a user's sessions, workflow runs, workspaces, entries, credentials, budget and tokens."""
    # A user's id may hold unescaped slashes, so this route would take such a request, and falsely report success.
    if route_path(request.scope).removeprefix("/v1/users/").rstrip("/").endswith(_OTHER_ROUTES):
        raise Invalid(("user", "name the entry, credential or timer to delete; in a user's id, write each / as %2F"))
    await erasure.delete_user(caller, user)
