"""Any ordinary callable works as a tool, or is refused at load with the reason and the place."""

import asyncio
import importlib
import json
import sys
import textwrap
from functools import partial

import pytest

from everloop import MemoryContext, ProviderContext, ToolContext, tool
from everloop.tools.plugin_errors import PluginError
from everloop.tools.plugin_types import declaration_for
from everloop.tools.plugins import load_plugins
from tests.tools.python.loading import call, load

PLAIN = "def double(n: int):\n    'Double it.'\n    return 2 * n\n"
METHOD = "class Maths:\n    {}\n    {}def double({}n: int):\n        'Double it.'\n        return 2 * n\n"
SCALE = "def double(factor: int, n: int):\n    'Double it.'\n    return factor * n\n"
COUNTED = "class Counted:\n    def __init__(self, f): self.f = f\n    def __call__(self, n): return self.f(n)\n"
OVERRIDDEN = (
    "class Shop:\n    @tool(approval=True)\n    def pay(self): ...\nclass Branch(Shop):\n    def pay(self): 1\n"
)
WORKING = {
    "async under a plain decorator": f"@tool\n@wrapping\nasync {PLAIN}",
    "plain under a decorator": f"@tool\n@wrapping\n{PLAIN}",
    "decorator above": f"@wrapping\n@tool\nasync {PLAIN}",
    "bound method": METHOD.format("", "", "self, ") + "double = tool(Maths().double)",
    "async bound method": METHOD.format("", "async ", "self, ") + "double = tool(Maths().double)",
    "decorated method": METHOD.format("@tool", "", "self, ") + "maths = Maths()\ndouble = maths.double",
    "class method": METHOD.format("@tool\n    @classmethod", "", "cls, ") + "maths = Maths()",
    "static method": METHOD.format("@tool\n    @staticmethod", "", "") + "double = Maths.double",
    "partial by position": SCALE + "bound = tool(functools.partial(double, 2))",
    "partial by keyword": SCALE + "bound = tool(functools.partial(double, factor=2))",
    "async partial": f"async {SCALE}bound = tool(functools.partial(wrapping(double), factor=2))",
    "callable object": METHOD.format("", "", "self, ").replace("double", "__call__")
    + "it = tool(name='double')(Maths())",
    "async callable object with slots": METHOD.format("__slots__ = ()", "async ", "self, ").replace(
        "double", "__call__"
    )
    + "it = tool(name='double')(Maths())",
    "lru_cache": f"@tool\n@functools.lru_cache\n{PLAIN}",
    "lru_cache above": f"@functools.cache\n@tool\n{PLAIN}",
    "singledispatch": f"@tool\n@functools.singledispatch\n{PLAIN}",
    "declared __call__": METHOD.format("@tool(name='double')", "", "self, ").replace("def double", "def __call__")
    + "it = Maths()",
    "instance of a subclass": METHOD.format("@tool", "", "self, ") + "class More(Maths): ...\nmore = More()",
    "named static method": METHOD.format("@staticmethod\n    @tool", "", "") + "twice = Maths.double",
    "method with a second name": METHOD.format("@tool", "", "self, ") + "    twice = double\nmaths = Maths()",
    "function that a class refers to": f"@tool\n{PLAIN}class Menu:\n    first = double\nmenu = Menu()",
    "method under another name": METHOD.format("", "", "self, ")
    + "class More:\n    twice = tool(Maths.double)\nmore = More()",
    "positional only": "@tool\n" + PLAIN.replace("int)", "int, /)"),
    "keyword only": "@tool\n" + PLAIN.replace("(n", "(*, n"),
    "unused kwargs": "@tool\n" + PLAIN.replace("int)", "int, **ignored)"),
    "result that cannot be resolved": "@tool\n" + PLAIN.replace("int)", "int) -> 'Missing'"),
    "generator that returns": "@tool\n" + PLAIN.replace("return", "yield 'working'\n    return"),
    "generator that only yields": "@tool\n@wrapping\n" + PLAIN.replace("return", "yield 'working'\n    yield"),
    "async generator": "@tool\n@wrapping\nasync " + PLAIN.replace("return", "yield 'working'\n    yield"),
    "task": "@tool\nasync " + PLAIN.replace("2 * n", "asyncio.create_task(asyncio.sleep(0, 2 * n))"),
}


