"""Turns the errors of asyncpg and Postgres into the service's own."""

from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg

from everloop.domain.errors import DatabaseUnavailable, Invalid, describe_error

_OUTAGE_ERRORS = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InternalClientError,
)
_POOLER_ERRORS = (asyncpg.DuplicatePreparedStatementError, asyncpg.InvalidSQLStatementNameError)


class DiskFull(DatabaseUnavailable):
    """A statement failed because the server's disk is full."""


class translate_outages:
    """A context manager that turns every error that means the database was lost into `DatabaseUnavailable`.

    It wraps every query, so it is a class: `contextlib.contextmanager` costs five times as much.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, _POOLER_ERRORS):
            advice = "behind a pooler in transaction mode, set EVERLOOP_DATABASE_POOLED=true"
            raise DatabaseUnavailable(f"prepared statements do not last; {advice}") from None
        # A closed connection is an InterfaceError, but so is a value of the wrong type, which is our bug.
        is_closed = isinstance(error, asyncpg.InterfaceError) and not isinstance(error, ValueError)
        if is_closed or isinstance(error, _OUTAGE_ERRORS):
            kind = DiskFull if isinstance(error, asyncpg.DiskFullError) else DatabaseUnavailable
            raise kind(describe_error(error)) from None


@contextmanager
def reject_unstorable_values(field: str) -> Iterator[None]:
    """Turn Postgres's errors about unstorable values into `Invalid` for `field`. Use it for rows from a user."""
    try:
        yield
    except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
        raise Invalid((field, f"a value does not fit: {error}"[:300])) from None
