"""Parses bash with tree-sitter, within limits, and makes up for the places where its grammar differs from bash."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_CHARS = 200_000

_MAX_EXPANDED_CHARS = 2_000_000
_CONTINUATION_PASSES = 3
_KEEPS_CONTINUATION = ("comment", "raw_string", "ansi_c_string", "heredoc_body")
# Bash takes these as parts of a word. The grammar takes some for spaces, and its scanner passes a code point to
# `isdigit`, which reads outside its table for one above 255.
_ORDINARY = re.compile(r"[^\t\n -~]")
_ESCAPE = re.compile(r"(<<-?[ \t]*\\)|\\[^\n]")
# The grammar takes a redirection or a pipe after a here-document's delimiter, but not both.
_ERRORS_INTO_PIPE = re.compile(r"(<<-?[ \t]*[\w'\"]+[ \t]+)2>&1(?=[ \t]*\|)")


class Unreadable(Exception):
    """A script is past a limit. The message completes the sentence "The command …"."""


@dataclass(frozen=True, slots=True)
class Source:
    """A script and its syntax tree. The nodes' byte offsets are also offsets in `text`."""

    text: str
    root: Node

    def of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def gaps(self, node: Node) -> Iterator[str]:
        """Yield the text between each child of the node and the next."""
        children = node.children
        for left, right in pairwise(children):
            yield self.text[left.end_byte : right.start_byte]


def parse(text: str) -> Source:
    """Parse a script. Lines that end with a backslash are joined first, since the grammar ends a word there."""
    if len(text) > MAX_CHARS:
        raise Unreadable(f"has more than {MAX_CHARS:,} characters")
    for _ in range(_CONTINUATION_PASSES):
        masked = _ESCAPE.sub(_mask_escape, _ORDINARY.sub("_", text))
        masked = _ERRORS_INTO_PIPE.sub(r"\1    ", masked)
        root = Parser(Language(tree_sitter_bash.language())).parse(masked.encode("ascii")).root_node
        if (joined := _join_lines(text, masked, root)) == text:
            return Source(text, root)
        text = joined
    raise Unreadable("has line continuations that cannot be told from comments")


def require_size(chars: int) -> None:
    """Raise if expanding a script would make this many characters. A short script can double its text on each line."""
    if chars > _MAX_EXPANDED_CHARS:
        raise Unreadable(f"expands to more than {_MAX_EXPANDED_CHARS:,} characters")


def _mask_escape(match: re.Match[str]) -> str:
    """Hide an escape from the grammar, which would skip `\\ ` and join a line that starts with one to the last."""
    # The second character may end a quote, and a here-document's delimiter has to match its last line.
    return match[0] if match[1] or match[0][1] in "'\"`" else "__"


def _join_lines(text: str, masked: str, root: Node) -> str:
    kept, start = [], 0
    for match in re.finditer(r"\\\n", masked):
        node = root.descendant_for_byte_range(match.start(), match.start() + 1)
        if not (node and node.type in _KEEPS_CONTINUATION):
            kept.append(text[start : match.start()])
            start = match.end()
    return "".join([*kept, text[start:]])
