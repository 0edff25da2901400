"""The commands that call a running service. Each imports the HTTP client when it runs, to keep `--help` quick."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everloop.cli.screen import Screen

if TYPE_CHECKING:
    from everloop.cli.sessions import Sessions
    from everloop_client.types import Answer

DEFAULT_URL = "http://127.0.0.1:8000"
_EXIT_CODES = {"completed": 0, "waiting": 3, "ended_early": 4}

Url = Annotated[
    str, typer.Option(envvar="EVERLOOP_URL", help="The URL of the service. The key is read from EVERLOOP_API_KEY.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SessionId = Annotated[str, typer.Argument(metavar="ID")]

sessions = typer.Typer(help="List, show, resume and abort the sessions of a running service.", no_args_is_help=True)


@sessions.command("list")
def list_(
    status: Annotated[str | None, typer.Option(help="Only sessions that are idle, running or waiting.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only sessions with this agent.")] = None,
    user: Annotated[str | None, typer.Option(help="Only sessions of this user.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many sessions to list.")] = 30,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List sessions, the most recently active first."""
    with _sessions(url, as_json) as command:
        command.list_(limit, status=status and status.lower(), agent=agent, user=user)


@sessions.command()
def show(
    session: SessionId,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest messages to show.")] = 100,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show a session's status, its messages and its pending calls."""
    with _sessions(url, as_json) as command:
        command.show(session, limit)


@sessions.command()
def resume(
    session: SessionId,
    approve: Annotated[list[str] | None, typer.Option(metavar="CALL", help="Approve this pending call.")] = None,
    deny: Annotated[list[str] | None, typer.Option(metavar="CALL", help="Deny this pending call.")] = None,
    rerun: Annotated[
        list[str] | None,
        typer.Option(metavar="CALL[=N]", help="Run this call again after its Nth interruption, by default the first."),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why the calls are denied. The model sees this.")] = None,
    answer: Annotated[
        list[str] | None, typer.Option(metavar="CALL=TEXT", help="Answer a question, or give a client tool's result.")
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Answer pending calls. Without answers, continue a failed send."""
    answers: list[Answer] = [{"tool_call_id": call, "approve": True} for call in approve or ()]
    answers += [{"tool_call_id": call, "approve": False, "reason": reason} for call in deny or ()]
    for call, _, number in (pair.partition("=") for pair in rerun or ()):
        if number and not number.isdecimal():
            raise typer.BadParameter("write the call's id, and optionally = and a number", param_hint="--rerun")
        answers.append({"tool_call_id": call, "rerun": True, "interruption": int(number) if number else None})
    for pair in answer or ():
        call, equals, text = pair.partition("=")
        if not equals:
            raise typer.BadParameter("write the call's id, =, and the text", param_hint="--answer")
        answers.append({"tool_call_id": call, "output": text})
    with _sessions(url, as_json) as command:
        exit_with_status(command.resume(session, answers))


@sessions.command()
def abort(
    session: SessionId,
    reason: Annotated[str | None, typer.Option(help="Why the send is aborted.")] = None,
    queued: Annotated[bool, typer.Option("--queued", help="Also abort the queued sends.")] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Abort a session's current send."""
    with _sessions(url, as_json) as command:
        command.abort(session, reason, queued)


@sessions.command()
def download(
    session: SessionId,
    file: Annotated[str, typer.Argument(help="The file's id.")],
    output: Annotated[Path | None, typer.Option(help="Where to save it. By default, under its own name.")] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Save a file that was attached to a reply."""
    with _sessions(url, as_json=False) as command:
        command.download(session, file, output)


@contextmanager
def _sessions(url: str, as_json: bool) -> Iterator["Sessions"]:
    from everloop.cli.client import connect
    from everloop.cli.sessions import Sessions

    with connect(url) as client:
        yield Sessions(client, Screen(sys.stdout), Screen(sys.stderr), as_json)


def exit_with_status(status: str) -> None:
    raise typer.Exit(_EXIT_CODES.get(status, 1))
