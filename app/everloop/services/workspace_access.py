"""The check that a caller may use workspaces and projects at all."""

from everloop.domain.caller import Caller
from everloop.domain.errors import Forbidden, NotFound
from everloop.store.tenants import TenantStore
from everloop.workspace.workspaces import DISABLED_REASON, Workspaces


async def require_workspace(workspaces: Workspaces, tenants: TenantStore, caller: Caller) -> None:
    if not workspaces.enabled:
        raise NotFound("workspace_off", f"There are no workspaces or projects: {DISABLED_REASON}.")
    if not (await tenants.spec(caller.tenant_id)).grants.workspace:
        raise Forbidden("not_granted", "The admin has not granted this tenant the workspace.")
