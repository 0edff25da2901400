"""`@lifespan` opens shared things once, tools and hooks get them by type, and mistakes stop the start."""

import asyncio
import sys
from types import ModuleType

import pytest

from everloop.tools import shared
from everloop.tools.plugin_errors import PluginError
from everloop.tools.plugins import load_plugins
from tests.support.model import calls, script
from tests.support.service import everloop
from tests.support.waiting import until
from tests.tools.python.loading import IMPORTS, call_async, load

SHOP = """
@dataclasses.dataclass
class Pool:
    name: str = "real"

class Shop:
    def __init__(self, pool): self.pool = pool

@tool
def stock(item: str, shop: Shop, pool: Annotated[Pool | None, "shared"] = None):
    return f"{item} from {shop.pool.name} and {pool.name}"

@hook
def note(pool: Pool, event: ToolBefore): print("hook has", pool.name, flush=True)

@lifespan
async def shop(pool: Pool) -> AsyncIterator[Shop]:
    print("open shop", flush=True)
    yield Shop(pool)
    print("close shop", flush=True)

@lifespan
def pool() -> Iterator[Pool]:
    print("open pool", flush=True)
    thread = threading.current_thread()
    yield Pool()
    assert thread is threading.current_thread()
    print("close pool", flush=True)
"""
LIFE = ["open pool", "open shop", "close shop", "close pool"]


def while_open(plugins, work=lambda: asyncio.sleep(0)):
    async def run():
        async with plugins.shared.opened():
            return await work()

    return asyncio.run(run())


def stock(plugins):
    return lambda: call_async(plugins.tools["stock"], item="tea")


@pytest.mark.parametrize("is_manager", [False, True])
def test_things_open_in_the_order_of_their_needs_and_close_in_reverse(capsys, is_manager):
    managers = SHOP.replace("@lifespan\nasync", "@lifespan\n@contextlib.asynccontextmanager\nasync")
    managers = managers.replace("@lifespan\ndef", "@lifespan\n@contextlib.contextmanager\ndef")
    plugins = load(managers if is_manager else SHOP, "from __future__ import annotations")
    assert list(plugins.tools["stock"].parameters["properties"]) == ["item"]
    assert while_open(plugins, stock(plugins)).text == "tea from real and real"
    assert capsys.readouterr().out.splitlines() == LIFE


def test_a_test_can_replace_a_thing_before_or_after_the_start(capsys):
    module = ModuleType(__name__)
    exec(IMPORTS + SHOP, vars(module))
    plugins, kind = load_plugins([module]), module.Pool
    with plugins.shared.replaced(kind, kind("fake")):
        assert while_open(plugins, stock(plugins)).text == "tea from fake and fake"
    assert "pool" not in capsys.readouterr().out

    async def replace_for_one_call():
        with plugins.shared.replaced(kind, kind("fake")):
            during = await stock(plugins)()
        return during.text, (await stock(plugins)()).text

    assert while_open(plugins, replace_for_one_call) == ("tea from real and fake", "tea from real and real")
    with pytest.raises(LookupError, match="They provide: Shop, Pool"), plugins.shared.replaced(Exception, None):
        pass


def test_types_are_told_apart_by_their_names_and_parameters():
    plugins = load("""
        Key = NewType("Key", str)
        @lifespan
        def key() -> Iterator[Key]: yield "sk-1"
        @lifespan
        async def small() -> AsyncIterator[asyncio.Queue[int]]: yield asyncio.Queue(1)
        @lifespan
        async def large() -> AsyncIterator[asyncio.Queue[str]]: yield asyncio.Queue(9)
        @lifespan
        def only_starts(): yield
        @tool
        def stock(item: str, key: Key, queue: asyncio.Queue[str]): return f"{item} {key} {queue.maxsize}"
    """)
    assert while_open(plugins, stock(plugins)).text == "tea sk-1 9"


