"""Reads `.env` into the environment, where settings, providers and libraries all look.

`load_dotenv` would skip a line that it cannot parse, and that line may hold the admin key. So only its parser is used.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables

from everloop.domain.errors import SetupError

SWITCH_VARIABLE = "EVERLOOP_DOTENV"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
# Taken literally, `$(openssl rand -hex 32)` and `$SECRET` would be keys that anyone can guess.
_SHELL_SYNTAX = re.compile(r"\$\(.+\)|^`.+`$|^\$[A-Z_][A-Z0-9_]*$")
_QUOTING_ADVICE = "To use the value literally, put it in single quotes."


@dataclass(frozen=True, slots=True)
class EnvFile:
    """What was read from a `.env` file."""

    path: Path
    used: list[str]
    """The names of the variables that the file set, in upper case."""
    overridden: list[str]
    """The names in the file that were ignored because the environment already had them."""

    @property
    def summary(self) -> str:
        text = f"read {self.path}, which sets {', '.join(self.used) or 'nothing'}"
        return f"{text}. The environment overrides its {', '.join(self.overridden)}" if self.overridden else text


@dataclass(frozen=True, slots=True)
class _Assignment:
    line: int
    name: str
    value: str
    is_literal: bool


def load(path: Path = Path(".env")) -> EnvFile | None:
    """Set the variables of the file that the environment lacks. Return None if there is no file."""
    path = path.absolute()
    # A virtual environment's folder is often called `.env`.
    if os.environ.get(SWITCH_VARIABLE, "").strip().lower() == "off" or not os.path.lexists(path) or path.is_dir():
        return None
    # Settings treat an empty variable as unset, so it must not hide the file's value.
    already_set = {name.upper() for name, value in os.environ.items() if value.strip()}
    assignments = list(_assignments(path))
    values: dict[str, str] = {}
    for assignment in assignments:
        if assignment.name.upper() not in already_set:
            # Providers look for upper case, while `api_key_env` and `env_from` look for the name as it is written.
            value = _expand_variables(path, assignment, {**os.environ, **values})
            values[assignment.name] = values[assignment.name.upper()] = value
    values = {name: value for name, value in values.items() if value}
    os.environ.update(values)
    named = dict.fromkeys(assignment.name.upper() for assignment in assignments)
    return EnvFile(path, [name for name in named if name in values], [name for name in named if name in already_set])


def _assignments(path: Path) -> Iterator[_Assignment]:
    """Parse the file. Raises SetupError, with the line's number, for a line that is not `NAME=value`."""
    for binding in parse_stream(StringIO(_read(path))):
        source = binding.original.string
        # The parser counts from the blank lines before a statement.
        line = binding.original.line + source.removesuffix(source.lstrip()).count("\n")
        if "\0" in source:
            raise _not_utf8(path, line)
        if binding.key is None and not binding.error:
            continue
        if binding.key is None or binding.value is None or not _NAME.fullmatch(binding.key):
            # The error does not quote the line, because it may hold a secret.
            raise SetupError(f"{path}, line {line}: write NAME=value, and close any quote that the value opens.")
        yield _Assignment(line, binding.key, binding.value, source.partition("=")[2].lstrip().startswith("'"))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from None
    except OSError as error:
        raise SetupError(
            f"{path} cannot be read: {error.strerror}. To go without it, set {SWITCH_VARIABLE}=off."
        ) from None


def _not_utf8(path: Path, line: int) -> SetupError:
    return SetupError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8; PowerShell's > writes UTF-16.")


def _expand_variables(path: Path, assignment: _Assignment, variables: Mapping[str, str]) -> str:
    """Return an assignment's value with each `${NAME}` replaced, unless the value is in single quotes."""
    if assignment.is_literal:
        return assignment.value
    location = f"{path}, line {assignment.line}: {assignment.name}"
    if _SHELL_SYNTAX.search(assignment.value):
        raise SetupError(
            f"{location} needs a shell. Write the value itself, or ${{NAME}} for a variable. {_QUOTING_ADVICE}"
        )
    atoms = list(parse_variables(assignment.value))
    if any(isinstance(atom, Variable) and atom.default is None and atom.name not in variables for atom in atoms):
        raise SetupError(f"{location} has a ${{…}} that names no variable. {_QUOTING_ADVICE}")
    return "".join(atom.resolve(variables) for atom in atoms)
