"""Edits whose text is nearly right, and edits to files in other encodings."""

import pytest

from everloop.domain.errors import Problem
from tests.workspace.changing import changed

CODE = "class A:\n    def f(self):  \n        if x:\n            return max(1, 2)\n\n        return 0\n"
TABS = "func f() {\n\tif x {\n\t\treturn\n\t}\n}\n"
JAPANESE = "# 表示\nx = 1\n"


@pytest.fixture
def edit(tmp_path):
    return lambda text, old, new: changed(tmp_path, {"f": text.encode()}, "edit", "f", old, new)["f"].decode()


@pytest.mark.parametrize(
    ("text", "old", "new", "part", "becomes"),
    [
        (
            CODE,
            "if x:\n    return max(1, 2)",
            "if y:\n    return 1",
            "x:\n            return max(1, 2)",
            "y:\n            return 1",
        ),
        (
            CODE,
            "if x:\n  return max(1, 2)\n",
            "if x:\n  if y:\n    return max(1, 2)\n",
            "return max",
            "if y:\n                return max",
        ),
        (CODE, "\tif x:\n\t\treturn max(", "\tif x:\n\t\treturn min(", "max", "min"),
        (CODE, "def f(self):\n    if x:", "def f(self):\n    y()\n    if x:", "if x", "y()\n        if x"),
        (CODE, "def f(self):\nif x:\nreturn max(1, 2)", "def f(self):\nif y:\nreturn max(1, 2)", "if x", "if y"),
        (CODE, "x:\n  return max(1, 2)", "y:\n  z()\n  return max(1, 2)", "x:", "y:\n            z()"),
        (CODE, "            return 0\n", "            return 1\n\n        g = f\n", "0\n", "1\n\n    g = f\n"),
        (CODE, "    return 0", "    y()\n    return 0", "return 0", "y()\n        return 0"),
        (CODE, "\nif x:\n    return max(1, 2)\n", "\n", "        if x:\n            return max(1, 2)\n", ""),
        (
            TABS,
            "    if x {\n        return\n",
            "    if x {\n        if y {\n            z()\n        }\n",
            "return",
            "if y {\n\t\t\tz()\n\t\t}",
        ),
        (TABS, "    return", "    for {\n      z()\n    }", "return", "for {\n\t\t\tz()\n\t\t}"),
        (CODE, "  return 0", "  if y:\n    return 0", "return 0", "if y:\n            return 0"),
        (CODE, "\treturn 0", "\tif y:\n\t\treturn 0", "return 0", "if y:\n            return 0"),
        (CODE, "    return 0", "    f(a,\n       b)", "return 0", "f(a,\n           b)"),
        (CODE, "    return 0", "return 0", "    return 0", "return 0"),
        (CODE, "  return max", "  ", "return max", ""),
        (CODE, "    return 0\n", "", "        return 0\n", ""),
        (TABS, "  }\n}", "  }\n}\nif a {\n  b()\n}", "\t}\n}", "\t}\n}\nif a {\n\tb()\n}"),
        (TABS, "  func f() {", "  func f() {\n    a()", "f() {", "f() {\n\ta()"),
        (TABS.replace("\n", "\r\n"), "if x {\n  return", "if x {\n  y()\n  return", "return", "y()\r\n\t\treturn"),
    ],
)
def test_a_match_that_differs_only_in_indentation_applies_with_the_files_own(edit, text, old, new, part, becomes):
    assert edit(text, old, new) == text.replace(part, becomes)


def test_an_exact_match_wins_over_one_with_other_indentation(edit):
    assert edit("a\n b\na\n  b\n", "a\n  b", "c") == "a\n b\nc\n"


