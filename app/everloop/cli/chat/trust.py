"""Keeps a folder, which may be a stranger's, from configuring the chat.

The user's own settings come from the environment, and from `.env` and `everloop.toml` in their config folder.
"""

import os
from pathlib import Path

from platformdirs import user_config_path, user_data_path

from everloop.cli import env_file
from everloop.cli.chat.search_paths import is_outside
from everloop.cli.errors import CommandError


def config_folder() -> Path:
    return user_config_path("everloop")


def data_folder() -> Path:
    """Return the folder of the chats' data. It has a database of its own, apart from that of `everloop serve`."""
    given = os.environ.get("EVERLOOP_DATA_DIR", "").strip()
    return (Path(given).expanduser() if given else user_data_path("everloop")).resolve() / "chat"


def enter(folder: Path) -> None:
    """Read the user's own `.env`. Raise `CommandError` if the folder holds their keys or the chats' data."""
    if Path.home().resolve().is_relative_to(folder):
        raise CommandError(f"{folder} holds your home folder, and so your keys. Give --dir a project's folder.")
    refuse_inside(folder, config_folder(), "Your settings")
    env_file.load(config_folder() / ".env")
    refuse_inside(folder, data_folder(), "EVERLOOP_DATA_DIR")
    if folder.is_relative_to(data_folder()):
        raise CommandError(f"{folder} is part of Everloop's own data. Give --dir a project's folder.")


def refuse_inside(folder: Path, path: Path, what: str) -> None:
    """Raise `CommandError` if something that the service would trust lies in the folder."""
    if not is_outside(folder, str(path.expanduser().absolute())):
        raise CommandError(f"{what}: {path} is inside {folder}, whose files are not trusted. Keep it elsewhere.")
