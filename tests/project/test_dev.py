"""`everloop dev`. Most tests share one process, and each sends straight after its save, with no wait for the reload."""

import os
import signal
import socket
from contextlib import closing

import psutil
import pytest

from tests.support.client import Api, problem, replies, take_until
from tests.support.dev_project import AGENT, CONFIG, SOURCE_OF, DevProject
from tests.support.model import calls, script
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared(tmp_path_factory, model, postgres):
    with closing(DevProject(tmp_path_factory.mktemp("dev"), model, database_url=postgres.migrated_database())) as dev:
        dev.service.ready()
        yield dev


@pytest.fixture
def dev(shared):
    start = len(shared.service.output)
    shared.output = lambda: shared.service.output[start:]
    yield shared
    print(shared.output())
    shared.restore()


@pytest.fixture(scope="module")
def session(shared):
    return shared.service.api.session()


def next_line(text):
    return text.count("\n") + 1


@pytest.mark.parametrize("what", SOURCE_OF)
def test_an_edit_reaches_the_next_send_of_an_existing_session(dev, session, what):
    dev.edit(what, "later")
    assert dev.report(session)[what] == "later"


def test_an_edit_of_the_same_size_in_the_same_second_is_not_hidden_by_bytecode(dev, session):
    for nanoseconds, value in enumerate(["aaaaa", "bbbbb"]):
        (draft := dev.folder / ".words.py.tmp").write_text(f'WORD = "{value}"\n')
        os.utime(draft, ns=(10**18, 10**18 + nanoseconds))
        draft.rename(dev.folder / "words.py")
        assert dev.report(session)["module"] == value


def test_a_variable_that_leaves_the_env_file_is_unset(dev, session):
    (dev.folder / ".env").unlink()
    assert dev.report(session)["env"] is None


def test_a_save_reloads_with_no_request_also_by_rename_and_in_a_new_folder(dev, session):
    dev.report(session)
    (package := dev.folder / "shop/parts").mkdir(parents=True)
    for count in (1, 2):
        (draft := package / "stock.py___jb_tmp___").write_text(f"COUNT = {count}")
        draft.rename(package / "stock.py")
        until(lambda n=count: dev.output().count("Changed: shop/parts/stock.py") == n)


def test_a_module_outside_the_folder_and_a_linked_file_are_watched(dev, session, tmp_path):
    (tmp_path / "far.py").write_text('WORD = "far"')
    (dev.folder / "words.py").write_text(f"import sys\nsys.path.append({str(tmp_path)!r})\nfrom far import WORD")
    (tmp_path / "prices.csv").write_text("linked")
    (link := dev.folder / "link").symlink_to(tmp_path / "prices.csv")
    link.rename(dev.folder / "prices.txt")
    assert dev.report(session)["module"] == "far"
    (tmp_path / "far.py").write_text('WORD = "farther"')
    assert dev.report(session)["module"] == "farther"
    before = dev.output().count("prices.txt")
    (tmp_path / "prices.csv").write_text("changed")
    until(lambda: dev.output().count("prices.txt") > before)


def test_an_edit_of_an_openapi_document_reaches_its_tools(dev):
    entry = f'type = "openapi"\nname = "api"\nurl = "{dev.service.url}"\ndocument_file = "api.yaml"\n'
    (document := dev.folder / "api.yaml").write_text("openapi: 3.1.0\npaths: {/first: {get: {}}}")
    (dev.folder / "everloop.toml").write_text(f'{CONFIG}[[agents.shop.tools]]\n{entry}operations = ["*"]')
    assert "/first" in dev.service.api.get("/agents/shop").text
    document.write_text(document.read_text().replace("first", "later"))
    assert "/later" in dev.service.api.get("/agents/shop").text


