"""`everloop init`. The tutorial's test runs the project, and `test_install.py` does so with only the wheel."""

import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from typer.testing import CliRunner

from everloop import settings
from everloop.cli.errors import CommandError
from everloop.cli.main import cli
from everloop.domain.errors import SetupError
from tests.support.service import ROOT, environment


def init(folder):
    return CliRunner().invoke(cli, ["init", str(folder)], catch_exceptions=False).output


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    init(folder := tmp_path_factory.mktemp("init") / "new/My Café!")
    return folder


def test_a_project_depends_on_its_own_copy_of_everloop_and_never_on_the_bare_name(project):
    metadata = tomllib.loads((project / "pyproject.toml").read_text())
    (requirement,) = map(Requirement, metadata["project"]["dependencies"])
    wheel = metadata["tool"]["uv"]["sources"]["everloop"]["path"]
    assert requirement.url.startswith("file:") and requirement.url.endswith(wheel)
    assert metadata["project"]["name"] == "my-caf-agent"
    with ZipFile(project / wheel) as archive:
        names = archive.namelist()
    built = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {"everloop/migrations/env.py", *(f"{Path(each).name}/py.typed" for each in built["packages"])} <= set(names)


def test_a_project_keeps_its_data_to_itself_unless_the_environment_says_otherwise(project, monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", environment())
    monkeypatch.chdir(project)
    assert settings.load().data_dir == project / ".everloop"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVERLOOP_CONFIG", str(project / "everloop.toml"))
    assert settings.load().data_dir == project / ".everloop"
    monkeypatch.setenv("EVERLOOP_DATA_DIR", str(tmp_path))
    assert settings.load().data_dir == tmp_path


def test_a_broken_config_never_leads_to_another_embedded_database(monkeypatch, tmp_path):
    (config := tmp_path / "everloop.toml").write_text('data_dir = ".everloop')
    monkeypatch.setattr("os.environ", environment(config=config))
    with pytest.raises(SetupError, match="line 1"):
        settings.load()
    monkeypatch.setenv("EVERLOOP_DATABASE_URL", "postgres://localhost/shop")
    assert settings.load().database_url


def test_nothing_is_written_beside_an_agent_that_exists(tmp_path):
    (tmp_path / "agent.py").write_text("mine")
    with pytest.raises(CommandError, match=r"already has agent\.py"):
        init(tmp_path)
    assert contents(tmp_path) == {"agent.py": b"mine"}


def test_a_users_other_files_are_kept_and_named(tmp_path, monkeypatch, project):
    mine = {"pyproject.toml": b"mine", ".env": b"not a setting"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "Dockerfile").symlink_to("missing")
    monkeypatch.chdir(tmp_path)
    output = init(".")
    assert contents(tmp_path).keys() == contents(project).keys() - {"Dockerfile"} | {".env"}
    assert mine.items() <= contents(tmp_path).items()
    assert "Kept your pyproject.toml. Make" in output and "Kept your Dockerfile" in output and "cd " not in output


@pytest.mark.parametrize("mine", [None, b"build", b"\xef\xbb\xbfbuild\r\n!.env.example\r\n"])
def test_git_and_docker_leave_out_the_secrets_even_with_a_users_own_lists(tmp_path, mine):
    for name in (".gitignore", ".dockerignore") if mine else ():
        (tmp_path / name).write_bytes(mine)
    init(tmp_path)
    secrets = [".env", ".env.production", ".env~", ".env-old", "prod.env", "deploy/.env", ".everloop/secret.key"]
    asked = [*secrets, ".env.example", "agent.py", "build"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    ignored = subprocess.run(["git", "check-ignore", *asked], cwd=tmp_path, capture_output=True, text=True).stdout
    assert ignored.split() == [*secrets, *(["build"] if mine else [])]
    docker = (tmp_path / ".dockerignore").read_bytes()
    assert docker.startswith(mine or b"") and {b"**/.env*", b"**/*.env", b".everloop"} <= set(docker.splitlines())


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CommandError, match="cannot be written: Not a directory"):
        init(tmp_path / "file")


@pytest.mark.slow
def test_a_project_passes_mypy_in_strict_mode(project, tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", tmp_path, "."]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0 and "2 source files" in done.stdout, done.stdout
