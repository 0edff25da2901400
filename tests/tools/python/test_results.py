"""Whatever a tool returns reaches the model whole, as strict JSON or as text, and never as a `repr`."""

import collections
import dataclasses
import enum
import io
import ipaddress
import itertools
import json
import math
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace
from typing import Any

import httpx
import pytest
from pydantic import BaseModel, SecretStr

from everloop import tool
from everloop.domain.call import Result
from everloop.domain.plain_values import MAX_ITEMS
from everloop.tools.plugins import load_plugins
from tests.tools.python.loading import call

DAY = date(2020, 1, 2)


class Size(enum.Enum):
    SMALL = "small"


@dataclasses.dataclass
class Line:
    price: Any
    others: Any = None


class Reading(BaseModel):
    value: float = 0
    anything: Any = None
    key: SecretStr = SecretStr("hunter2")


class Account:
    def __init__(self):
        self._balance = 5

    @property
    def balance(self):
        return self._balance

    def __repr__(self):
        return "Account(...)"


def result_of(function):
    return call(load_plugins([tool(name="act")(function)]).tools["act"])


def returned(make):
    """Return the JSON that the model gets for a value, which is the same from a plain and an async tool."""

    async def in_coroutine():
        return make()

    results = result_of(lambda: make()), result_of(in_coroutine)
    assert results[0] == results[1] and not results[0].is_error, results
    return json.loads(results[0].text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: math.nan, "NaN"),
        (lambda: {"low": -math.inf, "high": [math.inf]}, {"low": "-Infinity", "high": ["Infinity"]}),
        (lambda: {DAY: 1, (1, "a"): 2, Size.SMALL: 3, None: 4}, {"2020-01-02": 1, '[1,"a"]': 2, "small": 3, "null": 4}),
        (lambda: {1: "number", "1": "text"}, [[1, "number"], ["1", "text"]]),
        (lambda: [Decimal("0.10"), Fraction(1, 3), timedelta(hours=1)], ["0.10", "1/3", "PT1H"]),
        (lambda: [PurePosixPath("/a"), ipaddress.ip_network("10.0.0.0/8")], ["/a", "10.0.0.0/8"]),
        (lambda: 10**5000, "1" + "0" * 5000),
        (
            lambda: [{"b", "a"}, frozenset([DAY]), range(2), collections.deque([1])],
            [["a", "b"], ["2020-01-02"], [0, 1], [1]],
        ),
        (lambda: [b"caf\xc3\xa9", b"\xff\x00", io.StringIO("a\nb")], ["café", {"base64": "/wA="}, "a\nb"]),
        (
            lambda: Line(math.nan, {DAY: Line(1)}),
            {"price": "NaN", "others": {"2020-01-02": {"price": 1, "others": None}}},
        ),
        (lambda: Reading(value=math.inf), {"value": "Infinity", "anything": None, "key": "**********"}),
        (lambda: Reading(anything=Account()), {"value": 0, "anything": {"balance": 5}, "key": "**********"}),
        (lambda: collections.namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        (lambda: MappingProxyType({"a": SimpleNamespace(b=1, _secret=2)}), {"a": {"b": 1}}),
        (lambda: httpx.Response(200, text="Hi", headers={"Set-Cookie": "a=b"}), {"status_code": 200, "text": "Hi"}),
        (lambda: map(str, range(3)), ["0", "1", "2"]),
        (lambda: (n for n in range(3)), [0, 1, 2]),
        (lambda: {"keys": {"a": 1}.keys(), "lazy": iter([DAY])}, {"keys": ["a"], "lazy": ["2020-01-02"]}),
        (lambda: [collections.UserString("tea")], ["tea"]),
        (lambda: [Line(1)] * 2, [{"price": 1, "others": None}] * 2),
    ],
)
def test_a_value_arrives_whole_as_strict_json(make, expected):
    assert returned(make) == expected


