"""Follows a script as bash would, to list every command that it may run and the folder that each runs in.

Every branch counts as taken. Text that is known only at run time, such as a program's output, becomes `UNKNOWN`.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, dropwhile

from tree_sitter import Node

from everloop.workspace.commands import finding, wrappers
from everloop.workspace.commands.plain import PlainCommand, plain_commands
from everloop.workspace.commands.syntax import Source, Unreadable, parse, require_size
from everloop.workspace.commands.words import UNKNOWN, expand_braces, program, split_options, unquote, with_escapes
from everloop.workspace.folder import MOUNT

MAX_NESTING = 50
MAX_WORDS = 50_000

_MAX_FOLDER_CHARS = 1000
_MAX_LOOP_VALUES = _MAX_PARENTHESES = 20
_EXPANSIONS = (
    "simple_expansion",
    "expansion",
    "command_substitution",
    "process_substitution",
    "arithmetic_expansion",
)
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_WORDS = ("word", "number", "string", "raw_string", "ansi_c_string", "concatenation", "brace_expression", *_EXPANSIONS)
_KEYWORDS = ("if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "{", "}", "!")
_MOVES = ("cd", "pushd")
_OR_EXITS = re.compile(r"\|\|[^|]*\b(exit|return)\b")
_NOT_PARSED = "could not be parsed"
_OVERWRITES = (">", "&>", ">|", ">&")
_SUBSTITUTION = re.compile(r"\\.|\$\(|`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_BACKTICK_ESCAPE = re.compile(r"\\([\\`$])")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)(?::?([-=?])([^$`{}]*))?\}?")


@dataclass(frozen=True, slots=True)
class Command:
    words: list[str]
    folder: str


@dataclass(slots=True)
class Script:
    """What a script may do."""

    start: str
    """The folder in which it starts."""
    root: str
    """The workspace's folder, as commands see it."""
    variables: dict[str, str] = field(default_factory=dict)
    """The variables that earlier commands have set."""
    commands: list[Command] = field(default_factory=list)
    """Every command, including those that others run."""
    strays: list[Command] = field(default_factory=list)
    """The commands as they would run if each `cd` failed and the script went on."""
    overwritten: list[str] = field(default_factory=list)
    """The paths that its redirections overwrite."""
    plain: list[PlainCommand] | None = None
    globs_match_dots: bool = False
    doubt: str | None = None
    """Why `commands` may be incomplete. It completes the sentence "The command …"."""
    is_past_limit: bool = False
    """Whether reading it was given up."""


def read_script(
    text: str,
    earlier: Sequence[str] = (),
    folder: str = MOUNT,
    variables: Mapping[str, str] | None = None,
    root: str = MOUNT,
) -> Script:
    """Read a script that runs in a shell with this folder and these variables, after the `earlier` scripts have.

    This may take any amount of time and memory, so the service calls it through a `ScriptReader`.
    """
    script = Script(folder, root)
    try:
        shell = _Reader(script, dict(variables or {}))
        for before in earlier:
            shell.read(before)
        script = Script(shell.folder, root, shell.variables, globs_match_dots=script.globs_match_dots)
        # A command has no input, apart from the lines that later calls write to it, which are read in their turn.
        _Reader(script, dict(shell.variables)).follow(source := parse(text), stdin="")
        script.plain = plain_commands(source)
        if any(command.words[0] in _MOVES for command in script.commands):
            astray = Script(script.start, root, overwritten=script.overwritten)
            _Reader(astray, dict(shell.variables), cd_fails=True).follow(source, stdin="")
            script.strays = astray.commands
    except Unreadable as limit:
        script.doubt, script.is_past_limit = str(limit), True
    return script


def resolve(folder: str, path: str) -> str:
    """Return the absolute form of a path, without following links."""
    base = f"/{UNKNOWN}" if path.startswith((UNKNOWN, "~")) or len(folder) > _MAX_FOLDER_CHARS else folder
    return "/" + posixpath.normpath(posixpath.join(base, path)).lstrip("/")


