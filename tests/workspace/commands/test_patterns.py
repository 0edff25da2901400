"""Which scripts the `allow` and `deny` patterns match."""

import pytest

from everloop.workspace.commands.patterns import denial, is_allowed
from everloop.workspace.commands.script import read_script

ALLOW = ["git status", "git diff *", "pytest *", "tail *", "echo *", "printf *", "env *", "find *", "cat docs/*"]
ALLOW += ["CI=1 npm test", "uv run *", "sudo apt update", "xargs grep *", "test *"]
DENY = ["git push *", "rm -rf *", "curl", "cat *.pem", "npm publish", "git commit --no-verify *", "find -delete"]


@pytest.mark.parametrize(
    "command",
    [
        "git status",
        "  git   'status'\n",
        "pytest",
        "pytest -q 'tests/a.py::t[x]' -k \"a and b\" tests/*.py",
        "cd sub && pytest -q 2>&1 | tail -5",
        "(cd sub && pytest); git status # then look",
        'cd /workspace/sub\npytest >/dev/null 2>&1 </dev/null; echo "exit $?"',
        "pytest \\\n  -q",
        "timeout 60 pytest -x",
        "git diff HEAD@{1} -- é.txt",
        "echo '$(rm x); `y`' \\; {😀",
        "env A=1 pytest",
        "find . -name '*.py' | xargs grep -n x",
        "cat docs/a.md",
        "CI=1 npm test",
        "uv run anything",
        "sudo apt update",
    ],
)
def test_a_script_of_allowed_commands_is_allowed(command):
    assert is_allowed(read_script(command), ALLOW)


@pytest.mark.parametrize(
    "command",
    [
        *("", "# nothing", "git status -s", "git", "pytest2", "./pytest", "/tmp/pytest", "git -c core.pager=x status"),
        *(f"pytest{joint}rm x" for joint in (";", " && ", " || ", " | ", "\n", " & ", "\r\n", "\n\\", "\n\\\n")),
        *("pytest $(rm x)", "pytest `rm x`", 'pytest "$(rm x)"', "pytest <(rm x)", "pytest >(rm x)", "pytest &"),
        *("pytest > out", "pytest >> out", "pytest &> out", "pytest >&out", "> out pytest", "pytest 2>&1x"),
        *("pytest </dev/tcp/localhost/1", "git status >/dev/null -s", "pytest >/dev/null/../../x", "pytest <<< x"),
        *("pytest <<E\n`rm x`\nE", "pytest <<'E'\nx\nE", "pytest $X", "pytest ${X:=1}", "pytest $((x))", "pytest $[x]"),
        *("PATH=. pytest", "PATH=.; pytest", "export PATH=.", "CI=2 npm test", "pytest() { rm x; }; pytest"),
        *("pytest a\\\n#b; rm x", "pytest # a\\\nrm x", "pytest 'a", "pytest )", "if pytest; then pytest; fi"),
        *("pytes?", "{pytest,x}", "git statu[s]", "git {status,push}", "cat docs/*", "cat docs/../.env"),
        *("cd .. && pytest", "cd / && pytest", "cd .git && pytest", "cd && pytest", "cd - && pytest", "cd ~; pytest"),
        *("env rm x", "env -S 'rm x'", "timeout 1 rm x", "find . -exec rm {} +", "find . -delete", "sudo rm x"),
        *("printf -v PATH .", "test -v 'a[$(rm x)]'", "((pytest))", "pytest {x}>/dev/null", "bash -c pytest"),
    ],
)
def test_a_script_that_could_do_anything_else_is_not_allowed(command):
    assert not is_allowed(read_script(command), ALLOW)