@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
@pytest.mark.parametrize("source", WORKING.values(), ids=WORKING)
def test_an_ordinary_callable_runs_and_is_described_by_its_own_signature(source, first_line):
    (double,) = load(source, first_line).tools.values()
    assert (double.name, double.description) == ("double", "Double it.")
    assert double.parameters["properties"] == {"n": {"type": "integer"}}
    assert [call(double, n=21).text for _ in range(2)] == ["42", "42"]


@pytest.mark.parametrize(
    ("source", "arguments", "expected"),
    [
        ("act = tool(name='act')(lambda a, b=2: [a, b])", {"a": "x"}, ["x", 2]),
        ("act = tool(name='act')(math.sqrt)", {"x": 9}, 3),
        ("@tool\ndef act(first: int, *rest: int): return [first, rest]", {"first": 1, "rest": [2, 3]}, [1, [2, 3]]),
        ("@tool\ndef act(**by: datetime.date): return by['start'].year", {"start": "2020-01-02"}, 2020),
        ("@tool\ndef act(n: int = Field(3, gt=0), limit: float = math.inf): return [n, limit > 1e308]", {}, [3, True]),
        ("@tool\ndef act(n: Annotated[int, Field(default=3)]): return n", {}, 3),
        ("@tool\ndef act(seen: list = []): return seen.append(1) or seen", {}, [1]),
        (
            "@tool(name='act')\n@dataclasses.dataclass\nclass Act:\n"
            "    n: int\n    tags: list[str] = dataclasses.field(default_factory=list)",
            {"n": 1},
            {"n": 1, "tags": []},
        ),
        (
            "@tool(name='act')\nclass Act(BaseModel):\n    n: int\n    tags: list[str] = Field(default_factory=list)",
            {"n": 1},
            {"n": 1, "tags": []},
        ),
        ("@tool(name='act')\nclass Act:\n    def __init__(self, n: int): self.twice = 2 * n", {"n": 1}, {"twice": 2}),
        (
            "if typing.TYPE_CHECKING:\n    from decimal import Decimal\n    import absent\n"
            "@tool\ndef act(price: Decimal) -> absent.Result: return type(price).__name__ == 'Decimal'",
            {"price": "1.50"},
            True,
        ),
    ],
)
def test_parameters_of_every_kind_get_their_values(source, arguments, expected):
    act = load(source, "from __future__ import annotations").tools["act"]
    json.dumps(act.definition.parameters, allow_nan=False)
    assert [json.loads(call(act, **arguments).text) for _ in range(2)] == [expected] * 2


def test_the_keys_of_an_unpacked_typed_dict_are_arguments():
    source = """
        class Filters(typing.TypedDict, total=False):
            since: typing.Required[datetime.date]
            limit: Annotated[typing.NotRequired[int], Field(gt=0)]
            key: str
        def act(**filters: typing.Unpack[Filters]): return [filters.pop("since").year, filters]
        bound = tool(functools.partial(act, key="sk-1"))
    """
    for first_line in ("", "from __future__ import annotations"):
        act = load(source, first_line).tools["act"]
        assert (list(act.parameters["properties"]), act.parameters["required"]) == (["since", "limit"], ["since"])
        assert act.parameters["properties"]["limit"] == {"type": "integer", "exclusiveMinimum": 0}
        assert json.loads(call(act, since="2020-01-02").text) == [2020, {"key": "sk-1"}]
        assert json.loads(call(act, since="2020-01-02", limit=5).text) == [2020, {"key": "sk-1", "limit": 5}]


def test_a_strict_model_takes_the_json_that_its_schema_offers():
    act = load("""
        class Size(enum.Enum):
            SMALL = "small"
        class Order(BaseModel):
            model_config = ConfigDict(strict=True)
            size: Size
            day: datetime.date
            pair: tuple[int, int]
        class Tidied(Order):
            @model_validator(mode="before")
            @classmethod
            def tidy(cls, given): return given
        @tool
        def act(order: Order, tidied: Tidied | None = None): return [order.size.name, order.day.year, order.pair]
    """).tools["act"]
    order = {"size": "small", "day": "2020-01-02", "pair": [1, 2]}
    for arguments in ({"order": order}, {"order": order, "tidied": order}, {"order": order | {"pair": [1.0, 2]}}):
        assert call(act, **arguments).text == '["SMALL",2020,[1,2]]'
    assert "order.day" in call(act, order=order | {"day": "1700000000"}).text


