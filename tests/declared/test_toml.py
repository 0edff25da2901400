"""The keys `plugins` and `instructions_file`, variables, and the lines that errors in everloop.toml name."""

import codecs
import tomllib

import pytest

from everloop import config
from everloop.config_file.lines import key_lines
from everloop.declared.project import import_plugins
from everloop.domain.errors import SetupError
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.postgres import sql
from tests.support.service import ROOT, everloop

SECRET = "hush-7f3a9c"
TOOL = '[[agents.a.tools]]\ntype = "http"\nname = "t"\n'


def refusal(project, text, **variables):
    with pytest.raises(SetupError) as caught:
        project.config(text, **variables)
    return str(caught.value).removeprefix(f"{project.toml}, ")


def test_plugins_are_found_from_the_file(project):
    declares = "from everloop import Agent\nAgent({!r})"
    project.write("lib/by_path.py", declares.format("a"))
    project.write("package/by_name.py", declares.format("b"))
    loaded = project.config('plugins = ["lib/by_path.py", "package.by_name"]')
    assert list(import_plugins(loaded, [str(project.folder / "lib/by_path.py")]).agents) == ["a", "b"]


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_byte_order_mark_and_line_ends_change_nothing(project, start, line_end):
    def saved(text):
        return start + text.encode().replace(b"\n", line_end)

    project.write("prompts/a.md", saved("Héllo.\n\nBye.\n"))
    text = '[agents.a]\ninstructions_file = "prompts/a.md"\n[agents.b]\ninstructions = """\nHéllo.\n\nBye."""\n'
    assert {spec.instructions for spec in project.config(saved(text)).agents.values()} == {"Héllo.\n\nBye."}
    assert refusal(project, saved(text + "modle = 1\n")).startswith("line 8: agents.b.modle: unknown key")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\nplugins = [\n  "os",\n  "gone.py",\n]', "line 3: plugins.1: there is no file "),
        ('plugins = ["src/"]', "line 1: plugins.0: give the path of a .py file"),
        ('[agents.a]\nplugins = ["os"]', "line 2: agents.a.plugins: unknown key; plugins goes at the top"),
        ('[agents.a]\ninstructions_file = "gone.md"', "line 2: agents.a.instructions_file: "),
        ('[agents.a]\ninstructions = ""\ninstructions_file = "wide.md"', "line 3: agents.a.instructions_file: give"),
        ('[agents.a]\ninstructions_file = "wide.md"', "wide.md, line 1: this is not UTF-8"),
        (f'{TOOL}url = "https://a.example"\n{TOOL}url = "ftp://a"', "line 8: agents.a.tools.1.http.url: "),
        (f"# A comment\n{TOOL}", "line 2: agents.a.tools.0.http.url: Field required"),
        ('[models."gpt-4.1"]\n\nwindow = 1', "line 3: models.gpt-4.1.window: "),
        ('[agents."a b"]', "line 1: agents.a b.[key]: "),
        ("[agents.a]\nmodel_settings.temperature = nan", "line 1: agents.a: NaN is not a finite number"),
        ("agents = 3", "line 1: agents: "),
        ("[agents.a]\nmodel = gpt\n", "line 2: this cannot be read as TOML: Invalid value"),
        ('[agents.a]\nmodel = """open\n', "line 2: this cannot be read as TOML: Unterminated string"),
        (b"# one\n# caf\xe9", "line 2: this is not UTF-8"),
    ],
)
def test_an_error_names_its_line(project, text, expected):
    project.write("wide.md", "Hello".encode("utf-16-le"))
    assert expected in refusal(project, text)


