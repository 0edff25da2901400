"""Prints a session's events from a background thread, while the main thread reads the user's input."""

from queue import SimpleQueue
from threading import Thread
from typing import cast

from everloop.cli.chat.keyboard import Keyboard
from everloop.cli.screen import Screen
from everloop.cli.transcript import Transcript
from everloop_client import Everloop, EverloopError
from everloop_client.types import Event, Send, SendEvent

PENDING_NOTICE = "[A call waits for you. Press Enter to answer it]"

_SETTLING = ("send.waiting", "send.completed", "send.failed", "send.aborted")


class Follower:
    """Shows each event in the transcript, or as a line of JSON on `json_out` if that is given."""

    def __init__(self, transcript: Transcript, keyboard: Keyboard, json_out: Screen | None) -> None:
        self._transcript = transcript
        self._keyboard = keyboard
        self._json_out = json_out
        self._stopped_sends: SimpleQueue[Send | EverloopError | OSError] = SimpleQueue()
        self._send_is_running = False
        self._is_closed = False

    def start(self, client: Everloop, session_id: str, cursor: str) -> None:
        Thread(target=self._follow, args=[client, session_id, cursor], daemon=True).start()

    def close(self) -> None:
        """Print nothing more. A service that stops with the chat drops the connection, which is no news."""
        self._is_closed = True

    def next_stopped_send(self) -> Send:
        """Wait for a send to end or to wait for an answer. Raise the error that ended the stream, if one did."""
        if isinstance(send := self._stopped_sends.get(), Exception):
            raise send
        return send

    def note_disconnect(self) -> None:
        if not self._is_closed:
            self._keyboard.hide_prompt()
            self._transcript.note("[The connection dropped. Rejoining…]", "yellow")
            self._keyboard.restore_prompt()

    def _follow(self, client: Everloop, session_id: str, cursor: str) -> None:
        try:
            for event in client.stream_session(session_id, after=cursor):
                if self._is_closed:
                    return
                self._show(event)
                if event["type"] in _SETTLING:
                    self._stopped_sends.put(cast(SendEvent, event)["send"])
        except (EverloopError, OSError) as error:
            self._stopped_sends.put(error)

    def _show(self, event: Event) -> None:
        was_at_prompt = self._keyboard.hide_prompt()
        if self._json_out:
            self._json_out.json(event)
        else:
            self._transcript.event(event)
        if event["type"] in ("send.waiting", "child.waiting") and was_at_prompt:
            self._transcript.note(PENDING_NOTICE, "yellow")
        if event["type"] in ("send.started", "send.resumed", *_SETTLING):
            self._send_is_running = event["type"] not in _SETTLING
        if not self._send_is_running:
            self._keyboard.restore_prompt()