@pytest.mark.parametrize(
    ("text", "old", "message"),
    [
        ("a\n b\na\n  b\n", "a\n\tb", "more than once, first at lines 1 and 3"),
        ("max = 10\n", "  x = 10", "not in the file"),
        ("x = 10\n", "  x = 1", "The nearest text is:\n1\tx = 10$"),
        (CODE, "if x:\n    return max(1,2)", "nearest text is:\n3\t        if x:\n4\t            return max.1, 2.$"),
        (CODE, "3\t        if x:\n4\t            return max(1, 2)", "nearest text is:\n3\t"),
        ("a\ntotal = compute(first, second, third) + offset_for(region, 12)\n", "ofset_for(", "is:\n2\ttotal"),
        (CODE, "nothing like it at all", "not in the file. Copy it exactly"),
    ],
)
def test_a_miss_is_refused_and_shows_what_is_nearest(edit, text, old, message):
    with pytest.raises(Problem, match=message):
        edit(text, old, "new")


def test_a_miss_in_a_long_passage_shows_the_line_that_differs(edit):
    text = "".join(f"value_{number} = {number * 7}\n" for number in range(300))
    with pytest.raises(Problem, match="\n151\tvalue_150 = 1050\n"):
        edit(text, text[500:].partition("\n")[2].replace("= 1050", "= 1005"), "new")


@pytest.mark.parametrize("path", ["src/Parser.py", "parser.py", "src/parsre.py", "/workspace/source/parser.py"])
def test_a_wrong_name_shows_the_nearest(tmp_path, path):
    files = dict.fromkeys(["src/parser.py", "src/lexer.py", "node_modules/parser.py"], b"x")
    with pytest.raises(Problem, match=r"The nearest: src/parser\.py$"):
        changed(tmp_path, files, "edit", path, "x", "y")


def test_reading_and_searching_say_what_is_nearest_and_what_is_not_utf8(bench):
    bench.put("src/parser.py", JAPANESE.encode("shift_jis"))
    assert bench.fail("read_file", path="parser.py").endswith("The nearest: src/parser.py")
    assert bench.fail("grep", pattern="x", path="parser.py").endswith("The nearest: src/parser.py")
    assert bench.fail("glob", pattern="*", path="srcs").endswith("The nearest: src")
    assert "not in UTF-8" in bench.do("read_file", path="src/parser.py")


@pytest.mark.parametrize(
    "saved",
    [
        *(JAPANESE.encode(encoding) for encoding in ("shift_jis", "euc_jp", "iso2022_jp", "gbk", "big5")),
        "# café\nx = 1\n".encode("cp1252"),
        b"# coding: latin-1\nx = 1\n",
        b'<?xml version="1.0" encoding="Shift_JIS"?>\nx = 1\n',
    ],
)
def test_a_file_in_another_encoding_takes_only_ascii(tmp_path, saved):
    for change in (("edit", "f", "x = 1", "x = '円'"), ("patch", "--- a/f\n+++ b/f\n@@\n-x = 1\n+x = '円'\n")):
        with pytest.raises(Problem, match="not in UTF-8, so adding '円' would leave it in two encodings"):
            changed(tmp_path, {"f": saved}, *change)
        assert (tmp_path / "files/f").read_bytes() == saved
    assert changed(tmp_path, {"f": saved}, "edit", "f", "x = 1", "x = 2")["f"] == saved.replace(b"x = 1", b"x = 2")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("edit", "f", "\\", "/"), "middle of a character"),
        (("write", "f", "# \ufffd\\\ufffd\nx = 2\n"), "would destroy"),
    ],
)
def test_text_that_could_not_be_read_is_not_damaged(tmp_path, change, cause):
    with pytest.raises(Problem, match=cause):
        changed(tmp_path, {"f": JAPANESE.encode("shift_jis")}, *change)


@pytest.mark.parametrize("heading", ["# Vibe coding: tips", "# coding: UTF-8", "# coding=utf-8-sig"])
def test_a_heading_that_names_no_other_encoding_restricts_nothing(edit, heading):
    assert edit(f"{heading}\nx\n", "\nx", "\n円") == f"{heading}\n円\n"


def test_a_file_can_be_replaced_whole_with_utf8(tmp_path):
    assert changed(tmp_path, {"f": JAPANESE.encode("shift_jis")}, "write", "f", JAPANESE) == {"f": JAPANESE.encode()}
