"""Statements that are written in SQLAlchemy Core, compiled once, and run directly on asyncpg.

That uses a third of the CPU that running them through a SQLAlchemy engine does.
"""

import re
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

import asyncpg
import msgspec
from pydantic import BaseModel
from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.sql.compiler import SQLCompiler

T = TypeVar("T")
Row: TypeAlias = asyncpg.Record

_DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
# A timeout cancels the statement. A commit that waits for a synchronous standby would then take effect without it.
COMMIT_SECONDS = 24 * 3600
_WRITES = re.compile(r"\b(INSERT INTO|DELETE FROM|UPDATE \S+( AS \S+)? SET)\b", re.IGNORECASE)


class Query:
    """A SQLAlchemy statement that is compiled on first use.

    A process uses only a few of the queries, and compiling all of them would add a tenth of a second to its start.
    """

    def __init__(self, statement: ClauseElement, outwaits_standby: bool = False) -> None:
        """Set `outwaits_standby` if nobody may see the write before a synchronous standby has it. It has no timeout."""
        self.timeout_seconds = COMMIT_SECONDS if outwaits_standby else None
        self._statement = statement

    @property
    def sql(self) -> str:
        return self._compiled[0]

    @cached_property
    def writes(self) -> bool:
        """Whether the statement inserts, updates or deletes, itself or in a CTE."""
        return bool(_WRITES.search(self.sql))

    def arguments(self, parameters: dict[str, Any]) -> list[Any]:
        """Return the values for the SQL's positional parameters, given the values of the named ones."""
        _, order, constants = self._compiled
        return list(map((constants | parameters).__getitem__, order))

    @cached_property
    def _compiled(self) -> tuple[str, list[str], dict[str, Any]]:
        compiled = self._statement.compile(dialect=_DIALECT)
        assert isinstance(compiled, SQLCompiler)
        constants = {name: bind.effective_value for bind, name in compiled.bind_names.items() if not bind.required}
        return str(compiled), compiled.positiontup or [], constants


class Bookkeeping(Query):
    """A write that is no part of a request's effect. It claims no idempotency key, and may be run twice."""

    writes = False


class RowReader(Generic[T]):
    """A function that converts a row to a dataclass, matching columns to fields by name."""

    def __init__(self, type_: type[T]) -> None:
        self._type = type_

    def __call__(self, row: Row | dict[str, Any]) -> T:
        return msgspec.convert(dict(row.items()), self._type, strict=False, dec_hook=_validate_model)


def _validate_model(type_: type[BaseModel], value: Any) -> BaseModel:
    return type_.model_validate(value)
