"""The session in which a doctor's check talks to the model, and the exceptions that end a check."""

from collections.abc import Callable
from typing import Unpack

from everloop_client import Everloop, SendFailed, answer
from everloop_client.types import AgentSpecInput, Limits, Pending, Send, SendFields, SendInput

# There is no cap on output, because a reasoning model needs room. These bound what a model that loops can spend.
_LIMITS = Limits(max_rounds=4, max_seconds=300)


class NotSupported(Exception):
    """The model or its provider does not offer the feature. This does not count as a failure."""


class Failed(Exception):
    """The check did not get the right answer."""


class SendError(Failed):
    """The check got no answer, because its send failed."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class Conversation:
    """Sends messages to one session at a time, waits for the replies, and collects the sends' warnings."""

    def __init__(self, client: Everloop) -> None:
        self.client = client
        self.session_id = ""
        self.warnings: list[str] = []

    def start(self, **agent: Unpack[AgentSpecInput]) -> None:
        """Open a new session, which the other methods then use."""
        self.session_id = self.client.create_session(agent={"limits": _LIMITS, **agent})["id"]

    def send(self, input_: SendInput, **fields: Unpack[SendFields]) -> Send:
        """Send an input, and return the send once it has ended or is waiting for a tool's result."""
        return self._outcome(lambda: self.client.send(self.session_id, input_, **fields))

    def answer(self, calls: list[Pending], output: str) -> Send:
        """Give every pending call the same output, and return the send once it has ended or is waiting again."""
        answers = [answer(call, output) for call in calls]
        return self._outcome(lambda: self.client.resume(self.session_id, answers=answers))

    def _outcome(self, request: Callable[[], Send]) -> Send:
        try:
            send = request()
        except SendFailed as failure:
            send = failure.send
        self.warnings += [warning["message"] for warning in send["warnings"]]
        if error := send["error"]:
            raise SendError(error["code"], error["message"])
        return send
