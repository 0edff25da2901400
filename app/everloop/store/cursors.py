"""Reads any number of rows in batches that are limited in bytes, through cursors in one transaction."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from sqlalchemy import ClauseElement, Select, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from everloop.store.database import Transaction
from everloop.store.query import Query, Row
from everloop.store.sizes import full_size

_BATCH_ROWS = 128
_BATCH_BYTES = 2**20


class _Declare(ClauseElement):
    def __init__(self, name: str, statement: Select[*tuple[Any, ...]]) -> None:
        self.name, self.statement = name, statement


@compiles(_Declare)
def _compile_declare(declare: _Declare, compiler: SQLCompiler, **options: Any) -> str:
    return f"DECLARE {declare.name} NO SCROLL CURSOR FOR {compiler.process(declare.statement, **options)}"


class Scan:
    """A statement whose rows are read in batches. It must sort them uniquely, and can run once in a transaction."""

    def __init__(self, name: str, statement: Select[*tuple[Any, ...]]) -> None:
        self._name = name
        sizes = statement.with_only_columns(full_size(statement.selected_columns), maintain_column_froms=True)
        self._open_sizes, self._open_rows = Query(_Declare(f"{name}_sizes", sizes)), Query(_Declare(name, statement))

    async def rows(
        self, tx: Transaction, expect: Callable[[int], None], **parameters: Any
    ) -> AsyncIterator[tuple[Row, int]]:
        """Yield each row with its size. `expect` gets each batch's size before that is fetched, and may raise.

        The transaction must see one snapshot, since a second cursor measures the rows ahead of the first.
        """
        await tx.all(self._open_sizes, **parameters)
        is_open = False
        while sizes := [row[0] for row in await tx.all(_fetch(f"{self._name}_sizes", _BATCH_ROWS))]:
            if not is_open:
                is_open = True
                await tx.all(self._open_rows, **parameters)
            while sizes:
                # Each count is another prepared statement, so only powers of two are used.
                count = _BATCH_ROWS
                while count > len(sizes) or (count > 1 and sum(sizes[:count]) > _BATCH_BYTES):
                    count //= 2
                expect(sum(sizes[:count]))
                for row, size in zip(await tx.all(_fetch(self._name, count)), sizes[:count], strict=True):
                    yield row, size
                del sizes[:count]


def _fetch(cursor: str, count: int) -> Query:
    return Query(text(f"FETCH {count} FROM {cursor}"))
