# Written by openapi/generate.py from aio/client.py. Do not edit.
"""The client: the generated operations, and those that follow a send."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

import httpx2

from everloop_client.errors import InvalidArgument, checked
from everloop_client.generated.sync.operations import Operations
from everloop_client.generated.sync.reply import Answering, Reply
from everloop_client.generated.sync.responder import CallBook, Responder
from everloop_client.generated.sync.transport import Transport, new_http_client
from everloop_client.handlers import Handlers, ResumeOptions, SendOptions, split
from everloop_client.options import OptionChanges, Options, service_url
from everloop_client.request import Id, build, id_of
from everloop_client.types import ReplyFile, Send, SendInput

_SENDS, _RESUME = "/v1/sessions/{session_id}/sends", "/v1/sessions/{session_id}/resume"


class Everloop(Operations):
    """A client of one Everloop service. Make one and share it: it keeps a pool of connections."""

    def __init__(
        self, url: str | None = None, *, http_client: httpx2.Client | None = None, **options: Unpack[OptionChanges]
    ) -> None:
        """The `url` is by default `EVERLOOP_URL`, or port 8000 of this machine. An `http_client` is left open."""
        # An end user's token that turns out to be None must not be replaced by the operator's key.
        if "api_key" not in options:
            options["api_key"] = os.environ.get("EVERLOOP_API_KEY")
        address, settled = service_url(url), Options(**options)
        self._transport = Transport(http_client or new_http_client(address), address, settled)
        self._owns_http = http_client is None
        self._book = CallBook()

    def with_options(self, **changes: Unpack[OptionChanges]) -> Self:
        """Return a client with other options, which shares this one's connections."""
        other = copy(self)
        other._transport = replace(self._transport, options=replace(self._transport.options, **changes))
        other._owns_http = False
        return other

    def close(self) -> None:
        """Close the connections. No send is stopped."""
        if self._owns_http:
            self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(
        self,
        session_id: Id,
        input: SendInput,
        /,
        *,
        background: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[SendOptions],
    ) -> Send:
        """Send input to a session, and return the send once it has completed, or waits for a call with no handler.

        Raise `SendFailed` or `SendAborted` if it ends in another way. With `background`, return the send at once.
        """
        if background:
            return self._in_background(_SENDS, session_id, {"input": input, **options}, idempotency_key)
        # This caller cannot be told that the send waits for a provider, which may take hours.
        options["on_outage"] = options.get("on_outage") or "fail"
        return self.stream(session_id, input, idempotency_key=idempotency_key, **options).wait()

    def stream(
        self, session_id: Id, input: SendInput, /, *, idempotency_key: str | None = None, **options: Unpack[SendOptions]
    ) -> Reply:
        """Like `send`, but return a reply whose events or text can be read as they come."""
        handlers, fields = split(options)
        body = {**fields, "input": input, "stream": True, "background": False}
        request = build("POST", _SENDS, session_id, body=body, key=idempotency_key)
        return Reply(self._transport, self._responder(handlers, fields), id_of(session_id), request)

    def resume(
        self,
        session_id: Id,
        /,
        *,
        background: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[ResumeOptions],
    ) -> Send:
        """Give `answers` to pending calls, or with none, continue a failed send. Return or raise as `send` does."""
        if background:
            return self._in_background(_RESUME, session_id, options, idempotency_key)
        options["on_outage"] = options.get("on_outage") or "fail"
        return self.stream_resume(session_id, idempotency_key=idempotency_key, **options).wait()

    def stream_resume(
        self, session_id: Id, /, *, idempotency_key: str | None = None, **options: Unpack[ResumeOptions]
    ) -> Reply:
        """Like `resume`, but return a reply with the events that follow."""
        handlers, fields = split(options)
        body = {**fields, "stream": True, "background": False}
        request = build("POST", _RESUME, session_id, body=body, key=idempotency_key)
        start = Answering(request) if fields.get("answers") else request
        return Reply(self._transport, self._responder(handlers, fields), id_of(session_id), start)

    def stream_send(
        self, session_id: Id, index: int, /, *, after: str | None = None, **handlers: Unpack[Handlers]
    ) -> Reply:
        """Follow a send that exists already, from its beginning or from the cursor `after`."""
        given, unknown = split(handlers)
        if unknown:
            raise InvalidArgument(f"stream_send does not take {', '.join(unknown)}.")
        return Reply(self._transport, self._responder(given, {}), id_of(session_id), int(index), after)

    def download(self, file: ReplyFile, /) -> bytes:
        """Return the bytes of one of the `files` of a send, a message or a workflow run."""
        return self.download_file(file["session_id"], file["id"])

    def _responder(self, handlers: Mapping[str, Any], fields: Mapping[str, Any]) -> Responder:
        return Responder(self._transport, self._book, handlers, fields.get("on_outage"))

    def _in_background(self, path: str, session_id: Id, options: Mapping[str, Any], key: str | None) -> Send:
        handlers, fields = split(options)
        if handlers:
            raise InvalidArgument("Nothing follows a send in the background. Give the handlers to stream_send.")
        request = build("POST", path, session_id, body={**fields, "background": True}, key=key)
        return checked(self._transport.json(request))