def test_data_environments_caches_and_what_the_project_writes_cause_no_reload(dev, session):
    dev.report(session)
    start = len(dev.output())
    ignored = "data/x.py env/pyvenv.cfg env/lib/x.py .venv/x.py node_modules/x.md .#agent.py agent.py~ orders.db"
    for name in ignored.split():
        (dev.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (dev.folder / name).write_text("")
    (dev.folder / "new.py").write_text("")
    assert dev.report(session)["pid"] == dev.report(session)["pid"]
    assert [line for line in dev.output()[start:].splitlines() if "Changed" in line] == ["Changed: new.py"]


def test_a_running_send_keeps_its_stream_and_its_tool_runs_once(dev, session):
    with session.streaming(script(calls("slow"), calls("report"), {"text": "Done."})) as stream:
        take_until(stream, "tool.started")
        until((dev.folder / "effects.log").exists)
        dev.edit("code", "later")
        assert dev.report(dev.service.api.session())["code"] == "later"
        (dev.folder / "go.log").touch()
        events = list(stream)
    assert (events[-1].type, replies(events)[-1]) == ("send.completed", "Done.")
    finished, report = session.texts("tool")[-2:]
    assert finished == "finished" and '"later"' in report
    assert (dev.folder / "effects.log").read_text() == "ran\n"


def test_an_import_that_hangs_is_ended_by_the_next_save(dev, session):
    (dev.folder / "words.py").write_text("print('Hanging')\nwhile True: pass")
    until(lambda: "Hanging" in dev.output())
    dev.edit("module", "later")
    assert dev.report(session)["module"] == "later"


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("agent.py", AGENT + "def broken(:\n", f"agent.py, line {next_line(AGENT)}"),
        ("words.py", "\nimport no_such_package\n", "words.py, line 2"),
        ("words.py", "\n\nWORD = 1 / 0\n", "words.py, line 3"),
        ("words.py", "import os\nos._exit(7)\n", "The project did not load"),
        ("agent.py", AGENT + "other = Agent('x', limits={'max_rounds': -1})\n", f"agent.py, line {next_line(AGENT)}"),
        ("instructions.md", None, f"agent.py, line {next_line(AGENT) - 1}"),
        ("everloop.toml", CONFIG + "window = = 1\n", f"everloop.toml, line {next_line(CONFIG)}"),
        ("everloop.toml", CONFIG + "window = 1\n", f"everloop.toml, line {next_line(CONFIG)}"),
        (".env", "SHOP=first\nnot a setting\n", ".env, line 2"),
    ],
    ids=["syntax", "import", "exception", "exit", "spec", "missing file", "toml", "config", "env"],
)
def test_a_mistake_is_shown_with_its_place_and_the_next_save_recovers(dev, session, name, text, shown):
    (dev.folder / name).write_text(text) if text else (dev.folder / name).unlink()
    assert "everloop dev" in problem(session.post("/sends", input="Hello."), 503, "not_ready")["detail"]
    assert shown in dev.output() and "Traceback" not in dev.output()
    dev.restore()
    assert dev.report(session)["code"] == "first"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_first_start_recovers_from_a_mistake_keeps_its_database_and_leaves_no_process(tmp_path, model, number):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        closing(DevProject(tmp_path, model, {".env": "SHOP='open"}, port)) as dev,
        Api(f"http://127.0.0.1:{port}") as api,
    ):
        until(lambda: "did not load" in dev.service.output, 120)
        assert ".env, line 1" in dev.service.output
        dev.restore()
        session = api.session()
        pid_file = tmp_path / "data/postgres/postmaster.pid"
        postgres = psutil.Process(int(pid_file.read_text().split()[0]))
        dev.edit("code", "later")
        assert dev.report(session)["code"] == "later"
        assert postgres.is_running()

        started = [postgres, *psutil.Process(dev.service.process.pid).children(recursive=True)]
        dev.service.process.send_signal(number)
        assert dev.service.process.wait(60) == (0 if number == signal.SIGINT else -number)
        until(lambda: not any(map(is_alive, started)), 30 if number == signal.SIGKILL else 0)
        assert "Traceback" not in dev.service.output


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