def test_work_that_was_never_awaited_is_named_and_its_code_is_not_shown():
    async def pay():
        return "sk-1"

    async def rows():
        yield "sk-1"

    with closing(paying := pay()):
        assert returned(lambda: {"paid": paying, "rows": rows()}) == {
            "paid": "<coroutine, which the tool did not await>",
            "rows": "<async_generator, which the tool did not await>",
        }


def test_the_rows_of_a_cursor_are_read_in_the_tools_own_thread():
    def query():
        connection = sqlite3.connect(":memory:")
        connection.row_factory = sqlite3.Row
        return connection.execute("SELECT 1 AS id, 'tea' AS name")

    assert result_of(query).text == '[{"id":1,"name":"tea"}]'


def test_the_items_of_an_async_iterator_that_a_tool_returns_are_its_result():
    async def rows():
        yield 1
        yield 2

    assert returned(lambda: rows()) == [1, 2]


def test_an_iterator_that_fails_fails_the_call_and_one_with_no_end_is_cut():
    assert result_of(lambda: (1 / n for n in (1, 0))).is_error
    for endless in (lambda: itertools.count(), lambda: {"all": itertools.count()}):
        text = result_of(endless).text
        assert f"{MAX_ITEMS - 1}," in text and "the rest are left out" in text


def test_objects_that_refer_to_each_other_are_each_shown_once():
    lines = [Line(n) for n in range(25)]
    for line in lines:
        line.others = list(lines)
    text = result_of(lambda: lines[0]).text
    assert [text.count(f'"price":{n},') for n in range(25)] == [1] * 25


def test_any_other_result_is_strict_json_too():
    assert Result.of({DAY: math.nan}).text == '{"2020-01-02":"NaN"}'


@pytest.mark.slow
def test_arrays_and_tables_arrive_whole():
    import numpy as np
    import pandas as pd
    import polars as pl

    columns = {"type": [f"kind {n}" for n in range(70)], "text": ["x" * 200] * 70, "n": list(range(70))}
    table = {"columns": list(columns), "rows": list(map(list, zip(*columns.values(), strict=True)))}
    days = pd.to_datetime(["2020-01-02", None])
    sales = pd.DataFrame({"shop": ["a", "a", "b"], "sum": [1.5, math.nan, 2.0]})
    for value, expected in [
        (pd.DataFrame(columns), table),
        ({"report": [pl.DataFrame(columns)]}, {"report": [table]}),
        (pl.DataFrame(columns).lazy(), table),
        (sales.groupby("shop").sum(), {"columns": ["shop", "sum"], "rows": [["a", 1.5], ["b", 2.0]]}),
        (sales[1:2], {"columns": ["index", "shop", "sum"], "rows": [[1, "a", "NaN"]]}),
        (
            pd.DataFrame({"day": days, "n": pd.array([1, None], dtype="Int64")}),
            {"columns": ["day", "n"], "rows": [["2020-01-02T00:00:00", 1], [None, None]]},
        ),
        (pd.Series(range(70)), list(range(70))),
        (sales.set_index("shop")["sum"], [["a", 1.5], ["a", "NaN"], ["b", 2.0]]),
        (pd.Series([7], index=days[:1]), {"2020-01-02T00:00:00": 7}),
        (sales.columns, ["shop", "sum"]),
        (pl.Series(range(70)), list(range(70))),
        (np.arange(4000).reshape(2, -1), [list(range(2000)), list(range(2000, 4000))]),
        ({np.int64(1): [np.float32(0.1), np.bool_(True), np.float64("inf")]}, {"1": [0.1, True, "Infinity"]}),
        (np.array(["2020-01-02"], dtype="datetime64[ns]"), ["2020-01-02T00:00:00.000000000"]),
        (np.array([(1, 2.5)], dtype=[("id", "i4"), ("price", "f8")]), [{"id": 1, "price": 2.5}]),
        (Reading(anything=np.array([1, 2])), {"value": 0, "anything": [1, 2], "key": "**********"}),
    ]:
        assert returned(lambda value=value: value) == expected
