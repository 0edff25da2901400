"""A user's project that has the TypeScript client installed."""

import shutil

import pytest

from tests.support.frontends import TYPESCRIPT_CLIENT, chromium, node, require, site  # noqa: F401
from tests.support.service import ROOT


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The client's folder as a fresh clone has it, with nothing installed or built."""
    require((TYPESCRIPT_CLIENT / "node_modules").is_dir(), "the npm packages of the TypeScript client")
    root = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "openapi", root / "openapi")
    built = shutil.ignore_patterns("node_modules", "dist", "generated")
    return shutil.copytree(TYPESCRIPT_CLIENT, root / "clients/typescript", ignore=built)


@pytest.fixture(scope="session")
def install(node, tmp_path_factory):  # noqa: F811
    """A function that installs a package in a new project, and returns the project's folder."""

    def in_new_project(package):
        project = tmp_path_factory.mktemp("project")
        (project / "package.json").write_text('{"type": "module"}')
        node(project, "npm", "install", "--no-audit", "--no-fund", package, npm_config_prefer_offline="true")
        return project

    return in_new_project


@pytest.fixture(scope="session")
def linked(install, checkout):
    """A project that installed the client's folder."""
    return install(checkout)


@pytest.fixture(scope="session")
def project(node, install, checkout, linked):  # noqa: F811
    """A project that installed the packed client, and has a copy of the client's tests."""
    node(checkout, "npm", "pack", "--ignore-scripts")
    folder = install(next(checkout.glob("*.tgz")))
    shutil.copytree(checkout / "test", folder, dirs_exist_ok=True)
    return folder
