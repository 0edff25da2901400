"""The route that deletes an end user's data."""

from typing import Annotated

from fastapi import Request

from everloop.api.dependencies import (
    CallerDep,
    service,
)
from everloop.api.idempotency import Recovery, recovers
from everloop.api.routing import UserId, v1_router
from everloop.domain.errors import Invalid
from everloop.features.erasure.service import ErasureService

router = v1_router("access")

ErasureServiceDep = Annotated[ErasureService, service(ErasureService)]


@router.delete("/users/{user:path}", status_code=204)
@recovers(Recovery.RUN_AGAIN)
async def delete_user(caller: CallerDep, erasure: ErasureServiceDep, request: Request, user: UserId) -> None:
    """Delete a user's sessions, workflow runs, workspaces, entries, credentials, budget and tokens."""
    # A user's id may hold slashes, so this route would take such a request, delete nothing and report success.
    as_written = request.scope.get("raw_path") or b""
    other_routes = b"/entries", b"/credentials", b"/timers", b"/budget"
    if as_written.rstrip(b"/").endswith(other_routes) and "/" in user.rstrip("/"):
        raise Invalid(("user", "name the entry, credential or timer to delete; in a user's id, write each / as %2F"))
    await erasure.delete_user(caller, user)