def test_a_lifespan_beside_its_type_is_found_without_being_imported(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shop_pools.py").write_text(IMPORTS + SHOP)
    source = (
        "from everloop import tool\nfrom shop_pools import Shop\n@tool\ndef stock(item, shop: Shop): return shop.pool"
    )
    (tmp_path / "shop_tools.py").write_text(source)
    plugins = load_plugins([tmp_path / "shop_tools.py"])
    assert while_open(plugins, stock(plugins)).text == '{"name":"real"}'


def test_the_model_does_not_write_a_type_whose_lifespan_is_in_another_module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    (tmp_path / "shop_types.py").write_text(f"{IMPORTS}class Account(BaseModel):\n    is_admin: bool")
    opening = "from shop_types import Account\n@lifespan\ndef account() -> Iterator[Account]: yield"
    (tmp_path / "shop_opening.py").write_text(IMPORTS + opening)
    with pytest.raises(PluginError, match=r"(?s)act contain Account.*import that lifespan in a plugin.*shop_opening"):
        load("import shop_opening\nfrom shop_types import Account\n@tool\ndef act(account: Account): ...")


@pytest.mark.parametrize(
    ("addition", "reason"),
    [
        (
            "@lifespan\ndef again() -> Iterator[Pool]: yield",
            r"again cannot be used: pool \(.*line \d+\) provides Pool too",
        ),
        ("@tool\ndef act(e: threading.Event): ...", "no @lifespan provides Event. They provide: Shop, Pool"),
        ("@hook\ndef act(event: ToolBefore, e: threading.Event): ...", "parameter e: no @lifespan provides Event"),
        ("@lifespan\ndef act(e: threading.Event): yield", "parameter e: no @lifespan provides Event"),
        ("@tool\ndef act(pools: list[Pool]): ...", "contain Pool, which the model would then supply"),
        (
            "@dataclasses.dataclass\nclass Base: ...\nclass Sub(Base): ...\n"
            "@lifespan\ndef sub() -> Iterator[Sub]: yield\n@tool\ndef act(base: Base): ...",
            "contain Base, which the model would then supply",
        ),
        (
            "from pydantic_settings import BaseSettings\nclass Keys(BaseSettings): ...\n@tool\ndef act(k: Keys): ...",
            "contain the settings Keys",
        ),
        ("@lifespan\ndef act() -> Iterator[dict[str, int]]: yield {}", "also a type of the model's arguments"),
        ("@lifespan\ndef act() -> threading.Event: return threading.Event()", "it never yields"),
        (
            "class A: ...\nclass B: ...\n@lifespan\ndef a(b: B) -> Iterator[A]: yield\n"
            "@lifespan\ndef b(a: A) -> Iterator[B]: yield",
            "a needs b needs a",
        ),
    ],
)
def test_a_missing_doubled_or_circular_provider_is_refused_at_load(addition, reason):
    with pytest.raises(PluginError, match=reason) as raised:
        load(SHOP + addition)
    assert raised.value.line


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise OSError('no route'); yield", "last could not be started: OSError: no route"),
        ("sys.exit('no key'); yield", "SystemExit: no key"),
        ("return; yield", "didn't yield"),
        ("yield threading.Event()", r"Annotate it, as in `-> \w*Iterator\[Event\]`"),
    ],
)
def test_a_failing_start_says_where_and_closes_what_was_open(capsys, kind, body, reason):
    with pytest.raises(PluginError, match=reason) as raised:
        while_open(load(f"{SHOP}@lifespan\n{kind} last(): {body}"))
    assert raised.value.line and capsys.readouterr().out.splitlines() == LIFE


@pytest.mark.parametrize("ending", ["raise OSError", "await asyncio.Event().wait()", "yield"])
def test_a_thing_that_fails_to_close_does_not_keep_the_others_open(capsys, monkeypatch, ending):
    monkeypatch.setattr(shared, "CLOSE_SECONDS", 0.5)
    while_open(load(f"{SHOP}@lifespan\nasync def last(): yield; {ending}"))
    printed = capsys.readouterr().out
    assert "close shop" in printed and "close pool" in printed


@pytest.mark.slow
def test_a_service_opens_things_once_and_closes_them_after_its_running_sends(launch, model, tmp_path):
    (plugin := tmp_path / "shop.py").write_text(IMPORTS + SHOP)
    service, gate = launch(plugins=plugin), model.endpoint(hold=1)
    session = service.api.session(gate.tool(), {"type": "python", "name": "stock"}, hooks=[{"name": "note"}])
    for _ in range(2):
        session.send(script(calls("stock", item="tea")))
    assert session.texts("tool") == ["tea from real and real"] * 2
    session.start(script(calls("act")))
    gate.wait_for_call()
    service.process.terminate()
    until(lambda: "finishing or handing over" in service.output)
    assert "hook has real" in service.output and "close" not in service.output
    gate.release()
    until(lambda: not service.alive)
    assert [line for line in service.output.splitlines() if line in LIFE] == LIFE


@pytest.mark.slow
def test_a_failing_start_stops_the_service_with_no_traceback(postgres, tmp_path):
    (plugin := tmp_path / "shop.py").write_text(
        f"{IMPORTS}@lifespan\ndef pool():\n    raise OSError('no route')\n    yield"
    )
    failed = everloop("serve", "--port", "0", database_url=postgres.migrated_database(), plugins=plugin)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert f"{plugin}, line {IMPORTS.count(chr(10)) + 3}: raise OSError('no route')" in failed.stderr


@pytest.mark.slow
def test_the_restore_command_opens_nothing(postgres, tmp_path):
    (plugin := tmp_path / "shop.py").write_text(IMPORTS + SHOP)
    done = everloop("restore", "status", database_url=postgres.migrated_database(), plugins=plugin)
    assert "Nothing is held" in done.stdout and "open pool" not in done.stdout