def test_lines_are_found_past_any_syntax():
    document = """\
a = '''[not.a.table]
x = 1'''  # b = "
"c = d" . 'e' = [  # ]
  1979-05-27 07:32:00, "\\"]", \"\"\"
q"\"\"\",
  [], {f = {}, g.h = [
    0]},
]
[[t]]
[[t.u]]
[[ t ]]
[[t.u]]
[t.u.v]
w = ''"""
    assert tomllib.loads(document)
    lines = key_lines(document)
    expected = {"c = d.e": 3, "c = d.e.2": 4, "c = d.e.3": 6, "c = d.e.4.g.h.0": 7, "t.0.u.0": 10, "t.1.u.0.v.w": 14}
    assert {key: lines[key] for key in expected} == expected and "x" not in lines
    assert key_lines((ROOT / "pyproject.toml").read_text())["project.name"] == 2


def test_variables_are_expanded_once_wherever_a_secret_goes(project):
    loaded = project.config(
        """
        [providers.p]
        base_url = "${ORIGIN}/v1"
        api_key = "${KEY}"
        headers = {A = "$${KEY}", B = "${UNSET:-none}", C = "${NESTED}", D = "pa$$w${rd"}
        [mcp_servers.m]
        command = "sh"
        args = ["--token=${KEY}", "${KEY}", "$${KEY}", "${KEY}/docs", "postgres://me:${KEY}@db"]
        env.TOKEN = "${KEY}"
        [agents.a]
        tools = [{type = "mcp", name = "m", url = "${ORIGIN}/m?api_key=${KEY}", headers.A = "Bearer ${KEY}"}]
        hooks = [{point = "send.end", url = "https://a.example", secret = "${KEY}"}]
        """,
        KEY=f"{SECRET}\n",
        ORIGIN="http://a.example:81",
        NESTED="${KEY}",
    )
    provider, server, agent = loaded.providers["p"], loaded.mcp_servers["m"], loaded.agents["a"]
    assert (provider.base_url, provider.api_key.get_secret_value()) == ("http://a.example:81/v1", SECRET)
    assert provider.headers == {"A": "${KEY}", "B": "none", "C": "${KEY}", "D": "pa$$w${rd"}
    assert server.args == [f"--token={SECRET}", SECRET, "${KEY}", f"{SECRET}/docs", f"postgres://me:{SECRET}@db"]
    assert server.env == {"TOKEN": SECRET}
    assert agent.tools[0].url == f"http://a.example:81/m?api_key={SECRET}"
    assert (agent.tools[0].headers, agent.hooks[0].secret) == ({"A": f"Bearer {SECRET}"}, SECRET)


def test_prose_and_scripts_keep_their_dollars_and_braces(project):
    text = "Use ${KEY}, $${KEY} or ${a.b}"
    loaded = project.config(
        f"""
        mcp_servers.m = {{command = "sh", args = ["-c", "{text}", "Authorization:${{KEY}}"]}}
        [agents.a]
        instructions = "{text}"
        verify.command = "${{KEY}}"
        """,
        KEY=SECRET,
    )
    assert loaded.agents["a"].instructions == loaded.mcp_servers["m"].args[1] == text
    assert loaded.agents["a"].verify.command == "${KEY}"
    assert loaded.mcp_servers["m"].args[2] == "Authorization:${KEY}"


@pytest.mark.parametrize(
    "line",
    [
        'data_dir = "${HOME}/My Data"',
        'skills.folders = ["~/${TEAM}/skills"]',
        'agents.a.model = "ollama/${MODEL:-qwen3}"',
        'mcp_servers.m.command = "${HOME}/bin/server"',
    ],
)
def test_a_variable_in_a_path_or_a_name_is_refused_and_not_taken_as_text(project, line):
    assert "a variable works only in" in refusal(project, line, HOME="/home/me", TEAM="a")


