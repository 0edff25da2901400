"""Turns any Python value into plain JSON data, whole and never through `repr`, which may abbreviate it.

numpy, pandas and polars are recognised only if a plugin has imported them, so Everloop depends on none of them.
"""

import base64
import dataclasses
import inspect
import io
import ipaddress
import math
import re
import sys
from collections import UserString
from collections.abc import AsyncGenerator, Collection, Coroutine, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from numbers import Number
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from everloop.domain.errors import describe_error
from everloop.domain.jsontext import MAX_DEPTH, dump

MAX_ITEMS = 100_000
"""The most items that are taken from an iterator, which may have no end."""
TOO_MANY_ITEMS = f"<there are more than {MAX_ITEMS:,} items, and the rest are left out>"

# Python refuses to write an integer of more than 4,300 digits.
_MAX_INT_BITS = 14_000
_NETWORKS = ipaddress.IPv4Network, ipaddress.IPv6Network


def plain(value: Any) -> Any:
    """Return the value as lists, dicts with text keys, text, finite numbers, booleans and None. This never fails."""
    return _Converter().convert(value, MAX_DEPTH)


def is_small_and_plain(value: Any, most: int = 2000) -> bool:
    """Return whether the value is made of at most that many values of JSON's own types, and so is quick to write."""
    unvisited = [value]
    while unvisited and most >= len(unvisited):
        most -= 1
        if (kind := type(value := unvisited.pop())) is dict:
            unvisited += value.values()
        elif kind is list:
            unvisited += value
        elif kind not in (str, int, float, bool, type(None)):
            return False
    return not unvisited


class _Converter:
    def __init__(self) -> None:
        self._open: set[int] = set()
        # Once a cycle is found, each object is shown only once. Following every path of a graph would take for ever.
        self._shown: dict[int, Any] | None = None

    def convert(self, value: Any, depth_left: int) -> Any:
        if value is None or type(value) in (str, bool):
            return value
        if type(value) is int:
            return value if value.bit_length() <= _MAX_INT_BITS else format(Decimal(value), "f")
        if type(value) is float:
            return value if math.isfinite(value) else str(Decimal(value))
        name = type(value).__name__
        if id(value) in self._open or id(value) in (self._shown or ()):
            self._shown = self._shown or {}
            return f"<the same {name} as before>"
        if not depth_left:
            return f"<a {name} that is nested too deeply to show>"
        self._open.add(id(value))
        try:
            simpler = _simpler(value)
            if type(simpler) is dict:
                converted = self._members(list(simpler.items()), depth_left - 1)
            elif type(simpler) is _Pairs:
                converted = self._members(simpler, depth_left - 1)
            elif type(simpler) is list:
                converted = [self.convert(item, depth_left - 1) for item in simpler]
            else:
                return self.convert(simpler, depth_left - 1)
        except Exception as error:  # noqa: BLE001
            return f"<a {name} that could not be read: {describe_error(error)}>"
        finally:
            self._open.remove(id(value))
        if self._shown is not None and converted:
            self._shown[id(value)] = value
        return converted

    def _members(self, pairs: list[tuple[Any, Any]], depth_left: int) -> Any:
        """Return an object, or a list of pairs if two keys would be the same text."""
        converted = [[self.convert(key, depth_left), self.convert(item, depth_left)] for key, item in pairs]
        members = {key if isinstance(key, str) else dump(key): item for key, item in converted}
        return members if len(members) == len(converted) else converted


class _Pairs(list[tuple[Any, Any]]):
    """The members of an object, whose keys may repeat."""


