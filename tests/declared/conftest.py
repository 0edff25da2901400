import sys
from textwrap import dedent

import pytest

from everloop import config
from everloop.declared.project import declared_agents, import_plugins


class Project:
    """A project's folder, which is not the working folder."""

    def __init__(self, folder):
        self.folder, self.toml = folder, folder / "everloop.toml"

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    def config(self, text, **variables):
        return config.load(self.write("everloop.toml", text), variables)

    def specs(self, code, toml=""):
        """Load `code` as the plugin shop.py, after a line of imports. Return the specs by name, in their order."""
        self.write("shop.py", "from pathlib import Path; from everloop import *\n" + dedent(code).lstrip("\n"))
        loaded = self.config('plugins = ["shop.py"]\n' + dedent(toml).lstrip("\n"))
        return {agent.name: agent.spec for agent in declared_agents(loaded, import_plugins(loaded, []))}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Project(tmp_path)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
