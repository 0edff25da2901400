# Written by openapi/generate.py from aio/responder.py. Do not edit.
"""Answers a waiting send's calls with the caller's handlers."""

import inspect
import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakValueDictionary

from everloop_client.answers import answer, approve, deny
from everloop_client.errors import Conflict, InvalidArgument, InvalidRequest
from everloop_client.generated.sync.transport import Transport
from everloop_client.json_forms import whole_json
from everloop_client.primitives import Lock, invoke, require_usable, sleep
from everloop_client.request import build
from everloop_client.types import Answer, Pending, Send

_EXPIRY_POLL_SECONDS = 0.25
_INTERRUPTED = "The tool was interrupted, and was not run again. It may have taken effect."
_HIDDEN = "<private>"
logger = logging.getLogger("everloop_client")


def read_send(transport: Transport, session_id: str, index: int) -> Send:
    send: Send = transport.json(build("GET", "/v1/sessions/{session_id}/sends/{index}", session_id, index))
    return send


@dataclass
class _Turn:
    lock: Lock = field(default_factory=Lock)


class CallBook:
    """What all the replies of one client share, so that between them a tool runs only once for a call."""

    def __init__(self) -> None:
        self.undelivered: dict[tuple[str, str], Answer] = {}
        """The results of tools that have run, until the service has them."""
        self._turns: WeakValueDictionary[tuple[str, str], _Turn] = WeakValueDictionary()
        self._guard = threading.Lock()

    def turn(self, key: tuple[str, str]) -> _Turn:
        """Return the lock of one call. It lasts as long as someone refers to it."""
        with self._guard:
            return self._turns.setdefault(key, _Turn())


class Responder:
    """The handlers of one reply."""

    def __init__(
        self, transport: Transport, book: CallBook, handlers: Mapping[str, Any], on_outage: str | None
    ) -> None:
        self._transport = transport
        self._book = book
        self._on_outage = on_outage
        self._tools = _by_name(handlers.get("client_tools", ()))
        self._askers = {kind: handlers[f"on_{kind}"] for kind in ("approval", "question") if f"on_{kind}" in handlers}
        self._asked: set[tuple[str, ...]] = set()
        for function in (*self._tools.values(), *self._askers.values()):
            require_usable(function)
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise InvalidArgument("A handler or a client tool must return its result, and not yield it.")

    def answer_calls(self, send: Send) -> bool:
        """Answer the calls that have a handler. Return True if the send may have moved on."""
        has_moved = False
        for call in filter(self._has_handler, send["pending"]):
            key = (send["session_id"], call["tool_call_id"])
            turn = self._book.turn(key)
            with turn.lock:
                # The event may be old, and the call answered or aborted since.
                if not self._is_pending(send, call):
                    has_moved = True
                elif given := (self._run_tool(key, call) if call["kind"] == "client_tool" else self._ask(call)):
                    self._submit(send, call, given)
                    has_moved = True
                self._book.undelivered.pop(key, None)
            self._asked.add(_identity(call))
        return has_moved

    def _has_handler(self, call: Pending) -> bool:
        # A blanket yes must not repeat a call that may have taken effect, and a hidden call is for an operator.
        if call["repeats"] or call["name"] == _HIDDEN or _identity(call) in self._asked:
            return False
        return call["name"] in self._tools if call["kind"] == "client_tool" else call["kind"] in self._askers

    def _is_pending(self, send: Send, call: Pending) -> bool:
        now = read_send(self._transport, send["session_id"], send["index"])
        return any(_identity(each) == _identity(call) for each in now["pending"])

    def _ask(self, call: Pending) -> Answer | None:
        given = invoke(self._askers[call["kind"]], call)
        if given is None or (isinstance(given, dict) and given.get("tool_call_id") == call["tool_call_id"]):
            return cast(Answer | None, given)
        if call["kind"] == "question":
            return answer(call, given)
        if not isinstance(given, bool):
            # The text "no" is true, and must not pass for an approval.
            raise InvalidArgument("on_approval must return True, False, None, or what approve or deny makes.")
        return approve(call) if given else deny(call)

    def _run_tool(self, key: tuple[str, str], call: Pending) -> Answer:
        results = self._book.undelivered
        if key not in results:
            # This stays as the result if the caller is cancelled while the tool runs.
            results[key] = answer(call, _INTERRUPTED, is_error=True)
            try:
                output = invoke(self._tools[call["name"]], **json.loads(call["arguments"]))
            except Exception as error:
                logger.exception("The client tool %s failed.", call["name"])
                results[key] = answer(call, f"{type(error).__name__}: {error}", is_error=True)
            else:
                results[key] = answer(call, _sendable(call, output))
        return results[key]

    def _submit(self, send: Send, call: Pending, given: Answer) -> None:
        """Give the service an answer. It is no error if someone else has settled the call meanwhile."""
        body = {"answers": [given], "background": True, "on_outage": self._on_outage}
        try:
            self._transport.json(build("POST", "/v1/sessions/{session_id}/resume", send["session_id"], body=body))
        except (Conflict, InvalidRequest) as error:
            # A worker closes an expired approval a moment after its time.
            deadline = time.monotonic() + (self._transport.options.patience if error.code == "approval_expired" else 0)
            while self._is_pending(send, call):
                if time.monotonic() >= deadline:
                    raise
                sleep(_EXPIRY_POLL_SECONDS)


def _identity(call: Pending) -> tuple[str, ...]:
    """A call keeps its id when it is approved, edited or interrupted, but it is then another thing to answer."""
    return call["tool_call_id"], call["kind"], call["arguments"]


def _by_name(tools: Any) -> dict[str, Callable[..., Any]]:
    if isinstance(tools, Mapping):
        return dict(tools)
    if callable(tools):
        raise InvalidArgument("client_tools takes a list of functions, or a dictionary of them by name.")
    named = [(getattr(tool, "__name__", ""), tool) for tool in tools]
    if len(dict(named)) < len(named) or not all(name.isidentifier() for name, _ in named):
        raise InvalidArgument('Each client tool needs a name of its own. Give them as {"name": function}.')
    return dict(named)


def _sendable(call: Pending, output: Any) -> Any:
    """Return an output as JSON, or say why it has none. A tool that did its work must not be reported as failed."""
    try:
        return whole_json(output)
    except (TypeError, ValueError, RecursionError) as error:
        logger.error("The result of the client tool %s cannot be sent: %s", call["name"], error)
        return f"The tool ran, but its result cannot be sent: {error}"
