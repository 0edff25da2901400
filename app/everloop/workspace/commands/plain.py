"""Recognises a plain script: simple commands with fixed words, in which nothing but those commands has an effect.

Only a plain script can be allowed. Everything here is a list of what is known to be harmless, and is checked against
the text as well as the tree, so that a mistake of the grammar makes a script not plain.
"""

import re
from dataclasses import dataclass

from tree_sitter import Node

from everloop.workspace.commands.syntax import Source
from everloop.workspace.commands.words import QUOTED, has_braces, unquote

_JOINERS = ("program", "list", "pipeline", "subshell")
_OPERATORS = ("&&", "||", "|", "|&", ";", "(", ")")
_WORD = re.compile(r"""(?:[^\s;&|<>()$`'"\\]|\\.|'[^']*+'|"(?:[^"$`\\]|\\.|\$\?|\$(?="))*+"|\$\?)++""")
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|(?:[12&]?>>?|<)[ \t]*/dev/null")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_VARIES = re.compile(r"[*?\[~]")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")


@dataclass(frozen=True, slots=True)
class PlainCommand:
    words: list[str]
    """The variables that it sets for itself, its name and its arguments, without their quotes."""
    fixed: int
    """How many words come before the first that the shell expands, such as a glob."""


class _NotPlain(Exception):
    pass


def plain_commands(source: Source) -> list[PlainCommand] | None:
    """Return the commands of a plain script, or None if the script is not plain."""
    text, root = source.text, source.root
    if root.has_error or _CONTROL.search(text) or (text[: root.start_byte] + text[root.end_byte :]).strip(" \t\n"):
        return None
    commands, remaining = [], [root]
    try:
        while remaining:
            if (node := remaining.pop()).type == "command":
                commands.append(_command(source, node))
            else:
                remaining += reversed(_parts(source, node))
    except _NotPlain:
        return None
    return commands


def _parts(source: Source, node: Node) -> list[Node]:
    """Return the statements inside a node that is not a command."""
    if node.type in _JOINERS:
        _require(not "".join(source.gaps(node)).strip(" \t\n"))
        # Bash reads `((` as the start of arithmetic.
        _require(not source.text.startswith("((", node.start_byte))
        return node.children
    if node.type == "redirected_statement":
        body, *redirects = node.children
        _require(all(map(_is_space, source.gaps(node))))
        _require(all(_HARMLESS_REDIRECT.fullmatch(source.of(redirect)) for redirect in redirects))
        return [body]
    if node.type == "comment":
        _require(source.text[node.start_byte - 1 : node.start_byte] in " \t\n" and "\n" not in source.of(node))
    else:
        _require(source.of(node) in _OPERATORS and not node.is_named)
    return []


def _command(source: Source, node: Node) -> PlainCommand:
    written = [source.of(child) for child in node.children]
    _require(all(map(_is_space, source.gaps(node))))
    _require(all(_WORD.fullmatch(word) and word[0] != "#" for word in written))
    bare = [QUOTED.sub("_", word) for word in written]
    _require(not any(map(has_braces, bare)))
    words = [unquote(word) for word in written]
    name = next((index for index, word in enumerate(written) if not _ASSIGNMENT.match(word)), None)
    varying = (index for index, word in enumerate(bare) if _VARIES.search(word) or "$?" in written[index])
    fixed = next(varying, len(words))
    _require(name is not None and name < fixed and "=" not in words[name])
    return PlainCommand(words, fixed)


def _is_space(gap: str) -> bool:
    return bool(gap) and not gap.strip(" \t")


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlain
