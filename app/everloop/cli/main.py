"""The `everloop` command. Each subcommand imports what it needs when it runs, to keep `--help` quick."""

import gc
import json
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everloop.cli import commands, env_file
from everloop.cli.agents import agents
from everloop.cli.chat import search_paths
from everloop.cli.chat.command import chat
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen, escape_controls
from everloop.domain.errors import SetupError

if TYPE_CHECKING:
    from everloop.server.restores import Action
    from everloop.settings import Settings

Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs EVERLOOP_API_KEY.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 picks a free one.")]
Model = Annotated[str | None, typer.Option(help="The default model. Overrides EVERLOOP_MODEL.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's work.")]
Session = Annotated[
    str | None, typer.Option(metavar="ID", help="Only this session and its children, in --tenant or else `default`.")
]

restore = typer.Typer(help="Show, release or drop the work that is held after a restore.", no_args_is_help=True)
cli = typer.Typer(
    help="A self-hosted agent service, configured by environment variables or a .env file: see `everloop config`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@cli.callback()
def _read_env_file(context: typer.Context) -> None:
    # `dev` reads the file at each reload, `init` has no settings, and `chat` may be in a folder that is not trusted.
    if context.invoked_subcommand not in ("dev", "init", "chat"):
        context.obj = env_file.load()


@cli.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder, which may exist.")]) -> None:
    """Write a small project: an agent with two tools, its instructions, tests and a Dockerfile."""
    from everloop.cli.init.project import create_project

    create_project(folder)


@cli.command()
def dev(host: Host = "127.0.0.1", port: Port = 8000, model: Model = None) -> None:
    """Serve the project in this folder, and reload it whenever its code, instructions or config change."""

    def load_settings() -> "tuple[Settings, str | None]":
        read = env_file.load()
        loaded = _load_server_settings()
        return loaded.model_copy(update={"model": model or loaded.model}), read.summary if read else None

    from everloop.server.dev import develop

    develop(host, port, load_settings)


@cli.command()
def serve(
    context: typer.Context,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    model: Model = None,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Serve only the API. Other processes run sends and timers.")
    ] = False,
    ephemeral: Annotated[bool, typer.Option("--ephemeral", help="Use a new database, deleted on exit.")] = False,
    workers: Annotated[
        int, typer.Option(min=1, max=256, help="How many processes share the port. Use one for each core.")
    ] = 1,
) -> None:
    """Migrate the database, then run the API and a worker."""
    loaded = _load_server_settings()
    from everloop import server

    loaded = loaded.model_copy(update={"model": model or loaded.model})
    server.serve(loaded, host, port, not no_worker, ephemeral, workers, context.obj and context.obj.summary)


@cli.command()
def worker(
    context: typer.Context,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve /metrics, /healthz and /readyz on this port.")
    ] = None,
) -> None:
    """Run sends and fire timers, with no API."""
    loaded = _load_server_settings()
    from everloop import server

    server.work(loaded, host, port, context.obj and context.obj.summary)


@cli.command()
def migrate(
    forget_secrets: Annotated[
        bool, typer.Option("--forget-secrets", help="If the secret key is lost, delete the secrets that it encrypted.")
    ] = False,
) -> None:
    """Bring the database's schema up to date."""
    loaded = _load_server_settings()
    from everloop import server

    server.migrate(loaded, forget_secrets)


@cli.command(context_settings={"allow_interspersed_args": False})
def postgres(program: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run pg_dump, pg_restore or psql against the embedded database."""
    from everloop import settings

    loaded = settings.load()
    if loaded.database_url:
        raise SetupError(f"A database URL is set, so the embedded database is not in use. Give {program} that URL.")
    from everloop.store.embedded.client import run_client

    raise typer.Exit(run_client(loaded.data_dir, loaded.postgres_bin, program, arguments or []))


@cli.command()
def config(context: typer.Context) -> None:
    """Show every setting and where its value came from, with secrets masked."""
    from everloop.cli.show_config import show_config

    show_config(context.obj)


@cli.command()
def doctor(
    model: Annotated[
        str | None, typer.Option(help="The model to check. By default, that of the default agent.")
    ] = None,
) -> None:
    """Check a model with real calls, for a few cents: replies, tools, schemas, images, long sessions and caching."""
    from everloop.cli.doctor.report import run_doctor

    raise typer.Exit(0 if run_doctor(model, Screen(sys.stdout)) else 1)


@cli.command(hidden=True)
def doctor_service(model: str | None = None) -> None:
    """Run the temporary service that `doctor` starts."""
    loaded = _load_server_settings()
    from everloop import server

    server.serve_doctor(loaded, model)


@cli.command(hidden=True)
def chat_service(folder: Path, agent: str | None = None, model: str | None = None) -> None:
    """Run the private service that `chat --dir` starts."""
    search_paths.leave_out(folder)
    try:
        loaded = _load_server_settings()
        from everloop import server

        server.serve_chat(loaded, folder, agent, model)
    except SetupError as error:
        print(json.dumps({"error": str(error)}))
        raise


@restore.command()
def status(tenant: Tenant = None, session: Session = None) -> None:
    """Show what is held, and why."""
    _restore("status", tenant, session)


@restore.command()
def release(tenant: Tenant = None, session: Session = None) -> None:
    """Let the held work go on. Whatever it did after the backup was taken, it may do again."""
    _restore("release", tenant, session)


@restore.command()
def drop(tenant: Tenant = None, session: Session = None) -> None:
    """Abort the held sends, give up the held deliveries, and let timers skip the times before the restore."""
    _restore("drop", tenant, session)


@restore.command()
def hold() -> None:
    """Hold all unfinished work, after a restore that cannot be noticed. Run this before the service starts."""
    _restore("hold", None, None)


cli.add_typer(restore, name="restore")
cli.command()(chat)
cli.add_typer(agents, name="agents")
cli.add_typer(commands.sessions, name="sessions")


def _restore(action: "Action", tenant: str | None, session: str | None) -> None:
    # An unset shell variable must not widen the command to everything.
    if "" in (tenant, session):
        raise typer.BadParameter("--tenant and --session cannot be empty")
    from everloop import server, settings

    server.restore(settings.load(), action, tenant, session)


def _load_server_settings() -> "Settings":
    """Read the settings, and turn garbage collection off until the server has started."""
    # Imports make little garbage, yet collections take a quarter of the start-up time. The server enables them again.
    gc.disable()
    from everloop import settings

    return settings.load()


def main() -> None:
    """Run the command line, and print expected errors without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A model may write a character that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli()
    except SetupError as error:
        sys.exit(f"everloop: {error}")
    except CommandError as error:
        sys.exit(f"everloop: {escape_controls(str(error))}")