def test_the_model_cannot_replace_what_a_partial_or_the_service_supplies():
    act = load("""
        def act(context: ToolContext, key: str, **filters: str): return [context.user, key, filters]
        bound = tool(functools.partial(act, key="sk-1", region="eu"))
    """).tools["act"]
    assert "sk-1" not in json.dumps(act.definition.parameters)
    assert json.loads(call(act, colour="red").text) == ["ann", "sk-1", {"colour": "red", "region": "eu"}]
    assert all(call(act, **{name: "mine"}).is_error for name in ("key", "region", "context"))


def test_a_decorator_above_the_declaration_is_not_bypassed():
    plugins = load("""
        def admins_only(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs): raise PermissionError("admins only")
            return wrapper
        @admins_only
        @tool(approval=True)
        def wipe(): return "wiped"
    """)
    assert plugins.tools["wipe"].approval and "admins only" in call(plugins.tools["wipe"]).text


def test_one_function_can_be_two_tools_and_a_partial_keeps_its_approval():
    tools = load("def f(): ...\na = tool(name='a')(f)\nb = tool(name='b', approval=True)(f)\nc = wrapping(f)").tools
    assert {name: bool(each.approval) for name, each in tools.items()} == {"a": False, "b": True}
    guarded = tool(name="pay", approval=True)(lambda amount: None)
    assert declaration_for(partial(guarded, amount=1), "tool").options["approval"]


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("ending", ["", "; yield"])
@pytest.mark.parametrize(
    "statement", ["sys.exit(3)", "raise KeyboardInterrupt", "raise GeneratorExit", "next(iter(()))"]
)
def test_a_tool_that_exits_gives_an_error_and_leaves_the_loop_running(kind, statement, ending):
    assert call(load(f"@tool\n{kind} act(): {statement}{ending}").tools["act"]).is_error


def test_the_model_learns_what_failed_in_a_task_group():
    act = load("""
        async def look_up(item): raise LookupError(f"no {item}")
        @tool
        async def act():
            async with asyncio.TaskGroup() as group:
                group.create_task(look_up("tea"))
    """).tools["act"]
    assert call(act).text == "LookupError: no tea"


@pytest.mark.parametrize(
    "body",
    [
        "def act():\n    threading.Event().wait(5)\n    yield",
        "def act():\n    while True: yield 1",
        "async def act():\n    while True: yield 1",
        "async def act():\n    while True:\n        with contextlib.suppress(BaseException): await asyncio.sleep(5)\n"
        "        yield 1",
        "def act(): return (threading.Event().wait(0.01) for _ in iter(int, 1))",
    ],
)
def test_a_generator_obeys_its_timeout(body):
    assert "timed out" in call(load(f"@tool(timeout_seconds=0.05)\n{body}").tools["act"]).text


