"""Reading skills from their folders, and loading them with `load_skill`."""

import asyncio

import pytest

from everloop.config import SkillsConfig, load
from everloop.domain.agent import AgentSpec
from everloop.domain.errors import SetupError
from everloop.tools.skills import SkillToolSet
from tests.support.logs import capture_logs
from tests.support.model import script
from tests.tools.peers import invocation

CLEAN = "---\nname: refunds\ndescription: Refund an order.\n---\n# Steps\n\n---\nBe kind.\n"
BODY = "# Steps\n\n---\nBe kind."


def write(root, path, content):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(content.encode() if isinstance(content, str) else content)


def tool(*folders):
    (load_skill,) = SkillToolSet(SkillsConfig(folders=folders)).tools(AgentSpec())
    return load_skill


def listed(*folders):
    return tool(*folders).guidance.splitlines()[1:]


def loaded(folder, name="refunds", **arguments):
    return asyncio.run(tool(folder).run(invocation(name=name, **arguments)))


def test_skills_beside_the_config_are_listed_in_the_instructions_and_loaded(tmp_path, launch):
    write(tmp_path, "everloop.toml", '[skills]\nfolders = ["my skills"]')
    write(tmp_path, "my skills/refunds/SKILL.md", CLEAN)
    write(tmp_path, "my skills/broken/SKILL.md", "No front matter.")
    service = launch(config=tmp_path / "everloop.toml")
    session = service.api.session({"type": "builtin", "name": "skills"}, instructions="Help.")
    step = {"tools": [{"name": "load_skill", "args": {"name": "refunds"}}]}
    session.send(script(step, {"text": "Done."}))
    system = session.prompt(1)["request"]["messages"][0]["content"]
    assert system.startswith("Help.") and "- refunds: Refund an order." in system and "Be kind" not in system
    assert session.texts("tool") == [BODY] and "broken/SKILL.md" in service.output


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("SKILL.md", CLEAN.replace("\n", "\r\n")),
        ("SKILL.md", CLEAN.encode("utf-8-sig")),
        ("SKILL.md", "\n\n" + CLEAN.replace("name", "\nname").replace("---\n#", "--- \n\n#")),
        ("SKILL.md", CLEAN.replace("name: refunds", "Name: Refunds").replace("description", "DESCRIPTION")),
        ("SKILL.md", CLEAN.replace("name: refunds\n", "metadata:\n  version: 1.0\n")),
        ("SKILL.md", CLEAN.replace("Refund an", "|\n  Refund\n  an")),
        ("skill.md", CLEAN),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, file, content):
    write(tmp_path, f"refunds/{file}", content)
    assert listed(tmp_path) == ["- refunds: Refund an order."] and loaded(tmp_path).text == BODY


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('Use when: it\'s "late"', 'Use when: it\'s "late"'),
        ("Use when:\n  late, or: lost", "Use when: late, or: lost"),
        ('"Use when: late"', "Use when: late"),
        ("`git` tips", "`git` tips"),
        ("no", "no"),
    ],
)
def test_a_description_is_text_whatever_marks_it_has(tmp_path, written, meant):
    write(tmp_path, "refunds/SKILL.md", CLEAN.replace("Refund an order.", written))
    assert listed(tmp_path) == [f"- refunds: {meant}"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "must begin with YAML front matter"),
        ("---\nname: x\ndescription: y\n", "must begin with YAML front matter"),
        ("---\n---\n", "must have the fields"),
        ("---\nname: x\n---\n", "needs a description"),
        ("---\ndescription: [a, b]\n---\n", "needs a description"),
        ("---\nname: ../x\ndescription: y\n---\n", "its name must be"),
        ("---\ndescription: 'open\n---\n", "not YAML"),
        ("---\ndescription: " + "[" * 2000 + "\n---\n", "not YAML"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "x" * 2**20, "is over"),
        (CLEAN, "already has the name refunds"),
    ],
    ids=range(11),
)
def test_a_bad_file_spoils_no_other_and_is_logged_with_its_cause(tmp_path, content, cause):
    write(tmp_path, "refunds/SKILL.md", CLEAN)
    write(tmp_path, "second/SKILL.md", content)
    with capture_logs() as logs:
        assert listed(tmp_path) == ["- refunds: Refund an order."]
    (entry,) = logs
    assert entry["file"] == str(tmp_path / "second/SKILL.md") and cause in entry["cause"]


