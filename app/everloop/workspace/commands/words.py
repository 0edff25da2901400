"""The words of a shell command: their quotes, their braces, and which of them are options."""

import codecs
import posixpath
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import bracex

from everloop.workspace.commands.syntax import require_size

UNKNOWN = "\0"
"""Stands in a word for text that is known only when the command runs. No real argument can contain it."""

QUOTED = re.compile(r"""\\.|\$'(?:[^'\\]|\\.)*+'|'[^']*+'|\$?"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_ESCAPED_IN_QUOTES = re.compile(r'\\([$`"\\])')
_MAX_EXPANSIONS, _MAX_BRACED_CHARS = 100, 1000


def unquote(word: str) -> str:
    """Remove a word's quotes and escapes, as the shell does."""
    return QUOTED.sub(_unquoted, word)


def _unquoted(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith("$'"):
        return with_escapes(text[2:-1])
    if text.endswith('"') and text[0] != "\\":
        return _ESCAPED_IN_QUOTES.sub(r"\1", text.removeprefix("$")[1:-1])
    return text[1:] if text[0] == "\\" else text[1:-1]


def with_escapes(text: str) -> str:
    """Replace escapes such as `\\n` and `\\x41` with their characters, as `$'…'` and `printf` do."""
    pattern = r"""\\(?:[abfnrtv\\'"]|[0-3]?[0-7]{1,2}|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4})"""
    return re.sub(pattern, lambda match: codecs.decode(match[0], "unicode_escape"), text)


def has_braces(word: str) -> bool:
    """Return whether brace expansion may turn the word into others. It leaves `{}` and `HEAD@{1}` alone."""
    rest = word.partition("{")[2]
    return "," in rest or ".." in rest.rpartition("}")[0]


def expand_braces(word: str) -> list[str]:
    """Expand `a{b,c}` to `ab` and `ac`. A word that would give very many is returned as it is."""
    if has_braces(QUOTED.sub("_", word)) and len(word) <= _MAX_BRACED_CHARS:
        with suppress(bracex.ExpansionLimitException, RecursionError):
            return bracex.expand(word, keep_escapes=True, limit=_MAX_EXPANSIONS)
    return [word]


def filled(words: Sequence[str], mark: str, value: str) -> list[str]:
    """Put a value in the place of each mark, as `find` does with `{}`."""
    require_size(len(value) * sum(word.count(mark) for word in words))
    return [word.replace(mark, value) for word in words]


def program(word: str) -> str:
    """Return the program that a command's first word names: `rm` for `/bin/rm`."""
    return posixpath.basename(word)


def is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def split_options(arguments: Sequence[str], with_value: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """Return the options and the operands. `-rf` gives `-r` and `-f`, and the values of `with_value` are dropped."""
    options: list[str] = []
    operands: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            operands += words
        elif not is_option(word):
            operands.append(word)
        else:
            names, takes_next = option_names(word, with_value)
            options += names
            if takes_next:
                next(words, None)
    return options, operands


def option_names(word: str, with_value: Collection[str]) -> tuple[list[str], bool]:
    """Return the options in one word, and whether the next word is the value of the last."""
    if word.startswith("--"):
        return [word], word in with_value
    names = []
    for letter in word[1:]:
        names.append(f"-{letter}")
        if names[-1] in with_value:
            return names, len(names) == len(word) - 1
    return names, False


def has_option(options: Sequence[str], *names: str) -> bool:
    """Return whether one of the named options is given. Git and GNU programs accept the start of a long one."""
    given = {option.partition("=")[0] for option in options}
    return any(name == each or (len(each) > 2 and name.startswith(each)) for name in names for each in given)