def test_a_plain_generator_runs_in_one_thread_that_is_not_the_loops():
    act = load("""
        @tool
        def act():
            first = threading.current_thread()
            yield
            return first is threading.current_thread() is not threading.main_thread()
    """).tools["act"]
    assert call(act).text == "true"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("@tool\n@hiding\ndef act(n: int): ...", "apply @functools.wraps"),
        ("@hiding\n@tool\ndef act(n: int): ...", "a decorator above @tool hides it"),
        ("@hiding\n@hook\ndef act(event: ToolBefore): ...", "a decorator above @hook hides it"),
        ("@hiding\n@hiding\n@tool\ndef act(n: int): ...", "a decorator above @tool hides it"),
        (f"{COUNTED}@Counted\n@tool\ndef act(n: int): ...", "a decorator above @tool hides it"),
        ("class Shop:\n    @hiding\n    @tool\n    def act(self): ...\nshop = Shop()", "above @tool hides it"),
        (
            "@tool\n@hiding\ndef act(n): ...\n@tool\n@hiding\ndef other(n): ...",
            "its decorator replaces it with wrapper",
        ),
        ("def log(f):\n    def inner(n): return f(n)\n    return inner\n@tool\n@log\ndef act(n): ...", "with inner"),
        ("class Shop:\n    @tool\n    def act(self): ...", "a method of Shop, and no plugin has an instance"),
        ("class Shop:\n    @staticmethod\n    @hook\n    def act(event: ToolBefore): ...", "a method of Shop"),
        ("class Shop:\n    @lifespan\n    def act(self): yield\nshops = [Shop()]", "a method of Shop"),
        ("class Shop:\n    @property\n    @tool\n    def act(self): ...", "above @tool hides it"),
        ("class Shop:\n    @functools.cached_property\n    @tool\n    def act(self): ...", "above @tool hides it"),
        ("class Shop:\n    @tool\n    @functools.singledispatchmethod\n    def act(self): ...", "not singledispatch"),
        ("class Shop:\n    @tool\n    def act(self): ...\n    b = tool(name='b')(act)\nshop = Shop()", "no object for"),
        ("@tool\ndef act(*pair: *tuple[int, str]): ...", "other than a plain TypedDict"),
        ("@tool\ndef act(**fields: typing.Unpack[BaseModel]): ...", "other than a plain TypedDict"),
        (f"{OVERRIDDEN}branch = Branch()", "Branch overrides it with a method that has no @tool"),
        ("@tool\n@contextlib.contextmanager\ndef act(): yield", "it is a context manager"),
        ("@tool\n@contextlib.asynccontextmanager\nasync def act(): yield", "it is a context manager"),
        (
            "from fastapi import Depends\n@tool\ndef act(user: str = Depends(input)): ...",
            "user is a FastAPI dependency",
        ),
        ("from fastapi import Security\n@tool\ndef act(user: Annotated[str, Security(input)]): ...", "FastAPI"),
        ("@tool(timeout_seconds='5')\ndef act(): ...", "timeout_seconds is a number above 0"),
        ("@tool(timeout_seconds=0)\ndef act(): ...", "timeout_seconds is a number above 0"),
        ("@tool(approval='user')\ndef act(): ...", "approval is True, False or a dict"),
        ("@tool(approval={'by': 'customer'})\ndef act(): ...", "approval.by: Input should be 'operator' or 'user'"),
        ("@tool(read_only='false')\ndef act(): ...", "read_only is True or False"),
        ("@tool\ndef act(**anything): ...", "its parameters are unknown"),
        ("@tool\n@functools.cache\nasync def act(): ...", "can run only once"),
        ("@tool\n@functools.cache\ndef act(): yield", "can run only once"),
        ("@tool\n@functools.cache\ndef act(context: ToolContext): ...", "cannot be the key of a cache"),
        ("@tool\n@functools.cache\ndef act(ids: list[int] | None): ...", "ids cannot be the key of a cache"),
        ("class Shop:\n    def act(self): ...\nact = tool(Shop.act)", "a method with no object"),
        ("@tool\nclass Act:\n    def __call__(self, n: int): ...", r"Use an instance, as in Act\(\)"),
        ("def f(db, n): ...\n@tool\n@functools.wraps(f)\ndef act(n): ...", "its decorator takes other parameters"),
        ("@tool\ndef act(n: 'Missing'): ...", "annotation of n cannot be resolved"),
        ("@tool\ndef act(then: typing.Callable): ...", "cannot write its parameter then as JSON"),
        ("@tool\ndef act(lock: threading.Event): ...", "no @lifespan provides Event"),
        ("@hook\ndef act(event): ...", "a hook takes one event"),
        ("@hook\n@wrapping\nasync def act(event: ToolBefore): yield", "it yields"),
        ("@sink\ndef act(events): yield", "it yields"),
        ("@sink\ndef act(): ...", "a sink takes one argument"),
        ("act = tool(lambda: 1)", "A lambda has no name"),
        ("def act(:", "SyntaxError"),
        ("sys.exit('no key')", "SystemExit: no key"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason_and_the_line(source, reason):
    with pytest.raises(PluginError, match=reason) as raised:
        load(source)
    message = str(raised.value)
    assert (
        f"{raised.value.file}, line {raised.value.line}: " in message
        and message.rpartition(f"{raised.value.line}: ")[2] in source
    )


def test_an_object_that_is_a_tool_keeps_the_tools_among_its_methods():
    plugins = load("""
        class Shop:
            def __call__(self): ...
            @tool
            def refund(self): ...
        shop = tool(name="look")(Shop())
    """)
    assert list(plugins.tools) == ["look", "refund"]


def test_an_override_that_an_agent_lists_cannot_lose_an_approval():
    classes = textwrap.indent(OVERRIDDEN, "    ")
    with pytest.raises(PluginError, match="Branch overrides it"):
        load(f"from everloop import Agent\ndef make():\n{classes}    return Branch()\nAgent('a', tools=[make().pay])")


def test_an_agent_may_list_some_of_an_objects_tools():
    plugins = load("""
        from everloop import Agent
        class Shop:
            @tool
            def look(self): ...
            @tool
            def refund(self): ...
        Agent("reader", tools=[Shop().look])
    """)
    assert list(plugins.tools) == ["look"]


def test_a_lazy_annotation_may_use_an_import_for_type_checking():
    source = """
        if typing.TYPE_CHECKING:
            from decimal import Decimal
        @tool
        def act(n: list[Decimal]) -> Missing: return n
    """
    # From Python 3.14, annotations are lazy without being asked.
    first_line = "from __future__ import annotations" * (sys.version_info < (3, 14))
    assert call(load(source, first_line).tools["act"], n=["1.50"]).text == '["1.50"]'


def test_a_builtin_with_no_signature_is_refused():
    with pytest.raises(PluginError, match="The tool max cannot be used: its parameters cannot be read"):
        load("most = tool(max)")


@pytest.mark.parametrize(
    "source",
    [
        "@hook\n@wrapping\nasync def mark(event: ToolBefore): event.append('ran')",
        "@wrapping\n@hook\ndef mark(event: ToolBefore, /, times=1) -> 'Missing': event.append('ran')",
        "class Marker:\n    @hook\n    async def mark(self, event: ToolBefore): event.append('ran')\nmarker = Marker()",
        "def mark(word, event: ToolBefore): event.append(word)\nbound = hook(functools.partial(mark, 'ran'))",
    ],
)
def test_a_hook_runs_in_any_such_form(source):
    mark, seen = load(source).hooks["mark"], []
    asyncio.run(mark.function(seen))
    assert (mark.point, seen) == ("tool.before", ["ran"])


def test_a_plugin_file_is_the_module_that_others_import(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "corner_shop_prices.py").write_text("TEA = 3")
    source = "from everloop import tool\nfrom corner_shop_prices import TEA\n@tool\ndef price(): return TEA"
    for name in ("corner_shop.py", "json.py"):
        (tmp_path / name).write_text(source)
    price = load_plugins([tmp_path / "corner_shop.py", str(tmp_path / "corner_shop.py")]).tools["price"]
    monkeypatch.setattr(importlib.import_module("corner_shop"), "TEA", 4)
    assert call(price).text == "4"
    assert call(load_plugins([tmp_path / "json.py"]).tools["price"]).text == "3" and sys.modules["json"] is json


def test_contexts_are_built_with_no_arguments_and_keep_entries_in_memory():
    assert MemoryContext().tenant == ProviderContext().tenant == ToolContext().tenant == "default"
    assert ToolContext().idempotency_key != ToolContext().idempotency_key
    entries = ToolContext(user="ann").entries
    entries.write("cart/tea", "2")
    asyncio.run(entries.awrite("cart/jam", "1", pinned=True))
    entries.write("cart/tea", "9", scope="user")
    assert [(e.path, e.body) for e in entries.list("cart/")] == [("cart/jam", "1"), ("cart/tea", "2")]
    assert asyncio.run(entries.adelete("cart/tea")) and not entries.delete("cart/tea")
    assert (entries.read("cart/tea"), entries.read("cart/tea", scope="user")) == (None, "9")
    assert ToolContext().entries.list() == []
    with pytest.raises(TypeError, match="body is text"):
        entries.write("cart", {"tea": 2})
