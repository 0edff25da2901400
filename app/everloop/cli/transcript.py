"""Prints messages and events as the lines of a conversation."""

from datetime import datetime

from everloop.cli.screen import Screen, Style, one_line
from everloop_client.types import Event, Message, Parking, Pending, ReplyFile, Send

_WIDTH = 160


def status_of(send: Send) -> str:
    """Return a send's status, or `ended_early` if it completed before its work was done."""
    return send["status"] if send["stop_reason"] in (None, "end_turn", "passed", "deferred") else "ended_early"


class Transcript:
    """Writes replies to `out` and everything else to `notes`, so that a pipe receives only the replies."""

    def __init__(self, out: Screen, notes: Screen) -> None:
        self._out = out
        self._notes = notes
        self._draft_is_shown = False
        self._is_parked = False
        self._shown_files: set[str] = set()
        self.echoed_inputs: list[str] = []
        """The inputs that the user typed. They are already on the screen, so their messages are not printed."""

    def note(self, text: str, style: Style = "dim") -> None:
        """Print a line that is not part of a reply."""
        if self._out.is_terminal:
            self._out.end_line()
        self._notes.line(text, style)

    def message(self, message: Message) -> None:
        """Print a stored message, leaving out any text that is already on the screen."""
        text = message["text"]
        if message["role"] == "assistant":
            self._notes.end_line()
            if not self._draft_is_shown:
                self._out.write(text)
            self._out.end_line()
            self._draft_is_shown = False
            for call in message["tool_calls"]:
                self.note(f"  → {call['name']} {one_line(call['arguments'], _WIDTH)}", "cyan")
            self._files(message["files"])
        elif message["role"] == "tool":
            self.note(f"  ← {one_line(text, _WIDTH)}", "red" if message["is_error"] else "dim")
        elif message["source"] != "user":
            self.note(f"[{message['source']}] {text}", "yellow")
        elif text in self.echoed_inputs:
            self.echoed_inputs.remove(text)
        else:
            self.note(f"> {text}", "bold")

    def event(self, event: Event) -> None:
        match event["type"]:
            case "text.delta" if self._out.is_terminal:
                # A draft may be withdrawn, which a pipe's reader would not notice. So a pipe gets only whole messages.
                self._notes.end_line()
                self._out.write(event["text"])
                self._draft_is_shown = True
            case "reasoning.delta" if self._notes.is_terminal:
                self._notes.write(event["text"], "dim")
            case "draft.reset" if self._draft_is_shown:
                self._draft_is_shown = False
                self.note(f"[The text above is withdrawn: {event['reason']}]", "yellow")
            case "message.created":
                self.message(event["message"])
            case "tool.progress":
                self.note(f"  … {one_line(event['text'], _WIDTH)}")
            case "model.retrying" if not self._is_parked:
                self.note(f"[Trying the model again: {event['reason']}]")
            case "send.parked":
                self.parking(event["send"]["parked"])
            case "context.folded":
                self.note(f"[Sends up to {event['through_send']} are folded]")
            case "child.started":
                self.note(f"  [{event['child_id']} started: {one_line(event['title'] or event['kind'], _WIDTH)}]")
            case "send.unparked":
                self._is_parked = False
            case "child.ended":
                self.note(f"  [{event['child_id']} {event['status']}]")
            case "send.completed" | "send.failed" | "send.aborted":
                self.ending(event["send"])

    def parking(self, parked: Parking | None) -> None:
        """Say that a send waits for its provider, once for each outage."""
        if parked and not self._is_parked:
            self._is_parked = True
            deadline = datetime.fromisoformat(parked["deadline"]).astimezone()
            self.note(f"[Waiting for the provider, {parked['error']['code']}: {parked['error']['message']}]", "yellow")
            self.note(f"The reply follows when it is back, until {deadline:%Y-%m-%d %H:%M} at the latest.")

    def ending(self, send: Send) -> None:
        """Print why a send ended, unless it ended normally."""
        self._is_parked = False
        self._files(send["files"])
        if send["status"] == "failed" and (error := send["error"]):
            self.note(f"[Failed, {error['code']}: {error['message']}]", "red")
            self.note(f"Try again with: everloop sessions resume {send['session_id']}")
        elif send["status"] == "aborted":
            self.note(f"[Stopped: {send['abort_reason']}]", "yellow")
        elif status_of(send) == "ended_early":
            self.note(f"[Ended early: {send['stop_reason']}]", "yellow")

    def pending(self, call: Pending) -> None:
        """Print a pending call in full, because the user decides from this text."""
        self.note(f"{call['kind'].replace('_', ' ').capitalize()} {call['tool_call_id']}", "yellow")
        self.note(f"  {call['name']} {call['arguments']}", "bold")
        if call.get("interruption"):
            self.note(f"  To run it again: --rerun {call['tool_call_id']}={call['interruption']}")
        if call["expires_at"]:
            self.note(f"  Expires at {datetime.fromisoformat(call['expires_at']).astimezone():%Y-%m-%d %H:%M:%S}")
        for line in (call["preview"] or "").splitlines():
            self.note(f"  {line}", "green" if line.startswith("+") else "red" if line.startswith("-") else "dim")

    def _files(self, files: list[ReplyFile]) -> None:
        for file in (file for file in files if file["id"] not in self._shown_files):
            self._shown_files.add(file["id"])
            self.note(f"[File: {file['filename']}, {file['size']:,} bytes]", "green")
            self.note(f"Save it with: everloop sessions download {file['session_id']} {file['id']}")
