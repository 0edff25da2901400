"""Sets up logging to standard error, as text or JSON, with secrets masked."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import structlog
from structlog.typing import EventDict, Processor

from everloop.domain.event import STREAM_ENDING_EVENTS
from everloop.domain.log import LOGGER_NAME, LogLine, log
from everloop.domain.session import Session
from everloop.domain.writes import PendingWrites
from everloop.observe.masking import Masker
from everloop.observe.metrics import reason_of
from everloop.observe.observer import Observer
from everloop.settings import Settings


def set_up_logs(settings: Settings) -> None:
    """Configure structlog, and send the warnings of libraries through the same masking and format."""
    steps: Sequence[Processor] = (
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # The default traceback prints local variables, which hold secrets and users' messages. This one does not.
        structlog.processors.format_exc_info,
        partial(_mask_line, Masker(settings.mask_keys)),
    )
    render: Sequence[Processor] = (
        (_rename_session_key, structlog.processors.JSONRenderer())
        if settings.log_format == "json"
        else (
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
            ),
        )
    )
    structlog.configure(
        processors=[*steps, *render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=lambda *_: _LossyLogger(sys.stderr),
    )
    formatter = structlog.stdlib.ProcessorFormatter
    library_handler = logging.StreamHandler(sys.stderr)
    library_handler.setFormatter(
        formatter(processors=[structlog.stdlib.add_logger_name, formatter.remove_processors_meta, *steps, *render])
    )
    logging.basicConfig(level=logging.WARNING, handlers=[library_handler])
    logging.captureWarnings(True)
    own = logging.getLogger(LOGGER_NAME)
    own.setLevel(settings.log_level.upper())
    own.handlers, own.propagate = [_ToStructlog()], False


@contextmanager
def masking_logs(settings: Settings) -> Iterator[None]:
    """Mask the service's own lines before they reach the handlers of an application that embeds it."""
    mask = Masker(settings.mask_keys)

    def mask_record(record: logging.LogRecord) -> bool:
        if isinstance(record.msg, LogLine):
            record.msg = LogLine(mask(dict(record.msg)))
        return True

    logging.getLogger(LOGGER_NAME).addFilter(mask_record)
    try:
        yield
    finally:
        logging.getLogger(LOGGER_NAME).removeFilter(mask_record)


class _ToStructlog(logging.Handler):
    """Gives the service's own lines to structlog, to which plugins write too."""

    def emit(self, record: logging.LogRecord) -> None:
        line = record.msg if isinstance(record.msg, LogLine) else {"event": record.getMessage()}
        getattr(structlog.get_logger(), record.levelname.lower())(**line)  # noqa: TID251


class _LossyLogger(structlog.WriteLogger):
    """Drops a line that cannot be written, as on a full disk. The error would otherwise end the task that logs."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def _mask_line(mask: Masker, _logger: object, _method: str, line: EventDict) -> EventDict:
    masked: EventDict = mask({key: value for key, value in line.items() if value is not None})
    return masked


def _rename_session_key(_logger: object, _method: str, line: EventDict) -> EventDict:
    """Rename `session` to `session_id`, which is its name in the API."""
    return {"session_id" if key == "session" else key: value for key, value in line.items()}


class SendLog(Observer):
    """Logs a line for each send that ends or starts to wait."""

    def committed(self, session: Session, writes: PendingWrites) -> None:
        for event in writes.events:
            if event.type in STREAM_ENDING_EVENTS and (send := event.send):
                log.info(
                    event.type,
                    tenant=session.tenant_id,
                    session=session.public_id,
                    send_index=send.index,
                    agent=send.agent,
                    reason=reason_of(send),
                    seconds=round(send.earlier_seconds, 3),
                    input_tokens=send.usage.input_tokens,
                    output_tokens=send.usage.output_tokens,
                    cost=send.usage.cost,
                )
