"""Everloop installed outside the checkout, from a wheel and from a git URL, with none of the checkout on the path."""

import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.support.model import calls, script
from tests.support.service import ROOT, Service, environment

UV = shutil.which("uv")
PROJECT = {
    "app/__init__.py": "",
    "app/models.py": "PRICES = {'kettle': 39}",
    "app/tools.py": """
from app.models import PRICES
from everloop import tool

@tool
def price_of(item: str) -> str:
    return f"{item} costs {PRICES[item]}"
""",
}

pytestmark = pytest.mark.slow


def run(*command, cwd):
    assert UV, "run the tests with `uv run pytest`"
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # It is built by way of the source distribution, as a release would be.
    run(UV, "build", "--out-dir", folder := tmp_path_factory.mktemp("dist"), cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "tests")
    shutil.copytree(ROOT, repository := tmp_path / "repository", ignore=left_out)
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=repository)
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_only_the_service_and_its_client(wheel):
    with ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA")))
    # Neither package is on PyPI, so a dependency on either name would fetch a stranger's.
    assert b"requires-dist: everloop" not in metadata.lower()
    assert {name.partition("/")[0] for name in names} == {"everloop", "everloop_client", "everloop_pytest"}
    migrations = {f"everloop/migrations/versions/{path.name}" for path in (ROOT / "alembic/versions").glob("*.py")}
    assert migrations and {"everloop/py.typed", "everloop/console/index.html", *migrations} <= names
    assert "everloop_client/py.typed" in names


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installed_copy_runs_a_plugin_from_a_projects_own_app_package(
    source, request, tmp_path, database, usual_settings
):
    (project := tmp_path / "project").joinpath("app").mkdir(parents=True)
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", pins := tmp_path / "pins.txt", cwd=ROOT)
    run(UV, "venv", "--python", sys.executable, cwd=project)
    run(UV, "pip", "install", "--constraint", pins, request.getfixturevalue(source), cwd=project)
    run(project / ".venv/bin/python", "-c", "from everloop_client import AsyncEverloop, Everloop", cwd=project)
    settings = usual_settings | {"database_url": database, "plugins": "app.tools"}
    with Service(program=[project / ".venv/bin/everloop"], cwd=project, **settings) as service:
        session = service.api.session({"type": "python", "name": "price_of"})
        assert session.send(script(calls("price_of", item="kettle"), {"text": "Done."}))["status"] == "completed"
        assert session.texts("tool") == ["kettle costs 39"]


def test_a_new_project_passes_its_tests_with_only_the_wheel_and_pytest(wheel, tmp_path):
    run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", pins := tmp_path / "pins.txt", cwd=ROOT)
    run(UV, "venv", "--python", sys.executable, cwd=tmp_path)
    run(UV, "pip", "install", "--constraint", pins, wheel, "pytest", cwd=tmp_path)
    run("bash", "-c", ". .venv/bin/activate && everloop init shop && cd shop && pytest >&2", cwd=tmp_path)
    with ZipFile(wheel) as built, ZipFile(tmp_path / "shop/vendor" / wheel.name) as copy:
        assert set(copy.namelist()) == set(built.namelist())
