"""Read what the service's code logs inside a test's own process."""

import logging
from contextlib import contextmanager

from everloop.domain.log import LOGGER_NAME


@contextmanager
def capture_logs():
    """Yield a list that gets the fields of each warning or error."""
    lines = []

    def keep(record):
        lines.append(record.msg)
        return False

    (logger := logging.getLogger(LOGGER_NAME)).addFilter(keep)
    try:
        yield lines
    finally:
        logger.removeFilter(keep)
