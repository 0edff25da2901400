"""Matches scripts against `allow` and `deny` patterns. A doubt makes the first stricter, and the second wider."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from everloop.domain import offload
from everloop.domain.command_patterns import words_of
from everloop.domain.text import shorten
from everloop.workspace.commands import variables, wrappers
from everloop.workspace.commands.plain import PlainCommand
from everloop.workspace.commands.script import Script, resolve
from everloop.workspace.commands.words import UNKNOWN, is_option, program, split_options

# Given the name of a variable, these builtins set it, or run the substitutions in its subscript.
_TAKE_VARIABLES = ("printf", "test", "[", "wait")
_SET_VARIABLES = ("read", "let", "mapfile", "readarray", "getopts", "declare", "typeset", "local", "export", "unset")
_SYNONYMS = {
    "rm": {"-R": "-r", "--recursive": "-r", "--force": "-f"},
    "git": {"--force": "-f", "--force-with-lease": "-f", "--delete": "-d"},
}


def is_allowed(script: Script, patterns: Sequence[str]) -> bool:
    """Return whether the script is plain, and the patterns allow each of its commands."""
    if not (script.plain and patterns) or script.doubt or variables.changes_meaning(script):
        return False
    split = [words_of(pattern) for pattern in patterns]
    moves = (each for each in script.commands if each.words[0] == "cd")
    stays_inside = all(_is_inside(resolve(each.folder, each.words[-1]), script.root) for each in moves)
    return all((stays_inside and _is_cd(command)) or _allows(split, command) for command in script.plain)


def _is_cd(command: PlainCommand) -> bool:
    return command.words[0] == "cd" and command.fixed == len(command.words) == 2 and command.words[1][:1] != "-"


def _is_inside(folder: str, root: str) -> bool:
    return f"{folder}/".startswith(f"{root}/") and ".git" not in folder.split("/")


def _allows(patterns: list[list[str]], command: PlainCommand) -> bool:
    offload.checkpoint()
    words, is_fixed = command.words, command.fixed == len(command.words)
    if words[0] == "timeout" and command.fixed > 2 and re.fullmatch(r"[0-9.]+[smh]?", words[1]) and "=" not in words[2]:
        return _allows(patterns, PlainCommand(words[2:], command.fixed - 2)) or words in patterns
    own = words[next((index for index, word in enumerate(words) if "=" not in word), 0) :]
    if own[0] in _SET_VARIABLES or (own[0] in _TAKE_VARIABLES and not (is_fixed and _names_no_variable(own))):
        return is_fixed and words in patterns
    matching = [pattern for pattern in patterns if _matches(pattern, command)]
    if not matching or (is_fixed and words in matching):
        return bool(matching)
    # `env *` must not allow every program, so what a wrapper runs is either named by its pattern or allowed itself.
    for inner in wrappers.wrapped(own, UNKNOWN):
        if isinstance(inner.runs, str) or not is_fixed:
            return False
        is_named = any(inner.runs[0] in pattern[1:] for pattern in matching) and "*" not in inner.runs[0]
        runs = [word.replace(UNKNOWN, "") for word in inner.runs]
        fixed = next((index for index, word in enumerate(inner.runs) if UNKNOWN in word), len(runs))
        if not _allows([*patterns, [runs[0], "*"]] if is_named else patterns, PlainCommand(runs, fixed)):
            return False
    return True


def _names_no_variable(words: list[str]) -> bool:
    return not any(re.match(r"-[a-z]*[vpR]", word) for word in words)


def _matches(pattern: list[str], command: PlainCommand) -> bool:
    """A last `*` stands for any arguments, or none. Any other stands for text within one word."""
    is_open = pattern[-1] == "*"
    wanted = pattern[:-1] if is_open else pattern
    if command.fixed < len(wanted) or not (is_open or len(command.words) == len(wanted)):
        return False
    return all(
        word == each or (_fits(word, each) and ".." not in word.split("/") and is_option(word) == is_option(each))
        for word, each in zip(command.words, wanted, strict=False)
    )


def _fits(word: str, pattern: str) -> bool:
    return fnmatchcase(word, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def denial(script: Script, patterns: Sequence[str]) -> str | None:
    """Return why the patterns refuse the script, for the model, or None if they do not."""
    for pattern in () if script.is_past_limit else patterns:
        name, *arguments = words_of(pattern)
        for command in script.commands:
            offload.checkpoint()
            if _fits(program(command.words[0]), program(name)) and _has_arguments(command.words, arguments):
                shown = shorten(" ".join(command.words).replace(UNKNOWN, "…"), 200)
                return f"`{shown}` matches the deny pattern `{pattern}`. Do not try to do the same in another way."
    if patterns and script.doubt:
        return f"The command {script.doubt}, so it cannot be checked against the deny patterns. Write it more plainly."
    return None


def _has_arguments(words: list[str], wanted: list[str]) -> bool:
    """Return whether a command has all the wanted options, anywhere, and the wanted operands, in order."""
    name, arguments = program(words[0]), words[1:]
    if name == "git" and not (wanted and is_option(wanted[0])):
        arguments = wrappers.skip_options(arguments, wrappers.GIT_OPTIONS_WITH_VALUE)
    synonyms = _SYNONYMS.get(name, {})
    options, operands = split_options(arguments)
    given = {synonyms.get(form, form) for option in options for form in (option, option.partition("=")[0])}
    for option in (word for word in wanted if is_option(word) and word != "--"):
        # `-rf` is two options to most programs, and `-delete` is one to `find`.
        parts = [option] if name == "find" else [synonyms.get(part, part) for part in split_options([option])[0]]
        if not all(any(_fits(each, part) for each in (arguments if name == "find" else given)) for part in parts):
            return False
    wanted_operands = [word for word in split_options(wanted)[1] if word != "*"]
    if not wanted_operands:
        return True
    first = wanted_operands[0]
    if re.fullmatch(r"[\w-]+", first):
        # It may be a subcommand, and `git push` must not refuse `git commit -m push`.
        leading = _leading_operands(arguments)
        if leading[:1] == [UNKNOWN]:
            return True
        if first not in leading:
            return False
    remaining = iter(operands)
    return all(any(_fits(_tidy(word), _tidy(each)) for word in remaining) for each in wanted_operands)


def _leading_operands(arguments: list[str]) -> list[str]:
    """Return the words that may be the first operand, given that any option may take a value."""
    leading = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        if not is_option(word):
            leading.append(word)
            if not is_option(before) or "=" in before:
                break
    return leading


def _tidy(path: str) -> str:
    return path.removeprefix("./").rstrip("/") or path
