"""The child process that wakes the reloader when a source may have changed."""

from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import watchfiles

from everloop.server.dev.sources import is_source_name

_SETTLE_MS = 300


def run_watcher(folders: set[Path], paths: set[Path], reloader: Connection) -> None:
    """Send a message for each change in these folders to one of the paths, to a new source or to a subfolder."""

    def matters(_: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        return is_source_name(path.name) or path in paths or path in folders or path.is_dir()

    # The watch is set up again after each change, since it is lost if a folder is deleted and made again.
    while True:
        # Watching recursively would take in virtual environments, and every write of the embedded database.
        batches = watchfiles.watch(
            *filter(Path.is_dir, folders),
            watch_filter=matters,
            recursive=False,
            ignore_permission_denied=True,
            debounce=_SETTLE_MS,
            rust_timeout=_SETTLE_MS,
            yield_on_timeout=True,
        )
        with suppress(FileNotFoundError), closing(batches):
            # The first batch is passed on even if it is empty, since a file may have changed before the watch began.
            if not next(batches):
                reloader.send(None)
                next(filter(None, batches))
        reloader.send(None)
