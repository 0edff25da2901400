"""Prints messages and events as the lines of a conversation."""

from collections.abc import Iterable
from datetime import datetime

from everloop.cli.screen import Screen, Style, one_line
from everloop.cli.tool_calls import (
    EDITING_TOOLS,
    WIDTH,
    Line,
    approval_lines,
    call_lines,
    question_lines,
    result_lines,
)
from everloop_client.types import Event, Message, Parking, Pending, ReplyFile, Send


def status_of(send: Send) -> str:
    """Return a send's status, or `ended_early` if it completed before its work was done."""
    return send["status"] if send["stop_reason"] in (None, "end_turn", "passed", "deferred") else "ended_early"


class Transcript:
    """Writes replies to `out` and everything else to `notes`, so that a pipe receives only the replies."""

    def __init__(self, out: Screen, notes: Screen, names_commands: bool = True) -> None:
        """`names_commands` says whether `everloop sessions` can reach the service, and so may be suggested."""
        self._names_commands = names_commands
        self._out = out
        self._notes = notes
        self._draft_is_shown = False
        self._is_parked = False
        self._shown_files: set[str] = set()
        self._tool_names: dict[str, str] = {}
        self._shown_previews: dict[str, str | None] = {}
        self.echoed_inputs: list[str] = []
        """The inputs that the user typed. They are already on the screen, so their messages are not printed."""

    def note(self, text: str, style: Style = "dim") -> None:
        """Print a line that is not part of a reply."""
        if self._out.is_terminal:
            self._out.end_line()
        self._notes.line(text, style)

    def lines(self, lines: Iterable[Line]) -> None:
        for text, style in lines:
            self.note(text, style)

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
                self._tool_names[call["id"]] = call["name"]
                self.lines(call_lines(call["name"], call["arguments"]))
            self._files(message["files"])
        elif message["role"] == "tool":
            self._result(message)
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
                self.note(f"  … {one_line(event['text'], WIDTH)}")
            case "model.retrying" if not self._is_parked:
                self.note(f"[Trying the model again: {event['reason']}]")
            case "send.parked":
                self.parking(event["send"]["parked"])
            case "context.folded":
                self.note(f"[Sends up to {event['through_send']} are folded]")
            case "child.started":
                self.note(f"  [{event['child_id']} started: {one_line(event['title'] or event['kind'], WIDTH)}]")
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
            self._suggest(f"Try again with: everloop sessions resume {send['session_id']}")
        elif send["status"] == "aborted":
            self.note(f"[Stopped: {send['abort_reason']}]", "yellow")
        elif status_of(send) == "ended_early":
            self.note(f"[Ended early: {send['stop_reason']}]", "yellow")

    def pending(self, call: Pending) -> None:
        """Print a pending call in full, because the user decides from this text."""
        kind = call["kind"].replace("_", " ").capitalize()
        self.note(f"{kind} {call['tool_call_id']}" if self._names_commands else f"{kind}:", "yellow")
        if call["kind"] == "question":
            self.lines(question_lines(call["arguments"]))
        else:
            self.lines(approval_lines(call["name"], call["arguments"], call["preview"]))
        self._tool_names[call["tool_call_id"]] = call["name"]
        self._shown_previews[call["tool_call_id"]] = call["preview"]
        if call.get("interruption"):
            self._suggest(f"  To run it again: --rerun {call['tool_call_id']}={call['interruption']}")
        if call["expires_at"]:
            self.note(f"  Expires at {datetime.fromisoformat(call['expires_at']).astimezone():%Y-%m-%d %H:%M:%S}")

    def _result(self, message: Message) -> None:
        call_id = message["tool_call_id"] or ""
        name, preview = self._tool_names.pop(call_id, ""), self._shown_previews.pop(call_id, None)
        if name in EDITING_TOOLS and message["text"] == preview:
            self.note("  ← Applied")
        else:
            has_run = message["outcome"] in (None, "done", "failed")
            self.lines(result_lines(name if has_run else "", message["text"], message["is_error"]))

    def _suggest(self, command: str) -> None:
        if self._names_commands:
            self.note(command)

    def _files(self, files: list[ReplyFile]) -> None:
        for file in (file for file in files if file["id"] not in self._shown_files):
            self._shown_files.add(file["id"])
            self.note(f"[File: {file['filename']}, {file['size']:,} bytes]", "green")
            self._suggest(f"Save it with: everloop sessions download {file['session_id']} {file['id']}")