class _Reader:
    """Walks syntax trees with a shell's state. The methods that visit return what is printed, if that is known."""

    def __init__(self, script: Script, variables: dict[str, str], cd_fails: bool = False) -> None:
        self.script = script
        self.folder = script.start
        self.variables = variables
        self._pushed: list[str] = []
        self._depth = self._word_count = self._char_count = 0
        self._is_in_loop = self._exits_on_error = False
        self._cd_fails = cd_fails
        self._existing = {script.root, "/tmp", f"/tmp/{UNKNOWN}"}

    def read(self, text: str) -> str:
        return self.follow(parse(text))

    def follow(self, source: Source, stdin: str = UNKNOWN) -> str:
        if source.root.has_error:
            self.script.doubt = _NOT_PARSED
            # Bash runs the lines before a syntax error, and accepts some scripts that the grammar does not.
            for piece in re.split(r"[\n;&|()`]", source.text):
                with self._subshell():
                    self._run([unquote(word) for word in piece.split()], UNKNOWN)
        return self._visit(source, source.root, stdin)

    def _visit(self, source: Source, node: Node, stdin: str, redirects: Sequence[Node] = ()) -> str:
        """The grammar hangs a command's `redirects` on the list or pipeline that it ends, so they are passed down."""
        with self._nested():
            children = node.named_children
            match node.type:
                case "command":
                    return self._command(source, node.children, stdin, redirects)
                case "redirected_statement" if children[0].type not in _REDIRECTS:
                    return self._visit(source, children[0], stdin, [*children[1:], *redirects])
                case "pipeline" if children:
                    for child in children:
                        with self._subshell():
                            stdin = self._visit(source, child, stdin, redirects if child == children[-1] else ())
                    return stdin
                case "list" | "negated_command" if children:
                    # A chain of `&&` is a tree as deep as it is long.
                    last_first: list[Node] = []
                    while children[0].type == "list":
                        last_first, children = last_first + children[:0:-1], children[0].named_children
                    *before, last = children + last_first[::-1]
                    printed = [self._visit(source, child, stdin) for child in before]
                    return "\n".join([*printed, self._visit(source, last, stdin, redirects)])
                case _ if redirects:
                    return self._command(source, [], self._visit(source, node, stdin), redirects)
                case "subshell":
                    with self._subshell():
                        return self._visit_all(source, children, stdin)
                case "variable_assignment":
                    name, _, value = self._text(source, [node], splits=False)[0].partition("=")
                    self.variables[name.removesuffix("+")] = UNKNOWN if value.startswith("(") else value
                    return ""
                case "for_statement":
                    return self._loop(source, node, stdin)
                case kind if kind in _REDIRECTS:
                    return self._command(source, [node], stdin, ())
                case kind if kind in _EXPANSIONS:
                    return self._expand(source, node)
            return self._visit_all(source, children, stdin)

    def _visit_all(self, source: Source, nodes: Sequence[Node], stdin: str) -> str:
        printed = []
        for node in nodes:
            folder = self.folder
            printed.append(self._visit(source, node, stdin))
            if self._cd_fails and self.folder != folder and not self._has_surely_moved(source, node):
                self.folder = folder
        return "\n".join(filter(None, printed))

    def _has_surely_moved(self, source: Source, statement: Node) -> bool:
        """Return whether what follows a statement runs only if the `cd` in it succeeded."""
        is_condition = statement.parent and statement in statement.parent.children_by_field_name("condition")
        # `set -e` ignores a failure before `&&`.
        exits = (self._exits_on_error and statement.type != "list") or _OR_EXITS.search(source.of(statement))
        return bool(self.folder in self._existing or is_condition or exits)

    def _loop(self, source: Source, node: Node, stdin: str) -> str:
        name, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = self._words(source, node.children_by_field_name("value"))
        # Only the outermost loop is followed value by value, or the work would multiply.
        if not values or len(values) > (1 if self._is_in_loop else _MAX_LOOP_VALUES):
            values = [UNKNOWN]
        was_in_loop, self._is_in_loop = self._is_in_loop, True
        for value in values:
            if name and body:
                self.variables[source.of(name)] = value
                self._visit(source, body, stdin)
        self._is_in_loop = was_in_loop
        return UNKNOWN

    def _command(self, source: Source, parts: Sequence[Node], stdin: str, redirects: Sequence[Node]) -> str:
        words: list[Node] = []
        following: list[Node] = []
        remaining = [*parts, *redirects][::-1]
        while remaining:
            part = remaining.pop()
            if part.type == "file_redirect":
                # The grammar takes the arguments after a redirection for more destinations.
                targets = part.children_by_field_name("destination")
                paths, words = self._words(source, targets[:1]), words + targets[1:]
                if any(child.type in _OVERWRITES for child in part.children):
                    self.script.overwritten += [resolve(self.folder, path) for path in paths]
            elif part.type == "herestring_redirect":
                stdin = " ".join(self._words(source, part.named_children[-1:]))
            elif part.type == "heredoc_redirect":
                stdin = self._here_document(source, part)
                for child in (child for child in part.named_children if not child.type.startswith("heredoc_")):
                    is_own = child.type in _WORDS + _REDIRECTS
                    (remaining if is_own else following).insert(0, child)
            elif part.type in ("variable_assignment", "subshell", "comment"):
                with self._subshell():
                    self._visit(source, part, stdin)
            else:
                words.append(part)
        printed = self._run(self._words(source, words), stdin) if words else stdin
        return self._visit_all(source, following, printed) if following else printed

    def _here_document(self, source: Source, node: Node) -> str:
        parts = {child.type: source.of(child) for child in node.children}
        body = parts.get("heredoc_body", "")
        if not re.search(r"""['"\\]""", parts.get("heredoc_start", "")):
            self._read_substitutions(body)
        return body

    def _read_substitutions(self, text: str) -> None:
        """Follow the substitutions in a here-document or a `${…}`, where the grammar misses some."""
        position = 0
        while match := _SUBSTITUTION.search(text, position):
            position = match.end()
            with self._nested(), self._subshell():
                if match[0] == "$(":
                    source, position = _parse_substitution(text, match.start())
                    self.follow(source)
                elif match[1]:
                    self.read(_BACKTICK_ESCAPE.sub(r"\1", match[1]))

    def _words(self, source: Source, nodes: Sequence[Node]) -> list[str]:
        """Return the words that these nodes expand to. Nodes that touch are one word."""
        groups: list[list[Node]] = []
        for node in nodes:
            if groups and groups[-1][-1].end_byte == node.start_byte:
                groups[-1].append(node)
            else:
                groups.append([node])
        return [word for group in groups for word in self._text(source, group, splits=True)]

    def _text(self, source: Source, group: Sequence[Node], splits: bool) -> list[str]:
        """Expand one word. With `splits`, braces and the spaces in an unquoted value make several of it."""
        values: list[str] = []
        written, position = [], group[0].start_byte
        for node in (each for part in group for each in _expansions_in(part)):
            is_quoted = bool(node.parent and node.parent.type == "string")
            value = self._visit(source, node, UNKNOWN)
            self._count(len(value))
            # The grammar may start an expansion at the space before it.
            start = node.end_byte - len(source.of(node).lstrip())
            written += [source.text[position:start].replace(UNKNOWN, ""), f"{UNKNOWN}{len(values)}{UNKNOWN}"]
            values.append(value if is_quoted or not splits else re.sub(r"\s+", "\1", value))
            position = node.end_byte
        word = "".join([*written, source.text[position : group[-1].end_byte].replace(UNKNOWN, "")])
        forms = expand_braces(word) if splits else [word]
        self._count((len(forms) - 1) * sum(map(len, values)))
        filled = [
            re.sub(r"\0([0-9]+)\0", lambda match: "".join(values[int(match[1]) :][:1]), unquote(each)) for each in forms
        ]
        return [part for each in filled for part in each.split("\1") if part or not (values and splits)]

    def _expand(self, source: Source, node: Node) -> str:
        text = source.of(node).strip()
        if match := _VARIABLE.fullmatch(text):
            default = unquote(match[3]) if match[2] in ("-", "=") else UNKNOWN
            return self.folder if match[1] == "PWD" else self.variables.get(match[1], default)
        with self._subshell():
            if text.startswith("`"):
                return self.read(_BACKTICK_ESCAPE.sub(r"\1", text[1:-1])).strip()
            if node.type == "expansion":
                self._read_substitutions(text[2:-1])
                return UNKNOWN
            printed = self._visit_all(source, node.named_children, UNKNOWN)
        return printed.strip() if node.type == "command_substitution" else UNKNOWN

    def _run(self, words: list[str], stdin: str) -> str:
        if words and words[0] in _KEYWORDS:
            # The grammar takes a compound command that follows `time` or `!` for ordinary words.
            self.script.doubt = _NOT_PARSED
            words = list(dropwhile(_KEYWORDS.__contains__, words))
        if not words:
            return ""
        self._count(sum(map(len, words)))
        self._word_count += len(words)
        if self._word_count > MAX_WORDS:
            raise Unreadable(f"runs commands with more than {MAX_WORDS:,} words in all")
        self.script.commands.append(Command(words, self.folder))
        name = program(words[0])
        if UNKNOWN in name or (name != "[" and re.search(r"[*?\[]", name)):
            self.script.doubt = self.script.doubt or "runs a program whose name is known only when it runs"
        for inner in chain(wrappers.wrapped(words, stdin), wrappers.run_by_tool(words)):
            with self._nested(), self._subshell(unless=name in ("eval", "builtin", "command", "time")):
                self.folder = resolve(self.folder, inner.folder)
                if isinstance(inner.runs, str):
                    self.read(inner.runs.replace(UNKNOWN, "${_}"))
                else:
                    self._run(inner.runs, stdin)
        self._change_state(name, words[1:])
        return self._printed(name, words[1:], stdin)

    def _change_state(self, name: str, arguments: list[str]) -> None:
        if name in _MOVES:
            target = next(iter(split_options(arguments)[1]), self.script.root)
            target = self.variables.get("OLDPWD", UNKNOWN) if target == "-" else target
            self._pushed += [self.folder] if name == "pushd" else []
            self.variables["OLDPWD"], self.folder = self.folder, resolve(self.folder, target)
        elif name == "popd" and self._pushed:
            self.folder = self._pushed.pop()
        elif name == "mkdir":
            self._existing.update(resolve(self.folder, path) for path in split_options(arguments)[1])
        elif name == "set":
            self._exits_on_error |= "-e" in split_options(arguments)[0] or "errexit" in arguments
        elif name == "read":
            self.variables |= dict.fromkeys(arguments, UNKNOWN)
        elif name == "shopt" and "dotglob" in arguments:
            self.script.globs_match_dots |= "-s" in arguments

    def _printed(self, name: str, arguments: list[str], stdin: str) -> str:
        match [name, *arguments]:
            case ["echo", "-e", *rest] | ["printf", *rest] if name == "echo" or len(rest) == 1:
                return with_escapes(" ".join(rest))
            case ["echo", "-n", *rest] | ["echo", *rest] | ["printf", "%s" | "%s\\n", *rest]:
                return " ".join(rest)
            case ["cat"]:
                return stdin
            case ["pwd", *_]:
                return self.folder
            case ["which", other] | ["command", "-v", other]:
                return other
            case ["mktemp", *_]:
                return f"/tmp/{UNKNOWN}"
            case ["find", *rest]:
                return "\n".join(finding.found(rest))
            case ["ls", option] if re.fullmatch(r"-\w*[aA]\w*", option):
                return ".*"
            case ["git", "rev-parse", "--show-toplevel"]:
                return self.script.root
            case ["git", "rev-parse", "--git-dir" | "--absolute-git-dir" | "--git-common-dir"]:
                return posixpath.join(self.script.root, ".git")
        return "" if name == "cd" else UNKNOWN

    def _count(self, chars: int) -> None:
        self._char_count += chars
        require_size(self._char_count)

    @contextmanager
    def _subshell(self, unless: bool = False) -> Iterator[None]:
        folder, variables = self.folder, dict(self.variables)
        yield
        if not unless:
            self.folder, self.variables = folder, variables

    @contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            raise Unreadable("is nested too deeply")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1


def _parse_substitution(text: str, start: int) -> tuple[Source, int]:
    """Parse the `$(…)` at `start`, which ends at the first parenthesis that completes it. Also return where it ends."""
    end = start
    for _ in range(_MAX_PARENTHESES):
        end = text.find(")", end) + 1 or len(text)
        if not (source := parse(f": {text[start:end]}")).root.has_error or end == len(text):
            break
    return source, end


def _expansions_in(node: Node) -> Iterator[Node]:
    """Yield the outermost expansions in a word, from left to right."""
    remaining = [node]
    while remaining:
        if (each := remaining.pop()).type in _EXPANSIONS:
            yield each
        else:
            remaining += reversed(each.children)
