"""Tests what carries over from one command to the next."""

import pytest

from tests.support.client import Session, ok
from tests.support.model import calls, script
from tests.workspace.bench import WORKSPACE, Bench, needs_bubblewrap
from tests.workspace.shells.helpers import SUPERVISOR, next_prompt

pytestmark = needs_bubblewrap


def results(bench, *commands):
    """Run the commands in one send, and return their results."""
    bench.session.send(script(*(calls("bash", command=command) for command in commands), {"text": "Done."}))
    return bench.session.texts("tool")[-len(commands) :]


def test_the_folder_and_variables_carry_over_between_sends(bench, model):
    bench.bash("mkdir 'a b'; cd 'a b'; export A=$'x\\n\\xff'; B='$(y)'; unset TERM PYTHONUNBUFFERED")
    seen = bench.bash("pwd; printenv A | od -An -tx1; echo $B; printenv B PYTHONUNBUFFERED; cd -")
    assert seen == "/workspace/a b\n 78 0a ff 0a\n$(y)\n/workspace"
    assert 'Working folder: "/workspace/a b". Exported: A.' in str(next_prompt(bench, model))


def test_nothing_that_redefines_a_command_carries_over(bench):
    define = (
        "echo 'ls() { echo file; }' > rc; export BASH_ENV=$PWD/rc IFS=r PS4=x; ls() { echo function; }; export -f ls; "
        "shopt -s expand_aliases dotglob; alias ls='echo alias'; hash -p /bin/echo ls; set -x; "
        "export SHELLOPTS BASHOPTS"
    )
    assert results(bench, define, "touch .hidden; a=rc; ls $a *")[1] == "rc\nrc"


def test_no_way_of_ending_a_command_breaks_the_next(bench):
    assert results(
        bench,
        "A=1; exit 3",
        "set -eu; A+=2; false; A+=never",
        "trap 'echo bye' EXIT; A+=3",
        "exec >&- 2>&-; A+=4",
        "read line; cat; A+=5",
        "kill -9 $$",
        "kill -9 0",
        "exec true",
        "false; echo $A $#",
    ) == [f"[Exit code {code}]" if code != "bye" else code for code in (3, 1, "bye", 0, 0, 137, 137, 0)] + ["12345 0"]


@pytest.mark.slow
def test_a_variable_that_keeps_programs_from_starting_can_be_unset(bench):
    poison = "mkdir lib; echo broken > lib/libc.so.6; export LD_LIBRARY_PATH=$PWD/lib"
    _, broken, _, mended = results(bench, poison, "ls", "unset LD_LIBRARY_PATH", "set -x; ls")
    assert "libc.so.6" in broken and mended == "++ ls\nlib"


@pytest.mark.slow
def test_a_virtualenv_stays_active_until_it_is_deactivated(bench):
    prefix = "python3 -c 'import sys; print(sys.prefix)'"
    _, inside, _, outside = results(
        bench, "python3 -m venv --without-pip v && . v/bin/activate", prefix, "deactivate", prefix
    )
    assert inside == "/workspace/v" and outside.startswith("/") and "workspace" not in outside


@pytest.mark.slow
def test_a_command_does_not_run_if_its_folder_is_gone(bench):
    _, refused, after = results(bench, "touch keep; mkdir d; cd d; A=1; rmdir ../d", "rm -r *", "ls; echo $A")
    assert '"/workspace/d" is gone, so the command did not run' in refused and after == "keep\n1"


@pytest.mark.slow
def test_a_variable_that_is_too_long_is_named_and_left_out(bench):
    warned, after = results(bench, "export A=1 LONG=$(printf %200000s)", "echo $A ${#LONG}")
    assert "too long to carry over: LONG" in warned and after == "1 0"


@pytest.mark.slow
def test_a_command_that_kills_the_supervisor_does_not_break_the_next(bench):
    assert results(bench, f"kill -9 {SUPERVISOR}; sleep 600", "echo next")[1] == "next"


def test_the_verify_command_has_a_shell_of_its_own(workshop):
    session = workshop.api.session(WORKSPACE, verify={"command": "[[ $PWD = /workspace && -z $A && ! -e ~/rc ]]"})
    send = session.send(script(calls("bash", command="cd /usr; export A=1; touch ~/rc"), {"text": "Done."}))
    assert (send["stop_reason"], send["rounds"]) == ("end_turn", 2)


@pytest.mark.slow
def test_sub_agents_and_sessions_of_one_project_each_have_their_own_shell(workshop):
    bench = Bench(workshop.api)
    project = {"project": workshop.api.post("/projects", json={"name": bench.session.id}).json()["name"]}
    bench.session = workshop.api.session(WORKSPACE, {"type": "builtin", "name": "subagents"}, session=project)
    other = workshop.api.session(WORKSPACE, session=project)
    look = script(calls("bash", command="echo $PWD $A; A=theirs"), {"text": "Done."})
    bench.bash("cd /usr; A=mine")
    bench.do("spawn_agent", task=look)
    other.send(look)
    assert bench.session.children()[0].texts("tool") == other.texts("tool") == ["/workspace"]
    assert bench.bash("echo $PWD $A") == "/usr mine"


@pytest.mark.slow
@pytest.mark.parametrize(("earlier", "command"), [("mkdir .git; cd .git", "rm -r objects"), ("D=.git", "rm -r $D")])
def test_the_floor_knows_the_folder_and_variables_of_an_earlier_send(bench, earlier, command):
    bench.bash(earlier)
    assert bench.session.send(script(calls("bash", command=command)))["status"] == "waiting"


@pytest.mark.slow
def test_a_fork_has_a_fresh_shell_and_is_told_so(bench, model):
    bench.bash("cd /usr")
    assert "no exported variables" not in str(next_prompt(bench, model))
    bench.session = Session(bench.api, ok(bench.session.post("/fork"), 201)["id"])
    assert "no exported variables" in str(next_prompt(bench, model))
    assert bench.bash("pwd") == "/workspace"
