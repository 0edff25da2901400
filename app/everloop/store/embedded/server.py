"""Starts, shares and stops the embedded Postgres server.

Processes coordinate through three file locks, which the kernel releases when their holder dies:

start.lock   A process holds it exclusively while it starts or stops the server.
users.lock   Every process that uses the server holds it shared. The last one to leave stops the server.
postgres/    The server's processes lock this folder. Unlike a pid, the lock cannot make a dead server look alive.
"""

import fcntl
import os
import shutil
import signal
import stat
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from everloop.domain.errors import SetupError
from everloop.domain.log import log
from everloop.store.embedded.account import Account
from everloop.store.embedded.ownership import take_over, wrong_owner
from everloop.store.embedded.programs import find_programs

_ROLE = "postgres"
_TIMEOUT_SECONDS = 120
_POLL_SECONDS = 0.02
_WATCH_SECONDS = 2


@contextmanager
def embedded_postgres(data_dir: Path, programs: Path | None = None, is_durable: bool = True) -> Iterator[str]:
    """Start the server or attach to a running one, and yield its URL. The last process to leave stops it.

    A server that is not durable never waits for the disk, which suits tests.
    """
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        server = Server(data_dir, programs, is_durable)
        with _locked(data_dir / "start.lock"):
            users = (data_dir / "users.lock").open("a")
            if server.is_out_of_reach():
                server.stop_stranded(is_in_use=not _try_lock(users.fileno()))
            fcntl.flock(users, fcntl.LOCK_SH)
            server.ensure_running()
    except OSError as error:
        if isinstance(error, PermissionError) and os.geteuid() and _is_inside(error.filename, data_dir):
            raise wrong_owner(data_dir, Account.for_folder(data_dir)) from None
        raise SetupError(f"EVERLOOP_DATA_DIR: the embedded database cannot be stored in {data_dir}: {error}") from None
    leaving = threading.Event()
    threading.Thread(target=_keep_running, args=(data_dir, programs, leaving), daemon=True).start()
    try:
        yield f"postgresql://{_ROLE}@/postgres?host={server.socket_dir}&port=5432&sslmode=disable"
    finally:
        leaving.set()
        with _locked(data_dir / "start.lock"), users:
            if _try_lock(users.fileno()):
                server.stop()


def _is_inside(refused: str | None, data_dir: Path) -> bool:
    """Return whether a path that was refused is in an existing data folder, so that the folder's owner is the cause."""
    return refused is not None and Path(refused).is_relative_to(data_dir) and os.path.isdir(data_dir)  # noqa: PTH112


def _keep_running(data_dir: Path, programs: Path | None, leaving: threading.Event) -> None:
    """Restart the server whenever it dies, until `leaving` is set."""
    while not leaving.wait(_WATCH_SECONDS):
        try:
            with _locked(data_dir / "start.lock"):
                if not leaving.is_set() and not (server := Server(data_dir, programs)).is_alive():
                    server.ensure_running()
        except (OSError, SetupError) as error:
            log.error("the embedded Postgres is down", cause=str(error))


