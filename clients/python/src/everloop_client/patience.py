"""Which failures are retried, how soon, and for how long."""

import logging
import random
import ssl
import time

from everloop_client.errors import UNEXPECTED_RESPONSE, ApiError, EverloopError, Unreachable
from everloop_client.options import Options

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 0.1, 2
_FAILURES_BEFORE_WARNING = 4


class Patience:
    """Counts the failures in a row of one request or one stream."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.renew()

    def renew(self) -> None:
        """Forget the failures so far, since the service has answered."""
        self._deadline: float | None = None
        self._failures = 0
        self._backoff = _FIRST_DELAY_SECONDS

    def delay_after(self, error: EverloopError) -> float:
        """Return how many seconds to wait before the next attempt. Raise the error if there is to be none."""
        now = time.monotonic()
        self._deadline = self._deadline or now + self._options.patience
        left, asked = self._deadline - now, (isinstance(error, ApiError) and error.retry_after) or 0
        if not _may_pass(error) or left <= asked:
            raise error
        # The jitter keeps the clients of a service that has restarted from all coming back at once.
        delay = min(asked + self._backoff * random.uniform(0.5, 1), left)
        self._backoff = min(self._backoff * 2, _LONGEST_DELAY_SECONDS)
        self._failures += 1
        if self._options.on_retry:
            self._options.on_retry(error, delay)
        elif self._failures == _FAILURES_BEFORE_WARNING:
            logging.getLogger("everloop_client").warning("%s Trying again for up to %.0f seconds.", error, left)
        return delay


def _may_pass(error: EverloopError) -> bool:
    """Return whether the same request may succeed later."""
    if isinstance(error, ApiError):
        # The service's own 502 reports a send that failed, and a repeat would only report it again.
        return error.status in (408, 429, 503) or (error.status in (502, 504) and error.code == UNEXPECTED_RESPONSE)
    return isinstance(error, Unreachable) and not _is_bad_certificate(error)


def _is_bad_certificate(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
