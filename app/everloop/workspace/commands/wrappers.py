"""Finds the commands that another command runs, as `sudo`, `xargs` and `bash -c` do."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from everloop.workspace.commands import finding
from everloop.workspace.commands.syntax import require_size
from everloop.workspace.commands.words import UNKNOWN, filled, is_option, option_names, program, split_options

SHELLS = ("bash", "sh", "dash", "zsh", "ksh", "ash")
GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")

# Each wrapper's options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "chrt": ("", 1),
    "command": ("", 0),
    "coproc": ("", 0),
    "doas": ("-u -C", 0),
    "env": ("-u --unset -C --chdir -a --argv0", 0),
    "exec": ("-a", 0),
    "flock": ("-w --wait --timeout -E --conflict-exit-code", 1),
    "ionice": ("-c --class -n --classdata", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e --input --output --error", 0),
    "strace": ("-o -e -p -s", 0),
    "sudo": ("-u --user -g --group -h --host -p --prompt -C -D --chdir -R -r -t -T -U", 0),
    "taskset": ("", 1),
    "time": ("-f --format -o --output", 0),
    "timeout": ("-s --signal -k --kill-after", 1),
    "watch": ("-n --interval", 0),
    "xargs": ("-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s --max-chars", 0),
}
_RUNNERS = (
    *("uv run", "poetry run", "pdm run", "hatch run", "pipenv run", "pipx run", "uvx", "python -m"),
    *("npm exec", "pnpm exec", "pnpm dlx", "npx", "bunx", "bundle exec"),
)
_RUNNER_OPTIONS_WITH_VALUE = ("--with", "--from", "--python", "-p", "--package", "--project", "--directory", "--extra")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")


@dataclass(frozen=True, slots=True)
class Inner:
    """What a wrapper runs: a command as its words, or a script as text."""

    runs: list[str] | str
    folder: str = "."
    """Where it runs, from the wrapper's folder."""


def wrapped(words: Sequence[str], stdin: str) -> Iterable[Inner]:
    """Return what this command runs, if it is a wrapper. `stdin` is its input, as far as that is known."""
    name, arguments = program(words[0]), list(words[1:])
    if name in SHELLS:
        return _shell(arguments, stdin)
    if name == "eval":
        return [Inner(" ".join(arguments[1:] if arguments[:1] == ["--"] else arguments))]
    if name == "trap":
        return [Inner(action) for action in split_options(arguments)[1][:-1][:1]]
    if name == "alias":
        return [Inner(each.partition("=")[2]) for each in arguments]
    if name == "find":
        return map(Inner, finding.commands(arguments))
    if name == "git":
        return _git(arguments)
    if name in ("su", "flock", "script") and (script := _value(arguments, "-c", "--command")):
        return [Inner(script)]
    if name == "env" and (split := _split_string(arguments)):
        return [Inner(f"env {split}")]
    return _after_options(name, arguments, stdin) if name in _WRAPPERS else []


def run_by_tool(words: Sequence[str]) -> list[Inner]:
    """Return the command that a package manager runs in its environment, as in `uv run pytest`."""
    name = re.sub(r"^python[0-9.]*$", "python", program(words[0]))
    for count in (1, 2):
        if " ".join([name, *words[1:count]]) in _RUNNERS:
            command = skip_options(words[count:], _RUNNER_OPTIONS_WITH_VALUE)
            return [Inner(command)] if command and UNKNOWN not in command[0] else []
    return []


def skip_options(arguments: Sequence[str], with_value: Sequence[str]) -> list[str]:
    """Return the words from the first that is neither an option nor its value."""
    index = 0
    while index < len(arguments) and is_option(arguments[index]):
        index += 1 + option_names(arguments[index], with_value)[1]
    return list(arguments[index:])


def _after_options(name: str, arguments: list[str], stdin: str) -> Iterable[Inner]:
    with_value, operands = _WRAPPERS[name]
    rest = skip_options(arguments, with_value.split())
    own, command = arguments[: len(arguments) - len(rest)], rest[operands:]
    command = command[sum(1 for _ in takewhile(lambda word: word == "-" or _ASSIGNMENT.match(word), command)) :]
    if not command or (name == "command" and {"-v", "-V"} & set(own)):
        return []
    if name == "watch":
        return [Inner(" ".join(command))]
    if name == "xargs":
        mark = _value(own, "-I", "--replace") or ("{}" if "-i" in own else None)
        items = stdin.split()[:100]
        if not mark:
            return [Inner(command + items)]
        return (Inner(filled(command, mark, item)) for item in items or [UNKNOWN])
    folder = _value(own, "-C" if name == "env" else "-D", "--chdir")
    return [Inner(command, folder or ".")]


def _shell(arguments: list[str], stdin: str) -> list[Inner]:
    as_options = [f"-{word[1:]}" if word.startswith("+") else word for word in arguments]
    with_value = ("-o", "-O", "--rcfile", "--init-file")
    rest = skip_options(as_options, with_value)
    options = split_options(as_options[: len(arguments) - len(rest)], with_value)[0]
    if "-c" in options:
        return [Inner(_with_parameters(rest[0], rest[1:]))] if rest else []
    reads_stdin = "-s" in options or rest[:1] in ([], ["-"], ["/dev/stdin"])
    return [Inner(stdin)] if reads_stdin and "--version" not in options else []


def _with_parameters(script: str, parameters: list[str]) -> str:
    """Fill in `$1` and `$@`, as in `sh -c 'rm "$1"' _ file`."""

    def value(match: re.Match[str]) -> str:
        return " ".join(parameters[1:] if match[2] in "@*" else parameters[int(match[2]) :][:1])

    require_size(script.count("$") * sum(len(each) + 1 for each in parameters))
    return re.sub(r'("?)\$\{?([0-9@*])\}?\1', value, script) if parameters else script


def _git(arguments: list[str]) -> Iterator[Inner]:
    """Yield what git runs for an alias that the command itself defines, or for each submodule."""
    rest = skip_options(arguments, GIT_OPTIONS_WITH_VALUE)
    for setting in arguments[: len(arguments) - len(rest)]:
        key, _, value = setting.partition("=")
        if rest and key.lower() == f"alias.{rest[0].lower()}":
            yield Inner(" ".join([value[1:] if value.startswith("!") else f"git {value}", *rest[1:]]))
    if rest[:2] == ["submodule", "foreach"]:
        yield Inner(" ".join(skip_options(rest[2:], ())), UNKNOWN)


def _split_string(arguments: list[str]) -> str | None:
    """Return the command line that `env -S` is given."""
    own = len(arguments) - len(skip_options(arguments, _WRAPPERS["env"][0].split()))
    for index, word in enumerate(arguments[:own]):
        if match := re.match(r"-[iv]*S|--split-string=?", word):
            return " ".join([word[match.end() :], *arguments[index + 1 :]])
    return None


def _value(arguments: Sequence[str], short: str, long: str) -> str | None:
    """Return the value of an option, however it is attached."""
    for word, following in zip(arguments, [*arguments[1:], None], strict=False):
        if word in (short, long):
            return following
        if word.startswith((short, f"{long}=")):
            return word.removeprefix(f"{long}=").removeprefix(short)
    return None