class Server:
    """Controls the Postgres server of one data folder. Callers must hold `start.lock`."""

    def __init__(self, data_dir: Path, programs: Path | None, is_durable: bool = True) -> None:
        self._is_durable = is_durable
        self._folder = data_dir / "postgres"
        self._log = data_dir / "postgres.log"
        self._chosen_programs = programs
        self._account = Account.for_folder(self._folder)
        self._child: subprocess.Popen[bytes] | None = None
        # A socket's path may be about 100 bytes long, so it cannot go in the data folder.
        digest = sha256(os.fsencode(data_dir)).hexdigest()[:16]
        self.socket_dir = Path(f"/tmp/everloop-{self._account.uid}-{digest}")

    def ensure_running(self) -> None:
        """Create the database and start the server if needed, then wait until it accepts connections."""
        self._make_socket_dir()
        if not (self._folder / "PG_VERSION").exists():
            self._create()
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if not self.is_alive():
                if self._child:
                    raise SetupError(f"The embedded Postgres did not start. From {self._log}:\n{self._log_tail()}")
                self._start()
            elif self._is_ready():
                return
            time.sleep(_POLL_SECONDS)
        raise SetupError(f"A Postgres holds {self._folder} but does not answer in {self.socket_dir}. See {self._log}.")

    def stop(self) -> None:
        """Shut the server down, and wait for it to exit."""
        if self.is_alive():
            with suppress(ProcessLookupError, IndexError):
                os.kill(int(self._pid_file()[0]), signal.SIGINT)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if self._child:
            self._child.poll()
        shutil.rmtree(self.socket_dir, ignore_errors=True)

    def is_out_of_reach(self) -> bool:
        """Return whether a server is running whose socket is not where we look, as after the folder was moved."""
        if not (self._folder.exists() and self.is_alive()) or len(lines := self._pid_file()) < 8:
            return False
        return lines[7].strip() == "ready" and not (lines[4] == str(self.socket_dir) and self._is_ready())

    def stop_stranded(self, is_in_use: bool) -> None:
        """Stop a server that is out of reach, so that it can be started again. Raise `SetupError` if that is unsafe."""
        pid, _, _, _, socket_dir, *_ = self._pid_file()
        if is_in_use or not self._runs_here(pid, Path(socket_dir)):
            raise SetupError(
                f"EVERLOOP_DATA_DIR: a Postgres (pid {pid}) runs in {self._folder}, but was started under another path "
                f"or in another container, or has lost its socket in {socket_dir}. Stop the Everloop processes that "
                "use it, or else that Postgres, and start again."
            )
        log.info("restarting the embedded Postgres, whose folder has moved or whose socket is gone")
        self.stop()
        with suppress(OSError):
            Path(socket_dir).rmdir()

    def _runs_here(self, pid: str, socket_dir: Path) -> bool:
        """Return whether the pid is the server's. If the server is in another container, it is some other process's."""
        with suppress(OSError):
            return Path("/proc", pid, "cwd").samefile(self._folder)
        with suppress(OSError):
            return (socket_dir / ".s.PGSQL.5432.lock").read_text().startswith(f"{pid}\n")
        return False

    def _make_socket_dir(self) -> None:
        self._account.make_folder(self.socket_dir)
        status = self.socket_dir.lstat()
        if status.st_uid != self._account.uid or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
            raise SetupError(f"{self.socket_dir} is not a folder private to user {self._account.uid}. Remove it.")

    def _create(self) -> None:
        # The database is created under another name and then renamed, so an interrupted start leaves no partial one.
        draft = self._folder.with_name("postgres.new")
        shutil.rmtree(draft, ignore_errors=True)
        self._account.make_folder(draft)
        initdb = find_programs(self._account, None, self._chosen_programs) / "initdb"
        options = ("--username", _ROLE, "--auth", "trust", "--encoding", "UTF8", "--locale", "C")
        no_sync = () if self._is_durable else ("--no-sync",)
        with _opened(draft) as handle:
            done = subprocess.run(
                [initdb, "--pgdata", self._reachable_path(draft, handle), *options, *no_sync],
                capture_output=True,
                text=True,
                pass_fds=[handle],
                **self._account.process_options(),
            )
        if done.returncode:
            raise SetupError(
                f"EVERLOOP_DATA_DIR: user {self._account.uid} could not create a database in {draft.parent}. "
                f"Name a folder that this user can reach.\n{done.stderr.strip()}"
            )
        draft.rename(self._folder)

    def _start(self) -> None:
        take_over(self._folder, self._account)
        major = int((self._folder / "PG_VERSION").read_text())
        postgres = find_programs(self._account, major, self._chosen_programs) / "postgres"
        # No server is running, but Postgres might think so if the pids in these files have been reused.
        for stale in (self._folder / "postmaster.pid", *self.socket_dir.iterdir()):
            stale.unlink(missing_ok=True)
        options = ("-k", self.socket_dir, "-p", "5432", "-c", "listen_addresses=", "-c", "jit=off")
        no_sync = () if self._is_durable else ("-c", "fsync=off")
        with _opened(self._folder) as handle, self._log.open("ab") as output:
            fcntl.flock(handle, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                [postgres, "-D", self._reachable_path(self._folder, handle), *options, *no_sync],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[handle],
                start_new_session=True,
                **self._account.process_options(),
            )

    def _reachable_path(self, folder: Path, handle: int) -> Path:
        """Return a path by which the account can reach the folder, even under /root, without looser permissions."""
        by_handle = Path(f"/proc/self/fd/{handle}")
        return by_handle if self._account.is_other_user and by_handle.exists() else folder

    def is_alive(self) -> bool:
        """Return whether any of the server's processes is running."""
        with _opened(self._folder) as handle:
            return not _try_lock(handle)

    def _is_ready(self) -> bool:
        lines = self._pid_file()
        return len(lines) > 7 and lines[7].strip() == "ready" and (self.socket_dir / ".s.PGSQL.5432").exists()

    def _pid_file(self) -> list[str]:
        try:
            return (self._folder / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return []

    def _log_tail(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-5:])


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield handle
    finally:
        os.close(handle)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _try_lock(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
