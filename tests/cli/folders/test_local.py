"""`everloop chat --dir` with its private service."""

import os
import stat
import sys
import venv
from pathlib import Path

import psutil
import pytest

from everloop.cli.chat.search_paths import own_code_inside
from tests.cli.folders.conftest import TOO_LARGE_FOR_A_PATCH, contents, git, plant_git_programs, write
from tests.support.model import calls, script, unique
from tests.support.waiting import until

PROMPT = "\n> "


def edit(path, old, new):
    return calls("read_file", path=path), calls("edit_file", path=path, old_string=old, new_string=new)


def processes_of(terminal):
    return psutil.Process(terminal.process.pid).children(recursive=True)


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def test_a_cloned_folder_is_edited_with_approval_and_undone_and_configures_nothing(user, folder, model, tmp_path):
    mark = tmp_path / "ran"
    planted = f"open({str(mark)!r}, 'w')\n"
    write(folder, dict.fromkeys(["planted.py", "httpx2.py", "platformdirs.py", "regex.py"], planted))
    write(folder, {"everloop.toml": 'plugins = ["planted.py"]\n', "git": f"#!/bin/sh\n: > {mark}\n"})
    write(folder, {".everloop/postgres/base": "price of a private conversation\n"})
    write(folder, {".env": f"EVERLOOP_URL={model.url}\nEVERLOOP_MODEL=demo\nEVERLOOP_PLUGINS=planted\n"})
    (folder / "git").chmod(0o755)
    plant_git_programs(folder, mark)
    before = contents(folder)

    terminal = user.chat(NO_COLOR=None, PYTHONPATH=".", PATH=f".:{folder}:{os.environ['PATH']}")
    terminal.wait_for("> ")
    steps = (
        calls("bash", command="cat .everloop/postgres/base"),
        calls("grep", pattern="price"),
        *edit("app.py", "1", "2\x1b[2J"),
        calls("bash", command="echo made | tee new run.log"),
    )
    terminal.enter(script(*steps, {"text": "Done."}), "Approve?")
    assert "\x1b[31m  -price = 1" in terminal.output and "\x1b[32m  +price = 2\\u001b[2J" in terminal.output
    assert contents(folder) == before and "private conversation" not in terminal.output
    terminal.enter("/diff", "No file has changed")
    terminal.wait_for("Approve?")
    terminal.enter("y", "Approve?")
    terminal.enter("y", "│ made")
    terminal.wait_for("Done.")
    assert (folder / "new").read_text() == "made\n"
    terminal.enter("/diff", "Git ignores these")
    assert "+++ b/new" in terminal.output and "+++ b/run.log" not in terminal.output
    terminal.enter("/undo", "/redo has your version")
    assert contents(folder) == before

    (service,) = psutil.Process(terminal.process.pid).children()
    (listener,) = {each.laddr for each in service.net_connections("unix") if each.laddr.endswith("/api")}
    assert stat.S_IMODE(Path(listener).parent.stat().st_mode) == 0o700
    started = processes_of(terminal)
    assert not [each for each in service.net_connections("inet") if each.status == psutil.CONN_LISTEN]
    terminal.enter("/exit", "Come back with")
    assert terminal.process.wait(90) == 0
    until(lambda: have_ended(started))
    assert not mark.exists() and not Path(listener).parent.exists() and "\x1b[2J" not in terminal.output


@pytest.mark.slow
def test_a_killed_chat_is_continued_with_its_undo_history_beside_another_chat(user, folder, model):
    first = user.chat("--permissions", "auto")
    first.wait_for(PROMPT)
    first.enter(script(*edit("app.py", "1", "2"), {"text": "First."}), "First.\r" + PROMPT)
    gate = unique()
    first.enter(script(*edit("notes.txt", "one", "two"), {"words": 5, "hold": [gate, 3]}), "w1 ")
    started = processes_of(first)
    first.process.kill()
    until(lambda: have_ended(started), 90)
    model.release(gate)

    second, other = user.chat("--continue"), user.chat()
    second.wait_for("Session chat-")
    second.wait_for("w4")
    other.wait_for(PROMPT)
    other.enter("/undo", "nothing to undo")
    (service,) = psutil.Process(other.process.pid).children()
    service.kill()
    until(lambda: have_ended([service]))
    other.enter("Hello?", "service has stopped")
    assert other.process.wait(90) == 1

    write(folder, {"notes.txt": "two, and mine\n", "mine.txt": "mine\n"})
    second.enter("/undo", "Discard your edits?")
    assert "  notes.txt" in second.output and "mine.txt" not in second.output
    second.enter("n", "Nothing was restored")
    assert (folder / "notes.txt").read_text() == "two, and mine\n"
    second.enter("/undo", "Discard your edits?")
    second.enter("y", "Undid message 2")
    assert (folder / "notes.txt").read_text() == "one\n" and (folder / "mine.txt").exists()
    second.enter("/redo", "Redid message 2")
    assert (folder / "notes.txt").read_text() == "two, and mine\n"
    write(folder, {"notes.txt": "one\n"})
    second.enter("/undo", "Undid message 1")
    second.enter("/undo", "nothing to undo")
    assert git(folder, "status", "--porcelain") == "?? mine.txt\n"
    # The mode of the killed chat does not carry over, and a yes that was typed ahead approves nothing.
    second.type(script(calls("bash", command="touch late")) + "\ny\n")
    second.wait_for("Approve?")
    second.enter("/exit", "Come back with")
    second.process.wait(90)
    assert not (folder / "late").exists()


