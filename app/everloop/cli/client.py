"""How the terminal's commands use the Python client: when it retries, and how its errors are worded."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx2

from everloop.cli.errors import CommandError
from everloop_client import ApiError, Everloop, EverloopError, RateLimited, Unreachable
from everloop_client.errors import UNEXPECTED_RESPONSE

_PATIENCE_SECONDS = 120
_SAME_OUTAGE_SECONDS = 10


@contextmanager
def connect(url: str, key: str | None = None, http: httpx2.Client | None = None) -> Iterator[Everloop]:
    """Yield a client whose errors end the command with a message. It does not retry, so a wrong URL shows at once."""
    try:
        yield Everloop(url, http_client=http, api_key=key or os.environ.get("EVERLOOP_API_KEY"), patience=0)
    except EverloopError as error:
        raise CommandError(explain(error)) from None


def patient(client: Everloop, on_drop: Callable[[], None]) -> Everloop:
    """Return a client that outlasts a restart of the service, and calls `on_drop` once for each outage."""
    quiet_until = 0.0

    def on_retry(error: EverloopError, delay: float) -> None:
        nonlocal quiet_until
        # A person is told of a limit that refuses their input. A stream that has just dropped may still count
        # against the limit on streams, so reads are retried.
        if isinstance(error, RateLimited) and error.idempotency_key:
            raise error
        if time.monotonic() > quiet_until:
            on_drop()
        quiet_until = time.monotonic() + delay + _SAME_OUTAGE_SECONDS

    return client.with_options(patience=_PATIENCE_SECONDS, on_retry=on_retry)


def explain(error: EverloopError) -> str:
    """Word an error in terms of the command's options."""
    if isinstance(error, Unreachable):
        return f"{error} Run `everloop serve`, or give --url."
    if not isinstance(error, ApiError):
        return str(error)
    if error.status == 401:
        return "The service needs a valid key. Set EVERLOOP_API_KEY to one that has not been revoked."
    if error.code == UNEXPECTED_RESPONSE:
        return f"{error.detail} Check --url."
    if error.code == "nothing_to_resume" and (pending := error.problem.get("pending")):
        calls = ", ".join(f"{call['tool_call_id']} ({call['name']})" for call in pending)
        advice = "Give them with --approve, --deny, --answer or --rerun, or abort it."
        return f"The send waits for answers to {calls}. {advice}"
    return error.detail