def test_the_host_of_an_openapi_document_can_be_a_variable(project):
    entry = '[[agents.a.tools]]\ntype = "openapi"\nname = "t"\noperations = ["*"]\ndocument = '
    loaded = project.config(entry + '"${ORIGIN}/openapi.json"', ORIGIN="http://a.example")
    assert loaded.agents["a"].tools[0].document == "http://a.example/openapi.json"
    assert "shown in clear" in refusal(project, entry + '"https://a.example/${KEY}.json"', KEY=SECRET)
    assert project.config(entry + '"info: ${KEY}"', KEY=SECRET).agents["a"].tools[0].document == "info: ${KEY}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('headers.A = "${UNSET}"', "UNSET is not set"),
        ('headers.A = "${EMPTY}"', "EMPTY is not set, or is empty"),
        ('headers.A = "${my-key}"', "write a variable as ${NAME}"),
        ('headers.A = "Bearer $KEY"', "write a variable as ${NAME}"),
        ('headers.A = "${KEY}\\u00e9"\nurl = "https://a.example"', "should match pattern"),
        ('url = "https://a.example/${KEY}"', "the value of KEY would be shown in clear"),
        ('url = "https://a.example/?q=${KEY}"', "the value of KEY would be shown in clear"),
        ('url = "https://a.example/?key=${SPILLS}"', "the value of SPILLS would be shown in clear"),
        ('url = "${WHOLE}"', "the value of WHOLE would be shown in clear"),
        ('url = "https://${KEY}@a.example"', "the value of KEY would be shown in clear"),
        ('url = "https://a.example:${KEY}/"', "url: "),
        ('url = "${KEY}"', "does not begin with http"),
        ('credential = "${KEY}"', "a variable works only in"),
    ],
)
def test_a_variable_that_is_unset_or_would_be_shown_is_refused_without_its_value(project, line, expected):
    variables = {"KEY": SECRET, "EMPTY": " ", "SPILLS": f"a&b={SECRET}", "WHOLE": f"https://a.example/{SECRET}"}
    message = refusal(project, TOOL + line, **variables)
    assert message.startswith("line 4: agents.a.tools.0.") and expected in message and SECRET not in message


def test_tables_that_are_left_out_need_no_variables(project):
    project.write("everloop.toml", 'providers.p.api_key = "${UNSET}"\n[agents.a]')
    assert list(config.load(project.toml, {}, only=["agents"]).agents) == ["a"]


def test_a_secret_reaches_its_tool_and_is_shown_nowhere(project, launch, model, database):
    endpoint = model.endpoint("t")
    text = f'{TOOL}url = "{endpoint.url}&token=${{SHOP}}"\nheaders.Authorization = "Bearer ${{SHOP}}"\n'
    project.write(
        "everloop.toml", text + '[providers.p]\nbase_url = "http://p.example?key=${SHOP}"\napi_key = "${SHOP}"'
    )
    service = launch(config=project.toml, SHOP=SECRET)
    service.api.session(session={"agent": "a"}).send(script(calls("t"), {}))
    assert endpoint.calls()[0]["headers"]["authorization"] == f"Bearer {SECRET}"

    shown = everloop("config", config=project.toml, SHOP=SECRET)
    assert "P_API_KEY=********" in shown.stdout
    rows = sql(
        database, "SELECT a::text, v::text FROM everloop.agents a JOIN everloop.agent_versions v ON id = agent_id"
    )
    assert SECRET not in f"{shown}{rows}{service.output}{ok(service.api.get('/agents/a'))}"


def test_what_only_the_service_can_refuse_names_its_line_and_stores_nothing(project, database, launch):
    project.write("b.md", "One.\nHello {{ session.name }}.")
    project.write(
        "everloop.toml",
        '[agents.a]\n[agents.b]\ninstructions_file = "b.md"\ntools = [\n{type = "python", name = "gone"}]',
    )
    errors = everloop("serve", "--port", "0", config=project.toml, database_url=database).stderr
    assert f"{project.toml}, line 5: agents.b.tools.0.name: no plugin" in errors
    assert f"{project.folder / 'b.md'}, line 2: a placeholder is " in errors
    assert sql(database, "SELECT name FROM everloop.agents") == []