@pytest.mark.parametrize(
    ("line", "is_offered"),
    [
        ("disable-model-invocation: true", False),
        ('Disable-Model-Invocation: "True"', False),
        ("disable_model_invocation: yes", False),
        ("disable-model-invocation: False # for now", True),
    ],
)
def test_a_skill_that_only_a_person_may_start_is_neither_listed_nor_loaded(tmp_path, line, is_offered):
    write(tmp_path, "refunds/SKILL.md", CLEAN)
    write(tmp_path, "deploy/SKILL.md", f"---\ndescription: Deploy.\n{line}\n---\nShip it.")
    assert ("- deploy: Deploy." in listed(tmp_path)) == is_offered
    assert (loaded(tmp_path, "deploy").text == "Ship it.") == is_offered


def test_a_skills_other_files_are_listed_and_loaded_by_page(tmp_path):
    write(tmp_path, "refunds/SKILL.md", CLEAN)
    write(tmp_path, "refunds/.env", "secret")
    write(tmp_path, "refunds/references/règles 1.md", "a" * 15_000 + "b")
    assert loaded(tmp_path, " Refunds").text.endswith("by `file`:\n- references/règles 1.md")
    assert loaded(tmp_path, file="./references/règles 1.md").text.endswith("more from offset 15000, of 15001")
    assert loaded(tmp_path, file="references/règles 1.md", offset=15_000).text == "b"
    assert loaded(tmp_path, "absent").text == "There is no such skill. There are: refunds."


@pytest.mark.parametrize(
    ("file", "told"),
    [
        ("../outside.txt", "outside the skill's folder"),
        ("{root}/outside.txt", "outside the skill's folder"),
        ("link", "outside the skill's folder"),
        (".env", "hidden"),
        ("logo.png", "not UTF-8 text"),
        ("absent", "no such file"),
        ("loop", "was not loaded"),
        ("x" * 300, "was not loaded"),
    ],
)
def test_only_text_files_inside_the_skill_are_loaded(tmp_path, file, told):
    write(tmp_path, "refunds/SKILL.md", CLEAN)
    write(tmp_path, "refunds/logo.png", b"\x89PNG")
    write(tmp_path, "refunds/.env", "secret")
    write(tmp_path, "outside.txt", "secret")
    (tmp_path / "refunds/link").symlink_to(tmp_path / "outside.txt")
    (tmp_path / "refunds/loop").symlink_to("loop")
    result = loaded(tmp_path, file=file.format(root=tmp_path))
    assert result.is_error and told in result.text


def test_with_no_skills_the_set_is_off_and_a_missing_folder_stops_the_start(tmp_path):
    assert "names no folders" in SkillToolSet(SkillsConfig()).unavailable
    assert "hold no valid" in SkillToolSet(SkillsConfig(folders=[tmp_path])).unavailable
    with pytest.raises(SetupError, match="absent cannot be read"):
        tool(tmp_path / "absent")


def test_paths_in_the_config_are_relative_to_it(tmp_path):
    lines = ["[skills]", "folders = 'a'", "[mcp_servers.x]", "command = 'bin/x'", "[mcp_servers.y]", "command = 'npx'"]
    write(tmp_path, "everloop.toml", "\r\n\r\n".join([*lines, "cwd = 'b'"]).encode("utf-8-sig"))
    config = load(tmp_path / "everloop.toml")
    assert config.skills.folders == [tmp_path / "a"]
    programs = [(server.command, server.cwd) for server in config.mcp_servers.values()]
    assert programs == [(str(tmp_path / "bin/x"), tmp_path), ("npx", tmp_path / "b")]


def test_a_config_key_in_another_case_is_told_so(tmp_path):
    write(tmp_path, "everloop.toml", "[web]\nSearXNG_URL = 'http://localhost'")
    with pytest.raises(SetupError, match="SearXNG_URL: unknown key; keys are in lower case"):
        load(tmp_path / "everloop.toml")