def _simpler(value: Any) -> Any:
    """Return a list, a dict or another value that holds the same, and is a step nearer to JSON."""
    if type(value) in (list, dict):
        return value
    for module, convert in (("numpy", _from_numpy), ("pandas", _from_pandas), ("polars", _from_polars)):
        if (library := sys.modules.get(module)) and (simpler := convert(library, value)) is not value:
            return simpler
    match value:
        case Enum():
            return value.value
        case str():
            return str.__str__(value)
        case UserString():
            return value.data
        case int():
            return int(value)
        case float():
            return float(value)
        case bytes() | bytearray() | memoryview():
            return _from_bytes(bytes(value))
        case date() | time() | timedelta() | re.Pattern():
            return to_jsonable_python(value)
        case BaseException():
            return describe_error(value)
        case _ if isinstance(value, (Number, *_NETWORKS)):
            return str(value)
        case _ if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
            return f"<{type(value).__name__} {getattr(value, '__name__', '')}>"
        case Coroutine() | AsyncGenerator():
            return f"<{type(value).__name__}, which the tool did not await>"
        case BaseModel() | object(__pydantic_serializer__=_):
            return _from_pydantic(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case Mapping():
            return _Pairs(value.items())
        case io.IOBase():
            return value.read()
        # The attributes of an HTTP client's response have its cookies, and lack its body.
        case object(status_code=int(status), text=str(text), headers=_):
            return {"status_code": status, "text": text}
    return _from_shape(value)


def _from_shape(value: Any) -> Any:
    """Convert a value of a class that is not known here, by the methods and attributes that it has."""
    # These are of named tuples and SQLAlchemy's rows, of Arrow's tables, and of arrays and tensors.
    for method in ("_asdict", "to_pylist", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    # The rows of sqlite3 and asyncpg have keys, and iterate over their values.
    if isinstance(value, Collection) and hasattr(value, "keys") and (keys := list(value.keys())) != list(value):
        return _Pairs(zip(keys, value, strict=True))
    if isinstance(value, Set):
        # A set's own order differs between processes, and would make equal results look different.
        with suppress(TypeError):
            return sorted(value)
    if isinstance(value, Sequence | Set):
        return list(value)
    kind = type(value)
    if kind.__str__ not in (object.__str__, kind.__repr__) and not isinstance(value, Iterator):
        return str(value)
    if isinstance(value, Iterable):
        items = list(islice(value, MAX_ITEMS + 1))
        return items if len(items) <= MAX_ITEMS else [*items[:MAX_ITEMS], TOO_MANY_ITEMS]
    return _public_attributes(value) or f"<a {kind.__name__} with no data to show>"


def _public_attributes(value: Any) -> dict[str, Any]:
    """Return an object's attributes, or its properties if it has none. A property may be slow, or have an effect."""
    members = {name: member for kind in reversed(type(value).__mro__) for name, member in vars(kind).items()}
    slots = [name for name, member in members.items() if inspect.ismemberdescriptor(member)]
    properties = [name for name, member in members.items() if isinstance(member, property)]
    for names in ([*getattr(value, "__dict__", ()), *slots], properties):
        if found := {name: getattr(value, name) for name in names if name[:1] != "_" and hasattr(value, name)}:
            return found
    return {}


def _from_bytes(data: bytes) -> Any:
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    return {"base64": base64.b64encode(data).decode()}


def _from_pydantic(model: Any) -> Any:
    serializer = model.__pydantic_serializer__
    # A field may hold what pydantic cannot write, such as an array or bytes that are not text.
    with suppress(ValueError, TypeError):
        return serializer.to_python(model, mode="json", by_alias=True, warnings=False)
    return serializer.to_python(model, by_alias=True, warnings=False)


def _from_numpy(numpy: Any, value: Any) -> Any:
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    if names := value.dtype.names:
        return list(value) if value.ndim else {name: value[name] for name in names}
    # `tolist` would make a count of nanoseconds of a time, and add digits to a float32.
    if value.dtype.kind in "mM":
        return list(value) if value.ndim else str(value)
    if value.dtype.kind == "f" and value.dtype.itemsize != 8:
        value = value.astype(str).astype(float)
    return value.tolist()


def _from_pandas(pandas: Any, value: Any) -> Any:
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.Timestamp):
        return value.isoformat()
    if not isinstance(value, pandas.DataFrame | pandas.Series):
        return value
    has_labels = any(value.index.names) or not value.index.equals(pandas.RangeIndex(len(value)))
    if isinstance(value, pandas.Series):
        return _Pairs(value.items()) if has_labels else value.tolist()
    if has_labels:
        value = value.reset_index(allow_duplicates=True)
    return {"columns": list(value.columns), "rows": list(map(list, value.itertuples(index=False, name=None)))}


def _from_polars(polars: Any, value: Any) -> Any:
    if isinstance(value, polars.LazyFrame):
        return value.collect()
    if isinstance(value, polars.DataFrame):
        return {"columns": value.columns, "rows": list(map(list, value.iter_rows()))}
    return value.to_list() if isinstance(value, polars.Series) else value
