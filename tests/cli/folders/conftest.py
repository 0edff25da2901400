import subprocess
from contextlib import ExitStack

import pytest

from tests.cli.conftest import Terminal
from tests.support.service import EVERLOOP, environment

TOO_LARGE_FOR_A_PATCH = "truncate -s 90M 1.log 2.log 3.log"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(folder):
    """Return the bytes of each file, apart from git's own."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.relative_to(folder).parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def plant_git_programs(folder, mark):
    """Make the repository's config name programs that create `mark`."""
    for key in ("core.fsmonitor", "filter.planted.clean", "filter.planted.smudge"):
        git(folder, "config", key, f"touch {mark}; cat")
    write(folder, {".gitattributes": "* filter=planted\n"})


@pytest.fixture
def folder(tmp_path):
    """A repository with one commit."""
    write(folder := tmp_path / "shop", {"app.py": "price = 1\n", "notes.txt": "one\n", ".gitignore": "*.log\n"})
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


@pytest.fixture(scope="session")
def chat_data(tmp_path_factory):
    """One data folder for all chats, so that their database is created once."""
    return tmp_path_factory.mktemp("chat-data")


class User:
    """Someone with a home folder of their own, who runs `everloop chat --dir .`."""

    def __init__(self, home, folder, stack, **settings):
        self.home, self._folder, self._stack = home, folder, stack
        own = {"HOME": home, "XDG_CONFIG_HOME": home / ".config", "GIT_CONFIG_GLOBAL": home / ".gitconfig"}
        self._settings = own | {"dotenv": "on"} | settings

    def chat(self, *arguments, **settings):
        terminal = Terminal("chat", "--dir", ".", *arguments, cwd=self._folder, **self._settings | settings)
        self._stack.callback(terminal.close)
        return terminal

    def run(self, *arguments, stdin=subprocess.DEVNULL, **settings):
        command, env = [EVERLOOP, "chat", "--dir", ".", *arguments], environment(**self._settings | settings)
        return subprocess.run(
            command, cwd=self._folder, env=env, stdin=stdin, capture_output=True, text=True, timeout=180
        )


@pytest.fixture
def user(tmp_path, folder, chat_data, model):
    own = f"OPENAI_BASE_URL={model.url}/v1\nEVERLOOP_MODEL=scripted\n"
    write(
        tmp_path / "home", {".config/everloop/.env": own, ".gitconfig": "[user]\nname = Pat\nemail = pat@example.com\n"}
    )
    with ExitStack() as stack:
        yield User(tmp_path / "home", folder, stack, data_dir=chat_data)
