"""A Postgres whose clock can be set.

The database's clock is the service's only one, so setting it moves every timer. It is set with libfaketime, which is
loaded into Postgres alone.
"""

import shlex
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from everloop.store.embedded import embedded_postgres
from everloop.store.embedded.account import Account
from everloop.store.embedded.programs import find_programs


class MovedPostgres:
    def __init__(self, folder):
        self.data_dir, self.url = folder / "data", None
        self._offset = folder / "offset"

    def set_time(self, moment):
        """Set the clock, which then runs on at its usual pace."""
        (draft := self._offset.with_suffix(".new")).write_text(f"{moment.timestamp() - time.time():+.6f}\n")
        draft.chmod(0o644)
        draft.replace(self._offset)


@contextmanager
def moved_postgres(start):
    """Run a Postgres whose clock begins at `start`."""
    if not (library := next(Path("/usr/lib").glob("**/faketime/libfaketime.so.1"), None)):
        sys.exit("This needs libfaketime. On Debian or Ubuntu: apt-get install libfaketime")
    with TemporaryDirectory() as name:
        # Under root, Postgres runs as another user.
        (folder := Path(name)).chmod(0o755)
        postgres = MovedPostgres(folder)
        postgres.set_time(start)
        real = find_programs(Account.for_folder(postgres.data_dir), None, None)
        settings = f"FAKETIME_TIMESTAMP_FILE={folder}/offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1"
        command = f"env LD_PRELOAD={library} {settings} {shlex.quote(str(real / 'postgres'))}"
        (folder / "initdb").symlink_to(real / "initdb")
        (folder / "postgres").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / "postgres").chmod(0o755)
        with embedded_postgres(postgres.data_dir, folder, is_durable=False) as postgres.url:
            yield postgres
