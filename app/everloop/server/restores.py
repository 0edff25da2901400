"""What the subcommands of `everloop restore` do. They work on the database, whether or not a service is running."""

from dataclasses import replace
from typing import Literal

from everloop.config import load as load_config
from everloop.domain.caller import DEFAULT_TENANT
from everloop.main import process
from everloop.server.signals import failing_if_interrupted
from everloop.server.startup import load_models_and_plugins, run_with_database
from everloop.settings import Settings
from everloop.store.database import Database
from everloop.tools.shared import SharedThings

Action = Literal["status", "hold", "release", "drop"]


def restore(settings: Settings, action: Action, tenant_id: str | None = None, session: str | None = None) -> None:
    """Carry out the action, and print what is held or what was. By default it covers every tenant."""
    config = load_config(settings.config)
    # A session's id is unique only within its tenant.
    tenant_id = tenant_id or (None if session is None else DEFAULT_TENANT)

    async def main(db: Database, database: str) -> None:
        models, plugins = load_models_and_plugins(settings, config)
        # No tool or hook runs here, and what a lifespan connects to may be down, or may start work of its own.
        plugins = replace(plugins, shared=SharedThings())
        async with process(settings, config, db, models, plugins, works=False) as running:
            restores = running.restores
            if action == "hold":
                await restores.declare()
            status = await restores.status(tenant_id, session)
            held, marker = status.held, status.marker
            work = f"sessions: {held.sessions}, timers: {held.timers}, webhook deliveries: {held.deliveries}"
            print(f"Database: {database}")
            if not held:
                print("Nothing is held.")
            elif action == "release":
                await restores.release(tenant_id, session)
                print(f"Released {work}.")
            elif action == "drop":
                await restores.drop(tenant_id, session)
                print(f"Dropped {work}. Timers keep the times that came after the restore.")
            else:
                print(f"A restore was noticed at {marker.restored_at:%Y-%m-%dT%H:%M:%SZ}: {marker.evidence}.")
                print(f"Held {work}.")
                async for each in restores.sessions(tenant_id, session):
                    print(f"  {each.tenant_id}  {each.public_id}  {each.status}, {each.queued} queued")
            await running.wind_down()

    with failing_if_interrupted("Run it again, and `everloop restore status` shows what is still held."):
        run_with_database(settings, main)
