"""`everloop agents diff` and `push`. Each imports what it needs when it runs, to keep `--help` quick."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from everloop.cli.commands import DEFAULT_URL, Url
from everloop.cli.screen import Screen

if TYPE_CHECKING:
    from everloop.cli.rollout import Rollout

_FAILED, _DIFFERS = 1, 3
_PATIENCE_SECONDS = 5

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[AGENT]...", help="Only these agents and their sub-agents. By default, all the project's."),
]
Tenants = Annotated[
    list[str] | None,
    typer.Option("--tenant", metavar="NAME", help="A tenant, in place of the key's own. Repeat it for more."),
]
AllTenants = Annotated[bool, typer.Option("--all-tenants", help="Every tenant of the service.")]

agents = typer.Typer(help="Compare this project's agents with a service's, and store them there.", no_args_is_help=True)


@agents.command()
def diff(names: Names = None, url: Url = DEFAULT_URL, tenants: Tenants = None, all_tenants: AllTenants = False) -> None:
    """Show what `push` would change. Exit with 0 if that is nothing, 3 if it is something, and 1 on an error."""
    with _rollout(names or [], url, tenants or [], all_tenants) as rollout:
        outcome = rollout.diff()
    raise typer.Exit(_FAILED if outcome.failed else _DIFFERS if outcome.changed else 0)


@agents.command()
def push(names: Names = None, url: Url = DEFAULT_URL, tenants: Tenants = None, all_tenants: AllTenants = False) -> None:
    """Store the agents that differ, with their secrets. Nothing is deleted."""
    with _rollout(names or [], url, tenants or [], all_tenants) as rollout:
        outcome = rollout.push()
    raise typer.Exit(_FAILED if outcome.failed else 0)


@contextmanager
def _rollout(names: list[str], url: str, tenants: list[str], all_tenants: bool) -> Iterator["Rollout"]:
    if tenants and all_tenants:
        raise typer.BadParameter("give only one of --tenant and --all-tenants")
    # An unset shell variable must not send the agents to another service or tenant.
    if "" in (url, *tenants):
        raise typer.BadParameter("--url and --tenant cannot be empty")
    from everloop.cli.client import connect
    from everloop.cli.rollout import Rollout, find_tenants, project_agents

    chosen = project_agents(names)
    with connect(url) as client:
        found = find_tenants(client, tenants, all_tenants)
        yield Rollout(
            client.with_options(patience=_PATIENCE_SECONDS), chosen, found, Screen(sys.stdout), Screen(sys.stderr)
        )
