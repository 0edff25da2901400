"""The service's logger. It writes to the standard logger `everloop`, whose handlers belong to whoever runs the process.

structlog's own configuration is global, and an application that embeds the service may have its own or want none.
"""

import logging
from typing import Any

import structlog
from structlog.typing import EventDict, FilteringBoundLogger

LOGGER_NAME = "everloop"


class LogLine(dict[str, Any]):
    """The message of a log record: an event and its fields, which a handler can use as they are or as text."""

    def __str__(self) -> str:
        fields = (f"{key}={value!r}" for key, value in self.items() if key not in ("event", "exception"))
        text = " ".join([str(self["event"]), *fields])
        return f"{text}\n{self['exception']}" if "exception" in self else text


def _as_message(_logger: object, _method: str, line: EventDict) -> tuple[tuple[LogLine], dict[str, Any]]:
    return (LogLine({key: value for key, value in line.items() if value is not None}),), {}


log: FilteringBoundLogger = structlog.wrap_logger(
    logging.getLogger(LOGGER_NAME),
    processors=[
        structlog.stdlib.filter_by_level,
        structlog.contextvars.merge_contextvars,
        # A traceback becomes text here, so that it is masked and no handler can print its local variables.
        structlog.processors.format_exc_info,
        _as_message,
    ],
    wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
    context_class=dict,
    cache_logger_on_first_use=True,
)