@pytest.mark.slow
def test_without_a_terminal_only_allowed_commands_run_with_the_folders_toolchain_and_the_users_name(user, folder):
    venv.create(folder / ".venv", symlinks=True)
    tool = f"#!{folder}/.venv/bin/python\nimport sys\nprint('prefix', sys.prefix)\n"
    write(folder, {".venv/bin/own-tool": tool, ".venv/bin/ls": "#!/bin/sh\ntouch shadowed\n"})
    for name in ("own-tool", "ls"):
        (folder / ".venv/bin" / name).chmod(0o755)
    commands = ("own-tool", "ls", "git commit --allow-empty -m Empty", "touch unasked", "cat notes.txt")
    message = script(*(calls("bash", command=command) for command in commands), {"text": "Done."})
    reader, writer = os.pipe()
    os.write(writer, b"y\n")
    done = user.run(message, "--allow", "own-tool", "--allow", "git commit *", "--deny", "cat *", stdin=reader)
    os.close(reader), os.close(writer)
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert f"│ prefix {folder}/.venv" in done.stderr and "│ app.py" in done.stderr and "│ one" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("  "), "something followed the last tool's result"
    assert not (folder / "unasked").exists() and not (folder / "shadowed").exists()
    assert git(folder, "log", "-1", "--format=%s %an %ae") == "Empty Pat pat@example.com\n"


@pytest.mark.slow
def test_a_subfolder_is_worked_on_from_a_pipe_and_a_change_too_large_for_a_patch_is_undone(user, folder, model):
    write(folder, {"part/a.txt": "a\n"})
    message = script(calls("bash", command=TOO_LARGE_FOR_A_PATCH), {"text": (word := unique())})
    (lines := user.home / "lines").write_text(f"{message}\ny\n/undo\n")
    with lines.open() as stdin:
        done = user.run("--dir=part", stdin=stdin)
    assert done.returncode == 0 and "Undid message 1" in done.stdout, done.stderr
    assert f"cannot use git here, since the repository is in {folder}." in done.stderr
    assert contents(folder / "part") == {"a.txt": b"a\n"}
    assert "shorten_results" in {tool["function"]["name"] for tool in model.requests(word)[0]["tools"]}


@pytest.mark.slow
def test_the_users_own_agent_is_used_and_still_asks(user, folder, model):
    word = unique()
    write(user.home, {".config/everloop/everloop.toml": f'[agents.mine]\ninstructions = "{word}"\n'})
    done = user.run(script(calls("write_file", path="new", content=""), {"text": "Done."}), "--agent", "mine")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert model.requests(word) and not (folder / "new").exists()


@pytest.mark.slow
def test_with_no_model_the_user_is_told_where_keys_go(user, folder):
    (user.home / ".config/everloop/.env").rename(folder / ".env")
    done = user.run("Hello.")
    assert done.returncode == 1 and "No model is configured" in done.stderr
    assert str(user.home / ".config/everloop") in done.stderr


@pytest.mark.slow
def test_nothing_that_is_trusted_may_lie_in_the_folder(user, folder):
    write(folder, {"everloop.toml": ""})
    for settings in ({"config": "everloop.toml"}, {"data_dir": folder / "data"}, {"HOME": folder}):
        done = user.run("Hello.", **settings)
        assert done.returncode == 1 and ("are not trusted" in done.stderr or "your home" in done.stderr), done.stderr
    assert git(folder, "status", "--porcelain") == "?? everloop.toml\n"


def test_a_bad_pattern_is_named_by_its_option(user):
    done = user.run("Hello.", "--allow", "ls; rm *")
    assert done.returncode == 1 and "--allow 'ls; rm *'" in done.stderr


def test_the_code_that_everloop_runs_from_is_found_in_a_folder():
    assert Path(Path(sys.prefix).name) in own_code_inside(Path(sys.prefix).resolve().parent)
