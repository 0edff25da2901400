"""Runs generated scripts in real bash, with stubs as the only programs, and compares what ran with what was read."""

import random
import shutil
import subprocess

import pytest

from everloop.workspace.commands.patterns import denial, is_allowed
from everloop.workspace.commands.script import read_script

BASH = shutil.which("bash")
PIECES = [
    *(
        " ",
        " ",
        " ",
        "\t",
        "\n",
        "\n",
        ";",
        " && ",
        " || ",
        " | ",
        " |& ",
        "&",
        "\r",
        "\\\n",
        "\\\n",
        "\\",
        "\\\\",
        "\\ ",
    ),
    *("'", '"', "''", '""', "'a b'", '"a b"', "$'a'", '$"a"', "#", " #", "(", ")", "{ ", " }", "{", "}", ",", "!", "="),
    *(
        "$",
        "$?",
        "$(",
        "`",
        "${a:-",
        "$((",
        "<(",
        " >/dev/null",
        " 2>&1",
        " >",
        " <",
        ">&",
        "2",
        " <<E",
        "\nE\n",
        " <<<",
    ),
    *("*", "?", "[", "]", "~", "-", "é", "\u00a0", "a=", "a", "x", " x", " x", "cd sub", "time ", "timeout 9 ", "env "),
    *("any", "any ", "any ", "one x", "one x", "one", "bad", "bad", " bad", "\nbad", "; bad"),
]
WRAPPED = [
    *("{}", "any; {}", "any | {}", "({})", "{{ {}; }}", "any $({})", 'any "$({})"', "any `{}`", "a=$({})", "any <({})"),
    *(
        "if any; then {}; fi",
        "for a in 1; do {}; done",
        "f() {{ {}; }}; f",
        "case a in a) {};; esac",
        "! {}",
        "time {}",
    ),
    *(
        "any <<E\n $({})\nE\n:",
        "any <<E && {}\na\nE\n:",
        "any ${{a:-$({})}}",
        "any >/dev/null \\\n&& {}",
        "any\n\\\n{}",
    ),
    *("eval {q}", "bash -c {q}", "env A=1 bash -ec {q}", "echo {q} | bash", "bash <<< {q}", "timeout 9 bash -c {q}"),
    *("echo a | xargs bash -c {q}", "trap {q} EXIT", "command eval {q}", 'a={q}; eval "$a"'),
]
SPELLINGS = ["bad", "b'a'd x", "\\bad", "ba\\\nd", "A=1 bad", "{bad,x}", "$'b\\x61d'", "env bad", ">/dev/null bad"]


@pytest.fixture
def run(tmp_path):
    """Runs a script, and returns the stubs that it called, with their arguments, and the files that it made."""
    stubs, folder, log = tmp_path / "bin", tmp_path / "work", tmp_path / "log"
    (folder / "sub").mkdir(parents=True)
    stubs.mkdir()
    for name in ("any", "one", "bad"):
        (stubs / name).write_text(f"#!/bin/sh\nprintf '%s\\0' \"{name} $# $*\" >> {log}\n")
        (stubs / name).chmod(0o755)
    for name in ("bash", "env", "timeout", "xargs"):
        (stubs / name).symlink_to(shutil.which(name))
    start = f"command_not_found_handle() {{ printf '%s\\0' \"missing $*\" >> {log}; }}\n"

    def run(script):
        log.write_text("")
        command = [BASH, "--norc", "-c", start + script]
        subprocess.run(command, cwd=folder, env={"PATH": str(stubs)}, input=b"", capture_output=True, timeout=120)
        return log.read_bytes().decode().split("\0")[:-1], [path for path in folder.rglob("*") if path.name != "sub"]

    return run


@pytest.mark.parametrize("count", [1500, pytest.param(6000, marks=pytest.mark.slow)])
def test_a_script_that_is_allowed_runs_only_allowed_commands_and_writes_nothing(run, count):
    choose, allowed = random.Random(count), set()
    for _ in range(count):
        script = choose.choice(["any ", "any a", "one x", ""]) + "".join(choose.choices(PIECES, k=choose.randint(1, 6)))
        if is_allowed(read_script(script), ["any *", "one x"]):
            allowed.add(script)
    assert len(allowed) > count / 20
    for script in allowed:
        calls, files = run(script)
        assert not files and all(call.startswith("any ") or call == "one 1 x" for call in calls), (script, calls)


@pytest.mark.parametrize("count", [60, pytest.param(300, marks=pytest.mark.slow)])
def test_a_script_that_runs_a_denied_command_is_refused(run, count):
    choose, ran = random.Random(count), 0
    for _ in range(count):
        script = choose.choice(SPELLINGS)
        for wrapper in choose.choices(WRAPPED, k=choose.randint(1, 3)):
            script = wrapper.format(script, q="'" + script.replace("'", "'\\''") + "'")
        # A function that calls itself would never end.
        if script.count("f()") < 2 and any(call.startswith("bad ") for call in run(script)[0]):
            ran += 1
            assert denial(read_script(script), ["bad"]), script
    assert ran > count / 2
