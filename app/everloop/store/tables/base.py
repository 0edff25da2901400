"""The schema's name, and the kinds of column that its tables share."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, DateTime, ForeignKey, MetaData, Table, text

SCHEMA = "everloop"

metadata = MetaData(
    schema=SCHEMA,
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
    },
)

Time = DateTime(timezone=True)


def required(name: str, type_: Any, default: str | None = None) -> Column[Any]:
    """Return a NOT NULL column. `default` is an SQL expression."""
    return Column(name, type_, nullable=False, server_default=None if default is None else text(default))


def sealed(name: str, default: str | None = None) -> Column[Any]:
    """Return a column for secrets, which `SecretCipher` encrypts. A change of key encrypts every such column again."""
    column = required(name, JSON, default)
    column.info["sealed"] = True
    return column


def key(name: str, type_: Any) -> Column[Any]:
    """Return a column that is part of the primary key."""
    return Column(name, type_, primary_key=True, autoincrement=False)


def owned_by(name: str, table: Table) -> Column[Any]:
    """Return a primary key column that refers to the row's owner. Deleting the owner deletes the row."""
    return Column(name, BigInteger, ForeignKey(table.c.id, ondelete="CASCADE"), primary_key=True)
