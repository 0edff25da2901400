"""Opens a chat's session: on a running service, or for a folder, on a private service or a remote one."""

import secrets
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from everloop.cli.chat.agent import check_patterns, folder_agent, has_workspace
from everloop.cli.chat.git import blank_git, ignored_in, outer_repository
from everloop.cli.chat.records import Record, Records
from everloop.cli.chat.remote.mirror import open_mirror
from everloop.cli.chat.search_paths import own_code_inside
from everloop.cli.chat.service import private_service
from everloop.cli.chat.setup import ChatSetup
from everloop.cli.client import connect, patient
from everloop.cli.commands import DEFAULT_URL
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen
from everloop.cli.timezone import local_timezone
from everloop.domain.jsontext import Json
from everloop.domain.permissions import Permissions, strictest
from everloop.workspace.patterns import exactly
from everloop_client import Everloop
from everloop_client.options import service_url
from everloop_client.types import SendFields

_MODES = {
    "read_only": "It only reads",
    "ask": "It asks before it changes anything",
    "edit": "It edits files freely, and asks before commands",
    "auto": "It asks only before what /undo cannot repair",
}
_UNATTENDED = "Nobody can answer here, so a call that needs approval is declined. See --permissions and --allow."


@dataclass(frozen=True, slots=True)
class Request:
    """What the command line asks for."""

    folder: Path | None
    url: str | None
    session: str | None
    continues_last: bool
    agent: str | None
    model: str | None
    permissions: Permissions | None
    allow: list[str]
    deny: list[str]
    is_unattended: bool

    def send_fields(self, **more: Any) -> SendFields:
        fields = {"model": self.model, "permissions": self.permissions, "unattended": self.is_unattended, **more}
        return cast(SendFields, {name: value for name, value in fields.items() if value})

    def come_back(self, session_id: str) -> str:
        folder = ["--dir", str(self.folder), *(["--url", self.url] if self.url else [])] if self.folder else []
        return shlex.join(["everloop", "chat", *folder, "--session", session_id])


def open_chat(request: Request, notes: Screen) -> AbstractContextManager[ChatSetup]:
    if not request.folder:
        return _plain(request)
    check_patterns("--allow", request.allow)
    check_patterns("--deny", request.deny)
    return (_remote if request.url else _local)(request, request.folder, notes)


@contextmanager
def _plain(request: Request) -> Iterator[ChatSetup]:
    with connect(request.url or DEFAULT_URL) as client:
        session_id = request.session or client.create_session(agent=request.agent, timezone=local_timezone())["id"]
        yield ChatSetup(client, session_id, request.come_back(session_id), request.send_fields())


@contextmanager
def _local(request: Request, folder: Path, notes: Screen) -> Iterator[ChatSetup]:
    records = Records(folder, None)
    earlier = _earlier(request, records)
    session_id, agent = (earlier.session_id, earlier.agent) if earlier else (_new_id(), request.agent)
    with private_service(folder, session_id, agent, request.model) as service:
        own_code = own_code_inside(folder)
        service.client.update_project(service.project, read_only=[exactly(path.parts) for path in own_code])
        spec = folder_agent(service.agent, request.permissions, request.allow, request.deny)
        spec |= {"model": service.model, "pool": session_id}
        if earlier:
            service.client.update_session(session_id, agent=cast(Any, spec))
        else:
            _create(service.client, session_id, spec, project=service.project)
            records.add(session_id, agent)
        _introduce(notes, request, f"{service.model} works in {folder}", spec["permissions"])
        if own_code:
            notes.line(f"Everloop itself runs from {', '.join(map(str, own_code))}, so that stays read-only.", "yellow")
        if top := outer_repository(folder):
            notes.line(
                f"The agent cannot use git here, since the repository is in {top}. --dir can name that.", "yellow"
            )
        if service.warning:
            notes.line(service.warning, "yellow")
        yield ChatSetup(
            service.client,
            session_id,
            request.come_back(session_id),
            request.send_fields(model=service.model),
            has_folder=True,
            is_private=True,
            ignored=partial(ignored_in, folder, records.path),
            on_send=partial(records.mark_last, session_id),
            check_service=service.check_is_running,
        )


@contextmanager
def _remote(request: Request, folder: Path, notes: Screen) -> Iterator[ChatSetup]:
    assert request.url
    records = Records(folder, str(service_url(request.url).copy_with(userinfo=b"")))
    earlier = _earlier(request, records)
    agent = earlier.agent if earlier else request.agent
    if agent and (request.allow or request.deny):
        raise CommandError(f"The service's agent {agent} has its own allow and deny. Leave out --allow and --deny.")
    with blank_git(folder, records.path) as git:
        if git.ignores_everything():
            raise CommandError(
                f"The repository in {outer_repository(folder)} ignores {folder}, so nothing would be uploaded or come "
                "back. Run `git init` in the folder, or work locally."
            )
    with connect(request.url) as client:
        spec = folder_agent(None, request.permissions, request.allow, request.deny)
        permissions = spec["permissions"]
        if agent:
            permissions = strictest(permissions, _permissions_of(client, agent))
        if not earlier:
            _create(client, session_id := _new_id(), agent or spec)
        elif not agent:
            client.update_session(earlier.session_id, agent=cast(Any, spec))
        record = earlier or records.add(session_id, agent)
        with open_mirror(patient(client, lambda: None), folder, record, notes) as mirror:
            _introduce(notes, request, f"The agent works on a copy of {folder} at {records.url}", permissions)
            yield ChatSetup(
                client,
                record.session_id,
                request.come_back(record.session_id),
                request.send_fields(permissions=permissions),
                has_folder=True,
                mirror=mirror,
                ignored=partial(ignored_in, folder, records.path),
                on_send=partial(records.mark_last, record.session_id),
            )


def _permissions_of(client: Everloop, agent: str) -> Permissions:
    """Return the mode of a service's agent. Raise `CommandError` if that agent cannot work on files."""
    spec = cast(Json, client.get_agent(agent.partition("@")[0])["spec"])
    if not has_workspace(spec):
        raise CommandError(f"The agent {agent} does not have the workspace tools, so it cannot work on a folder.")
    return cast(Permissions, spec.get("permissions", "auto"))


def _earlier(request: Request, records: Records) -> Record | None:
    if request.session:
        return records.get(request.session)
    return records.last() if request.continues_last else None


def _new_id() -> str:
    return f"chat-{secrets.token_hex(6)}"


def _create(client: Everloop, session_id: str, agent: Json | str, **more: Any) -> None:
    client.create_session(id=session_id, agent=cast(Any, agent), timezone=local_timezone(), **more)


def _introduce(notes: Screen, request: Request, work: str, permissions: str) -> None:
    notes.line(f"{work}. {_MODES[permissions]}.", "bold")
    if request.is_unattended and permissions in ("ask", "edit"):
        notes.line(_UNATTENDED, "yellow")
