"""The options of `everloop chat`. The rest of the package is imported when it runs, to keep `--help` quick."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from everloop.cli import env_file
from everloop.cli.chat import search_paths
from everloop.cli.commands import DEFAULT_URL, exit_with_status
from everloop.cli.screen import Screen


def chat(
    message: Annotated[str | None, typer.Argument(help="Send this one message and exit. `-` reads stdin.")] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--dir", exists=True, file_okay=False, resolve_path=True, help="Work on the files in this folder."
        ),
    ] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Continue this session.")] = None,
    last: Annotated[bool, typer.Option("--continue", "-c", help="Continue the folder's last session.")] = False,
    agent: Annotated[str | None, typer.Option(help="The agent of a new session.")] = None,
    model: Annotated[str | None, typer.Option(help="The model to use, in place of the agent's.")] = None,
    permissions: Annotated[
        Literal["read_only", "ask", "edit", "auto"] | None,
        typer.Option(
            help="`ask`, the default with --dir, asks before each change. `edit` asks only before commands, and `auto` "
            "only before what undo cannot repair."
        ),
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Run such commands without asking, as in 'pytest *'.")
    ] = None,
    deny: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Refuse such commands, as in 'git push *'.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            help=f"The URL of the service, whose key is read from EVERLOOP_API_KEY. By default EVERLOOP_URL, or else "
            f"{DEFAULT_URL}, or with --dir a private service."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Talk to an agent of a running service, or with --dir, let a coding agent work on a folder."""
    if session and last:
        raise typer.BadParameter("give only one of --session and --continue")
    if (session or last) and agent:
        raise typer.BadParameter("a session has its agent already, so give only one of --session and --agent")
    if not folder and (last or allow or deny):
        raise typer.BadParameter("--continue, --allow and --deny need --dir")
    if message == "-":
        message = sys.stdin.read().removeprefix("\ufeff")
    if message is not None and not message.strip():
        raise typer.BadParameter("the message is empty")
    if folder:
        search_paths.leave_out(folder)
        from everloop.cli.chat import trust

        trust.enter(folder)
    else:
        env_file.load()
    from everloop.cli.chat.conversation import Chat
    from everloop.cli.chat.opening import Request, open_chat

    url = url or os.environ.get("EVERLOOP_URL", "").strip() or None
    is_unattended = bool(folder and message) and not sys.stdin.isatty()
    request = Request(folder, url, session, last, agent, model, permissions, allow or [], deny or [], is_unattended)
    out, notes = Screen(sys.stdout), Screen(sys.stderr)
    with open_chat(request, notes) as setup:
        exit_with_status(Chat(setup, out, notes, as_json).run(message))
