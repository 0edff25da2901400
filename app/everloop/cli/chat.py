"""`everloop chat`: a background thread prints the session's events, while the main thread reads the user's input."""

from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import cast

from everloop.cli.client import explain, patient
from everloop.cli.keyboard import Keyboard
from everloop.cli.screen import Screen
from everloop.cli.transcript import Transcript, status_of
from everloop_client import Everloop, EverloopError
from everloop_client.types import Answer, Event, Pending, Send, SendEvent

_SETTLING = ("send.waiting", "send.completed", "send.failed", "send.aborted")
_RECENT_SENDS = 100
_HISTORY_MESSAGES = 20
_PENDING_NOTICE = "[A call waits for you. Press Enter to answer it]"
_EXIT_COMMANDS = ("/exit", "/quit")


class Chat:
    """A terminal conversation with one session. Replies are written to `out`, and everything else to `notes`."""

    def __init__(self, client: Everloop, session_id: str, out: Screen, notes: Screen, as_json: bool) -> None:
        self._client = client
        self._patient = patient(client, self._note_disconnect)
        self._id = session_id
        self._out = out
        self._as_json = as_json
        self._transcript = Transcript(out, notes)
        self._keyboard = Keyboard(notes)
        self._stopped_sends: SimpleQueue[Send | EverloopError | OSError] = SimpleQueue()
        self._status = "completed"
        self._earlier_failure: str | None = None
        self._send_is_running = False

    def run(self, message: str | None) -> str:
        """Chat until the user leaves, or send only `message` if it is given.

        Return the status of the last send, or of an earlier line's from a file if that one did not complete.
        """
        page = self._client.list_messages(self._id, order="desc", limit=_HISTORY_MESSAGES).page()
        self._transcript.note(f"Session {self._id}" + ("" if message else ". Ctrl-C stops a reply, Ctrl-D leaves."))
        if message is None and not self._as_json:
            history, cursor = page["data"], page["next_cursor"]
            if cursor and (missing := _HISTORY_MESSAGES - len(history)):
                history += self._client.list_messages(self._id, order="desc", limit=missing, cursor=cursor)
            for earlier in reversed(history):
                self._transcript.message(earlier)
        Thread(target=self._show_events, args=[page["event_cursor"]], daemon=True).start()
        try:
            self._finish_current_work()
            if message is None:
                self._read_and_send_lines()
            else:
                self._wait_for_send(self._send(message))
        except (EOFError, KeyboardInterrupt):
            if message is not None and self._status == "completed":
                # The one message that was asked for may not even have been sent.
                self._status = "aborted"
            self._transcript.note(f"\nCome back with: everloop chat --session {self._id}")
        return self._earlier_failure or self._status

    def _read_and_send_lines(self) -> None:
        while (line := self._next_input()).lower() not in _EXIT_COMMANDS:
            if line:
                self._send_and_wait(line)
            elif self._keyboard.is_interactive:
                self._finish_current_work(with_background=True)
            if self._keyboard.is_interactive:
                # The user has seen how the send ended, so leaving the chat afterwards is not a failure.
                self._status = "completed"
            elif line and self._status != "completed":
                self._earlier_failure = self._earlier_failure or self._status

    def _next_input(self) -> str:
        if self._keyboard.is_interactive and self._pending():
            self._transcript.note(_PENDING_NOTICE, "yellow")
        return self._keyboard.read("> ")

    def _finish_current_work(self, with_background: bool = False) -> None:
        """Answer the session's pending calls, and wait for its unfinished sends.

        The calls of background work are included only if `with_background` is set.
        """
        recent = self._client.list_session_sends(self._id, order="desc", limit=_RECENT_SENDS).all()
        pending = self._pending()
        self._answer_calls(
            pending if with_background else _calls_also_in(pending, [c for send in recent for c in send["pending"]])
        )
        for send in recent:
            self._transcript.parking(send.get("parked"))
        if unfinished := [send["index"] for send in recent if not send["ended_at"]]:
            self._wait_for_send(unfinished[0])

    def _send_and_wait(self, text: str) -> None:
        """Send a line and wait for the reply.

        If the service rejects the line, as at a rate limit, an interactive user stays in the chat and can send it
        again.
        """
        try:
            index = self._send(text)
        except EverloopError as error:
            if not self._keyboard.is_interactive:
                raise
            self._transcript.echoed_inputs.clear()
            self._transcript.note(f"[{explain(error)}]", "red")
        else:
            self._wait_for_send(index)

    def _send(self, text: str) -> int:
        """Start a send, and return its index."""
        self._transcript.echoed_inputs.append(text)
        return self._patient.send(self._id, text, background=True)["index"]

    def _wait_for_send(self, index: int) -> None:
        """Wait until a send ends. The first Ctrl-C aborts the send, and a second one leaves the chat."""
        self._status = "running"
        try:
            self._warn_if_agent_paused()
            self._answer_calls_until_end(index)
        except KeyboardInterrupt:
            self._client.abort_send(self._id, index, reason="stopped from the terminal")
            self._answer_calls_until_end(index)

    def _warn_if_agent_paused(self) -> None:
        # An end user is not allowed to read the agent, and the agent may have been deleted.
        with suppress(EverloopError):
            session = self._client.get_session(self._id)
            if session["queued"] and (agent := session["agent"]) and self._client.get_agent(agent)["paused"]:
                self._transcript.note(f"[The agent {agent} is paused. Messages wait until it is unpaused]", "yellow")

    def _answer_calls_until_end(self, index: int) -> None:
        while True:
            send = self._stopped_sends.get()
            if isinstance(send, Exception):
                raise send
            if send["status"] == "waiting":
                # The event may be old, and its calls answered by someone else.
                self._answer_calls(_calls_also_in(self._pending(), send["pending"]))
            elif send["index"] == index:
                self._status = status_of(send)
                return

    def _answer_calls(self, pending: list[Pending]) -> None:
        """Ask the user about each pending call, and submit the answers that are still needed."""
        answers = []
        for call in pending:
            self._status = "waiting"
            self._transcript.pending(call)
            answers.append(cast(Answer, {"tool_call_id": call["tool_call_id"], **self._keyboard.answer(call)}))
        # While the user was deciding, someone else may have approved a call that has been interrupted since.
        unchanged = {call["tool_call_id"] for call in self._pending() if call in pending} if pending else ()
        if still_pending := [answer for answer in answers if answer["tool_call_id"] in unchanged]:
            self._patient.resume(self._id, answers=still_pending, background=True)
        if len(still_pending) < len(answers):
            self._transcript.note("[That call was already answered elsewhere]", "yellow")

    def _pending(self) -> list[Pending]:
        """Return the calls that wait for the user. A workflow's timed wait ends by itself."""
        return [call for call in self._patient.get_session(self._id)["pending"] if call["kind"] != "timer"]

    def _show_events(self, cursor: str) -> None:
        """Print the session's events, and pass each send that stops, or an error, to the main thread."""
        try:
            for event in self._patient.stream_session(self._id, after=cursor):
                self._show(event)
                if event["type"] in _SETTLING:
                    self._stopped_sends.put(cast(SendEvent, event)["send"])
        except (EverloopError, OSError) as error:
            self._stopped_sends.put(error)

    def _show(self, event: Event) -> None:
        was_at_prompt = self._keyboard.hide_prompt()
        if self._as_json:
            self._out.json(event)
        else:
            self._transcript.event(event)
        if event["type"] in ("send.waiting", "child.waiting") and was_at_prompt:
            self._transcript.note(_PENDING_NOTICE, "yellow")
        if event["type"] in ("send.started", "send.resumed", *_SETTLING):
            self._send_is_running = event["type"] not in _SETTLING
        if not self._send_is_running:
            self._keyboard.restore_prompt()

    def _note_disconnect(self) -> None:
        self._keyboard.hide_prompt()
        self._transcript.note("[The connection dropped. Rejoining…]", "yellow")
        self._keyboard.restore_prompt()


def _calls_also_in(calls: list[Pending], others: list[Pending]) -> list[Pending]:
    """Return the calls whose ids also appear in `others`."""
    ids = {call["tool_call_id"] for call in others}
    return [call for call in calls if call["tool_call_id"] in ids]
