"""The conversation itself: it reads the user's lines, sends them, and asks about the calls that wait."""

from contextlib import closing, suppress
from typing import cast

from everloop.cli.chat import slash
from everloop.cli.chat.follower import PENDING_NOTICE, Follower
from everloop.cli.chat.keyboard import Keyboard
from everloop.cli.chat.setup import ChatSetup
from everloop.cli.chat.status import Status
from everloop.cli.chat.undo import Undo
from everloop.cli.client import explain, patient
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen
from everloop.cli.transcript import Transcript, status_of
from everloop_client import ApiError, EverloopError
from everloop_client.types import Answer, Message, Pending

_RECENT_SENDS = 100
_HISTORY_MESSAGES = 20


class Chat:
    """A terminal conversation with one session. Replies are written to `out`, and everything else to `notes`."""

    def __init__(self, setup: ChatSetup, out: Screen, notes: Screen, as_json: bool) -> None:
        self._setup = setup
        self._client, self._id = setup.client, setup.session_id
        self._patient = patient(self._client, self._on_drop)
        self._as_json = as_json
        self._transcript = Transcript(out, notes, names_commands=not setup.is_private)
        self._keyboard = Keyboard(notes, not setup.send_fields.get("unattended"), joins_pastes=setup.has_folder)
        self._follower = Follower(self._transcript, self._keyboard, out if as_json else None)
        reports = notes if as_json else out
        status = Status(self._patient, self._id, reports, setup.send_fields)
        undo = Undo(self._patient, setup, reports, self._keyboard.confirm)
        self._commands = slash.SlashCommands(reports, [*undo.commands(), *status.commands()])
        self._status = "completed"
        self._earlier_failure: str | None = None

    def run(self, message: str | None) -> str:
        """Chat until the user leaves, or send only `message` if it is given.

        Return the status of the last send, or of an earlier line's from a file if that one did not complete.
        """
        page = self._client.list_messages(self._id, order="desc", limit=_HISTORY_MESSAGES).page()
        keys = "" if message else ". Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands."
        self._transcript.note(f"Session {self._id}{keys}")
        if message is None and not self._as_json:
            self._show_history(page["data"], page["next_cursor"])
        self._follower.start(self._patient, self._id, page["event_cursor"])
        try:
            with closing(self._follower):
                self._finish_current_work()
                if message is None:
                    self._read_and_handle_lines()
                elif self._setup.has_folder and slash.is_command(message):
                    self._commands.run(message)
                else:
                    self._wait_for_send(self._send(message))
        except (EOFError, KeyboardInterrupt):
            if message is not None and self._status == "completed":
                # The one message that was asked for may not even have been sent.
                self._status = "aborted"
            self._transcript.note(f"\nCome back with: {self._setup.come_back}")
        return self._earlier_failure or self._status

    def _show_history(self, newest: list[Message], cursor: str | None) -> None:
        if cursor and (missing := _HISTORY_MESSAGES - len(newest)):
            newest += self._client.list_messages(self._id, order="desc", limit=missing, cursor=cursor)
        for earlier in reversed(newest):
            self._transcript.message(earlier)

    def _read_and_handle_lines(self) -> None:
        while (line := self._next_input()).lower() not in slash.EXIT_COMMANDS:
            if slash.is_command(line):
                self._run_command(line)
            elif line:
                self._send_and_wait(slash.as_message(line))
            elif self._keyboard.is_interactive:
                self._finish_current_work(with_background=True)
            if self._keyboard.is_interactive:
                # The user has seen how the send ended, so leaving the chat afterwards is not a failure.
                self._status = "completed"
            elif line and self._status != "completed":
                self._earlier_failure = self._earlier_failure or self._status
        self._transcript.note(f"Come back with: {self._setup.come_back}")

    def _run_command(self, line: str) -> None:
        try:
            self._commands.run(line)
        except (CommandError, ApiError) as error:
            self._status = "failed"
            self._note_error(error)

    def _note_error(self, error: CommandError | EverloopError) -> None:
        self._transcript.note(f"[{explain(error) if isinstance(error, EverloopError) else error}]", "red")

    def _next_input(self) -> str:
        if self._keyboard.is_interactive and self._pending():
            self._transcript.note(PENDING_NOTICE, "yellow")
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
        else:
            self._pull()

    def _send_and_wait(self, text: str) -> None:
        """Send a line and wait for the reply.

        If the service rejects the line, as at a rate limit, an interactive user stays in the chat and can send it
        again.
        """
        try:
            index = self._send(text)
        except (CommandError, EverloopError) as error:
            self._setup.check_service()
            if not self._keyboard.is_interactive:
                raise
            self._transcript.echoed_inputs.clear()
            self._note_error(error)
        else:
            self._wait_for_send(index)

    def _send(self, text: str) -> int:
        """Start a send, and return its index."""
        self._pull()
        self._setup.mirror.push()
        self._setup.on_send()
        text = self._setup.mirror.explain(text)
        self._transcript.echoed_inputs.append(text)
        return self._patient.send(self._id, text, background=True, **self._setup.send_fields)["index"]

    def _wait_for_send(self, index: int) -> None:
        """Wait until a send ends. The first Ctrl-C aborts the send, and a second one leaves the chat."""
        self._status = "running"
        try:
            self._warn_if_agent_paused()
            self._answer_calls_until_end(index)
        except KeyboardInterrupt:
            self._client.abort_send(self._id, index, reason="stopped from the terminal")
            self._answer_calls_until_end(index)
        self._pull()

    def _pull(self) -> None:
        if not self._setup.mirror.pull():
            self._status = "failed"

    def _warn_if_agent_paused(self) -> None:
        # An end user is not allowed to read the agent, and the agent may have been deleted.
        with suppress(EverloopError):
            session = self._client.get_session(self._id)
            if session["queued"] and (agent := session["agent"]) and self._client.get_agent(agent)["paused"]:
                self._transcript.note(f"[The agent {agent} is paused. Messages wait until it is unpaused]", "yellow")

    def _answer_calls_until_end(self, index: int) -> None:
        while True:
            send = self._follower.next_stopped_send()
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
            self._keyboard.discard_typed()
            self._transcript.pending(call)
            answer = self._keyboard.answer(call, self._run_command)
            answers.append(cast(Answer, {"tool_call_id": call["tool_call_id"], **answer}))
        # While the user was deciding, someone else may have approved a call that has been interrupted since.
        unchanged = {call["tool_call_id"] for call in self._pending() if call in pending} if pending else ()
        if still_pending := [answer for answer in answers if answer["tool_call_id"] in unchanged]:
            self._patient.resume(self._id, answers=still_pending, background=True)
        if len(still_pending) < len(answers):
            self._transcript.note("[That call was already answered elsewhere]", "yellow")

    def _pending(self) -> list[Pending]:
        """Return the calls that wait for the user. A workflow's timed wait ends by itself."""
        return [call for call in self._patient.get_session(self._id)["pending"] if call["kind"] != "timer"]

    def _on_drop(self) -> None:
        self._setup.check_service()
        self._follower.note_disconnect()


def _calls_also_in(calls: list[Pending], others: list[Pending]) -> list[Pending]:
    """Return the calls whose ids also appear in `others`."""
    ids = {call["tool_call_id"] for call in others}
    return [call for call in calls if call["tool_call_id"] in ids]
