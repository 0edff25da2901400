"""`everloop sessions`: lists, shows, resumes and aborts sessions, and saves their files."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from everloop.cli.client import patient
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen, one_line
from everloop.cli.transcript import Transcript, status_of
from everloop_client import Everloop, SendError
from everloop_client.types import Answer, Session

_COLUMNS = ("ID", "STATUS", "AGENT", "ACTIVE", "TOKENS", "TITLE")


class Sessions:
    """The `sessions` subcommands. Results are written to `out`, and everything else to `notes`."""

    def __init__(self, client: Everloop, out: Screen, notes: Screen, as_json: bool) -> None:
        self._client = client
        self._out = out
        self._notes = notes
        self._as_json = as_json

    def list_(self, limit: int, **filters: Any) -> None:
        sessions = self._client.list_sessions(limit=limit, **filters).all()
        if self._as_json:
            return self._out.json(sessions, indent=2)
        if not sessions:
            return self._notes.line("No sessions. Start one with: everloop chat")
        rows = [_COLUMNS, *map(_row, sessions)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            self._out.line("  ".join(cells).rstrip(), "dim" if row is _COLUMNS else "plain")
        return None

    def show(self, session_id: str, limit: int) -> None:
        session = self._client.get_session(session_id)
        messages = self._client.list_messages(session_id, limit=limit, order="desc").all()[::-1]
        if self._as_json:
            return self._out.json({**session, "messages": messages}, indent=2)
        for name, value in zip(_COLUMNS, _row(session), strict=True):
            self._out.line(f"{name:8}{value}", "dim")
        self._out.line()
        transcript = Transcript(self._out, self._out)
        for message in messages:
            transcript.message(message)
        if session["last_send"]:
            transcript.ending(session["last_send"])
        for call in session["pending"]:
            transcript.pending(call)
        return None

    def download(self, session_id: str, file_id: str, output: Path | None) -> None:
        """Save a file of a reply. A model may have chosen its name, so only `output` can replace another file."""
        sends = self._client.list_session_sends(session_id, order="desc")
        if not (file := next((file for send in sends for file in send["files"] if file["id"] == file_id), None)):
            raise CommandError(f"No reply in the session has the file {file_id}.")
        data, path = self._client.download(file), output or Path(Path(file["filename"]).name)
        try:
            with path.open("wb" if output else "xb") as target:
                target.write(data)
        except OSError as error:
            raise CommandError(f"Could not write {path}: {error.strerror}. Choose a path with --output.") from None
        self._out.line(str(path))

    def resume(self, session_id: str, answers: list[Answer]) -> str:
        """Submit answers, print the send's events until it ends or waits again, and return its status."""
        transcript = Transcript(self._out, self._notes)
        client = patient(self._client, lambda: transcript.note("[Rejoining…]", "yellow"))
        reply = client.stream_resume(session_id, answers=answers)
        # The transcript says why a send failed, and so does the exit status.
        with suppress(SendError):
            for event in reply:
                if reply.send and reply.send["session_id"] != session_id:
                    break
                if not self._as_json:
                    transcript.event(event)
        send = reply.send
        assert send
        if send["session_id"] != session_id:
            # Only work in the background was answered, and its result will wake the session later.
            if self._as_json:
                self._out.json(send, indent=2)
            transcript.note(f"[Answered. {send['session_id']} goes on in the background]")
            return "completed"
        if self._as_json:
            self._out.json(send, indent=2)
        else:
            for call in send["pending"]:
                transcript.pending(call)
        return status_of(send)

    def abort(self, session_id: str, reason: str | None, queued: bool) -> None:
        session = self._client.abort(session_id, reason=reason, queued=queued)
        if self._as_json:
            self._out.json(session, indent=2)
        else:
            self._out.line(f"Session {session['id']} is {session['status']}.")


def _row(session: Session) -> tuple[str, ...]:
    failed = session["status"] == "idle" and session["last_send"] and session["last_send"]["status"] == "failed"
    return (
        session["id"],
        "failed" if failed else session["status"],
        session["agent"] or "(inline)",
        f"{datetime.fromisoformat(session['last_active_at']).astimezone():%Y-%m-%d %H:%M}",
        f"{session['usage']['input_tokens'] + session['usage']['output_tokens']:,}",
        one_line(session["title"] or "", 60),
    )