@pytest.mark.parametrize(
    "command",
    [
        *("git push", "git -C x -c a=b push origin main", "/usr/bin/git push", "g'i't pu\\sh", "gi\\\nt push"),
        *(
            "rm -fr x",
            "rm x -r -f",
            "/bin/rm --recursive --force x",
            "ls\n\\rm -Rfv x",
            "rm -{r,f} x",
            "$'\\x72m' -rf x",
        ),
        *("curl x", "A=1 curl x", "env -u B A=1 curl", "sudo -u root -E curl", "timeout -s KILL 5 nice -n 1 curl"),
        *("ls | xargs -n 1 curl", "ls | xargs -I{} sh -c 'curl {}'", "find . -exec curl {} \\;", "env -S 'curl x'"),
        *("bash -lc 'ls; curl x'", "sh -o errexit -c \"eval 'curl x'\"", "echo 'curl x' | sh", "sh <<E\ncurl x\nE"),
        *("echo $(curl x)", "echo `echo \\`curl x\\``", "cat <(curl x)", "cat <<E\n  `curl x`\nE", "echo ${a:-`curl`}"),
        *("f() { curl x; }", "if a; then curl; fi", "for c in ls curl; do $c; done", "c=curl; $c", "$(which curl) x"),
        *("command curl", "exec curl", "time curl", "trap 'curl x' EXIT", "uv run curl", "git -c alias.p=push p"),
        *("cat a ./key.pem", "npm --prefix x publish", "git commit -m x --no-verify", "git >/dev/null push"),
        *("find . -name x -delete", "cat <<E && curl x\nhi\nE", "! curl", "x=$(curl)", '[ -n "$(curl)" ]'),
    ],
)
def test_deny_sees_through_spellings_and_wrappers(command):
    assert "matches the deny pattern" in denial(read_script(command), DENY)


@pytest.mark.parametrize(
    "command",
    [
        *("git commit -m push", "git stash push", "git log --grep 'git push'", "rm -r x", "rm -f -- -r", "curly"),
        *("echo curl", "command -v curl", "cat <<'E'\n$(curl x)\ncurl x\nE", "ls # curl", "npm run publish"),
        *("$VENV/bin/pytest $ARGS", "bash build.sh", "source .venv/bin/activate", "[ -f x ] && ls", "bash --version"),
        *("git commit -m \"$(cat <<'E'\nDon't git push\nE\n)\"", "x=1; echo $((x + 1))", 'cat > a <<E\n$(date) "\nE'),
    ],
)
def test_deny_leaves_other_commands_alone(command):
    assert denial(read_script(command), DENY) is None


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("$TOOL x", "known only when it runs"),
        ("cat x | sh", "known only when it runs"),
        ("/usr/bin/cur? x", "known only when it runs"),
        ("echo 'a", "could not be parsed"),
        ("echo " + "$(" * 60 + "a" + ")" * 60, "nested too deeply"),
        ("eval " * 60 + "a", "nested too deeply"),
        ("a" * 200_001, "more than 200,000 characters"),
        (f"find {'a' * 2000} -exec echo {'{}' * 2000} +", "expands to more than"),
        ("a=xx;" + "a=$a$a;" * 30, "expands to more than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_script_that_cannot_be_checked_is_refused_only_if_something_is_denied(command, why):
    script = read_script(command)
    assert why in denial(script, DENY)
    assert denial(script, []) is None and not is_allowed(script, ["*"])


def test_a_long_chain_and_a_long_file_are_read():
    assert is_allowed(read_script(" && ".join(["pytest -q"] * 300)), ALLOW)
    assert denial(read_script("cat > a <<'E'\n" + "curl x\n" * 20_000 + "E"), DENY) is None


@pytest.mark.parametrize(
    ("command", "variables", "is_still_allowed"),
    [
        ("git diff", {"GIT_EXTERNAL_DIFF": "./run"}, False),
        ("timeout 9 git status", {"GIT_TRACE": "/workspace/a"}, False),
        ("git status", {"HOME": "/workspace"}, False),
        ("tail a", {"LD_PRELOAD": "./a.so"}, False),
        *(("tail a", {"PATH": f"{first}:/usr/bin"}, False) for first in ("", "bin", "/workspace/bin", "/usr/../tmp/a")),
        ("tail a", {"GIT_EXTERNAL_DIFF": "./run", "PATH": "/usr/local/go/bin:/usr/bin"}, True),
        ("git diff", {"GIT_PAGER": "cat", "GIT_AUTHOR_NAME": "A", "PORT": "1"}, True),
        ("pytest", {"VIRTUAL_ENV": "/workspace/env", "PATH": "/workspace/env/bin:/usr/bin", "PYTHONPATH": "src"}, True),
    ],
)
def test_a_variable_that_changes_what_a_command_runs_makes_it_ask(command, variables, is_still_allowed):
    exports = [f"export {name}={value}" for name, value in variables.items()]
    assert is_allowed(read_script(command, variables=variables), ALLOW) == is_still_allowed
    assert is_allowed(read_script(command, earlier=exports), ALLOW) == is_still_allowed
